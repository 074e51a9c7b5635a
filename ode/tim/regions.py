"""Where a TIM applies: a request's positions, paths and circles, each with its J2735 form."""

from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AliasChoices, Field, model_validator

from ode.codecs.j2735 import enumeration
from ode.tim.fields import (
    CENTIMETRES,
    DECIMETRES,
    DEGREES,
    Model,
    Number,
    ascii_text,
    between,
    fault,
    matching,
    name_in,
    one_of,
    present,
    scale,
    scaled_between,
)

Jer = dict[str, Any]

_DIRECTIONS = enumeration("DirectionOfUse")
_UNITS = enumeration("DistanceUnits")
_EXTENTS = enumeration("Extent")
# The LL and XY editions of these two have the same values.
_NODE_ATTRIBUTES = enumeration("NodeAttributeXY")
_SEGMENT_ATTRIBUTES = enumeration("SegmentAttributeXY")

Latitude = Annotated[Number, scaled_between(-900_000_000, 900_000_001, DEGREES)]
Longitude = Annotated[Number, scaled_between(-1_799_999_999, 1_800_000_001, DEGREES)]
LaneWidth = Annotated[Number, scaled_between(0, 32_767, CENTIMETRES)]
Change = Annotated[Number, scaled_between(-512, 511, CENTIMETRES)]
Headings = Annotated[str, matching("[01]{16}", "16 characters of 0 and 1, one for each 22.5 degrees from north")]


def headings_jer(headings: str) -> str:
    return f"{int(headings, 2):04X}"


def _centimetres(metres: Decimal | None) -> int | None:
    return None if metres is None else scale(metres, CENTIMETRES)


class Position(Model):
    """Degrees, and metres for the elevation."""

    latitude: Latitude
    longitude: Longitude
    elevation: Annotated[Number, scaled_between(-4096, 61_439, DECIMETRES)] | None = None

    def jer(self) -> Jer:
        elevation = {} if self.elevation is None else {"elevation": scale(self.elevation, DECIMETRES)}
        return {"lat": scale(self.latitude, DEGREES), "long": scale(self.longitude, DEGREES)} | elevation


class NodeAttribute(Model):
    type: Annotated[str, one_of(_NODE_ATTRIBUTES)]


class SegmentAttribute(Model):
    type: Annotated[str, one_of(_SEGMENT_ATTRIBUTES)]


class Attributes(Model):
    local_nodes: list[NodeAttribute] = Field([], max_length=8)
    disabled_lists: list[SegmentAttribute] = Field([], max_length=8)
    enabled_lists: list[SegmentAttribute] = Field([], max_length=8)
    d_width: Change | None = None
    d_elevation: Change | None = None

    def jer(self) -> Jer:
        return present(
            {
                "localNode": [attribute.type for attribute in self.local_nodes] or None,
                "disabled": [attribute.type for attribute in self.disabled_lists] or None,
                "enabled": [attribute.type for attribute in self.enabled_lists] or None,
                "dWidth": _centimetres(self.d_width),
                "dElevation": _centimetres(self.d_elevation),
            }
        )


class _Delta(NamedTuple):
    """How to read one spelling of `delta`."""

    path_types: tuple[str, ...]
    members: dict[str, str]
    """The request's member for each of J2735's."""
    places: int
    bits: dict[str, int]
    """The J2735 types that it may become, smallest first."""


def _offsets(path_type: str, members: dict[str, str], places: int, sizes: tuple[int, ...]) -> dict[str, _Delta]:
    any_size = f"node-{path_type.upper()}"
    bits = {f"{any_size}{number}": size for number, size in enumerate(sizes, 1)}
    spellings = {any_size: bits} | {name: {name: size} for name, size in bits.items()}
    return {name: _Delta((path_type,), members, places, choices) for name, choices in spellings.items()}


_LON_LAT = {"lon": "nodeLong", "lat": "nodeLat"}
_DELTAS = {
    **_offsets("ll", _LON_LAT, DEGREES, (12, 14, 16, 18, 22, 24)),
    **_offsets("xy", {"x": "x", "y": "y"}, CENTIMETRES, (10, 11, 12, 13, 14, 16)),
    "node-LatLon": _Delta(("ll", "xy"), _LON_LAT, DEGREES, {"node-LatLon": 32}),
}


