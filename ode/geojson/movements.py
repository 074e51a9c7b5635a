"""A SPaT's movements, converted once for as long as they stay the same."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Raw, field

from ode.geojson.cache import ContentCache
from ode.geojson.inputs import Input, Name, Octet, decode_part
from ode.geojson.names import constant
from ode.geojson.outputs import Output, encode, present
from ode.geojson.times import HOUR_MS, NO_TIME_MARK, format_instant, mark_time_ms
from ode.geojson.validation import missing

_CACHE_BYTES = 8 * 2**20

_NO_TIMING = missing("state-time-speed 'timing' DF_TimeChangeDetails")
_NO_START_TIME = missing("state-time-speed 'timing.startTime' DE_TimeMark")
_NO_MAX_END_TIME = missing("state-time-speed 'timing.maxEndTime' DE_TimeMark")
_NO_NEXT_TIME = missing("state-time-speed 'timing.nextTime' DE_TimeMark")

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


class Converted(NamedTuple):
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
    known = _lists.get(content)
    if known and known.after_ms < spat_ms <= known.until_ms:
        return known
    movements = [_movement(bytes(state), spat_ms) for state in decode_part(_LIST, content, "states")]
    texts, problems, after_ms, until_ms = zip(*movements, strict=True)
    converted = Converted(Raw(encode(texts)), frozenset().union(*problems), max(after_ms), min(until_ms))
    return _lists.keep(content, converted, len(converted.json))


def _movement(content: bytes, spat_ms: int) -> Converted:
    known = _movements.get(content)
    if known and known.after_ms < spat_ms <= known.until_ms:
        return known
    movement = decode_part(_MOVEMENT, content, "an item of states")
    problems: set[str] = set()
    instants_ms = [spat_ms]
    events = [
        _EventOut(
            constant(event.event_state),
            _timing(event.timing, spat_ms, instants_ms, problems),
            [_speed(speed) for speed in event.speeds] if event.speeds else None,
        )
        for event in movement.events
    ]
    text = Raw(encode(_MovementOut(movement.signal_group, events, movement.movement_name)))
    converted = Converted(text, frozenset(problems), max(instants_ms) - HOUR_MS // 2, min(instants_ms) + HOUR_MS // 2)
    return _movements.keep(content, converted, len(text))


def _timing(timing: _Timing | None, spat_ms: int, instants_ms: list[int], problems: set[str]) -> _TimingOut | None:
    """Adds each known instant to `instants_ms`, and what CTI 4501 misses to `problems`."""
    if timing is None:
        problems.add(_NO_TIMING)
        return None

    def instant(mark: int | None, problem_if_absent: str | None = None) -> str | None:
        if mark is None:
            if problem_if_absent:
                problems.add(problem_if_absent)
            return None
        time_ms = mark_time_ms(mark, spat_ms)
        if mark < NO_TIME_MARK:
            instants_ms.append(time_ms)
        return format_instant(time_ms)

    return _TimingOut(
        instant(timing.start_time, _NO_START_TIME),
        instant(timing.min_end_time),
        instant(timing.max_end_time, _NO_MAX_END_TIME),
        instant(timing.likely_time),
        instant(timing.next_time, _NO_NEXT_TIME),
        timing.confidence,
    )


def _speed(advice: _AdvisorySpeed) -> dict[str, Any]:
    return present(
        type=constant(advice.type),
        speed=advice.speed,
        confidence=advice.confidence and constant(advice.confidence),
        distance=advice.distance,
        **{"class": advice.user_class},
    )
