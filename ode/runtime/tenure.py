"""This worker's partitions from one rebalance to the next: what is read when, and what is committed when.

Reading goes in turns. A turn's batches must have been through all their agents before the next are fetched, so
between turns every record read has been dealt with, and only then do the stages advance.

A crash repeats all since the last checkpoint. Transforms write their records again, with the same identities.
Stages drop the repeats, and write again what they wrote since then, also with the same identities.
"""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from aiokafka import TopicPartition

from ode.clock import now_ms
from ode.errors import UserError
from ode.flow.counts import count
from ode.flow.gate import UNKNOWN, Gate
from ode.flow.progress import PROGRESS, Frontiers, PartitionMark
from ode.flow.records import LIVE, Record
from ode.flow.steps import Step
from ode.runtime.fatal import die, vital
from ode.runtime.fetcher import Fetcher
from ode.runtime.inlet import Inlet
from ode.runtime.share import Batch, Share
from ode.tables.stages import Change, Changes

if TYPE_CHECKING:
    from ode.runtime.node import Node

log = logging.getLogger(__name__)

TICK_MS = 250
_CHECKPOINT_MS = 5000
_LONGEST_CHECKPOINT_MS = 30_000
_MS_FOR_EACH_CHANGE = 3
"""A large checkpoint puts off the next, so that saving takes the same small share of the time in any fleet."""
_BUSY_FOR_MS = 600_000
"""A topic that has had new messages this recently is asked for in every fetch, and others now and then."""
_MAX_STALL_MS = 60_000
"""Each time that the stages stand still for this long, one more allowance of records is read ahead of them."""
_LAST_CHECKPOINT_S = 10
_BACKLOGS_AT_ONCE = 2
_HURRY_MS = 20


class Group(Protocol):
    """Our membership of the consumer group."""

    def new_fetcher(self) -> Fetcher[Inlet]: ...

    async def committed(self, places: list[TopicPartition]) -> Mapping[TopicPartition, int]: ...

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> bool:
        """False if the partitions are no longer ours."""


