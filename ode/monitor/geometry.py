"""An intersection's lanes and connections, on a plane of centimetres east and north of its reference point.

A MAP is boiled down to a packed layout of a few kilobytes. States keep that, and `intersection_of` turns it back
into geometry, once for each content.
"""

import math
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray
from shapely import LineString

NO_GROUP = -1
NO_LANE = -1
NO_CONNECTION = -1

WALKED_LANE_TYPES = frozenset({"crosswalk", "sidewalk"})

DEFAULT_WIDTH_CM = 366
MAX_REACH_CM = 500_000
MAX_NODES = 4096

_CONVERTER_CM_PER_DEGREE = 11_111_100
_WGS84_RADIUS_CM = 637_813_700
_WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3

Floats = NDArray[np.float64]
Number = TypeVar("Number", float, Floats)
Point = tuple[int, int]
Bounds = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
SmallId = Annotated[int, Meta(ge=-1, le=255)]
"""A lane id or a signal group."""


def heading_of(east: float, north: float) -> float:
    """Degrees clockwise from north."""
    return math.degrees(math.atan2(east, north)) % 360


def turn_between(from_deg: Number | float, to_deg: Number) -> Number:
    """The shortest turn from one heading to another, clockwise being positive."""
    return (to_deg - from_deg + 180) % 360 - 180


class Lane(Struct, frozen=True, array_like=True):
    id: int
    type: str
    """`vehicle`, `crosswalk`, `bikeLane` and so on."""
    ingress: bool
    egress: bool
    revocable: bool
    points: tuple[Point, ...]
    """From the intersection outward, whichever way traffic moves. Neighbours differ; there may be only one."""
    widths_cm: tuple[int, ...]
    """At each point."""
    signal_groups: tuple[int, ...]
    """Of its connections, those to other intersections included."""


class Connection(Struct, frozen=True, array_like=True):
    id: int
    """Its place among the ProcessedMap's connecting features, which is not J2735's connectionID."""
    ingress: int
    egress: int
    signal_group: int


class Intersection(Struct, frozen=True, array_like=True, dict=True):
    latitude: float
    longitude: float
    lanes: dict[int, Lane]
    connections: tuple[Connection, ...]
    """In MAP order, and only those between two of `lanes`."""
    signal_groups: frozenset[int]
    """All that the connecting features name."""
    bounds: Bounds | None
    """None if no lane has a usable line."""
    unusable: int
    """How many lanes and connections were left out."""

    @cached_property
    def revocable_lanes(self) -> frozenset[int]:
        return frozenset(lane.id for lane in self.lanes.values() if lane.revocable)

    def disabled_lanes(self, enabled_lanes: tuple[int, ...]) -> frozenset[int]:
        return self.revocable_lanes.difference(enabled_lanes)

    def shape(self, connection: Connection) -> LineString:
        return LineString([self.lanes[connection.ingress].points[0], self.lanes[connection.egress].points[0]])

    def to_plane(self, longitude: Number, latitude: Number) -> tuple[Number, Number]:
        east_cm, north_cm = self._cm_per_degree
        return (longitude - self.longitude) * east_cm, (latitude - self.latitude) * north_cm

    def to_degrees(self, x_cm: float, y_cm: float) -> tuple[float, float]:
        """Longitude and latitude."""
        east_cm, north_cm = self._cm_per_degree
        return self.longitude + x_cm / east_cm, self.latitude + y_cm / north_cm

    @cached_property
    def _cm_per_degree(self) -> tuple[float, float]:
        return cm_per_degree(self.latitude)


def cm_per_degree(latitude: float) -> tuple[float, float]:
    """East and north on WGS84. Taken as constant, they are right to about a centimetre at 300 m."""
    radians = math.radians(latitude)
    flattening = 1 - _WGS84_ECCENTRICITY_SQUARED * math.sin(radians) ** 2
    across_cm = math.radians(_WGS84_RADIUS_CM) / math.sqrt(flattening)
    return across_cm * math.cos(radians), across_cm * (1 - _WGS84_ECCENTRICITY_SQUARED) / flattening


@lru_cache(maxsize=4096)
def intersection_of(layout: bytes) -> Intersection:
    return msgspec.msgpack.decode(layout, type=Intersection)


class _Node(Struct):
    dwidth: Annotated[int, Meta(ge=-512, le=511)] | None = None


class _ConnectsTo(Struct, rename="camel"):
    signal_group: SmallId | None = None


