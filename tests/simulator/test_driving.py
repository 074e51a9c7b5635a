from collections import Counter, defaultdict
from itertools import pairwise
from random import Random

import pytest

from ode.simulator.scenario import DEFAULT_START_MS, Scenario
from ode.simulator.signals import Light, Signals
from ode.simulator.simulation import Simulation
from ode.simulator.truth import Truth

GREEN, YELLOW, RED = "PROTECTED_MOVEMENT_ALLOWED", "PROTECTED_CLEARANCE", "STOP_AND_REMAIN"


@pytest.fixture(scope="module")
def truth():
    truth = Truth()
    for _ in Simulation(Scenario(3, 1200, vehicles=6)).ticks(DEFAULT_START_MS, truth):
        pass
    return truth


def test_vehicles_use_every_signal_group_and_now_and_then_cross_late(truth):
    assert {passage.signal_group for passage in truth.passages} == set(range(1, 9))
    states = Counter(passage.state for passage in truth.passages)
    assert states[RED] > 0 and states[YELLOW] > 0
    assert states[GREEN] > 0.9 * len(truth.passages)


def test_late_passages_stay_under_a_fifth_of_any_ten_in_a_row(truth):
    late_by_group = defaultdict(list)
    for passage in sorted(truth.passages, key=lambda passage: passage.time_ms):
        late_by_group[passage.intersection_id, passage.signal_group].append(passage.state != GREEN)
    assert max(sum(late[first : first + 10]) for late in late_by_group.values() for first in range(len(late))) == 1


def test_vehicles_queue_behind_the_line_and_each_other(truth):
    assert {round(stop.distance_m) for stop in truth.stops} >= {3, 18}
    assert min(stop.distance_m for stop in truth.stops) > 2.5
    crossings = sorted((p.intersection_id, p.ingress_lane, p.time_ms) for p in truth.passages)
    assert min(b[2] - a[2] for a, b in pairwise(crossings) if a[:2] == b[:2]) > 700


def test_only_trips_cut_by_the_start_or_the_end_are_not_whole(truth):
    cut_s = [(passage.time_ms - DEFAULT_START_MS) / 1000 for passage in truth.passages if not passage.whole]
    assert cut_s and all(second < 100 or second > 1170 for second in cut_s)


def test_a_cycle_serves_each_stage_with_a_yellow_and_an_all_red():
    signals = Signals(Random(1), 0, [])
    shown = []
    for tick in range(2 * signals.cycle_ticks):
        signals.advance(tick)
        lit = [(group, phase.light) for group, phase in signals.phases.items() if phase.light is not Light.RED]
        if shown[-1:] != [lit]:
            shown.append(lit)
    first = shown.index([(2, Light.GREEN), (6, Light.GREEN)])
    assert shown[first : first + 12] == [
        lit
        for a, b in ((2, 6), (3, 7), (4, 8), (1, 5))
        for lit in ([(a, Light.GREEN), (b, Light.GREEN)], [(a, Light.YELLOW), (b, Light.YELLOW)], [])
    ]