class Tenure:
    def __init__(
        self, node: "Node", group: Group, partitions: Iterable[int], committed: Mapping[TopicPartition, int]
    ) -> None:
        self._node = node
        self._group = group
        self._fetcher = group.new_fetcher()
        self.shares = {partition: Share(node, partition) for partition in partitions}
        self._owners = {inlet: share for share in self.shares.values() for inlet in share.inlets.values()}
        self._committed = dict(committed)
        for inlet in self._owners:
            inlet.position = committed.get(_place(inlet), inlet.position)

        self.ended = False
        self.turned_ms = self._ticked_ms = self._checkpointed_ms = self._moved_ms = now_ms()
        self.done_us = UNKNOWN
        """How far every stage on every partition has got on the live timeline."""
        self._deliveries = 0
        self._delivered = asyncio.Event()
        self._delivered.set()
        self._checkpoint_ms = _CHECKPOINT_MS
        self._idle = True
        self._deposed = self._putting = False
        self._reporting: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._held_back: set[Inlet] = set()
        self._unadvanced: list[tuple[Share, Gate]] = []
        self._advanced_ms = 0

    async def next_batches(self) -> dict[TopicPartition, list[Batch]]:
        await self._delivered.wait()
        await self._node.writer.room()
        if self.ended:
            return {}
        for share in self.shares.values():
            share.unprocessed.clear()
        self.turned_ms = now_ms()
        if not 0 <= self.turned_ms - self._ticked_ms < TICK_MS:
            self._tick()
        self._advance_stages()

        fetched = await self._fetcher.fetch(self._wanted(), 5 if self._unadvanced else TICK_MS // 2)
        self._idle = not fetched
        if self.ended:
            return {}
        batches = {_place(inlet): self._owners[inlet].batches(inlet, records) for inlet, records in fetched.items()}
        self._deliveries = sum(
            len(batches[_place(inlet)]) * len(self._node.flow.readers_of[inlet.topic]) for inlet in fetched
        )
        if self._deliveries:
            self._delivered.clear()
        return batches

    def take(self, step: Step, batch: Batch) -> None:
        if not self.ended and self.shares.get(batch.share.partition) is batch.share:
            batch.share.run(step, batch)
            self._deliveries -= 1
            if not self._deliveries:
                self._delivered.set()

    async def end(self) -> None:
        """Save and commit, if that can be done soon. Otherwise the next owner starts from the last checkpoint."""
        self.ended = True
        self._delivered.set()
        self._fetcher.close()
        for share in self.shares.values():
            for lanes in share.lanes.values():
                lanes.cancel()
        try:
            async with asyncio.timeout(_LAST_CHECKPOINT_S):
                await asyncio.gather(*filter(None, [self._reporting, self._saving]))
                # All keys, in case a worker that was cut off has since written its last checkpoint over ours.
                await self._save([share.checkpoint(whole=True) for share in self.shares.values()])
        except TimeoutError:
            if self._putting:
                die(
                    UserError("Kafka has not taken our last checkpoint, which must not reach it after the next owner's")
                )
            log.warning("Gave up our partitions without a last checkpoint; the work since the one before is repeated")

    def _wanted(self) -> list[Inlet]:
        busy_since_ms = self.turned_ms - _BUSY_FOR_MS
        wanted = [
            inlet
            for inlet in self._owners
            if (self._idle or inlet.unseen_ms > busy_since_ms or inlet.caught_up_ms + inlet.rest_ms < self.turned_ms)
            and inlet not in self._held_back
        ]
        # A backlog is read oldest first. By bytes, MAPs would run minutes ahead of BSMs, to be held in memory.
        behind = sorted((inlet for inlet in wanted if inlet.unseen_ms and inlet.lag), key=attrgetter("newest_ms"))
        later = set(behind[_BACKLOGS_AT_ONCE:])
        return [inlet for inlet in wanted if inlet not in later]

    def _tick(self) -> None:
        self._ticked_ms = self.turned_ms
        done = self._node.views.done
        if done.get(LIVE, UNKNOWN) > self.done_us:
            self.done_us, self._moved_ms = done[LIVE], self.turned_ms
        self._hold_back(done)
        self._unadvanced = self._unadvanced or [
            (share, gate) for share in self.shares.values() for gate in share.gates.values()
        ]
        if _is_over(self._saving) and not 0 <= self.turned_ms - self._checkpointed_ms < self._checkpoint_ms:
            self._checkpointed_ms = self.turned_ms
            self._saving = vital(self._save([share.checkpoint() for share in self.shares.values()]))

    def _advance_stages(self) -> None:
        """While messages are coming, a little in each turn, so that none of them waits long."""
        if not self._unadvanced:
            return
        hurry = self._idle or 0 < self._advanced_ms < now_ms() - _HURRY_MS
        self._advanced_ms = now_ms()
        while self._unadvanced:
            share, gate = self._unadvanced.pop()
            share.advance(gate)
            if self._unadvanced and not hurry and now_ms() > self._advanced_ms:
                return
        self._advanced_ms = 0
        if _is_over(self._reporting):
            self._reporting = vital(self._report([share.mark() for share in self.shares.values()]))

    def _hold_back(self, done: Frontiers) -> None:
        self._held_back = {
            share.inlets[topic] for share in self.shares.values() for topic in share.watermarks.held_back(done)
        }
        if held_ms := min((inlet.newest_ms for inlet in self._held_back), default=0):
            # Or the sparser topics would use the pause to run further ahead.
            self._held_back.update(
                inlet for inlet in self._owners if inlet.unseen_ms and inlet.lag and inlet.newest_ms > held_ms
            )
        if self._held_back and self.turned_ms - self._moved_ms > _MAX_STALL_MS:
            count("waits_for_stages_run_out")
            log.warning("The monitor is not moving on some partition; decoding is held back")
            self._moved_ms = self.turned_ms
            for share in self.shares.values():
                share.watermarks.forgive()
        for share in self.shares.values():
            for lanes in share.lanes.values():
                if lanes.full():
                    self._held_back.update(share.inlets[topic] for topic in lanes.step.reads)

    async def _report(self, marks: list[PartitionMark]) -> None:
        writer = self._node.writer
        await writer.flush()
        offsets = [(*place, end) for place, end in writer.ends.items() if place[0] in self._node.flow.awaited]
        for mark in marks:
            mark.offsets = offsets
            writer.write(Record(PROGRESS, msgspec.json.encode(mark), b"%d" % mark.partition, mark.partition))

    async def _save(self, checkpoints: list[tuple[Changes, dict[Inlet, int]]]) -> None:
        size = sum(len(changes.windows) + len(changes.states) for changes, _ in checkpoints)
        self._checkpoint_ms = min(max(size * _MS_FOR_EACH_CHANGE, _CHECKPOINT_MS), _LONGEST_CHECKPOINT_MS)
        # 1. Everything that the saved state has caused is in Kafka.
        await self._node.writer.flush()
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
        offsets = {_place(inlet): offset for _, offsets in checkpoints for inlet, offset in offsets.items()}
        if await self._group.commit_offsets(offsets):
            self._committed = offsets

    def _any_commit(self) -> dict[TopicPartition, int]:
        """A commit that changes nothing."""
        place = next(iter(self._committed), None) or _place(next(iter(self._owners)))
        return {place: self._committed.get(place, -1)}

    async def _put(self, changes: Iterable[Change]) -> None:
        for table, key, value in changes:
            table.put(key, value)
        await self._node.writer.flush()


def _is_over(task: asyncio.Task[None] | None) -> bool:
    return task is None or task.done()


def _place(inlet: Inlet) -> Any:
    return TopicPartition(inlet.name, inlet.partition)
