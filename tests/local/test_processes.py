import signal
import sys

import psutil
import pytest

from ode.local.process import Child
from ode.local.supervisor import StartFailed, Supervisor
from tests.local.launcher import alive, launched
from tests.support.kafka import wait_until


def shell(script, folder=None):
    return Child(["/bin/sh", "-c", script], folder=folder)


def test_children_and_grandchildren_end_when_the_parent_is_killed(tmp_path):
    program = "from ode.local.process import Child; Child(['sh', '-c', 'sleep 600 & wait']).wait()"
    with launched([sys.executable, "-c", program], tmp_path) as parent:
        wait_until(lambda: len(parent.descendants()) == 3, what="the child, its child and the guard")
        started = parent.descendants()
        parent.process.kill()
        wait_until(lambda: not alive(started), what="the orphans to end")


def test_a_child_that_ignores_sigterm_is_killed_with_its_own_children():
    child = shell("trap '' TERM; sleep 600 & wait")
    grandchildren = wait_until(psutil.Process(child.pid).children)
    child.stop(grace_s=0.1)
    assert child.wait() == -signal.SIGKILL
    wait_until(lambda: not alive(grandchildren), what="the grandchild to end")


def test_processes_are_stopped_one_by_one_in_reverse_order(tmp_path):
    names = ["broker", "worker", "sidecar"]
    with Supervisor() as supervisor:
        for name in names:
            script = f"trap 'echo {name} >> stopped; exit' TERM; touch {name}; sleep 600 & wait"
            supervisor.keep_running(name, lambda script=script: shell(script, tmp_path), grace_s=30)
        supervisor.wait_until(lambda: all((tmp_path / name).exists() for name in names))
    assert (tmp_path / "stopped").read_text().split() == names[::-1]


class Supervised:
    """One supervised command, on a clock that the test moves."""

    def __init__(self, script):
        self.now_s = 0
        self.children = []
        self.supervisor = Supervisor(lambda: self.now_s)
        self.supervisor.keep_running("worker", lambda: self.children.append(shell(script)) or self.children[-1], 30)

    def seconds_until_restart(self):
        self.children[-1].wait()
        ended_s, count = self.now_s, len(self.children)
        self.supervisor.check()
        while len(self.children) == count and self.now_s < ended_s + 100:
            self.now_s += 1
            self.supervisor.check()
        return self.now_s - ended_s


def test_restarts_back_off_and_a_steady_run_resets_the_delay(capsys):
    worker = Supervised("exit 3")
    with worker.supervisor:
        worker.now_s += 20
        assert [worker.seconds_until_restart() for _ in range(7)] == [1, 2, 4, 8, 16, 30, 30]
        worker.now_s += 60
        assert worker.seconds_until_restart() == 1
    assert capsys.readouterr().err.startswith("worker ended with status 3; starting it again in 1 s\n")


def test_a_process_that_is_killed_is_restarted_however_young():
    worker = Supervised("kill -s KILL $$")
    with worker.supervisor:
        assert worker.seconds_until_restart() == 1


@pytest.mark.parametrize(("ran_s", "starting"), [(1, False), (100, True)])
def test_a_failure_at_first_start_ends_the_whole_with_its_status(ran_s, starting, capsys):
    worker = Supervised("exit 3")
    worker.children[0].wait()
    worker.now_s += ran_s
    with pytest.raises(StartFailed) as failure, worker.supervisor:
        worker.supervisor.check(starting=starting)
    assert failure.value.code == 3
    assert capsys.readouterr().err == ""