class Node(Model):
    """An offset from the node before, in degrees (LL) or metres (XY), or a position of its own (LatLon)."""

    delta: Annotated[str, matching("node-((LL|XY)[1-6]?|LatLon)", f"one of {', '.join(_DELTAS)}")]
    node_lat: Latitude | None = None
    node_long: Longitude | None = None
    x: Number | None = None
    y: Number | None = None
    attributes: Attributes | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        self._delta_jer()
        return self

    def _delta_jer(self) -> Jer:
        delta = _DELTAS[self.delta]
        given = {"nodeLat": self.node_lat, "nodeLong": self.node_long, "x": self.x, "y": self.y}
        limit = 2 ** (max(delta.bits.values()) - 1)
        values = {}
        for name, member in delta.members.items():
            if (value := given[member]) is None:
                raise fault(f"is required for {self.delta}", member)
            values[name] = scale(value, delta.places)
            if not -limit <= values[name] < limit:
                lowest, highest = (Decimal(end).scaleb(-delta.places) for end in (-limit, limit - 1))
                raise fault(f"must be from {lowest} to {highest} for {self.delta}", member)
        needed_bits = 1 + max(max(value, ~value) for value in values.values()).bit_length()
        return {next(name for name, bits in delta.bits.items() if bits >= needed_bits): values}

    def jer(self) -> Jer:
        attributes = self.attributes.jer() if self.attributes else None
        return present({"delta": self._delta_jer(), "attributes": attributes or None})


class Path(Model):
    scale: Annotated[int, between(0, 15)] = 0
    """Passed on as it is: the offsets are not divided by it."""
    type: Literal["ll", "xy"]
    nodes: list[Node] = Field(min_length=2, max_length=63)

    @model_validator(mode="before")
    @classmethod
    def _is_not_computed(cls, members: Any) -> Any:
        if isinstance(members, dict) and members.get("computedLane"):
            raise fault("is not supported: give the lane's nodes", "computedLane")
        return members

    @model_validator(mode="after")
    def _nodes_suit_the_type(self) -> Self:
        for number, node in enumerate(self.nodes):
            if self.type not in _DELTAS[node.delta].path_types:
                raise fault(f"{node.delta} cannot be in a path of type {self.type}", "nodes", number, "delta")
        return self

    def jer(self) -> Jer:
        return {"scale": self.scale, "offset": {self.type: {"nodes": [node.jer() for node in self.nodes]}}}


class Circle(Model):
    center: Position = Field(validation_alias=AliasChoices("position", "center"))
    """Also spelled `center`."""
    radius: Annotated[int, between(0, 4095)] = 0
    units: Annotated[str, one_of(_UNITS, as_sent=True)]

    def jer(self) -> Jer:
        return {"center": self.center.jer(), "radius": self.radius, "units": name_in(_UNITS, self.units)}


class Geometry(Model):
    direction: Headings
    extent: Annotated[int, between(0, 15)] = 0
    lane_width: LaneWidth | None = None
    circle: Circle

    def jer(self) -> Jer:
        return present(
            {
                "direction": headings_jer(self.direction),
                "extent": _EXTENTS[self.extent],
                "laneWidth": _centimetres(self.lane_width),
                "circle": self.circle.jer(),
            }
        )


class Area(Model):
    circle: Circle

    @model_validator(mode="before")
    @classmethod
    def _is_a_circle(cls, members: Any) -> Any:
        for shape in ("shapepoint", "regionPoint"):
            if isinstance(members, dict) and members.get(shape):
                raise fault("is not supported: give a circle, or describe the region as a path", shape)
        return members


class OldRegion(Model):
    direction: Headings
    extent: Annotated[str, one_of(_EXTENTS, as_sent=True)]
    area: Area

    def jer(self) -> Jer:
        return {
            "direction": headings_jer(self.direction),
            "extent": name_in(_EXTENTS, self.extent),
            "area": {"circle": self.area.circle.jer()},
        }


_SHAPES = ("path", "geometry", "oldRegion")


class Region(Model):
    name: Annotated[str, ascii_text(63)] | None = None
    regulator_id: Annotated[int, between(0, 65_535)] = Field(0, alias="regulatorID")
    segment_id: Annotated[int, between(0, 65_535)] = Field(0, alias="segmentID")
    anchor_position: Position | None = None
    lane_width: LaneWidth | None = None
    directionality: Annotated[str, one_of(_DIRECTIONS, as_sent=True)] | None = None
    closed_path: bool = False
    direction: Headings | None = None
    description: Literal["path", "geometry", "oldRegion"] | None = None
    """Which of the next three members to read."""
    path: Path | None = None
    geometry: Geometry | None = None
    old_region: OldRegion | None = None

    @model_validator(mode="before")
    @classmethod
    def _keep_the_described_shape(cls, members: Any) -> Any:
        """Clients built on classes send the other shapes too, half filled in."""
        if not isinstance(members, dict):
            return members
        described = members.get("description")
        if described in _SHAPES and members.get(described) is None:
            raise fault("is required, as the description names it", described)
        return {name: value for name, value in members.items() if name == described or name not in _SHAPES}

    def jer(self) -> Jer:
        shape = self.path or self.geometry or self.old_region
        return present(
            {
                "name": self.name,
                "id": {"region": self.regulator_id, "id": self.segment_id},
                "anchor": self.anchor_position and self.anchor_position.jer(),
                "laneWidth": _centimetres(self.lane_width),
                "directionality": self.directionality and name_in(_DIRECTIONS, self.directionality),
                "closedPath": self.closed_path,
                "direction": self.direction and headings_jer(self.direction),
                "description": shape and {self.description: shape.jer()},
            }
        )
