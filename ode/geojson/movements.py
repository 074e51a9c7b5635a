"""A SPaT's movements, converted once for as long as they stay the same."""

from functools import cache
from itertools import compress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct, field

from ode.durations import HOUR_MS
from ode.geojson.cache import ContentCache
from ode.geojson.inputs import Input, Name, Octet, decode_part
from ode.geojson.names import constant
from ode.geojson.outputs import Output, encode, present
from ode.geojson.times import NO_TIME_MARK, format_instant, mark_time_ms
from ode.geojson.validation import missing

_CACHE_BYTES = 8 * 2**20
_HALF_HOUR_MS = HOUR_MS // 2
_NO_JSON = Raw()
_NO_PROBLEMS: frozenset[str] = frozenset()
_NO_TIMING = frozenset({missing("state-time-speed 'timing' DF_TimeChangeDetails")})

_TimeMark = Annotated[int, Meta(ge=0, le=65_535)]


class _Timing(Input):
    min_end_time: _TimeMark
    start_time: _TimeMark | None = None
    max_end_time: _TimeMark | None = None
    likely_time: _TimeMark | None = None
    next_time: _TimeMark | None = None
    confidence: Annotated[int, Meta(ge=0, le=15)] | None = None


class _AdvisorySpeed(Input):
    type: Literal["none", "greenwave", "ecoDrive", "transit"]
    speed: Annotated[int, Meta(ge=0, le=500)] | None = None
    confidence: Name | None = None
    distance: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    user_class: Octet | None = field(name="class", default=None)


class _Event(Input):
    event_state: Literal[
        "unavailable",
        "dark",
        "stop-Then-Proceed",
        "stop-And-Remain",
        "pre-Movement",
        "permissive-Movement-Allowed",
        "protected-Movement-Allowed",
        "permissive-clearance",
        "protected-clearance",
        "caution-Conflicting-Traffic",
    ]
    timing: _Timing | None = None
    speeds: Annotated[list[_AdvisorySpeed], Meta(max_length=16)] | None = None


class _Movement(Input):
    signal_group: Octet
    events: Annotated[list[_Event], Meta(min_length=1, max_length=16)] = field(name="state-time-speed")
    movement_name: Name | None = None


class _TimingOut(Output):
    start_time: str | None = None
    min_end_time: str | None = None
    max_end_time: str | None = None
    likely_time: str | None = None
    next_time: str | None = None
    confidence: int | None = None


class _EventOut(Output):
    event_state: str
    timing: _TimingOut | None = None
    speeds: list[dict[str, Any]] | None = None


class _MovementOut(Output):
    signal_group: int
    state_time_speed: list[_EventOut]
    movement_name: str | None = None


class Converted(Struct, gc=False):
    json: Raw
    problems: frozenset[str]
    after_ms: int
    until_ms: int
    """In a SPaT timed outside this span, the same time marks may fall in another hour."""


_LIST = msgspec.json.Decoder(Annotated[list[Raw], Meta(min_length=1, max_length=255)])
_MOVEMENT = msgspec.json.Decoder(_Movement)

_lists = ContentCache[Converted](_CACHE_BYTES)
_movements = ContentCache[Converted](_CACHE_BYTES)


def convert_movements(states: Raw, spat_ms: int) -> Converted:
    """Between two SPaTs, mostly no movement changes, and otherwise few do."""
    content = bytes(states)
    whole = _lists.get(content)
    if whole and whole.after_ms < spat_ms <= whole.until_ms:
        return whole
    texts = []
    whole = _nothing_yet(spat_ms)
    for state in map(bytes, decode_part(_LIST, content, "states")):
        movement = _movements.get(state)
        if not (movement and movement.after_ms < spat_ms <= movement.until_ms):
            movement = _movement(state, spat_ms)
        texts.append(movement.json)
        if movement.problems is not whole.problems:
            whole.problems = _union(whole.problems, movement.problems)
        if movement.after_ms > whole.after_ms:
            whole.after_ms = movement.after_ms
        if movement.until_ms < whole.until_ms:
            whole.until_ms = movement.until_ms
    whole.json = Raw(encode(texts))
    return _lists.keep(content, whole, len(whole.json))


def _nothing_yet(spat_ms: int) -> Converted:
    return Converted(_NO_JSON, _NO_PROBLEMS, spat_ms - _HALF_HOUR_MS, spat_ms + _HALF_HOUR_MS)


def _movement(content: bytes, spat_ms: int) -> Converted:
    movement = decode_part(_MOVEMENT, content, "an item of states")
    converted = _nothing_yet(spat_ms)
    events = []
    for event in movement.events:
        timing, timing_out = event.timing, None
        if timing:
            start, latest, following = timing.start_time, timing.max_end_time, timing.next_time
            problems = _timing_problems(start is None, latest is None, following is None)
            timing_out = _TimingOut(
                None if start is None else _instant(start, spat_ms, converted),
                _instant(timing.min_end_time, spat_ms, converted),
                None if latest is None else _instant(latest, spat_ms, converted),
                None if timing.likely_time is None else _instant(timing.likely_time, spat_ms, converted),
                None if following is None else _instant(following, spat_ms, converted),
                timing.confidence,
            )
        else:
            problems = _NO_TIMING
        converted.problems = _union(converted.problems, problems)
        speeds = [_speed(speed) for speed in event.speeds] if event.speeds else None
        events.append(_EventOut(constant(event.event_state), timing_out, speeds))
    converted.json = Raw(encode(_MovementOut(movement.signal_group, events, movement.movement_name)))
    return _movements.keep(content, converted, len(converted.json))


def _instant(mark: int, spat_ms: int, converted: Converted) -> str:
    """Also narrows the span of `converted` to where the mark means this instant."""
    time_ms = mark_time_ms(mark, spat_ms)
    if mark < NO_TIME_MARK:
        if time_ms - _HALF_HOUR_MS > converted.after_ms:
            converted.after_ms = time_ms - _HALF_HOUR_MS
        elif time_ms + _HALF_HOUR_MS < converted.until_ms:
            converted.until_ms = time_ms + _HALF_HOUR_MS
    return format_instant(time_ms)


@cache
def _timing_problems(*absent: bool) -> frozenset[str]:
    members = compress(("startTime", "maxEndTime", "nextTime"), absent)
    return frozenset(missing(f"state-time-speed 'timing.{member}' DE_TimeMark") for member in members)


@cache
def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    """There are only four problems, so all movements share a few sets."""
    return first | second


def _speed(advice: _AdvisorySpeed) -> dict[str, Any]:
    return present(
        type=constant(advice.type),
        speed=advice.speed,
        confidence=advice.confidence and constant(advice.confidence),
        distance=advice.distance,
        **{"class": advice.user_class},
    )
