"""Writes a sample of today's table changelogs: `python -m tests.tables.stored_sample`. Run it once for each format."""

import base64
import gzip
import json
from pathlib import Path

import faust

from ode.agents.flow import build_flow
from ode.ingest.arrivals import from_datagram
from ode.simulator.faults import Fault, Kind
from ode.simulator.scenario import Scenario
from ode.simulator.simulation import datagrams
from ode.tables.catalog import Tables
from ode.tables.ledgers import ledger_changes
from ode.tables.stages import FORMAT
from tests.support.flows import run_flow
from tests.support.tables import in_order, write


def sample_path(version):
    return Path(__file__).with_name(f"changelogs-format-{version}.json.gz")


def main():
    flow, records = build_flow(), []
    scenario = Scenario(1, 45, seed=1, faults=(Fault(Kind.CONFLICT, 1), Fault(Kind.SLOW_CLOCK, 1)))
    arrivals = [from_datagram(each.data, each.origin_ip, each.time_ms) for each in datagrams(scenario)]
    run = run_flow(flow, arrivals, finish=False).run
    tables = Tables(faust.App("ode"), flow)
    for table in tables.all:
        table.write = records.append
    write(ledger_changes(tables.ledger, run.ledger, 0))
    for name, gate in run.gates.items():
        write(in_order(tables.of_stage[name].changes(gate, 0, {})))
    rows = [(each.topic, each.key.decode(), base64.b64encode(each.value).decode()) for each in records]
    with sample_path(FORMAT).open("xb") as file:
        file.write(gzip.compress(json.dumps(rows).encode(), mtime=0))


if __name__ == "__main__":
    main()
