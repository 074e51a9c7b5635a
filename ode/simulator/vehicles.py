"""How the vehicles of one intersection drive."""

import math
from collections.abc import Container, Set
from dataclasses import dataclass, field
from random import Random

from ode.simulator.faults import FAULTY_LANE, TICK_MS, TRAFFIC_KINDS, Kind
from ode.simulator.routes import Route
from ode.simulator.signals import Light, Signals
from ode.simulator.town import Movement, Site, Turn
from ode.simulator.truth import Passage, Stop, Truth

_TICK_S = TICK_MS / 1000
_ACCELERATION_MPS2, _BRAKING_MPS2 = 2.0, 3.0
_WAITING_PLACE_M = -3.0
_QUEUE_SPACING_M = 7.5
_HEADWAY_S = 0.7
_ENTRY_GAP_M = 25.0
_STOPPED_MPS = 0.44704
_TOO_FAST_TO_STOP_MPS = 5.0
_REACTION_TICKS = 4
_GREEN_MARGIN_TICKS = 5
_EARLY_RED_TICKS = 30
_DAWDLE_TICKS = 50
_MOST_EXTRA_VEHICLES = 6
_RECKLESS_SHARE = 0.3
# Keeps the share of yellow and red passages under the monitor's thresholds over any ten or more.
_GREENS_BETWEEN_LATE_PASSAGES = 11
_TURN_WEIGHTS = {Turn.STRAIGHT: 4, Turn.RIGHT: 1, Turn.LEFT: 1}


@dataclass(slots=True, eq=False)
class Vehicle:
    id: int
    route: Route
    place_m: float
    cruise_mps: float
    speed_mps: float
    offset_ms: int
    """How far into each tick it is at `place_m` and sends its BSM."""
    reckless: bool
    came_in_run: bool
    extra: bool
    """It is there for a planted fault, and is not replaced."""
    acceleration_mps2: float = 0.0
    going: bool = False
    """The driver has decided to cross the line."""
    dawdled_ticks: int = 0
    crossing: tuple[int, Light] | None = None
    stops: list[tuple[int, int, float]] = field(default_factory=list)
    """Start, end and place."""


