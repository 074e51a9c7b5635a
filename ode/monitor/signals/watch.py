"""What a check of MAPs and SPaTs is made of, and what it is handed."""

import msgspec

from ode.flow.steps import Context
from ode.monitor.checks import Check
from ode.monitor.config import Values
from ode.monitor.events import Origin
from ode.monitor.faults import Fault, FaultCheck, identify
from ode.monitor.notifications import Evidence
from ode.monitor.reports import Reports
from ode.monitor.signals.inputs import Heard, Map, Spat
from ode.monitor.signals.layout import Layout


class Turn(msgspec.Struct, gc=False):
    """The surroundings of one message, or of one tick of the clock."""

    context: Context
    origin: Origin
    values: Values
    layout: Layout | None
    """Of the intersection's latest MAP, from any RSU."""
    reports: Reports

    def tested(self, check: Check) -> None:
        """The check has had enough input to pass."""
        tested = self.reports.findings.tested
        if check.name not in tested and not self.context.trace.traits & check.ruled_out_by:
            tested.add(check.name)

    def report(self, fault: Fault, *offending: Heard) -> None:
        evidence = (Evidence(message.received_ms, message.hex) for message in offending)
        self.reports.report(self.context, self.origin, fault, evidence)

    def report_at(self, fault: Fault, spat: Spat) -> None:
        """For a fault that was worked out once for all SPaTs like this one, and so lacks the time."""
        self.report(fault._replace(members={"timestamp": spat.own_ms, **fault.members}), spat)

    def clear(self, check: FaultCheck) -> None:
        self.reports.findings.clear(self.context, check, (identify(check.identity, self.origin, {}),))


class Watch(msgspec.Struct, omit_defaults=True):
    """A check's state for one RSU at one intersection. It overrides the hooks that it needs."""

    def on_map(self, message: Map, turn: Turn) -> None:
        pass

    def on_spat(self, spat: Spat, turn: Turn) -> None:
        """As it arrives."""

    def on_spat_pair(self, before: Spat, after: Spat, turn: Turn) -> None:
        """Neighbours by the controller's clock, a moment after they arrived. The gap can be any size, or negative."""

    def on_time(self, turn: Turn) -> None:
        """Each second, and each minute once the RSU has been silent for one."""

    def on_finish(self, turn: Turn) -> None:
        """The recording has ended."""
