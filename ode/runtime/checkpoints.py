"""Saves the tables and commits the offsets of one tenure.

A crash repeats all since the last checkpoint. Transforms write their records again, with the same identities.
Stages drop the repeats, and write again what they wrote since then, also with the same identities.
"""

import asyncio
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from aiokafka import TopicPartition

from ode.clock import now_ms
from ode.errors import UserError
from ode.runtime.fatal import die, vital
from ode.runtime.fetcher import Fetcher
from ode.runtime.inlet import Inlet
from ode.runtime.share import Share
from ode.runtime.writer import Writer
from ode.tables.stages import Change, Changes

log = logging.getLogger(__name__)

_EVERY_MS = 5000
_AT_LEAST_EVERY_MS = 30_000
_MS_FOR_EACH_CHANGE = 3
"""A large checkpoint puts off the next, so that saving takes the same small share of the time in any fleet."""
_LAST_S = 10


class Group(Protocol):
    """Our membership of the consumer group."""

    def new_fetcher(self) -> Fetcher[Inlet]: ...

    async def committed(self, places: list[TopicPartition]) -> Mapping[TopicPartition, int]: ...

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> bool:
        """False if the partitions are no longer ours."""


class Checkpoints:
    def __init__(
        self, writer: Writer, group: Group, shares: Collection[Share], committed: Mapping[TopicPartition, int]
    ) -> None:
        self._writer = writer
        self._group = group
        self._shares = shares
        self._committed = dict(committed)
        self._began_ms, self._every_ms = now_ms(), _EVERY_MS
        self._deposed = self._putting = False
        self._saving: asyncio.Task[None] | None = None

    def start_if_due(self) -> None:
        """Call only while every record read has been through its steps."""
        if (self._saving is None or self._saving.done()) and not 0 <= now_ms() - self._began_ms < self._every_ms:
            self._began_ms = now_ms()
            self._saving = vital(self._save([share.checkpoint() for share in self._shares]))

    async def save_last(self, after: asyncio.Task[None] | None) -> None:
        """If that can be done soon. Otherwise the next owner starts from the checkpoint before."""
        try:
            async with asyncio.timeout(_LAST_S):
                await asyncio.gather(*filter(None, [after, self._saving]))
                # In case a worker that was cut off has since written its last checkpoint over ours.
                await self._save([share.checkpoint(whole=True) for share in self._shares])
        except TimeoutError:
            if self._putting:
                die(
                    UserError("Kafka has not taken our last checkpoint, which must not reach it after the next owner's")
                )
            log.warning("Gave up our partitions without a last checkpoint; the work since the one before is repeated")

    async def _save(self, checkpoints: list[tuple[Changes, dict[Inlet, int]]]) -> None:
        size = sum(len(changes.windows) + len(changes.states) for changes, _ in checkpoints)
        self._every_ms = min(max(size * _MS_FOR_EACH_CHANGE, _EVERY_MS), _AT_LEAST_EVERY_MS)
        # 1. Everything that the saved state has caused is in Kafka.
        await self._writer.flush()
        # 2. The partitions are still ours. A worker that was paused must not write over its successor's state.
        if self._deposed or not await self._group.commit_offsets(self._any_commit()):
            # These changes are gone, so a later checkpoint would be incomplete. The rebalance that follows reloads.
            self._deposed = True
            return
        # 3. The tables.
        self._putting = True
        await self._put(change for changes, _ in checkpoints for change in changes.windows)
        await self._put(change for changes, _ in checkpoints for change in changes.states)
        await self._put(change for changes, _ in checkpoints for change in changes.expired)
        self._putting = False
        # 4. The offsets.
        offsets = {inlet.place: offset for _, offsets in checkpoints for inlet, offset in offsets.items()}
        if await self._group.commit_offsets(offsets):
            self._committed = offsets

    def _any_commit(self) -> dict[TopicPartition, int]:
        """A commit that changes nothing."""
        places = (inlet.place for share in self._shares for inlet in share.inlets.values())
        place = next(iter(self._committed), None) or next(places)
        return {place: self._committed.get(place, -1)}

    async def _put(self, changes: Iterable[Change]) -> None:
        for table, key, value in changes:
            table.put(key, value)
        await self._writer.flush()
