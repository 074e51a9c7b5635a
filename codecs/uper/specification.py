"""The type table as an asn1tools specification.

What asn1tools gets wrong is described to it as something else with the same bits, so none of it is patched:
open types and object identifiers are octet strings, a string with an extensible size is a choice between its `root`
and an `extended` form, and bit strings have no named bits, or it would trim their trailing zeros.
"""

from functools import cache
from typing import Any

from ode.codecs.uper import table
from ode.codecs.uper.table import Ref, resolve

_STRINGS = {table.Bits: "BIT STRING", table.Octets: "OCTET STRING", table.Text: "IA5String"}


@cache
def compiled(type_name: str) -> Any:
    """asn1tools' codec for one type, with `encode(value)` and `decode(data)`. It checks nothing."""
    # Importing it takes a sixth of a second, which a process that only decodes need not spend.
    import asn1tools

    module = {
        "extensibility-implied": False,
        "tags": "AUTOMATIC",
        "imports": {},
        "object-classes": {},
        "object-sets": {},
        "values": {},
        "types": {type_name: _describe(type_name)},
    }
    return asn1tools.compile_dict({"J2735": module}, "uper").types[type_name]


def _describe(ref: Ref) -> dict[str, Any]:
    kind = resolve(ref)
    marker = [None] if kind.extensible else []
    match kind:
        case table.Boolean():
            return {"type": "BOOLEAN"}
        case table.Null():
            return {"type": "NULL"}
        case table.Open() | table.ObjectId():
            return {"type": "OCTET STRING"}
        case table.Integer():
            return {"type": "INTEGER"} | ({"restricted-to": [kind.bounds, *marker]} if kind.bounds else {})
        case table.Enumerated():
            return {"type": "ENUMERATED", "values": [*kind.values.items(), *marker]}
        case table.List():
            size = {"size": [kind.bounds, *marker]} if kind.bounds else {}
            return {"type": "SEQUENCE OF", "element": _describe(kind.element)} | size
        case table.Choice():
            return {"type": "CHOICE", "members": [*_members(kind.members, frozenset()), *marker]}
        case table.Sequence():
            additions = _members(kind.additions, frozenset(kind.additions))
            return {"type": "SEQUENCE", "members": [*_members(kind.members, kind.optional), *marker, *additions]}
        case table.Bits() | table.Octets() | table.Text():
            unbounded: dict[str, Any] = {"type": _STRINGS[type(kind)]}
            root = unbounded | ({"size": [kind.bounds]} if kind.bounds else {})
            if kind.extensible:
                return {"type": "CHOICE", "members": [root | {"name": "root"}, unbounded | {"name": "extended"}]}
            return root


def _members(members: dict[str, Ref], optional: frozenset[str]) -> list[dict[str, Any]]:
    return [_describe(ref) | {"name": name, "optional": name in optional} for name, ref in members.items()]