class Traffic:
    """Each vehicle that leaves is replaced by one on an approach chosen at random."""

    def __init__(self, site: Site, signals: Signals, random: Random, population: int, truth: Truth | None) -> None:
        self._site, self._signals, self._random, self._truth = site, signals, random, truth
        self._weights = [_TURN_WEIGHTS[move.turn] * (1 if move.ingress.arm % 2 else 2) for move in site.movements]
        self._greens_owed = dict.fromkeys(signals.phases, 0)
        self._serial = random.getrandbits(18)
        self._missing = population
        self.vehicles: list[Vehicle] = []
        """Within a lane, from front to back."""
        for share in sorted((random.random() for _ in range(population)), reverse=True):
            self._missing -= self._enter(self._any_movement(), share_driven=share)

    def step(self, tick: int, planted: Set[Kind]) -> None:
        leaders: dict[int, Vehicle] = {}
        for vehicle in tuple(self.vehicles):
            lane_id = vehicle.route.movement.ingress.id
            self._drive(vehicle, leaders.get(lane_id), tick, planted if lane_id == FAULTY_LANE else ())
            leaders[lane_id] = vehicle
            if vehicle.place_m > vehicle.route.end_m:
                self.vehicles.remove(vehicle)
                self._missing += not vehicle.extra
                self._tell_truth(vehicle, whole=vehicle.came_in_run)
        if self._missing:
            self._missing -= self._enter(self._any_movement())
        if TRAFFIC_KINDS & planted and sum(vehicle.extra for vehicle in self.vehicles) < _MOST_EXTRA_VEHICLES:
            turn = Turn.RIGHT if Kind.UNMAPPED_CONNECTION in planted else Turn.STRAIGHT
            [movement] = (move for move in self._site.movements if (move.ingress.id, move.turn) == (FAULTY_LANE, turn))
            self._enter(movement, extra=True)

    def finish(self) -> None:
        for vehicle in self.vehicles:
            self._tell_truth(vehicle, whole=False)

    def _any_movement(self) -> Movement:
        return self._random.choices(self._site.movements, self._weights)[0]

    def _enter(self, movement: Movement, share_driven: float = 0.0, extra: bool = False) -> bool:
        """False if the lane has no room."""
        route = Route(movement)
        place_m = route.start_m + share_driven * (route.end_m - route.start_m)
        if any(
            other.route.movement.ingress is movement.ingress and other.place_m < place_m + _ENTRY_GAP_M
            for other in self.vehicles
        ):
            return False
        if _WAITING_PLACE_M < place_m < 0:
            place_m = _WAITING_PLACE_M
        self._serial = (self._serial + 1) % 2**18
        cruise_mps = self._site.speed_limit_mps * self._random.uniform(0.85, 1.1)
        vehicle = Vehicle(
            # An odd factor makes the ids look random and keeps them distinct.
            id=(self._site.id << 18 | self._serial) * 2_654_435_761 % 2**32,
            route=route,
            place_m=place_m,
            cruise_mps=cruise_mps,
            speed_mps=cruise_mps if place_m > 0 else min(cruise_mps, _speed_to_reach(0, _WAITING_PLACE_M - place_m)),
            offset_ms=self._random.randrange(TICK_MS),
            reckless=self._random.random() < _RECKLESS_SHARE,
            came_in_run=share_driven == 0,
            extra=extra,
            going=place_m >= 0,
        )
        self.vehicles.append(vehicle)
        return True

    def _drive(self, vehicle: Vehicle, leader: Vehicle | None, tick: int, planted: Container[Kind]) -> None:
        route, place_m = vehicle.route, vehicle.place_m
        speed = min(vehicle.speed_mps + _ACCELERATION_MPS2 * _TICK_S, vehicle.cruise_mps)
        if place_m < route.curve_end_m:
            speed = min(speed, _speed_to_reach(route.curve_speed_mps, max(-place_m, 0)))
        if leader and (leader.place_m < _QUEUE_SPACING_M or leader.route.movement is route.movement):
            gap_m = leader.place_m - place_m - _QUEUE_SPACING_M - leader.speed_mps * _HEADWAY_S
            speed = min(speed, _speed_to_reach(leader.speed_mps, gap_m))
        if not vehicle.going:
            room_m = max(_WAITING_PLACE_M - place_m, 0)
            braking = min(_speed_to_reach(0, room_m), room_m / _TICK_S)
            if braking < speed:
                vehicle.going = (leader is None or leader.going) and self._decides_to_go(vehicle, tick, planted)
                if not vehicle.going:
                    speed = braking
        vehicle.acceleration_mps2 = (speed - vehicle.speed_mps) / _TICK_S
        vehicle.speed_mps = speed
        vehicle.place_m += speed * _TICK_S
        if place_m < 0:
            self._observe(vehicle, tick * TICK_MS + vehicle.offset_ms)

    def _decides_to_go(self, vehicle: Vehicle, tick: int, planted: Container[Kind]) -> bool:
        if Kind.RED_RUNNING in planted:
            return True
        group = vehicle.route.movement.signal_group
        now = self._signals.phases[group]
        fast = vehicle.speed_mps > _TOO_FAST_TO_STOP_MPS
        if now.light is not Light.GREEN and not fast:
            return False
        if Kind.STOP_ON_GREEN in planted and vehicle.dawdled_ticks < _DAWDLE_TICKS:
            vehicle.dawdled_ticks += vehicle.speed_mps == 0
            return False
        arrival = tick + _ticks_to_line(vehicle)
        if now.light is Light.GREEN and arrival + _GREEN_MARGIN_TICKS < now.announced_end:
            return tick - now.start >= _REACTION_TICKS
        if not fast or self._greens_owed[group] > 0:
            return False
        then = self._signals.phase_at(group, arrival)
        runs_red = then.light is Light.RED and vehicle.reckless and arrival - then.start < _EARLY_RED_TICKS
        if runs_red or then.light is Light.YELLOW:
            self._greens_owed[group] = _GREENS_BETWEEN_LATE_PASSAGES
            return True
        return False

    def _observe(self, vehicle: Vehicle, time_ms: int) -> None:
        """Note a stop or a crossing by a vehicle that began this tick before the line."""
        if vehicle.place_m >= 0:
            group = vehicle.route.movement.signal_group
            crossed_ms = time_ms - round(1000 * vehicle.place_m / vehicle.speed_mps)
            light = self._signals.phase_at(group, crossed_ms // TICK_MS).light
            vehicle.crossing = crossed_ms, light
            self._greens_owed[group] -= light is Light.GREEN
        elif vehicle.speed_mps <= _STOPPED_MPS:
            still_stopped = vehicle.stops and vehicle.stops[-1][1] == time_ms - TICK_MS
            start_ms = vehicle.stops.pop()[0] if still_stopped else time_ms
            vehicle.stops.append((start_ms, time_ms, vehicle.place_m))

    def _tell_truth(self, vehicle: Vehicle, whole: bool) -> None:
        if self._truth is None:
            return
        move = vehicle.route.movement
        who = f"{vehicle.id:08X}", self._site.id, move.ingress.id
        for start_ms, end_ms, place_m in vehicle.stops:
            self._truth.stops.append(Stop(*who, move.signal_group, start_ms, end_ms, -place_m, whole))
        if vehicle.crossing:
            time_ms, light = vehicle.crossing
            state = light.value.upper().replace("-", "_")
            self._truth.passages.append(Passage(*who, move.egress.id, move.signal_group, state, time_ms, whole))


def _speed_to_reach(final_mps: float, distance_m: float) -> float:
    """The highest speed from which gentle braking gets down to `final_mps` within the distance."""
    squared = final_mps * final_mps + 2 * _BRAKING_MPS2 * distance_m
    return math.sqrt(squared) if squared > 0 else 0.0


def _ticks_to_line(vehicle: Vehicle) -> int:
    distance_m = -vehicle.place_m
    reachable_mps = math.sqrt(vehicle.speed_mps**2 + 2 * _ACCELERATION_MPS2 * distance_m)
    at_line_mps = min(reachable_mps, vehicle.cruise_mps, vehicle.route.curve_speed_mps)
    return round(2 * distance_m / (vehicle.speed_mps + at_line_mps) / _TICK_S)
