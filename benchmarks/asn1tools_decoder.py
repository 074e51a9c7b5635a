"""UPER to JER by asn1tools: the baseline of the decoding benchmark, and the second opinion in the codec's tests."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ode.codecs.uper import table
from ode.codecs.uper.specification import compiled
from ode.codecs.uper.table import Ref, jer_key, resolve

_Convert = Callable[[Any], Any]


def decode_with_asn1tools(type_name: str, data: bytes) -> Any:
    return _named_converter(type_name)(compiled(type_name).decode(data))


@cache
def _named_converter(type_name: str) -> _Convert:
    return _converter(type_name)


def _converter(ref: Ref) -> _Convert:
    """Built once for each type, so that the baseline is not slowed by walking the table."""
    match kind := resolve(ref):
        case table.Sequence():
            return _sequence(kind)
        case table.Choice():
            members = {name: _converter(member) for name, member in kind.members.items()}
            return lambda value: {value[0]: members[value[0]](value[1])}
        case table.List():
            element = _converter(kind.element)
            return lambda value: [element(item) for item in value]
        case table.ObjectId():
            return lambda value: _dotted(value, kind.relative)
        case table.Bits() | table.Octets() | table.Text():
            return lambda value: _string(kind, value[1] if kind.extensible else value)
        case _:
            return _unchanged


def _unchanged(value: Any) -> Any:
    return value


def _sequence(kind: table.Sequence) -> _Convert:
    members = kind.members | kind.additions
    converters = {name: convert for name, ref in members.items() if (convert := _converter(ref)) is not _unchanged}
    opens = {name: ref for name, ref in members.items() if isinstance(ref, table.Open)}

    def convert(value: dict[str, Any]) -> dict[str, Any]:
        for name in converters.keys() & value.keys():
            value[name] = converters[name](value[name])
        for name, open_type in opens.items():
            inner = open_type.types.get(value[open_type.selector])
            contents = value[name]
            value[name] = {jer_key(inner): decode_with_asn1tools(inner, contents)} if inner else contents.hex().upper()
        return value

    return convert


def _string(kind: table.Bits | table.Octets | table.Text, value: Any) -> Any:
    if isinstance(kind, table.Bits):
        digits = value[0].hex().upper()
        return digits if kind.fixed_size else {"value": digits, "length": value[1]}
    return value.hex().upper() if isinstance(kind, table.Octets) else value


def _dotted(contents: bytes, relative: bool) -> str:
    arcs = [0]
    for byte in contents:
        arcs[-1] = arcs[-1] * 128 + byte % 128
        if byte < 128:
            arcs.append(0)
    if not relative:
        arcs[:1] = divmod(arcs[0], 40) if arcs[0] < 80 else (2, arcs[0] - 80)
    return ".".join(map(str, arcs[:-1]))
