"""Writes records to Kafka in whole batches, in order, and does not give up while the fault may pass."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from ode.errors import UserError
from ode.flow.keys import partition_of
from ode.flow.records import Record
from ode.flow.topics import TOPICS
from ode.runtime.clock import now_ms
from ode.runtime.cluster import MAX_BATCH_BYTES, Cluster
from ode.runtime.headers import SEAL, reject_headers, trace_headers

log = logging.getLogger(__name__)

Place = tuple[str, int]
"""A topic, by our name for it, and a partition."""

_BATCH_BYTES = 900_000
_MAX_UNWRITTEN = 20_000
_LINGER_S = 0.2
_CODECS = {
    "zstd": DefaultRecordBatch.CODEC_ZSTD,
    "lz4": DefaultRecordBatch.CODEC_LZ4,
    "snappy": DefaultRecordBatch.CODEC_SNAPPY,
    "gzip": DefaultRecordBatch.CODEC_GZIP,
    "none": DefaultRecordBatch.CODEC_NONE,
}
_LASTING = (
    errors.ClusterAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.UnknownError,  # Also what aiokafka makes of a record that the broker finds invalid.
)


class Writer:
    """One round of batches is on its way at a time, so batches grow by themselves as the load does."""

    def __init__(self, cluster: Cluster, prompt: Collection[str] = ()) -> None:
        """Records for `prompt` topics go at once. Others wait a moment for company, unless they are flushed."""
        self.ends: dict[Place, int] = {}
        """The offset after our last acknowledged record."""
        self.written: Counter[str] = Counter()
        self.on_written: Callable[[Place, int, list[Record]], None] = lambda place, offset, records: None
        self._cluster = cluster
        self._prompt = frozenset(prompt)
        self._partitions = {
            topic: placed.partitions for topic, placed in cluster.topics.items() if topic not in cluster.disabled
        }
        self._queued: dict[Place, list[Record]] = defaultdict(list)
        self.unwritten = 0
        self._wake = asyncio.Event()
        self._flushed: asyncio.Future[None] | None = None
        self._round_began: float | None = None
        self._producer: AIOKafkaProducer | None = None

    def write(self, record: Record) -> None:
        topic = record.topic
        if partitions := self._partitions.get(topic):
            self._queued[topic, partition_of(record.route, partitions)].append(record)
            self.unwritten += 1
            if topic in self._prompt:
                self._wake.set()
        elif topic not in self._cluster.disabled:
            raise LookupError(f"no step declares that it writes {topic}")

    async def flush(self) -> None:
        """Return once Kafka has acknowledged all that was written before the call."""
        if self.unwritten:
            self._flushed = self._flushed or asyncio.get_running_loop().create_future()
            self._wake.set()
            await asyncio.shield(self._flushed)

    async def room(self) -> None:
        if self.unwritten > _MAX_UNWRITTEN:
            await self.flush()

    def stalled_s(self) -> float:
        return 0 if self._round_began is None else time.monotonic() - self._round_began

    async def run(self) -> None:
        """Raises `UserError` if Kafka refuses a batch for good. No flush then returns, so nothing is committed."""
        loop = asyncio.get_running_loop()
        all_due = 0.0
        try:
            while True:
                timer = loop.call_later(_LINGER_S, self._wake.set)
                await self._wake.wait()
                timer.cancel()
                self._wake.clear()
                flushed, self._flushed = self._flushed, None
                if flushed or time.monotonic() >= all_due:
                    due, self._queued = self._queued, defaultdict(list)
                    all_due = time.monotonic() + _LINGER_S
                else:
                    due = {place: self._queued.pop(place) for place in list(self._queued) if place[0] in self._prompt}
                await self._deliver(due)
                if flushed:
                    flushed.set_result(None)
        finally:
            await self._drop_producer()

    async def _deliver(self, due: dict[Place, list[Record]]) -> None:
        self._round_began = time.monotonic()
        while due:
            try:
                await self._send_a_batch_each(due)
            except _LASTING as error:
                raise UserError(f"Kafka refused our records ({error}): check its ACLs and size limits") from None
            except errors.KafkaError as error:
                log.warning("Cannot write to Kafka (%s); trying again", type(error).__name__)
                # A batch that failed leaves a gap in the producer's sequence numbers, which only a new one mends.
                await self._drop_producer()
                await asyncio.sleep(1)
        self._round_began = None

    async def _send_a_batch_each(self, due: dict[Place, list[Record]]) -> None:
        producer = await self._open_producer()
        sent = []
        for place, records in due.items():
            batch = self._batch(place[0], records)
            acknowledgement = await producer.send_batch(batch, self._cluster.topics[place[0]].name, partition=place[1])
            sent.append((place, batch.record_count(), acknowledgement))
        outcomes = await asyncio.gather(*(acknowledgement for _, _, acknowledgement in sent), return_exceptions=True)

        for (place, size, _), outcome in zip(sent, outcomes, strict=True):
            if not isinstance(outcome, BaseException):
                records = due.pop(place)
                if len(records) > size:
                    records, due[place] = records[:size], records[size:]
                self.unwritten -= size
                self.written[place[0]] += size
                self.ends[place] = outcome.offset + size
                self.on_written(place, outcome.offset, records)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def _batch(self, topic: str, records: list[Record]) -> Any:
        """As many of the first records as fit. The first always does."""
        batch = BatchBuilder(_BATCH_BYTES, _CODECS[self._cluster.settings.kafka_compression_type])
        traced = topic.startswith("dlq.") or (topic in TOPICS and not TOPICS[topic].anonymous)
        seal = (SEAL, self._cluster.topics[topic].seal)
        timestamp = now_ms()
        for record in records:
            headers = [*trace_headers(record.trace), seal] if traced and record.trace.id else []
            if record.reject:
                headers += reject_headers(record.reject)
            if batch.append(timestamp=timestamp, key=record.key, value=record.value, headers=headers) is None:
                break
        return batch

    async def _open_producer(self) -> AIOKafkaProducer:
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                **self._cluster.client_options(), enable_idempotence=True, max_request_size=MAX_BATCH_BYTES
            )
            await self._producer.start()
        return self._producer

    async def _drop_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # Stopping waits for batches that may never be answered.
            stopping = asyncio.create_task(producer.stop())
            await asyncio.wait([stopping], timeout=2)
            stopping.cancel()
