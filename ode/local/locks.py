"""Keeps two launchers out of one folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ode.errors import UserError


@contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    """Makes the folder, private to the user, and holds it. The system releases it if the process dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another `ode up` or `ode broker`: stop that one, or choose another --data-dir"
            ) from None
        yield
