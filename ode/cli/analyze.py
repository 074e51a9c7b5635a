import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import click
import orjson

from ode.agents.flow import build_flow
from ode.agents.signals import load_config_file
from ode.cli.lines import record_line
from ode.cli.recordings import open_recordings
from ode.flow.counts import COUNTS
from ode.flow.ledger import statement
from ode.flow.offline import OfflineRun
from ode.flow.records import Record
from ode.flow.topics import TOPICS, Keeps
from ode.monitor.config import Config
from ode.monitor.topics import BSM_EVENTS
from ode.runtime.clock import now_ms
from ode.settings.topics import TopicSettings


class _TopicFiles:
    def __init__(self, stack: ExitStack, folder: Path, *, bulky_too: bool) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._stack, self._folder = stack, folder
        self._naming = TopicSettings.load()
        self._skipped = {name for name, topic in TOPICS.items() if topic.keeps is Keeps.MESSAGES and not bulky_too}
        self._skipped.discard(BSM_EVENTS)
        self._files: dict[str, IO[bytes]] = {}

    def write(self, record: Record) -> None:
        if record.topic not in self._skipped:
            if record.topic not in self._files:
                path = self._folder / f"{self._naming.on_broker(record.topic)}.jsonl"
                self._files[record.topic] = self._stack.enter_context(path.open("wb"))
            self._files[record.topic].write(record_line(record.key, record.value, record.reject))


@click.command("analyze")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write.")
@click.option("--topics", type=click.Choice(["events", "all"]), default="events", help="`all` adds the message topics.")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="The checks' parameters, as TOML.")
def command(files: tuple[str, ...], out: Path, topics: str, config: Path | None) -> None:
    """Run every check on recordings, with no broker."""
    flow = build_flow()
    if config:
        load_config_file(flow.view(Config), config)
    with ExitStack() as stack:
        arrivals = open_recordings(stack, files)
        run = OfflineRun(flow, _TopicFiles(stack, out / "topics", bulky_too=topics == "all").write, now_ms)
        for arrival in arrivals:
            run.feed(arrival)
        run.finish()
    summary = statement(run.ledger.accounts.items()) | {"counts": dict(COUNTS)}
    (out / "summary.json").write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2))
    click.echo(f"{summary['received']} received, {summary['published']} published, {summary['rejected']} rejected")
