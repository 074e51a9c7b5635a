import itertools
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ode.agents.flow import build_flow
from ode.monitor.geometry import Connection, Intersection, Lane
from ode.monitor.messages import Movement, SignalState
from ode.report.diagram import CARD_WIDTH, diagrams, mermaid
from ode.report.drawing import draw
from ode.report.series import MAX_BUCKETS, Arrivals, Phases

GREEN, RED = SignalState.PROTECTED_MOVEMENT_ALLOWED, SignalState.STOP_AND_REMAIN


def layout(*lines):
    lanes = {
        number: Lane(number, "vehicle", number == 0, number != 0, False, tuple(line), (360,) * len(line), (2,))
        for number, line in enumerate(lines)
    }
    connections = tuple(Connection(number, 0, number, 2) for number in lanes)
    return msgspec.msgpack.encode(Intersection(40, -104, lanes, connections, frozenset({2}), None, 0))


def test_lanes_are_to_scale_with_north_up_and_arrows_along_the_traffic():
    drawing = draw(layout([(0, 1000), (0, 9000)], [(1000, 0), (9000, 0)]))
    from_north, to_east = drawing.lanes
    assert (from_north.points, from_north.width_m) == ("0.00,-10.00 0.00,-90.00", 3.6)
    assert (from_north.arrow[2], to_east.arrow[2]) == (180, 90)
    assert drawing.whole.y < -90 < drawing.close.y < -10


@given(st.lists(st.lists(st.tuples(*[st.integers(-500, 500)] * 2), min_size=1, max_size=3, unique=True), max_size=3))
def test_any_lanes_can_be_drawn(lines):
    drawing = draw(layout(*lines))
    assert (drawing is None) == (not lines)
    if drawing:
        assert len(drawing.lanes) == len(lines)
        assert all(map(math.isfinite, drawing.close)) and "nan" not in repr(drawing)


def test_a_phase_ends_at_a_change_or_where_the_spats_stop():
    phases = Phases(0)
    for time_ms, state in (
        (10_000, GREEN),
        (10_100, GREEN),
        (10_200, RED),
        (10_300, RED),
        (20_000, RED),
        (20_100, RED),
    ):
        phases.add(time_ms, {2: Movement(state, None, None)})
    assert phases.spans() == [(2, GREEN, 10_000, 10_200), (2, RED, 10_200, 10_300), (2, RED, 20_000, 20_100)]


def test_arrivals_stay_small_and_right_over_a_day():
    arrivals = Arrivals(0, 0)
    for second in itertools.chain(range(40_000), range(40_004, 86_400)):
        arrivals.add(second * 1000)
    assert len(arrivals.buckets) <= MAX_BUCKETS
    assert arrivals.rates(10_000)[1] == pytest.approx([1] * 337, abs=0.02)
    assert (arrivals.gap_ms(0.5), arrivals.gap_ms(0.99), arrivals.gap_ms(1)) == (1000, 1000, 5000)


def test_the_diagrams_have_every_agent_and_topic_and_no_card_covers_another():
    flow = build_flow()
    drawn = diagrams(flow)
    assert sorted(card.step.name for each in drawn for card in each.cards[1:]) == sorted(
        step.name for step in flow.steps
    )
    for diagram in drawn:
        text = mermaid(diagram)
        for card in diagram.cards[1:]:
            assert sorted(card.topics + card.others) == sorted(card.step.writes)
            assert {topic for _, topic, reader in diagram.links if reader is card} == set(card.step.reads)
            assert all(name in text for name in (card.step.name, *card.step.reads, *card.step.writes))
        for one, other in itertools.combinations(diagram.cards, 2):
            assert abs(one.x - other.x) > CARD_WIDTH or one.y + one.height < other.y