class _LaneProperties(Struct, rename="camel"):
    lane_id: SmallId
    nodes: list[_Node] = []
    lane_type: dict[Annotated[str, Meta(max_length=32)], dict[str, bool] | None] = {}
    ingress_path: bool = False
    egress_path: bool = False
    connects_to: list[_ConnectsTo] = []


class _Line(Struct):
    coordinates: list[tuple[Longitude, Latitude] | None] = []


class _LaneFeature(Struct):
    properties: _LaneProperties
    geometry: _Line | None = None


class _Lanes(Struct):
    features: Annotated[list[_LaneFeature], Meta(max_length=255)] = []


class _ConnectionProperties(Struct, rename="camel"):
    ingress_lane_id: SmallId
    egress_lane_id: SmallId
    signal_group_id: SmallId | None = None


class _ConnectionFeature(Struct):
    properties: _ConnectionProperties


class _Connections(Struct):
    features: Annotated[list[_ConnectionFeature], Meta(max_length=255 * 16)] = []


def pack_layout(
    lane_features: msgspec.Raw, connecting_features: msgspec.Raw, reference: tuple[float, float], width_cm: int | None
) -> bytes:
    """From a ProcessedMap's two collections and its reference longitude and latitude. Raises msgspec's errors."""
    features = msgspec.json.decode(lane_features, type=_Lanes).features
    lanes: dict[int, Lane] = {}
    positions: list[tuple[float, float]] = []
    for feature in features:
        line = [position for position in (feature.geometry or _Line()).coordinates if position]
        points = _points(reference, line)
        usable = points and all(math.hypot(*point) <= MAX_REACH_CM for point in points)
        if usable and feature.properties.lane_id not in lanes and len(positions) + len(line) <= MAX_NODES:
            lanes[feature.properties.lane_id] = _lane(feature.properties, points, width_cm or DEFAULT_WIDTH_CM)
            positions += line

    joins = (feature.properties for feature in msgspec.json.decode(connecting_features, type=_Connections).features)
    named = [
        Connection(place, join.ingress_lane_id, join.egress_lane_id, _group(join.signal_group_id))
        for place, join in enumerate(joins)
    ]
    connections = tuple(each for each in named if each.ingress in lanes and each.egress in lanes)
    longitudes, latitudes = [each[0] for each in positions], [each[1] for each in positions]
    intersection = Intersection(
        longitude=reference[0],
        latitude=reference[1],
        lanes=lanes,
        connections=connections,
        signal_groups=frozenset(each.signal_group for each in named) - {NO_GROUP},
        bounds=(min(longitudes), min(latitudes), max(longitudes), max(latitudes)) if positions else None,
        unusable=len(features) - len(lanes) + len(named) - len(connections),
    )
    return msgspec.msgpack.encode(intersection)


def _points(reference: tuple[float, float], line: list[tuple[float, float]]) -> list[Point]:
    """Undo the converter's projection, which gives back the MAP's own offsets.

    `nodes[].delta` would be the direct way, but the Java converter fills it with whole degrees for a node that is
    given by latitude and longitude.
    """
    points = []
    x_cm = y_cm = 0.0
    for (from_longitude, from_latitude), (longitude, latitude) in pairwise([reference, *line]):
        x_cm += (longitude - from_longitude) * _CONVERTER_CM_PER_DEGREE * math.cos(math.radians(from_latitude))
        y_cm += (latitude - from_latitude) * _CONVERTER_CM_PER_DEGREE
        points.append((round(x_cm), round(y_cm)))
    return points


def _lane(properties: _LaneProperties, points: list[Point], width_cm: int) -> Lane:
    changes_cm = {place: node.dwidth or 0 for place, node in enumerate(properties.nodes)}
    distinct: list[Point] = []
    widths_cm = []
    for place, point in enumerate(points):
        width_cm += changes_cm.get(place, 0)
        if not distinct or point != distinct[-1]:
            distinct.append(point)
            widths_cm.append(max(width_cm, 0))
    kind, bits = next(
        ((kind, bits) for kind, bits in properties.lane_type.items() if bits is not None), ("vehicle", {})
    )
    return Lane(
        id=properties.lane_id,
        type=kind,
        ingress=properties.ingress_path,
        egress=properties.egress_path or not properties.ingress_path,
        # The first bit has another name for each type of lane, and producers write the bits in any order.
        revocable=any(is_set and name.endswith("RevocableLane") for name, is_set in bits.items()),
        points=tuple(distinct),
        widths_cm=tuple(widths_cm),
        signal_groups=tuple(sorted({_group(each.signal_group) for each in properties.connects_to})),
    )


def _group(signal_group: int | None) -> int:
    return NO_GROUP if signal_group is None else signal_group
