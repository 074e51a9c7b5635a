"""Receive times for files that have none, such as lines of hex.

The times follow the clocks inside BSMs and SPaTs, so that paths keep their speed and line up with the signals.
They never go back, and the same file always gets the same ones.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from ode.codecs.captured import Captured, Damage
from ode.codecs.envelope import find_frame
from ode.codecs.errors import CodecError
from ode.codecs.j2735 import decode_frame
from ode.flow.times import parse_time
from ode.ingest.messages import BSM, SPAT

NEW_YEAR_MS = parse_time("2000-01-01T00:00:00Z")
"""A leap year, so that it has every minute of the year, and plainly not when the messages were sent."""

_MINUTE_MS = 60_000
_MINUTES_IN_YEAR = 527_040
_MAX_LATENESS_MS = 5000
"""A message whose clock seems further behind than this is taken to come after a gap, in the next minute."""
_MAX_GAP_MS = 10 * _MINUTE_MS
"""A SPaT that seems further ahead than this comes from a controller whose clock is set differently."""
_LOOK_AHEAD_ITEMS = 2000


class _OwnTime(NamedTuple):
    ms_of_minute: int
    minute_of_year: int | None = None

    def instant_ms(self) -> int | None:
        if self.minute_of_year is None:
            return None
        return NEW_YEAR_MS + self.minute_of_year * _MINUTE_MS + self.ms_of_minute


def with_times(items: Iterable[Captured | Damage]) -> Iterator[tuple[Captured | Damage, int]]:
    """Each item with its recorded time or, failing that, a made-up one."""
    rest = iter(items)
    now_ms, first_items = _start(rest)
    for item in chain(first_items, rest):
        if isinstance(item, Captured):
            now_ms = _next_time_ms(now_ms, _own_time(item.data)) if item.time_ms is None else item.time_ms
        yield item, now_ms


def _start(items: Iterator[Captured | Damage]) -> tuple[int, list[Captured | Damage]]:
    """Reads ahead to the first full time, so that the items before it do not lie months earlier."""
    read: list[Captured | Damage] = []
    first_mark_ms = None
    for item in islice(items, _LOOK_AHEAD_ITEMS):
        read.append(item)
        if isinstance(item, Damage):
            continue
        if item.time_ms is not None:
            return item.time_ms, read
        if own := _own_time(item.data):
            first_mark_ms = own.ms_of_minute if first_mark_ms is None else first_mark_ms
            if (instant_ms := own.instant_ms()) is not None:
                return instant_ms - (own.ms_of_minute - first_mark_ms) % _MINUTE_MS, read
    return NEW_YEAR_MS + (first_mark_ms or 0), read


def _next_time_ms(now_ms: int, own: _OwnTime | None) -> int:
    if own is None:
        return now_ms
    instant_ms = own.instant_ms()
    if instant_ms is not None and abs(instant_ms - now_ms) <= _MAX_GAP_MS:
        return max(now_ms, instant_ms)
    step_ms = (own.ms_of_minute - now_ms) % _MINUTE_MS
    return now_ms if step_ms >= _MINUTE_MS - _MAX_LATENESS_MS else now_ms + step_ms


def _own_time(data: bytes) -> _OwnTime | None:
    try:
        [(name, message)] = decode_frame(find_frame(data, (BSM.id, SPAT.id)).frame)["value"].items()
    except CodecError:
        return None
    if name == BSM.jer_name:
        ms_of_minute, minute = message["coreData"]["secMark"], None
    else:
        state = message["intersections"][0]
        ms_of_minute, minute = state.get("timeStamp"), state.get("moy", message.get("timeStamp"))
    if ms_of_minute is None or ms_of_minute >= _MINUTE_MS:
        return None
    return _OwnTime(ms_of_minute, minute if minute is not None and minute < _MINUTES_IN_YEAR else None)
