"""A vehicle's on-board unit: what it believes about the vehicle, as a BSM."""

import cmath
import math
from random import Random

from ode.simulator.frames import CRUMBS, NO_CURVE, Bsm, Crumb
from ode.simulator.town import Site
from ode.simulator.vehicles import Vehicle

_DRIFT_PERIOD_MS = 120_000
_CRUMB_SPACING_M, _CRUMB_SPACING_IN_CURVE_M = 40.0, 8.0
_SECOND_RSU_SHARE = 0.1
_SECOND_RSU_DISTANCE_M, _SECOND_RSU_RANGE_M = 80.0, 130.0


class OnboardUnit:
    def __init__(self, vehicle: Vehicle, site: Site, random: Random, gps_error_m: float, time_ms: int) -> None:
        self._vehicle, self._site = vehicle, site
        # The error goes slowly round an ellipse, and at any moment is normally distributed on each axis.
        self._drift = [complex(random.gauss(0, gps_error_m), random.gauss(0, gps_error_m)) for _ in range(2)]
        self._heading_error_deg = random.gauss(0, 2 * gps_error_m)
        self._accuracy = min(round(gps_error_m / 0.05), 254)
        self._size_cm = random.randint(170, 200), random.randint(420, 540)
        self._count = random.randrange(128)
        self._reaches_second_rsu = random.random() < _SECOND_RSU_SHARE
        self._crumb_place_m = vehicle.place_m
        self._crumbs = tuple(
            Crumb(
                *site.locate(vehicle.route.at(vehicle.place_m - back_m)[0]),
                time_ms - round(1000 * back_m / vehicle.cruise_mps),
            )
            for back_m in (_CRUMB_SPACING_M * (number + 0.5) for number in range(CRUMBS))
        )

    def report(self, time_ms: int, count_step: int) -> tuple[Bsm, bool]:
        """The next BSM, and whether the second RSU is in range."""
        vehicle, site = self._vehicle, self._site
        place_m, speed_mps = vehicle.place_m, vehicle.speed_mps
        point, direction = vehicle.route.at(place_m)
        turned = math.tau * (time_ms % _DRIFT_PERIOD_MS) / _DRIFT_PERIOD_MS
        latitude, longitude = site.locate(point + self._drift[0] * math.cos(turned) + self._drift[1] * math.sin(turned))
        heading_deg = 90 - math.degrees(cmath.phase(direction)) + self._heading_error_deg
        curvature = vehicle.route.curvature if 0 < place_m < vehicle.route.curve_end_m else 0.0
        curving = abs(curvature) > 0.001
        self._count = (self._count + count_step) % 128
        bsm = Bsm(
            self._count,
            vehicle.id,
            latitude,
            longitude,
            round(site.elevation_m * 10),
            self._accuracy,
            round(speed_mps / 0.02),
            round(heading_deg / 0.0125) % 28_800,
            round(max(vehicle.acceleration_mps2, -8.0) * 100),
            round(speed_mps * speed_mps * curvature * 100),
            round(math.degrees(speed_mps * curvature) * 100),
            vehicle.acceleration_mps2 < -0.5 or speed_mps == 0,
            *self._size_cm,
            round(10 / curvature) if curving else NO_CURVE,
            self._crumbs,
        )
        if place_m - self._crumb_place_m > (_CRUMB_SPACING_IN_CURVE_M if curving else _CRUMB_SPACING_M):
            self._crumb_place_m = place_m
            self._crumbs = (Crumb(latitude, longitude, time_ms), *self._crumbs[:-1])
        return bsm, (
            self._reaches_second_rsu
            and abs(point - site.lanes[0].outward * _SECOND_RSU_DISTANCE_M) < _SECOND_RSU_RANGE_M
        )
