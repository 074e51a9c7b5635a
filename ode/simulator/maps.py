"""An intersection's MAP, with all that CTI 4501 asks for."""

from collections.abc import Set
from itertools import pairwise
from typing import Any

from ode.codecs.j2735 import encode_frame
from ode.simulator.faults import FAULTY_LANE, Kind
from ode.simulator.frames import minute_of_year
from ode.simulator.town import LANE_WIDTH_M, REGION, Lane, Movement, Site, Turn

_REDRAWING_KINDS = frozenset({Kind.MAP_MINIMUM_DATA, Kind.LANE_BACKWARDS, Kind.LANE_OFFSET, Kind.UNMAPPED_CONNECTION})
_MANEUVER_BITS = {Turn.STRAIGHT: 0x8000, Turn.LEFT: 0x4000, Turn.RIGHT: 0x2000}
_FIRST_SEGMENT_M = 30.0


class MapSource:
    """Encodes the MAP once, and again only when a planted fault changes it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._revision = 1
        self._redrawn: Set[Kind] = frozenset()
        self._frame = self._encode()

    def frame(self, time_ms: int, planted: Set[Kind]) -> bytes:
        if (redrawn := _REDRAWING_KINDS & planted) != self._redrawn:
            self._redrawn, self._revision = redrawn, (self._revision + 1) % 128
            self._frame = self._encode()
        minute = minute_of_year(time_ms // 60_000 - 10) if Kind.STALE_MAP in planted else None
        faster = Kind.MAP_COUNT in planted and time_ms // 1000 % 2 == 1
        return self._encode(minute, faster) if faster or minute is not None else self._frame

    def _encode(self, minute: int | None = None, faster: bool = False) -> bytes:
        site = self._site
        latitude, longitude = site.locate(0)
        intersection: dict[str, Any] = {
            "name": site.name,
            "id": {"region": REGION, "id": site.id},
            "revision": self._revision,
            "refPoint": {"lat": latitude, "long": longitude, "elevation": round(site.elevation_m * 10)},
            "laneWidth": round(LANE_WIDTH_M * 100),
            "laneSet": [self._lane(lane) for lane in site.lanes],
        }
        if Kind.MAP_MINIMUM_DATA not in self._redrawn:
            limit = round(site.speed_limit_mps / 0.02) + (100 if faster else 0)
            intersection["speedLimits"] = [{"type": "vehicleMaxSpeed", "speed": limit}]
        message = {"msgIssueRevision": self._revision, "layerType": "intersectionData", "intersections": [intersection]}
        if minute is not None:
            message["timeStamp"] = minute
        return encode_frame({"messageId": 18, "value": {"MapData": message}})

    def _lane(self, lane: Lane) -> dict[str, Any]:
        planted = self._redrawn if lane.id == FAULTY_LANE else ()
        movements = [move for move in self._site.movements if move.ingress is lane]
        if Kind.UNMAPPED_CONNECTION in planted:
            movements = [move for move in movements if move.turn is not Turn.RIGHT]
        mouth = lane.mouth + (1.4j * lane.outward if Kind.LANE_OFFSET in planted else 0)
        points = [mouth + lane.outward * distance_m for distance_m in (0, _FIRST_SEGMENT_M, lane.length_m)]
        if Kind.LANE_BACKWARDS in planted:
            points.reverse()
        members = {
            "laneID": lane.id,
            "ingressApproach" if lane.ingress else "egressApproach": lane.arm + 1,
            "laneAttributes": {
                "directionalUse": "80" if lane.ingress else "40",
                "sharedWith": "0000",
                "laneType": {"vehicle": {"value": "00", "length": 8}},
            },
            "maneuvers": _maneuvers({move.turn for move in movements} or {Turn.STRAIGHT}),
            "nodeList": {"nodes": _nodes(points)},
        }
        if movements:
            members["connectsTo"] = [_connection(move) for move in movements]
        return members


def _nodes(points: list[complex]) -> list[dict[str, Any]]:
    centimetres = [(round(point.real * 100), round(point.imag * 100)) for point in (0j, *points)]
    return [{"delta": {"node-XY6": {"x": x - x0, "y": y - y0}}} for (x0, y0), (x, y) in pairwise(centimetres)]


def _connection(movement: Movement) -> dict[str, Any]:
    return {
        "connectingLane": {"lane": movement.egress.id, "maneuver": _maneuvers({movement.turn})},
        "signalGroup": movement.signal_group,
    }


def _maneuvers(turns: Set[Turn]) -> str:
    return f"{sum(_MANEUVER_BITS[turn] for turn in turns):04X}"
