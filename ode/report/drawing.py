"""An intersection's MAP as SVG shapes, in metres east and south of its reference point."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import shapely

from ode.monitor.geometry import NO_GROUP, Connection, Intersection, Lane, heading_of, intersection_of

ASPECT = 4 / 3
_APPROACH_M = 20
"""How much of each lane the close view shows, at least."""
_BADGE_M = 2.9
_SCALES_M = (5, 10, 20, 50, 100, 200, 500, 1000)
_WALKED = {"crosswalk", "sidewalk"}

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
    """The outline of the pavement between the stop lines."""
    close: Frame
    whole: Frame
    unusable: int


@lru_cache(maxsize=64)
def draw(layout: bytes) -> Drawing | None:
    """None if no lane has a position."""
    intersection = intersection_of(layout)
    lanes = sorted(intersection.lanes.values(), key=lambda lane: lane.type in _WALKED)
    if not lanes:
        return None
    driven = [lane for lane in lanes if lane.type not in _WALKED] or lanes
    mouths = [_along(lane, 0, side * lane.widths_cm[0] / 200)[0] for lane in driven for side in (-1, 1)]
    joined = {lane for each in intersection.connections for lane in (each.ingress, each.egress)}
    central = [_line(lane)[0] for lane in lanes if lane.id in joined] or mouths
    return Drawing(
        lanes=[_lane_shape(lane) for lane in lanes],
        connections=[ConnectionShape(each, _curve(intersection, each)) for each in intersection.connections],
        junction=_points(shapely.get_coordinates(shapely.MultiPoint(mouths).convex_hull).tolist()) if joined else "",
        close=_frame(central, _APPROACH_M),
        whole=_frame([point for lane in lanes for point in _line(lane)], _APPROACH_M),
        unusable=intersection.unusable,
    )


def _lane_shape(lane: Lane) -> LaneShape:
    walked = lane.type in _WALKED
    groups = [group for group in lane.signal_groups if group != NO_GROUP]
    first_m = max(_length_m(lane) / 2 - _BADGE_M * len(groups) / 2, 0) if walked else _BADGE_M * 0.6
    label_m = first_m + _BADGE_M * len(groups) + 0.2
    place, (east, south) = _along(lane, label_m + 4)
    heading = heading_of(east, -south) + (180 if lane.ingress else 0)
    has_arrow = not walked and lane.ingress != lane.egress and _length_m(lane) > label_m + 5
    return LaneShape(
        lane,
        walked,
        _points(_line(lane)),
        max(lane.widths_cm[0] / 100, 0.6),
        _along(lane, label_m)[0],
        (*place, round(heading)) if has_arrow else None,
        [(group, *_along(lane, first_m + _BADGE_M * rank)[0]) for rank, group in enumerate(groups)],
    )


def _curve(intersection: Intersection, connection: Connection) -> str:
    """A MAP gives only a connection's ends. The curve leaves and joins each lane in line with it."""
    lanes = intersection.lanes[connection.ingress], intersection.lanes[connection.egress]
    start, end = (_line(lane)[0] for lane in lanes)
    if all(lane.type in _WALKED for lane in lanes):
        return f"M{_points([start, end])}"
    pull_m = math.dist(start, end) * 0.38
    return f"M{_points([start])}C{_points([*(_along(lane, -pull_m)[0] for lane in lanes), end])}"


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
