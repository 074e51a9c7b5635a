from typing import Literal

from ode.settings.base import Settings


class GeoJsonSettings(Settings, title="GeoJSON converter"):
    geometry_output_mode: Literal["GEOJSON_ONLY", "WKT"] = "GEOJSON_ONLY"
    """`WKT` writes ProcessedMapWKT as well as ProcessedMap."""
