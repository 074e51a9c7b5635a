"""An intersection's MAP as SVG shapes, in metres east and south of its reference point."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from ode.monitor.geometry import (
    NO_GROUP,
    WALKED_LANE_TYPES,
    Connection,
    Intersection,
    Lane,
    heading_of,
    intersection_of,
)

ASPECT = 4 / 3
_APPROACH_M = 17
"""How much of each lane the close view shows, at least."""
_BADGE_M = 2.9
_PAVED_M = 3.7
_SLIVER_M = 3
_MAX_PAVED = 128
_BEZIER_WEIGHTS = np.array(
    [[math.comb(3, k) * t**k * (1 - t) ** (3 - k) for k in range(4)] for t in np.linspace(0, 1, 15)]
)
_SCALES_M = (5, 10, 20, 50, 100, 200, 500, 1000)

Point = tuple[float, float]


class Frame(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def __str__(self) -> str:
        return " ".join(f"{edge:.1f}" for edge in self)

    @property
    def scale_m(self) -> int:
        """The length of a scale bar that suits it."""
        return max((length for length in _SCALES_M if length <= self.width / 5), default=_SCALES_M[0])


class LaneShape(NamedTuple):
    lane: Lane
    walked: bool
    points: str
    width_m: float
    label: Point
    arrow: tuple[float, float, float] | None
    """Its place and heading. A lane that is used both ways has none."""
    heads: list[tuple[int, float, float]]
    """Each signal group, with the place of its badge."""


class ConnectionShape(NamedTuple):
    connection: Connection
    path: str


@dataclass(frozen=True)
class Drawing:
    lanes: list[LaneShape]
    connections: list[ConnectionShape]
    junction: str
    """A path around the pavement between the stop lines."""
    close: Frame
    whole: Frame
    unusable: int


@lru_cache(maxsize=64)
def draw(layout: bytes) -> Drawing | None:
    """None if no lane has a position."""
    intersection = intersection_of(layout)
    lanes = sorted(intersection.lanes.values(), key=lambda lane: lane.type in WALKED_LANE_TYPES)
    if not lanes:
        return None
    curves = {each: _curve(intersection, each) for each in intersection.connections}
    driven = [curve for each, curve in curves.items() if intersection.lanes[each.ingress].type not in WALKED_LANE_TYPES]
    central = [point for curve in curves.values() for point in curve] or [_line(lane)[0] for lane in lanes]
    return Drawing(
        lanes=[_lane_shape(lane) for lane in lanes],
        connections=[ConnectionShape(each, f"M{_points(curve)}") for each, curve in curves.items()],
        junction=_pavement(driven[:_MAX_PAVED]),
        close=_frame(central, _APPROACH_M),
        whole=_frame([point for lane in lanes for point in _line(lane)], _APPROACH_M),
        unusable=intersection.unusable,
    )


def _lane_shape(lane: Lane) -> LaneShape:
    walked = lane.type in WALKED_LANE_TYPES
    groups = [group for group in lane.signal_groups if group != NO_GROUP]
    # A road's badges stand just past its stop line, clear of the queue. A crosswalk's are beside its middle.
    label_m = _length_m(lane) / 2 + _BADGE_M / 2 if walked else 1.6
    place, (east, south) = _along(lane, label_m + 4.4)
    heading = heading_of(east, -south) + (180 if lane.ingress else 0)
    has_arrow = not walked and lane.ingress != lane.egress and _length_m(lane) > label_m + 5
    return LaneShape(
        lane,
        walked,
        _points(_line(lane)),
        max(lane.widths_cm[0] / 100, 0.6),
        _along(lane, label_m)[0],
        (*place, round(heading)) if has_arrow else None,
        [(group, *_along(lane, label_m - _BADGE_M * rank)[0]) for rank, group in enumerate(groups, start=1)],
    )


def _curve(intersection: Intersection, connection: Connection) -> list[Point]:
    """A MAP gives only a connection's ends. The curve, a cubic Bezier, leaves and joins each lane in line with it."""
    lanes = intersection.lanes[connection.ingress], intersection.lanes[connection.egress]
    start, end = (_line(lane)[0] for lane in lanes)
    if all(lane.type in WALKED_LANE_TYPES for lane in lanes):
        return [start, end]
    pull_m = math.dist(start, end) * 0.38
    controls = np.array([start, *(_along(lane, -pull_m)[0] for lane in lanes), end])
    return [(x, y) for x, y in (_BEZIER_WEIGHTS @ controls).tolist()]


def _pavement(curves: list[list[Point]]) -> str:
    """A lane's width along each curve, with the slivers and holes between them filled in."""
    ways = shapely.buffer([shapely.LineString(curve) for curve in curves], _PAVED_M / 2 + _SLIVER_M, quad_segs=3)
    rings = shapely.get_exterior_ring(
        shapely.get_parts(shapely.union_all(ways).buffer(-_SLIVER_M, quad_segs=4).simplify(0.05))
    )
    return "".join(f"M{_points(shapely.get_coordinates(ring).tolist())}Z" for ring in rings)


def _line(lane: Lane) -> list[Point]:
    return [(east_cm / 100, -north_cm / 100) for east_cm, north_cm in lane.points]


def _length_m(lane: Lane) -> float:
    return sum(map(math.dist, _line(lane), _line(lane)[1:]))


def _along(lane: Lane, distance_m: float, aside_m: float = 0) -> tuple[Point, Point]:
    """The place this far out along a lane, carried straight on past either end, and the outward direction there."""
    line = _line(lane)
    (x, y), east, south = line[0], 0.0, 0.0
    for number, end in enumerate(line[1:], start=2):
        length_m = math.dist((x, y), end)
        east, south = (end[0] - x) / length_m, (end[1] - y) / length_m
        if distance_m <= length_m or number == len(line):
            break
        (x, y), distance_m = end, distance_m - length_m
    place = round(x + east * distance_m - south * aside_m, 2), round(y + south * distance_m + east * aside_m, 2)
    return place, (east, south)


def _frame(points: list[Point], margin_m: float) -> Frame:
    xs, ys = zip(*points, strict=True)
    height = max(max(ys) - min(ys) + 2 * margin_m, (max(xs) - min(xs) + 2 * margin_m) / ASPECT)
    width = height * ASPECT
    return Frame((min(xs) + max(xs) - width) / 2, (min(ys) + max(ys) - height) / 2, width, height)


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)
