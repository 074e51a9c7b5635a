"""What the simulated vehicles really did, whatever their messages said and whichever of them were lost."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Passage:
    vehicle_id: str
    intersection_id: int
    ingress_lane: int
    egress_lane: int
    signal_group: int
    state: str
    """As a ProcessedSpat names it, such as `STOP_AND_REMAIN`."""
    time_ms: int
    """When the vehicle's centre crossed the stop line."""
    whole: bool
    """The vehicle both came and left during the run."""


@dataclass(frozen=True)
class Stop:
    """A time at or below 1 mph before the stop line."""

    vehicle_id: str
    intersection_id: int
    ingress_lane: int
    signal_group: int
    start_ms: int
    end_ms: int
    distance_m: float
    """From the vehicle's centre to the stop line."""
    whole: bool


@dataclass
class Truth:
    """A vehicle's entries are added when it leaves, or when the run ends."""

    passages: list[Passage] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
