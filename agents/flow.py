"""The whole flow. The Faust agents, the topics, the diagram and `ode analyze` all come from it."""

from ode.agents import geojson, ingest, ledger, privacy, signals, tim, vehicles
from ode.flow.graph import Flow

_SUBJECTS = (geojson, ingest, ledger, privacy, signals, tim, vehicles)


def build_flow() -> Flow:
    return Flow(
        parts=[part for subject in _SUBJECTS for part in subject.parts()],
        views=[view for subject in _SUBJECTS if hasattr(subject, "views") for view in subject.views()],
        published=ledger.PUBLISHED,
    )
