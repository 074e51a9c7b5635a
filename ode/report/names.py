"""The name that a MAP gives its intersection."""

import msgspec

MAX_LENGTH = 63
"""J2735's limit, which an outside producer may not keep to."""


class _Properties(msgspec.Struct, rename="camel"):
    intersection_name: str = ""


class _Map(msgspec.Struct):
    properties: _Properties


def name_in(processed_map: bytes) -> str:
    return msgspec.json.decode(processed_map, type=_Map).properties.intersection_name.strip()[:MAX_LENGTH]
