"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO


class Child:
    """A running command. It has its own session, so Ctrl-C reaches only the parent, which stops things in order."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        output: IO[bytes] | None = None,
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
    ) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
        self.pid = self._process.pid
        # The pipe closes however the parent ends, kill -9 included. Unlike prctl, this also works on macOS.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self, timeout_s: float | None = None) -> int | None:
        """The exit status, or None if it still runs after the time given. Whatever it left running is killed."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        if self._process.returncode is not None and self._guard.returncode is None:
            self._guard.communicate()
        return self._process.returncode

    @property
    def running(self) -> bool:
        return self.wait(0) is None

    def send_signal(self, number: signal.Signals) -> None:
        if self.running:
            os.kill(self.pid, number)

    def stop(self, grace_s: float) -> None:
        """Asks it to end, and kills it if it has not within the time given."""
        try:
            self.send_signal(signal.SIGTERM)
            self.wait(grace_s)
        finally:
            self.kill()

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.wait()
