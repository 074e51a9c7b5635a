"""The fast decoder: Python source written from the type table, compiled on first use.

The generated function holds the message as one integer, `bits`, and a count of the bits `left`, so a read is a shift
and a mask, and running out is a negative shift, which raises by itself. Members are inlined, and neighbouring
fixed-width fields share one read, a *chunk*. It covers what is common. For a rare field it borrows the careful
`Reader`. At anything else, wrong or only unusual, it raises one of `GAVE_UP`, and `Reader` starts again.

`print(source_of("PathHistory"))` shows what is generated. No byte of any message ever reaches the source.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import count, product, takewhile
from typing import Any

from ode.codecs.errors import DecodeError
from ode.codecs.uper import table
from ode.codecs.uper.reader import Reader, bits_to_hex, bits_to_text
from ode.codecs.uper.table import Ref, jer_key, resolve, width_of

GAVE_UP = (ValueError, LookupError, DecodeError)

_CHUNK_BITS = 90
_MAX_LOOKUP_BITS = 12
_FLAGS_PER_LOOKUP = 8
_STALE_BITS = 250

Decoder = Callable[[int, int], Any]


@cache
def decoder_for(type_name: str) -> Decoder:
    """A function of a value's bytes as an integer and their number of bits. The value must fill them."""
    function = _Function(type_name)
    exec(compile(function.source, f"<decoder for {type_name}>", "exec"), function.namespace)
    decoder: Decoder = function.namespace["decode"]
    return decoder


def source_of(type_name: str) -> str:
    return _Function(type_name).source


@dataclass
class _Chunk:
    """One read of several fields. Where each lies in it is known only once the last has been added."""

    name: str
    indent: str
    width: int = 0

    def field(self, end: int, width: int) -> str:
        shifted = f"{self.name} >> {self.width - end}" if end < self.width else self.name
        return f"({shifted} & {(1 << width) - 1:#x})" if end > width else f"({shifted})"

    def __str__(self) -> str:
        return f"{self.indent}{self.name} = bits >> (left := left - {self.width}) & {(1 << self.width) - 1:#x}"


class _Source:
    """Lines of a function body, and the reads between them."""

    def __init__(self) -> None:
        self._lines: list[str | _Chunk] = []
        self._indent = "    "
        self._chunk: _Chunk | None = None
        self._numbers = count()
        self._fields: list[tuple[_Chunk, int, int]] = []

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    def assign(self, stem: str, expression: str) -> str:
        name = self.name(stem)
        self.line(f"{name} = {expression}")
        return name

    def end_chunk(self) -> None:
        """Call before any line that uses `left`."""
        self._chunk = None

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.end_chunk()
        self.line(f"{header}:")
        self._indent += "    "
        yield
        self._indent = self._indent[:-4]
        self.end_chunk()

    def take(self, width: int) -> str:
        """A mark that `__str__` turns into an expression for the next `width` bits."""
        if not width:
            return "0"
        if self._chunk is None or self._chunk.width + width > _CHUNK_BITS:
            self._chunk = _Chunk(self.name("chunk"), self._indent)
            self._lines.append(self._chunk)
        self._chunk.width += width
        self._fields.append((self._chunk, self._chunk.width, width))
        return f"@{len(self._fields) - 1}@"

    def take_variable(self, width: str) -> str:
        self.end_chunk()
        self.line(f"width = {width}")
        return self.assign("run", "bits >> (left := left - width) & (1 << width) - 1")

    def __str__(self) -> str:
        fields = [chunk.field(end, width) for chunk, end, width in self._fields]
        return re.sub(r"@(\d+)@", lambda mark: fields[int(mark[1])], "\n".join(map(str, self._lines)))


