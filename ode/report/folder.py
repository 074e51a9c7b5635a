"""The folder that `ode analyze` writes. It may hold an earlier run's files, and the user's own."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec

from ode.errors import UserError


class _Summary(msgspec.Struct):
    topics: dict[str, int]


class OutputFolder:
    def __init__(self, stack: ExitStack, path: Path, names: Mapping[str, str]) -> None:
        """`names` has the name on the broker of every topic."""
        self.report = path / "report.html"
        self.summary = path / "summary.json"
        self.lines: dict[str, int] = {}
        """How many went into each topic's file."""
        self._topics = path / "topics"
        self._stack = stack
        self._names = names
        self._files: dict[str, IO[bytes]] = {}

    def clear(self, inputs: Collection[Path]) -> None:
        """Delete what a run writes, or says in its summary that it wrote, and nothing else."""
        ours = set(self._names.values())
        with suppress(FileNotFoundError, msgspec.DecodeError):
            ours.update(msgspec.json.decode(self.summary.read_bytes(), type=_Summary).topics)
        stale = [self.report, self.summary, *(path for path in self._topics.glob("*.jsonl") if path.stem in ours)]
        if needed := {path.resolve() for path in stale} & {path.resolve() for path in inputs}:
            raise UserError(f"{min(needed)} is an input and would be overwritten: choose another --out")
        self._topics.mkdir(parents=True, exist_ok=True)
        for path in stale:
            path.unlink(missing_ok=True)

    def append(self, topic: str, line: bytes) -> None:
        name = self._names[topic]
        if name not in self._files:
            self._files[name] = self._stack.enter_context((self._topics / f"{name}.jsonl").open("wb"))
        self._files[name].write(line)
        self.lines[name] = self.lines.get(name, 0) + 1
