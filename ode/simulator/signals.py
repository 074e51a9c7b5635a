"""A fixed-time signal plan with protected left turns. Times are ticks since the epoch."""

from collections.abc import Iterator, Sequence
from enum import Enum
from random import Random
from typing import NamedTuple

from ode.simulator.faults import FAULTY_GROUP, SIGNAL_KINDS, TICKS_PER_SECOND, Fault, Kind

# The groups that run together, and the range of their green in seconds.
_STAGES = (((2, 6), 22, 30), ((3, 7), 7, 9), ((4, 8), 14, 18), ((1, 5), 7, 10))
_ALL_RED_TICKS = 20
_CROSS_STREET_GROUP = 4


class Light(Enum):
    """The value is the J2735 name."""

    GREEN = "protected-Movement-Allowed"
    YELLOW = "protected-clearance"
    RED = "stop-And-Remain"


class Phase(NamedTuple):
    light: Light
    start: int
    announced_end: int
    until: int
    """When the light or the announcement really changes."""


class Signals:
    def __init__(self, random: Random, first_tick: int, faults: Sequence[Fault]) -> None:
        self._first_tick = first_tick
        self._faults = [fault for fault in faults if fault.kind in SIGNAL_KINDS]
        self._yellow_ticks = random.choice((35, 40, 45))
        self._greens: dict[int, tuple[int, int]] = {}
        self.cycle_ticks = 0
        for groups, shortest_s, longest_s in _STAGES:
            green_end = self.cycle_ticks + random.randint(shortest_s, longest_s) * TICKS_PER_SECOND
            self._greens |= dict.fromkeys(groups, (self.cycle_ticks, green_end))
            self.cycle_ticks = green_end + self._yellow_ticks + _ALL_RED_TICKS
        # A cycle begins with the first planted fault, so that the fault shows at once.
        offset = random.randrange(self.cycle_ticks)
        self._origin = first_tick + min((fault.start_s * TICKS_PER_SECOND for fault in self._faults), default=offset)
        self.phases: dict[int, Phase] = {}
        self._next_change = first_tick
        self.advance(first_tick)

    def advance(self, tick: int) -> None:
        """`phases` becomes a new dictionary whenever anything in it changes."""
        if tick >= self._next_change:
            self.phases = {group: self.phase_at(group, tick) for group in sorted(self._greens)}
            self._next_change = min(phase.until for phase in self.phases.values())

    def phase_at(self, group: int, tick: int) -> Phase:
        cycle = (tick - self._origin) // self.cycle_ticks
        if tick < self._green(group, cycle)[0]:
            cycle -= 1
        return next(phase for phase in self._sequence(group, cycle) if tick < phase.until)

    def _sequence(self, group: int, cycle: int) -> Iterator[Phase]:
        """From the group's green in this cycle up to its green in the next."""
        green, yellow = self._green(group, cycle)
        red = announced_red = yellow + self._yellow_ticks
        planted = self._planted(cycle) if group == FAULTY_GROUP else ()
        if Kind.SHORT_YELLOW in planted:
            red -= 15
        if Kind.SKIPPED_YELLOW in planted:
            yellow = red
        if Kind.TIME_CHANGE in planted:
            yield Phase(Light.GREEN, green, yellow + 50, green + 30)
        yield Phase(Light.GREEN, green, yellow, yellow)
        yield Phase(Light.YELLOW, yellow, announced_red, red)
        next_green = self._green(group, cycle + 1)[0]
        yield Phase(Light.RED, red, next_green, next_green)

    def _green(self, group: int, cycle: int) -> tuple[int, int]:
        miswired = group == _CROSS_STREET_GROUP and Kind.CONFLICT in self._planted(cycle)
        start, end = self._greens[FAULTY_GROUP if miswired else group]
        cycle_start = self._origin + cycle * self.cycle_ticks
        return cycle_start + start, cycle_start + end

    def _planted(self, cycle: int) -> list[Kind]:
        """A fault takes the first cycle that begins after it does, and every other that begins while it lasts."""
        elapsed = self._origin + cycle * self.cycle_ticks - self._first_tick
        return [
            fault.kind
            for fault in self._faults
            if 0 <= elapsed - fault.start_s * TICKS_PER_SECOND < self.cycle_ticks
            or fault.covers(elapsed / TICKS_PER_SECOND)
        ]
