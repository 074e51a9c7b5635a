"""The processes that make up the platform on one machine."""

import http.client
import sys
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from ode.local.broker import STOP_GRACE_S, LocalKafka
from ode.local.process import Child
from ode.local.supervisor import Supervisor

DRAIN_S = 30


def start_kafka(supervisor: Supervisor, data_dir: Path, port: int) -> str:
    """Its address, once it serves clients."""
    kafka = supervisor.enter_context(LocalKafka(data_dir / "kafka", port=port))
    supervisor.keep_running("Kafka", kafka.nodes[0].launch, STOP_GRACE_S, on_trial=False)
    return kafka.address


def start_module(supervisor: Supervisor, environment: Mapping[str, str], name: str, arguments: str) -> None:
    """Runs `python -m ARGUMENTS`. All that it prints goes to our standard error."""
    command = [sys.executable, "-P", "-m", *arguments.split()]
    supervisor.keep_running(name, partial(Child, command, output=sys.stderr.buffer, environment=environment), DRAIN_S)


def is_healthy(host: str, port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=2)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
