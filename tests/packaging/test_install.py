import signal
import subprocess
import venv

import pytest

from tests.local.launcher import expect_demo_events, free_ports, launched
from tests.packaging.checkout import ROOT, build_wheel, copy_project


@pytest.mark.system
def test_the_wheel_runs_the_demo_outside_the_checkout_on_a_machine_with_no_java(tmp_path):
    wheel, _ = build_wheel(copy_project(tmp_path / "project"))
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv/bin"
    subprocess.run([scripts / "pip", "install", "-c", ROOT / "constraints.txt", f"{wheel}[broker]"], check=True)

    ports = free_ports()
    with launched([scripts / "ode", "up", "--demo"], tmp_path / "elsewhere", **ports, PATH=scripts) as up:
        up.address()
        expect_demo_events([scripts / "ode"], ports)
        up.stop(signal.SIGINT)
