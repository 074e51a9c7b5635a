"""Runs a scenario tick by tick. Memory does not grow with its length."""

from collections.abc import Callable, Iterator, Set
from itertools import count, islice
from operator import attrgetter
from random import Random
from typing import NamedTuple

from ode.ingest.messages import BSM, MAP, SPAT, MessageType
from ode.simulator.faults import TICK_MS, TICKS_PER_SECOND, Kind
from ode.simulator.maps import MapSource
from ode.simulator.onboard import OnboardUnit
from ode.simulator.scenario import DEFAULT_START_MS, Scenario
from ode.simulator.signals import Signals
from ode.simulator.spats import SpatSource
from ode.simulator.town import Site, build_site
from ode.simulator.truth import Truth
from ode.simulator.vehicles import Traffic, Vehicle

_JITTER_MS = 8
_NETWORK_DELAY_MS = 4


class Broadcast(NamedTuple):
    time_ms: int
    type: MessageType
    heard_by: tuple[str, ...]
    """The addresses of the RSUs that forward it."""
    frame: Callable[[int], bytes]
    """The message, stamped with the given time."""


class Datagram(NamedTuple):
    time_ms: int
    """When it is received."""
    origin_ip: str
    type: MessageType
    data: bytes


def datagrams(scenario: Scenario, start_ms: int = DEFAULT_START_MS, truth: Truth | None = None) -> Iterator[Datagram]:
    """Everything that the RSUs forward, in order of time. `truth` is filled in along the way."""
    for tick in Simulation(scenario).ticks(start_ms, truth):
        for time_ms, message_type, heard_by, frame in tick:
            data = frame(time_ms)
            for origin_ip in heard_by:
                yield Datagram(time_ms + _NETWORK_DELAY_MS, origin_ip, message_type, data)


class Simulation:
    """Does the slow work, which is encoding the MAPs, before it is told the time. Good for one run."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._sites = [build_site(number + 1, scenario.seed) for number in range(scenario.intersections)]
        self._maps = [MapSource(site) for site in self._sites]

    def ticks(self, start_ms: int, truth: Truth | None = None) -> Iterator[list[Broadcast]]:
        """The broadcasts of each tenth of a second, in order of time."""
        scenario = self._scenario
        first_tick = -(-start_ms // TICK_MS)
        intersections = [
            _Intersection(scenario, site, maps, first_tick, truth)
            for site, maps in zip(self._sites, self._maps, strict=True)
        ]
        for tick in islice(count(first_tick), scenario.seconds and scenario.seconds * TICKS_PER_SECOND):
            broadcasts = [broadcast for each in intersections for broadcast in each.step(tick)]
            yield sorted(broadcasts, key=attrgetter("time_ms"))
        for intersection in intersections:
            intersection.traffic.finish()


class _Intersection:
    """Draws its own random numbers, so that a fault here changes nothing elsewhere."""

    def __init__(self, scenario: Scenario, site: Site, maps: MapSource, first_tick: int, truth: Truth | None) -> None:
        self._scenario, self._site, self._maps, self._first_tick = scenario, site, maps, first_tick
        self._faults = [fault for fault in scenario.faults if fault.intersection_id == site.id]
        self._planted: Set[Kind] = frozenset()
        self._random = Random(f"traffic {scenario.seed} {site.id}")
        self._radio = Random(f"radio {scenario.seed} {site.id}")
        self._offset_ms = self._random.randrange(TICK_MS - _JITTER_MS)
        self._map_tenth = self._random.randrange(TICKS_PER_SECOND)
        self._signals = Signals(self._random, first_tick, self._faults)
        self._spats = SpatSource(site.id, self._signals)
        self._units: dict[Vehicle, OnboardUnit] = {}
        self.traffic = Traffic(site, self._signals, self._random, scenario.vehicles, truth)

    def step(self, tick: int) -> list[Broadcast]:
        second, tenth = divmod(tick - self._first_tick, TICKS_PER_SECOND)
        if self._faults and tenth == 0:
            self._planted = frozenset(fault.kind for fault in self._faults if fault.covers(second))
        planted = self._planted
        self._signals.advance(tick)
        self.traffic.step(tick, planted)
        rsu = () if Kind.SILENCE in planted else (self._site.rsu_ip,)
        tick_ms = tick * TICK_MS
        time_ms = tick_ms + self._offset_ms + int(self._radio.random() * _JITTER_MS)

        broadcasts = self._bsms(tick_ms, rsu)
        if tenth == self._map_tenth and not (Kind.MAP_RATE in planted and second % 2):
            frame = self._maps.frame(time_ms, planted)
            broadcasts.append(Broadcast(time_ms, MAP, rsu, lambda _: frame))
        spat_times_ms = [time_ms]
        if Kind.UNSTEADY_SPAT in planted:
            spat_times_ms = [tick_ms, tick_ms + TICK_MS // 2] if tenth >= TICKS_PER_SECOND // 2 else []
        if not (Kind.SPAT_RATE in planted and tenth % 2):
            for spat_ms in spat_times_ms:
                broadcasts.append(Broadcast(spat_ms, SPAT, rsu, self._spats.template(planted).frame))
        return broadcasts

    def _bsms(self, tick_ms: int, rsu: tuple[str, ...]) -> list[Broadcast]:
        scenario, known = self._scenario, self._units
        count_step = 2 if Kind.BSM_COUNT in self._planted else 1
        self._units = {}
        broadcasts = []
        for vehicle in self.traffic.vehicles:
            time_ms = tick_ms + vehicle.offset_ms
            unit = known.get(vehicle) or OnboardUnit(vehicle, self._site, self._random, scenario.gps_error_m, time_ms)
            self._units[vehicle] = unit
            bsm, near_second_rsu = unit.report(time_ms, count_step)
            heard_by = (*rsu, self._site.second_rsu_ip) if near_second_rsu else rsu
            if scenario.loss:
                heard_by = tuple(address for address in heard_by if self._radio.random() >= scenario.loss)
            broadcasts.append(Broadcast(time_ms, BSM, heard_by, bsm.frame))
        return broadcasts
