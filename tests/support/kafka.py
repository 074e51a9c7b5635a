"""Real Apache Kafka for tests, and the helpers that any test with processes needs."""

import time

import pytest

from ode.local.broker import LocalKafka
from ode.local.ports import free_port

__all__ = ["free_port", "kafka", "wait_until"]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One node for the whole run, at `kafka.address`. Tests share it, so each uses topics and groups of its own."""
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster
        cluster.kill()  # Its data is thrown away, so a clean stop would only cost time.


def wait_until(condition, timeout=60, what="the condition"):
    """The first true value of `condition()`. The test fails if there is none within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value
