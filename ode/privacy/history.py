"""Cutting a BSM's path history at the geofence, since it shows where the vehicle came from.

Units in the field give a crumb as the vehicle's position minus the crumb's. A sender may as well mean the opposite, so
unless its heading shows which, a crumb must be inside the fence on both readings.
"""

import math

from ode.privacy.envelope import Json, an_object, malformed, objects
from ode.privacy.geofence import MAX_OFFSET, UNITS_PER_DEGREE, Geofence

_NO_HEADING = 28_800


def fenced_history(bsm: Json, fence: Geofence, core: Json) -> Json:
    """`core` has a position inside the fence, and the value of each part is an object."""
    if "partII" not in bsm:
        return bsm
    return bsm | {"partII": [_fenced_part(part, fence, core) for part in bsm["partII"]]}


def _fenced_part(part: Json, fence: Geofence, core: Json) -> Json:
    safety = an_object(part["partII-Value"].get("VehicleSafetyExtensions", {}), "VehicleSafetyExtensions")
    if "pathHistory" not in safety:
        return part
    history = _cut(an_object(safety["pathHistory"], "pathHistory"), fence, core)
    safety = safety | {"pathHistory": history}
    if not history["crumbData"]:
        del safety["pathHistory"]
    return part | {"partII-Value": {"VehicleSafetyExtensions": safety}}


def _cut(history: Json, fence: Geofence, core: Json) -> Json:
    history = history.copy()
    anchors = [(core["lat"], core["long"])]
    if "initialPosition" in history:
        initial = _integers(an_object(history["initialPosition"], "initialPosition"), "lat", "long")
        if fence.contains(*initial):
            # A reader may measure the crumbs from either position.
            anchors.append(initial)
        else:
            del history["initialPosition"]
    crumbs = objects(history.get("crumbData"), "crumbData")
    offsets = []
    for crumb in crumbs:
        north, east = _integers(crumb, "latOffset", "lonOffset")
        # The extremes mean "unknown" and "this far or further".
        if not (-MAX_OFFSET < north < MAX_OFFSET and -MAX_OFFSET < east < MAX_OFFSET):
            break
        offsets.append((north, east))
    signs = (-1,) if offsets and _points_ahead(*offsets[0], core) else (-1, 1)
    inside = min(fence.leading_inside(*anchor, offsets, sign) for anchor in anchors for sign in signs)
    history["crumbData"] = crumbs[:inside]
    return history


def _points_ahead(north: int, east: int, core: Json) -> bool:
    """Within 45 degrees of the way that the vehicle is going."""
    heading = core.get("heading")
    if type(heading) is not int or not 0 <= heading < _NO_HEADING or core.get("transmission") == "reverseGears":
        return False
    bearing = math.atan2(east * math.cos(math.radians(core["lat"] / UNITS_PER_DEGREE)), north)
    return abs(math.remainder(bearing - math.tau * heading / _NO_HEADING, math.tau)) < math.tau / 8


def _integers(value: Json, first_name: str, second_name: str) -> tuple[int, int]:
    first, second = value.get(first_name), value.get(second_name)
    if type(first) is not int or type(second) is not int:
        raise malformed(f"{first_name} and {second_name} of a path history must be integers")
    return first, second
