"""What the commands that talk to Kafka share."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

import uvloop

from ode.runtime.logs import log_to_standard_error


def run_until_stopped(work: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """SIGINT and SIGTERM set the event, so that `work` can end in good order."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(stop)

    log_to_standard_error()
    uvloop.run(main())
