import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.local.launcher import free_ports, launched

ROOT = Path(__file__).parents[1]


@pytest.mark.system
def test_the_readmes_commands_work(tmp_path):
    first, with_demo, without = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), flags=re.DOTALL)
    for name, target in {".venv": Path(sys.prefix), "docs": ROOT / "docs"}.items():
        (tmp_path / name).symlink_to(target)

    # `make` would install into the checkout, so it is only asked what it would run.
    demo, test = (
        subprocess.check_output([*shlex.split(line, comments=True), "--dry-run", "--silent"], cwd=ROOT, text=True)
        .splitlines()[-1]
        .split()
        for line in first.splitlines()
    )
    assert test[0] == ".venv/bin/pytest"

    ports = free_ports()
    script = (with_demo + without).replace("8080", str(ports["ODE_HTTP_PORT"]))
    environment = os.environ | {"ODE_KAFKA_BROKERS": f"127.0.0.1:{ports['ODE_LOCAL_KAFKA_PORT']}"}
    with launched(demo, tmp_path, **ports) as up:
        up.address()
        output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True, timeout=300)
        up.stop(signal.SIGINT)

    assert re.search(r'"StopLinePassage".*"received":.*"state": ?"delivered"', output, flags=re.DOTALL)
    assert json.loads((tmp_path / "decoded.jsonl").read_text().splitlines()[0])["messageId"] in (18, 19, 20)
    assert "Conflicting movements" in (tmp_path / "evidence/report.html").read_text()