class _Function:
    """Writes one type's decoder. Each method emits the reads for a value and returns an expression for its JER."""

    def __init__(self, type_name: str) -> None:
        self.namespace: dict[str, Any] = {
            "bits_to_hex": bits_to_hex,
            "bits_to_text": bits_to_text,
            "borrow": _borrow,
            "decoder_for": decoder_for,
            "Reader": Reader,
        }
        self._code = _Source()
        result = self._value(type_name)
        self._code.line("if left > 7: raise ValueError")
        self._code.line(f"return {result}")
        self.source = f"def decode(bits, left):\n    held = left\n{self._code}\n"

    def _value(self, ref: Ref) -> str:
        match kind := resolve(ref):
            case table.Sequence():
                return self._sequence(kind)
            case table.Choice():
                return self._choice(kind)
            case table.Enumerated():
                return f"{tuple(kind.values)}[{self._alternative(len(kind.values), kind.extensible)}]"
            case table.Boolean():
                return f"({self._code.take(1)} == 1)"
            case table.Null():
                return "None"
            case table.Bounded(bounds=(low, high), extensible=False):
                return self._bounded(kind, self._between(low, high))
            case table.Bounded(bounds=(low, high)):
                result = self._code.name("value")
                with self._code.block("if bits >> left - 1 & 1"):
                    self._code.line(f"{result} = {self._borrowed('value', kind)}")
                with self._code.block("else"):
                    self._code.line("left -= 1")
                    self._code.line(f"{result} = {self._bounded(kind, self._between(low, high))}")
                return result
            case _:
                return self._borrowed("value", kind)

    def _bounded(self, kind: table.Bounded, number: str) -> str:
        """`number` is an expression for an integer's value, or for another type's size."""
        if isinstance(kind, table.Integer):
            return number
        if isinstance(kind, table.List):
            return self._list(kind, number)
        unit = 8 if isinstance(kind, table.Octets) else 7 if isinstance(kind, table.Text) else 1
        if number.isdigit():
            size, run = number, self._code.take(unit * int(number))
        else:
            size = self._code.assign("size", number)
            run = self._code.take_variable(f"{unit} * {size}")
        if isinstance(kind, table.Bits):
            small = size.isdigit() and int(size) <= _MAX_LOOKUP_BITS
            digits = f"{self._constant(_hex_lookup(int(size)))}[{run}]" if small else f"bits_to_hex({run}, {size})"
            return digits if kind.fixed_size else f"{{'value': {digits}, 'length': {size}}}"
        if isinstance(kind, table.Text):
            return f"bits_to_text({run}, {size})"
        return f"{run}.to_bytes({size}).hex().upper()"

    def _between(self, low: int, high: int) -> str:
        if low == high:
            return str(low)
        width = width_of(high - low + 1)
        number = self._code.take(width)
        if high - low + 1 < 1 << width:
            name = self._code.name("number")
            self._code.line(f"if ({name} := {number}) > {high - low}: raise ValueError")
            number = name
        return f"({number} + {low})" if low else number

    def _alternative(self, alternatives: int, extensible: bool) -> str:
        """The extension bit becomes the index's top bit, which puts it out of range."""
        return self._code.take(extensible + width_of(alternatives))

    def _list(self, kind: table.List, size: str) -> str:
        items, remaining = self._code.assign("items", "[]"), self._code.assign("remaining", size)
        with self._code.block(f"while {remaining} > 0"):
            self._code.line(f"{remaining} -= 1")
            if _has_mandatory_list(kind.element):
                # A shift costs by the bits that it keeps, so now and then drop those already read.
                self._code.line(f"if held - left > {_STALE_BITS}: bits &= (1 << (held := left)) - 1")
            self._code.line(f"{items}.append({self._value(kind.element)})")
        return items

    def _choice(self, kind: table.Choice) -> str:
        index = self._code.assign("index", self._alternative(len(kind.members), kind.extensible))
        result = self._code.name("choice")
        for position, (name, member) in enumerate(kind.members.items()):
            with self._code.block(f"{'elif' if position else 'if'} {index} == {position}"):
                self._code.line(f"{result} = {{{name!r}: {self._value(member)}}}")
        self._code.line("else: raise ValueError")
        return result

    def _sequence(self, kind: table.Sequence) -> str:
        extended = self._code.take(1) if kind.additions else None
        optional = [name for name in kind.members if name in kind.optional]
        present = dict(zip(optional, self._flags(len(optional), kind.extensible and not extended), strict=True))

        leading: dict[str, str] = {}
        for name, member in takewhile(lambda item: item[0] not in present, kind.members.items()):
            leading[name] = self._open(member, leading) if isinstance(member, table.Open) else self._value(member)
        result = "{" + ", ".join(f"{name!r}: {value}" for name, value in leading.items()) + "}"
        if present or extended:
            result = self._code.assign("members", result)
        for name in list(kind.members)[len(leading) :]:
            with self._code.block(f"if {present[name]}") if name in present else nullcontext():
                self._code.line(f"{result}[{name!r}] = {self._value(kind.members[name])}")
        if extended:
            with self._code.block(f"if {extended}"):
                self._code.line(f"{result} |= {self._borrowed('additions', kind)}")
        return result

    def _flags(self, flags: int, extensible: bool) -> list[str]:
        """Variables for a sequence's presence bits, unpacked from a lookup. An extension bit makes it miss."""
        names = [self._code.name("has") for _ in range(flags)]
        if extensible and not names:
            self._code.line(f"if {self._code.take(1)}: raise ValueError")
        for start in range(0, flags, _FLAGS_PER_LOOKUP):
            group = names[start : start + _FLAGS_PER_LOOKUP]
            index = self._code.take(len(group) + (extensible and start == 0))
            self._code.line(f"{', '.join(group)}, = {self._constant(_flag_lookup(len(group)))}[{index}]")
        return names

    def _open(self, kind: table.Open, siblings: dict[str, str]) -> str:
        code = self._code
        size = code.assign("size", code.take(8))
        with code.block(f"if {size} > 0x7f"):
            code.line(f"if {size} > 0xbf: raise ValueError")
            code.line(f"{size} = ({size} & 0x3f) << 8 | {code.take(8)}")
        contents = code.take_variable(f"8 * {size}")
        known = self._constant({number: (jer_key(name), name) for number, name in kind.types.items()})
        result = code.name("open")
        with code.block(f"if entry := {known}.get({siblings[kind.selector]})"):
            code.line(f"{result} = {{entry[0]: decoder_for(entry[1])({contents}, width)}}")
        code.line(f"else: {result} = {contents}.to_bytes({size}).hex().upper()")
        return result

    def _borrowed(self, method: str, kind: object) -> str:
        self._code.end_chunk()
        result = self._code.name("borrowed")
        self._code.line(f"{result}, left = borrow(Reader.{method}, {self._constant(kind)}, bits, left)")
        return result

    def _constant(self, value: object) -> str:
        name = self._code.name("CONSTANT")
        self.namespace[name] = value
        return name


def _borrow(read: Callable[[Reader, Any], Any], kind: table.Type, bits: int, left: int) -> tuple[Any, int]:
    reader = Reader((bits & (1 << left) - 1).to_bytes((left + 7) // 8), position=-left % 8)
    return read(reader, kind), reader.bits_left


@cache
def _hex_lookup(size: int) -> tuple[str, ...]:
    return tuple(bits_to_hex(bits, size) for bits in range(1 << size))


@cache
def _flag_lookup(flags: int) -> tuple[tuple[bool, ...], ...]:
    return tuple(product((False, True), repeat=flags))


def _has_mandatory_list(ref: Ref) -> bool:
    match kind := resolve(ref):
        case table.Sequence():
            return any(
                _has_mandatory_list(member) for name, member in kind.members.items() if name not in kind.optional
            )
        case table.Choice():
            return any(map(_has_mandatory_list, kind.members.values()))
        case _:
            return isinstance(kind, table.List)
