"""Splits a text file into entries: its non-blank lines, with each indented JSON object joined into one."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import orjson

from ode.codecs.captured import KEPT_DAMAGE_BYTES, Damage, Fault
from ode.codecs.errors import CodecError

MAX_LINE_CHARS = 1_048_576

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")


class Entry(NamedTuple):
    where: str
    text: str


def is_text(head: bytes) -> bool:
    """A stray control byte is damage to one line. Binary files have many, and so has UTF-16."""
    return len(_CONTROL_BYTE.findall(head[:512])) <= len(head[:512]) // 50


def read_entries(stream: IO[bytes]) -> Iterator[Entry | Damage]:
    """The text is UTF-8. An entry over the limit is never held in memory."""
    lines = _lines(stream)
    for number, line in lines:
        if line == "{":
            line = _rest_of_object(lines)
        if len(line) > MAX_LINE_CHARS:
            problem = f"longer than the limit of {MAX_LINE_CHARS:,} characters"
            yield Damage(Fault.TOO_LARGE, f"line {number}", problem, line.encode()[:KEPT_DAMAGE_BYTES])
        elif line not in ("[", "]"):
            yield Entry(f"line {number}", line)


def parse_json(text: str) -> Any:
    """One value, which as an item of an array may have a comma after it."""
    try:
        return orjson.loads(text.removesuffix(","))
    except orjson.JSONDecodeError as error:
        raise CodecError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None


def _lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    read_line = partial(text.readline, MAX_LINE_CHARS + 1)
    for number, line in enumerate(iter(read_line, ""), start=1):
        if len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
            yield number, line
            while line and not line.endswith("\n"):
                line = read_line()
        # Files that were joined have a byte-order mark in the middle, and DOS tools end one with Ctrl-Z.
        elif line := line.strip().strip("\ufeff\x1a"):
            yield number, line


def _rest_of_object(lines: Iterator[tuple[int, str]]) -> str:
    """JSON strings hold no line breaks, so a bracket at either end of a line is a real one."""
    pieces, size, depth = ["{"], 1, 1
    for _, line in lines:
        if size <= MAX_LINE_CHARS:
            pieces.append(line)
            size += len(line)
        depth += line.endswith(("{", "[")) - line.startswith(("}", "]"))
        if depth == 0:
            break
    return "".join(pieces)
