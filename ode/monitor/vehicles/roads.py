"""The lanes that vehicles can use, as arrays, so that a whole track is measured against all of them at once."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ode.monitor.geometry import Floats, Intersection, Lane, Point, heading_of, intersection_of


class Segment(NamedTuple):
    """Numbered from the lane's downstream end: the stop line of an ingress lane, the far end of an egress lane."""

    lane: Lane
    inbound: bool
    number: int
    downstream: Point
    upstream: Point
    width_cm: float

    @property
    def heading(self) -> float:
        return heading_of(self.downstream[0] - self.upstream[0], self.downstream[1] - self.upstream[1])


class Axes:
    """For each of some segments, a frame whose first axis is the direction of travel."""

    def __init__(self, segments: list[Segment], origins: list[Point] | Floats) -> None:
        self.segments = segments
        self.origins = np.array(origins, float).reshape(-1, 2)
        self.headings = np.array([segment.heading for segment in segments], float)
        east, north = np.sin(np.radians(self.headings)), np.cos(np.radians(self.headings))
        self.directions = np.column_stack([east, north])
        x, y = self.origins.T
        self._along = np.column_stack([east, north, -x * east - y * north])
        self._across = np.column_stack([north, -east, y * east - x * north])

    def measure(self, places: Floats, rows: slice | int = slice(None)) -> tuple[Floats, Floats]:
        """How far ahead of each origin, and how far to its right, each of a track's places is: a row a frame."""
        return self._along[rows] @ places, self._across[rows] @ places


@dataclass(frozen=True, eq=False)
class Roads:
    intersection: Intersection
    stop_lines: Axes
    exits: Axes
    """Where each egress lane begins."""
    lane_starts: Axes
    lane_ends: Axes
    """Where traffic enters and leaves each lane. A lane that is drawn backwards has one where the other should be."""
    segments: Axes
    """Each with its origin in its middle."""
    half_lengths_cm: Floats
    half_widths_cm: Floats
    centre: Floats
    radius_cm: float
    """Of a circle that holds the stop lines and exits."""


@lru_cache(maxsize=4096)
def roads_of(layout: bytes, disabled_lanes: frozenset[int]) -> Roads:
    intersection = intersection_of(layout)
    lanes = [
        lane
        for lane in intersection.lanes.values()
        if lane.type == "vehicle" and len(lane.points) > 1 and lane.id not in disabled_lanes
    ]
    inbound = [_segments(lane, inbound=True) for lane in lanes if lane.ingress]
    outbound = [_segments(lane, inbound=False) for lane in lanes if lane.egress]
    every = inbound + outbound
    segments = [segment for lane in every for segment in lane]
    ends = np.array([(each.downstream, each.upstream) for each in segments], float).reshape(-1, 2, 2)
    mouths = np.array([lane.points[0] for lane in lanes] or [(0, 0)], float)
    centre = mouths.mean(axis=0)
    return Roads(
        intersection,
        stop_lines=Axes([lane[0] for lane in inbound], [lane[0].downstream for lane in inbound]),
        exits=Axes([lane[-1] for lane in outbound], [lane[-1].upstream for lane in outbound]),
        lane_starts=Axes([lane[-1] for lane in every], [lane[-1].upstream for lane in every]),
        lane_ends=Axes([lane[0] for lane in every], [lane[0].downstream for lane in every]),
        segments=Axes(segments, ends.mean(axis=1)),
        half_lengths_cm=np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / 2,
        half_widths_cm=np.array([each.width_cm / 2 for each in segments], float),
        centre=centre,
        radius_cm=float(np.linalg.norm(mouths - centre, axis=1).max()),
    )


def _segments(lane: Lane, *, inbound: bool) -> list[Segment]:
    nodes = list(zip(lane.points, lane.widths_cm, strict=True))
    return [
        Segment(lane, inbound, number, downstream, upstream, (first_cm + second_cm) / 2)
        for number, ((downstream, first_cm), (upstream, second_cm)) in enumerate(
            pairwise(nodes if inbound else reversed(nodes)), start=1
        )
    ]
