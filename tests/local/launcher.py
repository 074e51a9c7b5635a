"""Runs `ode up` or `ode broker` as a user does, and watches the processes that it starts."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from ode.local.stack import is_healthy
from ode.settings.local import LocalSettings
from ode.settings.receivers import ReceiverSettings
from ode.settings.roadside import RoadsideSettings
from tests.support.kafka import free_port, wait_until

ODE = (sys.executable, "-m", "ode.cli")


def free_ports():
    """Settings that move every port of `ode up --demo`."""
    names = [
        "ode_http_port",
        *LocalSettings.model_fields,
        *ReceiverSettings.model_fields,
        *RoadsideSettings.model_fields,
    ]
    return {name.upper(): free_port() for name in names if name.endswith("_port")}


def health(ports):
    return is_healthy("127.0.0.1", ports["ODE_HTTP_PORT"])


def expect_demo_events(ode, ports):
    topic = "topic.CmStopLinePassageEvent"
    environment = {**os.environ, "ODE_KAFKA_BROKERS": f"127.0.0.1:{ports['ODE_LOCAL_KAFKA_PORT']}"}
    tap = subprocess.run(
        [*ode, "tap", topic, "--from-start", "--count", "1"], env=environment, capture_output=True, timeout=240
    )
    assert tap.returncode == 0, tap.stderr
    assert json.loads(tap.stdout)["value"]["eventType"] == "StopLinePassage"


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Launched:
    def __init__(self, command, folder, settings):
        self._out, self._err = folder / "stdout", folder / "stderr"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ODE_", "KAFKA_"))}
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                command, stdout=out, stderr=err, cwd=folder, env=inherited | settings, process_group=0
            )

    @property
    def errors(self):
        return self._err.read_text()

    def address(self):
        """The one line of standard output, which comes when everything is ready."""
        wait_until(lambda: self._out.read_text() or self.process.poll() is not None, 300, "the address")
        assert self.process.poll() is None, self.errors
        [line] = self._out.read_text().splitlines()
        return line

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, word):
        """The running child that has this word in its command line, if any."""
        with suppress(psutil.NoSuchProcess):
            children = alive(psutil.Process(self.process.pid).children())
            return next((child for child in children if word in child.cmdline()), None)

    def stop(self, number):
        """Signals its process group, as a terminal does, and checks that it ends well and leaves nothing."""
        started = self.descendants()
        assert started
        os.killpg(self.process.pid, number)
        assert self.process.wait(120) == 0, self.errors
        assert alive(started) == []
        assert "Traceback" not in self.errors

    def failure(self):
        """The last line of a launch that must fail."""
        assert self.process.wait(120) != 0
        assert "Traceback" not in self.errors
        return self.errors.splitlines()[-1]


@contextmanager
def launched(command, folder, **settings):
    folder.mkdir(exist_ok=True)
    run = Launched(command, folder, {name: str(value) for name, value in settings.items()})
    try:
        yield run
    finally:
        run.process.kill()
        run.process.wait()
