"""Writes a record and hands it on, within the process, to the transforms that read its topic."""

from collections.abc import Callable

from ode.flow.counts import count
from ode.flow.graph import Flow
from ode.flow.ledger import Account, Ledger
from ode.flow.records import Reason, Record, Reject
from ode.flow.steps import Transform
from ode.flow.topics import INGRESS_REJECTS, OUTPUT_REJECTS, rejects_of

MAX_VALUE_BYTES = 900_000
"""Under the megabyte that Kafka's consumers and brokers take by default."""

Sink = Callable[[Record], None]


class Dispatcher:
    def __init__(self, flow: Flow, sink: Sink) -> None:
        self._flow = flow
        self._sink = sink

    def enter(self, step: Transform, record: Record, ledger: Ledger) -> None:
        """Run one step on a record that no transform has seen yet, and all the transforms that follow from it."""
        if record.topic in self._flow.before_publishing:
            self._run(step, record, entered=record, account=ledger.receive(record))
        elif step.writes:
            self._run(step, record)
        elif account := ledger.receive(record):
            # A step that writes nothing only counts records whose outcome was settled at the edge.
            if record.topic == INGRESS_REJECTS:
                reason = record.reject.reason if record.reject else Reason.MALFORMED_RECORD
                count(f"rejected_{reason.name.lower()}")
                account.reject(reason)
            else:
                account.publish(self._flow.published[record.topic])

    def send(self, record: Record) -> None:
        """Write what a stage, a service or a web view made."""
        if len(record.value or b"") > MAX_VALUE_BYTES:
            self.reject(record, _too_large(record), OUTPUT_REJECTS)
        else:
            self._write(record, None, None)

    def reject(self, record: Record, reject: Reject, topic: str | None = None) -> None:
        count(f"rejected_{reject.reason.name.lower()}")
        value = record.value and record.value[:MAX_VALUE_BYTES]
        topic = topic or rejects_of(record.topic)
        self._sink(Record(topic, value, record.key, record.route, None, record.trace, reject))

    def _run(
        self, step: Transform, record: Record, entered: Record | None = None, account: Account | None = None
    ) -> None:
        """Until a message is published, its rejection is that of `entered`: the record as its sender gave it."""
        try:
            outputs = step.run(record)
            for output in outputs:
                if output.value and len(output.value) > MAX_VALUE_BYTES:
                    raise _too_large(output)
        except Reject as reject:
            self.reject(entered or record, reject)
            if account:
                account.reject(reject.reason)
            return
        for output in outputs:
            output.trace = record.trace
            if output.route is None:
                output.route = record.route
            self._write(output, entered, account)

    def _write(self, record: Record, entered: Record | None, account: Account | None) -> None:
        self._sink(record)
        if entered and record.topic in self._flow.published:
            if account:
                account.publish(self._flow.published[record.topic])
            entered = account = None
        for step in self._flow.transforms_of.get(record.topic, ()):
            self._run(step, record, entered, account)


def _too_large(record: Record) -> Reject:
    return Reject(Reason.TOO_LARGE, f"its record for {record.topic} would be over {MAX_VALUE_BYTES} bytes")
