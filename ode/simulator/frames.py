"""UPER for the two messages that come ten times a second, at a fraction of the general encoder's cost.

Every simulated BSM has one shape, so its fields are shifted straight into place. A SPaT goes through the encoder once
for each content, and only its time is written here. The tests hold both to the codec.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from ode.codecs.j2735 import encode_frame
from ode.durations import MINUTE_MS

CRUMBS = 6
NO_CURVE = 32767

_BSM_HEADER = bytes((0, 20, 95))  # The message id, then the length.
_EXTENSIONS_BYTES = 56
# Where these end in a SPAT with no names and no `moy`, in bits from its start.
_SPAT_MINUTE_END, _SPAT_MILLISECOND_END = 24, 108


class Crumb(NamedTuple):
    latitude: int
    longitude: int
    time_ms: int


class Bsm(NamedTuple):
    """In J2735's units."""

    message_count: int
    id: int
    latitude: int
    longitude: int
    elevation: int
    accuracy: int
    speed: int
    heading: int
    acceleration: int
    lateral_acceleration: int
    yaw_rate: int
    braking: bool
    width: int
    length: int
    radius: int
    crumbs: Sequence[Crumb]
    """Exactly CRUMBS of them, newest first."""

    def frame(self, time_ms: int) -> bytes:
        bits = 0b010  # Part II follows.
        bits = bits << 7 | self.message_count
        bits = bits << 32 | self.id
        bits = bits << 16 | time_ms % MINUTE_MS
        bits = bits << 31 | self.latitude + 900_000_000
        bits = bits << 32 | self.longitude + 1_799_999_999
        bits = bits << 16 | self.elevation + 4096
        bits = bits << 32 | self.accuracy << 24 | self.accuracy << 16  # A circle, so its orientation is 0.
        bits = bits << 3 | 2  # Forward gears.
        bits = bits << 13 | self.speed
        bits = bits << 15 | self.heading
        bits = bits << 8 | 127 + 126  # The steering angle is unavailable.
        bits = bits << 12 | self.acceleration + 2000
        bits = bits << 12 | self.lateral_acceleration + 2000
        bits = bits << 8 | 127  # No vertical acceleration.
        bits = bits << 16 | self.yaw_rate + 32767
        bits = bits << 5 | (0b01111 if self.braking else 0)
        bits = bits << 10 | 0b10_10_10_01_01  # Traction control, ABS and stability control on; the other two off.
        bits = bits << 10 | self.width
        bits = bits << 12 | self.length
        bits = bits << 17 | _EXTENSIONS_BYTES  # One item, of id 0: VehicleSafetyExtensions.
        bits = bits << 13 | 0b00110_000 << 5 | CRUMBS - 1  # Path history and prediction, with nothing optional.
        for latitude, longitude, crumb_ms in self.crumbs:
            offsets = (latitude - self.latitude + 131_072) << 18 | longitude - self.longitude + 131_072
            age = min(max((time_ms - crumb_ms) // 10, 1), 65_534)
            bits = bits << 68 | offsets << 28 | 2048 << 16 | age - 1  # 2048: on the level.
        bits = bits << 17 | self.radius + 32767
        bits = bits << 8 | 200  # Full confidence.
        return _BSM_HEADER + (bits << 4).to_bytes(_BSM_HEADER[-1])  # Two bits pad Part II, and two the whole.


class SpatTemplate:
    def __init__(self, intersection: dict[str, Any], clock_error_ms: int) -> None:
        """`intersection` is the JER of an IntersectionState that has a region, and no name or time."""
        spat = {"timeStamp": 0, "intersections": [intersection | {"timeStamp": 0}]}
        frame = encode_frame({"messageId": 19, "value": {"SPAT": spat}})
        header_bytes = 4 if frame[2] & 0x80 else 3
        self._bits, self._bytes = int.from_bytes(frame), len(frame)
        self._spat_bits = 8 * (len(frame) - header_bytes)
        self._clock_error_ms = clock_error_ms

    def frame(self, time_ms: int) -> bytes:
        minute, millisecond = divmod(time_ms + self._clock_error_ms, MINUTE_MS)
        bits = self._bits | minute_of_year(minute) << self._spat_bits - _SPAT_MINUTE_END
        return (bits | millisecond << self._spat_bits - _SPAT_MILLISECOND_END).to_bytes(self._bytes)


@lru_cache(maxsize=16)
def minute_of_year(epoch_minute: int) -> int:
    year = datetime.fromtimestamp(epoch_minute * 60, UTC).year
    return epoch_minute - int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) // 60
