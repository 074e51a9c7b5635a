"""Logs offloaded from on-board units: a run of records, each a header and a payload, with no file header.

A record has no checksum or marker. One is believed if its time is a time or its payload is a message, and if it does
not run over the start of another. After damage, reading goes on at the next record that passes both tests.
"""

import re
import struct
from collections.abc import Iterator
from itertools import count
from pathlib import PurePath
from typing import IO, NamedTuple

from ode.codecs.archives import Part, TooLargeError, unpacked
from ode.codecs.captured import KEPT_DAMAGE_BYTES, Captured, Damage, Fault, Location, LogHeader
from ode.codecs.envelope import starts_with_frame

MAX_GAP_BYTES = 262_144
MAX_GAPS = 20

_MAX_RECORD_BYTES = 65_600
_LOOKAHEAD_BYTES = MAX_GAP_BYTES + 3 * _MAX_RECORD_BYTES

_FIELD_FORMATS = {
    "source": "B",
    "location": "16s",
    "intersection": "3s",
    "seconds": "I",
    "milliseconds": "H",
    "security": "B",
    "cert_present": "?",
    "length": "H",
}
_LOCATION = struct.Struct("<iiiHH")
_MESSAGE_START = re.compile(rb"\x00(?=[\x12-\x32])|\x03(?=[\x00\x01\x80\x81])|\x0b")
_ALERT_START = re.compile(rb"(?<=\x00)[ -~]")


class Layout:
    def __init__(self, prefix: str, fields: str, *, holds_text: bool = False) -> None:
        self.prefix = prefix
        self.fields = fields.split()
        self.header = struct.Struct("<" + "".join(_FIELD_FORMATS[name] for name in self.fields))
        self.milliseconds_index = self.fields.index("milliseconds")
        self.payload_start = _ALERT_START if holds_text else _MESSAGE_START
        self.is_payload = _is_alert if holds_text else starts_with_frame


def _is_alert(payload: bytes) -> bool:
    return bool(payload) and payload.isascii() and payload.decode().isprintable()


LAYOUTS = (
    Layout("bsmTx", "source location seconds milliseconds security length"),
    Layout("bsmLogDuringEvent", "source location seconds milliseconds security length"),
    Layout("rxMsg", "source location seconds milliseconds security length"),
    Layout("dnMsg", "location seconds milliseconds security length"),
    Layout("driverAlert", "location seconds milliseconds length", holds_text=True),
    Layout("spatTx", "source intersection seconds milliseconds security cert_present length"),
)
PREFIXES = ", ".join(layout.prefix for layout in LAYOUTS)


def layout_for(name: str) -> Layout | None:
    base_name = PurePath(name).name
    return next((layout for layout in LAYOUTS if base_name.startswith(layout.prefix)), None)


def read_log(stream: IO[bytes], name: str) -> Iterator[Captured | Damage]:
    """The records of a plain, gzip or zip log, in order. The start of `name` picks the layout. Memory stays flat."""
    layout = layout_for(name)
    if layout is None:
        yield Damage(Fault.DAMAGED_FILE, "byte 0", f"the name of a log must start with one of {PREFIXES}")
        return
    try:
        with unpacked(stream) as parts:
            yield from read_parts(parts, layout)
    except TooLargeError as error:
        yield error.damage()


def read_parts(parts: list[Part], layout: Layout) -> Iterator[Captured | Damage]:
    surveys = [_survey(part, layout) for part in parts]
    total = sum(survey.records for survey in surveys)
    indexes = count()
    for part, survey in zip(parts, surveys, strict=True):
        for piece in _Splitter(layout, survey.separator).split(part.open()):
            where = part.locate(f"byte {piece.offset}")
            if piece.problem:
                yield Damage(Fault.DAMAGED_FILE, where, piece.problem, piece.data)
            else:
                yield _captured(layout, piece, where, next(indexes), total)
        if part.damage:
            yield part.damage
        elif not survey.records and not survey.gaps:
            yield Damage(Fault.DAMAGED_FILE, part.locate("byte 0"), "the file is empty")


class _Piece(NamedTuple):
    """A record or, with a `problem`, a gap between records."""

    offset: int
    data: bytes
    problem: str = ""


class _Survey(NamedTuple):
    separator: bytes
    records: int
    gaps: int


