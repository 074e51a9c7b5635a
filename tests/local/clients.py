"""Plain aiokafka clients, to show that the local broker is an ordinary Kafka."""

import asyncio
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic


@asynccontextmanager
async def admin_of(address, **options):
    admin = AIOKafkaAdminClient(bootstrap_servers=address, **options)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


async def create_topic(address, topic, replicas=1, **options):
    async with admin_of(address, **options) as admin:
        response = await admin.create_topics([NewTopic(topic, 3, replicas)])
    assert [error[1] for error in response.topic_errors] == [0]


async def produce(address, topic, values, **options):
    async with AIOKafkaProducer(
        bootstrap_servers=address, compression_type="zstd", enable_idempotence=True, **options
    ) as producer:
        await asyncio.gather(*[await producer.send(topic, value) for value in values])


async def consume(address, topic, count, **options):
    async with (
        asyncio.timeout(60),
        AIOKafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest", **options) as consumer,
    ):
        return sorted([(await consumer.getone()).value for _ in range(count)])
