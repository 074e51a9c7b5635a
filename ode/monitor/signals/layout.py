"""Which of an intersection's movements cross or merge. It is worked out once for each MAP content."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely

from ode.monitor.geometry import NO_GROUP, WALKED_LANE_TYPES, Intersection, intersection_of

MAX_CONNECTIONS = 256
"""Pairs grow with the square, so a MAP's further connections are left out. A large intersection has under 100."""


class Meeting(NamedTuple):
    """Two connections from different lanes, each as its ingress and egress lane."""

    first: tuple[int, int]
    second: tuple[int, int]
    crosses: bool
    """Otherwise they merge into one lane."""


class Rivals(NamedTuple):
    first_group: int
    second_group: int
    meetings: list[Meeting]


@dataclass(frozen=True, eq=False)
class Layout:
    intersection: Intersection
    rivals: list[Rivals]
    """In MAP order."""


@lru_cache(maxsize=4096)
def layout_of(packed: bytes) -> Layout:
    intersection = intersection_of(packed)
    connections = [each for each in intersection.connections if each.signal_group != NO_GROUP][:MAX_CONNECTIONS]
    shapes = np.array([intersection.shape(each) for each in connections], dtype=object)
    crosses = shapely.crosses(shapes[:, None], shapes[None, :]).tolist()
    rivals: dict[frozenset[int], Rivals] = {}
    for (row, one), (column, other) in combinations(enumerate(connections), 2):
        if one.signal_group == other.signal_group or one.ingress == other.ingress:
            continue
        if not crosses[row][column] and one.egress != other.egress:
            continue
        if {intersection.lanes[one.egress].type, intersection.lanes[other.egress].type} <= WALKED_LANE_TYPES:
            continue
        groups = (one.signal_group, other.signal_group)
        pair = rivals.setdefault(frozenset(groups), Rivals(*groups, []))
        first, second = (one, other) if one.signal_group == pair.first_group else (other, one)
        pair.meetings.append(
            Meeting((first.ingress, first.egress), (second.ingress, second.egress), crosses[row][column])
        )
    return Layout(intersection, list(rivals.values()))
