"""The baseline: one hop in a plain Faust agent, with Faust's defaults. It prints its CPU microseconds a record."""

import os
import time
from collections.abc import AsyncIterable

import faust

_RECORDS = int(os.environ["RELAY_RECORDS"])
_WARM_UP = _RECORDS // 10

app = faust.App(
    os.environ["RELAY_ID"],
    broker=f"kafka://{os.environ['ODE_KAFKA_BROKERS']}",
    value_serializer="raw",
    topic_partitions=3,
)
_target = app.topic(os.environ["RELAY_TO"])


@app.agent(app.topic(*os.environ["RELAY_FROM"].split(",")))
async def relay(stream: AsyncIterable[bytes]) -> None:
    relayed, began_s = 0, 0.0
    async for value in stream:
        await _target.send(value=value)
        relayed += 1
        if relayed == _WARM_UP:
            began_s = time.process_time()
        elif relayed == _RECORDS:
            await app.producer.flush()
            os.write(1, b"relay_us %f\n" % ((time.process_time() - began_s) * 1e6 / (_RECORDS - _WARM_UP)))
            os._exit(0)
