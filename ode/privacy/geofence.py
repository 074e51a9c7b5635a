"""Where vehicles may be seen. Positions are J2735's, in tenths of a microdegree."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely
from rtree.index import Index

UNITS_PER_DEGREE = 1e7
MAX_OFFSET = 131_071
"""The furthest that a crumb of path history lies from its vehicle."""

_CELL = 200_000
_CACHED_CELLS = 4096

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""


class Geofence:
    """The shapes around a cell of about 2 km are merged on first use, so that a whole path is tested in one call."""

    def __init__(self, shapes: Sequence[shapely.Geometry], outer_box: Box | None) -> None:
        areas = np.array(shapes)
        self._outer_box = shapely.box(*(outer_box or (-180, -90, 180, 90)))
        self._shapes = areas[(shapely.area(areas) > 0) & shapely.intersects(self._outer_box, areas)]
        entries = [(index, bounds, None) for index, bounds in enumerate(shapely.bounds(self._shapes).tolist())]
        self._index = Index(iter(entries)) if entries else Index()
        self._around = lru_cache(_CACHED_CELLS)(self._merge_around)

    def is_empty(self) -> bool:
        return not len(self._shapes)

    def contains(self, lat: int, lon: int) -> bool:
        """False for an unavailable position, which is off the globe."""
        area = self._around(lat // _CELL, lon // _CELL)
        return bool(shapely.intersects_xy(area, lon / UNITS_PER_DEGREE, lat / UNITS_PER_DEGREE))

    def leading_inside(self, lat: int, lon: int, offsets: Sequence[tuple[int, int]], sign: int) -> int:
        """How many points, each `sign` times an offset north and east away, come before the first one outside."""
        area = self._around(lat // _CELL, lon // _CELL)
        lats = [(lat + sign * north) / UNITS_PER_DEGREE for north, _ in offsets]
        lons = [(lon + sign * east) / UNITS_PER_DEGREE for _, east in offsets]
        return [*shapely.intersects_xy(area, lons, lats).tolist(), False].index(False)

    def _merge_around(self, row: int, column: int) -> shapely.Geometry:
        west, south = ((edge * _CELL - MAX_OFFSET) / UNITS_PER_DEGREE for edge in (column, row))
        east, north = (((edge + 1) * _CELL + MAX_OFFSET) / UNITS_PER_DEGREE for edge in (column, row))
        near = self._shapes[list(self._index.intersection((west, south, east, north)))]
        area = shapely.intersection(shapely.union_all(near), self._outer_box)
        shapely.prepare(area)
        return area