def _survey(part: Part, layout: Layout) -> _Survey:
    """Commsignia ends each record with a newline and Lear does not. Only the whole file can tell which it is."""
    surveys = []
    for separator in (b"", b"\n"):
        records = gaps = 0
        for piece in _Splitter(layout, separator).split(part.open()):
            if piece.problem:
                gaps += 1
            else:
                records += 1
        surveys.append(_Survey(separator, records, gaps))
        if not gaps:
            return surveys[-1]
    return max(surveys, key=lambda survey: (survey.records, -survey.gaps))


def _captured(layout: Layout, record: _Piece, where: str, index: int, total: int) -> Captured:
    fields = dict(zip(layout.fields, layout.header.unpack_from(record.data), strict=True))
    header = LogHeader(
        layout=layout.prefix,
        index=index,
        count=total,
        offset=record.offset,
        source=fields.get("source"),
        location=Location(*_LOCATION.unpack(fields["location"])) if "location" in fields else None,
        security=fields.get("security"),
        cert_present=fields.get("cert_present", False),
    )
    time_ms = 1000 * fields["seconds"] + fields["milliseconds"]
    return Captured(record.data[layout.header.size :], where, time_ms, log=header)


class _Splitter:
    """Cuts a stream into records. Positions are in `_window`, which always reaches well ahead or to the file's end."""

    def __init__(self, layout: Layout, separator: bytes) -> None:
        self._layout = layout
        self._separator = separator
        self._window = b""
        self._has_found_record = False

    def split(self, stream: IO[bytes]) -> Iterator[_Piece]:
        at = passed = gaps = 0
        while True:
            if len(self._window) - at < _LOOKAHEAD_BYTES and (more := stream.read(2 * _LOOKAHEAD_BYTES)):
                self._window, at, passed = self._window[at:] + more, 0, passed + at
            if at >= len(self._window):
                return
            end = self._record_end(at)
            if end is not None and (self._is_boundary(end) or self._next_record(at + 1, end) is None):
                yield _Piece(passed + at, self._window[at:end])
                at, self._has_found_record = end + len(self._separator), True
                continue
            gaps += 1
            resume = self._next_record(at + 1, at + MAX_GAP_BYTES) if gaps <= MAX_GAPS else None
            kept = self._window[at:resume][:KEPT_DAMAGE_BYTES]
            yield _Piece(passed + at, kept, self._describe_gap(at, resume, is_first=passed + at == 0))
            if resume is None:
                return
            at = resume

    def _record_end(self, at: int) -> int | None:
        """Where the payload ends, if what starts at `at` can be a record."""
        layout, window = self._layout, self._window
        start = at + layout.header.size
        if start > len(window):
            return None
        fields = layout.header.unpack_from(window, at)
        end: int = start + fields[-1]
        if end > len(window) or not (end == len(window) or window.startswith(self._separator, end)):
            return None
        milliseconds, seconds = fields[layout.milliseconds_index], fields[layout.milliseconds_index - 1]
        return end if (seconds and milliseconds < 1000) or layout.is_payload(window[start:end]) else None

    def _is_boundary(self, end: int) -> bool:
        following = end + len(self._separator)
        return following >= len(self._window) or self._record_end(following) is not None

    def _next_record(self, first: int, last: int) -> int | None:
        header_size = self._layout.header.size
        for payload in self._layout.payload_start.finditer(self._window, first + header_size, last + header_size):
            at = payload.start() - header_size
            fields = self._layout.header.unpack_from(self._window, at)
            end = self._record_end(at) if fields[self._layout.milliseconds_index] < 1000 else None
            if end and self._layout.is_payload(self._window[payload.start() : end]) and self._is_boundary(end):
                # Layouts end alike, so the last record of a misnamed file would pass. Alone, it proves nothing.
                is_last = end + len(self._separator) >= len(self._window)
                return None if is_last and not self._has_found_record else at
        return None

    def _describe_gap(self, at: int, resume: int | None, *, is_first: bool) -> str:
        prefix, header, left = self._layout.prefix, self._layout.header, len(self._window) - at
        if resume is not None:
            return f"{resume - at} bytes are not a {prefix} record; reading goes on after them"
        fields = header.unpack_from(self._window, at) if left >= header.size else None
        if fields is None or (fields[self._layout.milliseconds_index] < 1000 and header.size + fields[-1] > left):
            return f"the file ends {left} byte(s) into a record"
        if is_first:
            return f"not a {prefix} log, which its name says it is"
        return f"not a {prefix} record; the rest of the file is not read"
