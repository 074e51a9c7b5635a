"""The broker takes a header name that is not UTF-8, and aiokafka gives up on the rest of the batch at one."""

import struct
from typing import Any

from aiokafka.record.default_records import _DefaultRecordBatchPy

_OFFSET_AND_LENGTH = struct.Struct(">qi")


class _Lenient(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _Lenient(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def read_leniently(fetched: bytes, base_offset: int) -> list[Any]:
    """The records of one of the fetched batches, by aiokafka's slow reader."""
    start = end = 0
    offset = None
    while offset != base_offset:
        offset, length = _OFFSET_AND_LENGTH.unpack_from(fetched, end)
        start, end = end, end + _OFFSET_AND_LENGTH.size + length
    batch = iter(_DefaultRecordBatchPy(fetched[start:end]))
    batch._buffer = _Lenient(batch._buffer)
    return list(batch)
