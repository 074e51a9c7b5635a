"""An intersection's SPaT, with all that CTI 4501 asks for."""

from collections.abc import Set
from typing import Any

from ode.simulator.faults import FAULTY_GROUP, Kind
from ode.simulator.frames import SpatTemplate
from ode.simulator.signals import Phase, Signals
from ode.simulator.town import REGION

_CLOCK_ERRORS_MS = {Kind.SLOW_CLOCK: -250, Kind.WRONG_HOUR: 3_600_000}
_FIXED_TIME_OPERATION = "0400"
_TICKS_PER_HOUR = 36_000


class SpatSource:
    """Encodes the SPaT again, under the next revision, whenever its content changes."""

    _template: SpatTemplate

    def __init__(self, intersection_id: int, signals: Signals) -> None:
        self._intersection_id, self._signals = intersection_id, signals
        self._revision = 0
        self._content: dict[str, Any] = {}
        self._made_from: tuple[dict[int, Phase], Set[Kind]] | None = None

    def template(self, planted: Set[Kind]) -> SpatTemplate:
        miscounting = Kind.SPAT_COUNT in planted
        if miscounting or self._made_from != (self._signals.phases, planted):
            self._made_from = self._signals.phases, planted
            content = self._intersection_state(planted)
            if miscounting or content != self._content:
                self._content, self._revision = content, (self._revision + 1) % 128
            clock_error_ms = sum(_CLOCK_ERRORS_MS.get(kind, 0) for kind in planted)
            self._template = SpatTemplate(content | {"revision": self._revision}, clock_error_ms)
        return self._template

    def _intersection_state(self, planted: Set[Kind]) -> dict[str, Any]:
        phases = self._signals.phases
        if Kind.GROUP_ALIGNMENT in planted:
            phases = phases | {9: phases[FAULTY_GROUP]}
        state: dict[str, Any] = {
            "id": {"region": REGION + (Kind.REFERENCE_ALIGNMENT in planted), "id": self._intersection_id},
            "status": _FIXED_TIME_OPERATION,
            "states": [
                {"signalGroup": group, "state-time-speed": [self._event(phase, planted)]}
                for group, phase in phases.items()
            ],
        }
        if Kind.REVOCABLE_LANE in planted:
            state["enabledLanes"] = [1]
        return state

    def _event(self, phase: Phase, planted: Set[Kind]) -> dict[str, Any]:
        ticks = {"startTime": phase.start, "minEndTime": phase.announced_end, "maxEndTime": phase.announced_end}
        if Kind.SPAT_MINIMUM_DATA not in planted:
            ticks["nextTime"] = phase.start + self._signals.cycle_ticks
        return {"eventState": phase.light.value, "timing": {name: at % _TICKS_PER_HOUR for name, at in ticks.items()}}
