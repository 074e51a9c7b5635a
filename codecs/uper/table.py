"""The J2735 type table: names, order and bounds, one type a line in j2735.json.

The same table reads the 2016, 2020 and 2024 editions, whose root members never moved. Names are those of 2024.
"""

from importlib.resources import files

import msgspec


class _Kind(msgspec.Struct, tag_field="is", kw_only=True, forbid_unknown_fields=True):
    extensible: bool = False


class Bounded(_Kind, kw_only=True):
    """`bounds` are inclusive: of the value for an integer, else of the size. If extensible, others are legal too."""

    bounds: tuple[int, int] | None = None


class Boolean(_Kind, tag="boolean"):
    pass


class Null(_Kind, tag="null"):
    pass


class Integer(Bounded, tag="integer"):
    pass


class Enumerated(_Kind, tag="enum"):
    values: dict[str, int]
    """The wire carries a name's position here, not its number."""


class Bits(Bounded, tag="bits"):
    names: dict[str, int] = {}

    @property
    def fixed_size(self) -> int | None:
        """Set if JER writes this type as bare hex, without a length."""
        if self.bounds and self.bounds[0] == self.bounds[1] and not self.extensible:
            return self.bounds[0]
        return None


class Octets(Bounded, tag="octets"):
    pass


class Text(Bounded, tag="text"):
    """IA5String: ASCII, seven bits a character."""


class ObjectId(_Kind, tag="oid"):
    relative: bool = False


class List(Bounded, tag="list"):
    element: "Ref"


class Choice(_Kind, tag="choice"):
    members: "dict[str, Ref]"


class Sequence(_Kind, tag="sequence"):
    members: "dict[str, Ref]"
    optional: frozenset[str] = frozenset()
    additions: "dict[str, Ref]" = {}
    """Members from later editions. All are optional, as older senders leave them out."""


class Open(_Kind, tag="open"):
    """A member of a sequence whose type is picked by the value of its sibling, `selector`."""

    selector: str
    types: dict[int, str]


Type = Boolean | Null | Integer | Enumerated | Bits | Octets | Text | ObjectId | List | Choice | Sequence | Open
Ref = str | Type

TYPES = msgspec.json.decode(files(__package__).joinpath("j2735.json").read_bytes(), type=dict[str, Type])


def resolve(ref: Ref) -> Type:
    return TYPES[ref] if isinstance(ref, str) else ref


def jer_key(type_name: str) -> str:
    """The key that an open value is wrapped in: upstream uses its Java class name."""
    return type_name.replace("-", "_")


def width_of(count: int) -> int:
    """The bits that it takes to tell `count` things apart."""
    return (count - 1).bit_length()
