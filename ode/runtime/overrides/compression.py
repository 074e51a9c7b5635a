"""aiokafka has no setting for zstd's level. On our records level 1 takes half the time of its 3, and packs as well."""

from functools import partial

from aiokafka.codec import zstd_encode
from aiokafka.record._crecords import default_records


def compress_lightly() -> None:
    default_records.zstd_encode = partial(zstd_encode, level=1)
