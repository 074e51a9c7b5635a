"""Live UDP traffic: latency, the highest rate held, and what the processes use."""

import asyncio
import socket
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks import rig
from benchmarks.rig import Figures
from ode.ingest.messages import BSM, MAP, SPAT
from ode.local.broker import LocalKafka
from ode.simulator.live import send_live, sent_from
from ode.simulator.simulation import Datagram, datagrams
from tests.support.kafka import wait_until
from tests.support.product import Product

_INTERSECTIONS_FOR_500 = 12
_WARM_UP_S = 3
_MAX_LAG_GROWTH_S = 2


async def _latencies_ms(
    product: Product, topics: list[str], seconds: int, send: Callable[[Datagram, bytes], Awaitable[object]]
) -> list[float]:
    """Sends the load at its own times, and reads each message back. A record is known by its sender and its bytes."""
    traffic = list(datagrams(rig.load(_INTERSECTIONS_FOR_500, seconds + _WARM_UP_S), round(time.time() + 2) * 1000))
    sent_s: dict[tuple[bytes, bytes], list[float]] = {}
    latencies: list[float] = []

    async def sending() -> None:
        for datagram in traffic:
            hex_text, sender = datagram.data.hex().upper().encode(), datagram.origin_ip.encode()
            if (early_s := datagram.time_ms / 1000 - time.time()) > 0:
                await asyncio.sleep(early_s)
            sent_s.setdefault((sender, hex_text), []).append(time.perf_counter())
            await send(datagram, b'{"originIp":"%s","asn1":"%s","rest":"%s"}' % (sender, hex_text, hex_text * 4))

    async with AIOKafkaConsumer(bootstrap_servers=product.address) as consumer:
        places = [TopicPartition(product.name(topic), number) for topic in topics for number in range(rig.PARTITIONS)]
        consumer.assign(places)
        await asyncio.gather(*map(consumer.position, places))
        sender = asyncio.create_task(sending())
        while len(latencies) < len(traffic):
            fetched = await consumer.getmany(timeout_ms=30_000)
            read_s = time.perf_counter()
            rig.require(bool(fetched), f"{len(latencies)} of {len(traffic)} messages came back")
            for record in (record for records in fetched.values() for record in records):
                identity = _member(record.value, b"originIp"), _member(record.value, b"asn1")
                latencies.append((read_s - sent_s[identity].pop(0)) * 1000)
        await sender
    return latencies[len(traffic) * _WARM_UP_S // (seconds + _WARM_UP_S) :]


def _member(value: bytes, name: bytes) -> bytes:
    return value.partition(b'"%s":"' % name)[2].partition(b'"')[0]


async def _bare_round_trips_ms(product: Product, seconds: int) -> list[float]:
    async with AIOKafkaProducer(bootstrap_servers=product.address) as producer:
        topic = product.name("OdeBsmRxPojo")
        return await _latencies_ms(product, ["OdeBsmRxPojo"], seconds, lambda _, value: producer.send(topic, value))


async def _product_latencies_ms(product: Product, seconds: int) -> list[float]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:

        async def send(datagram: Datagram, _: bytes) -> None:
            udp.sendmsg(
                [datagram.data], sent_from(datagram.origin_ip), 0, ("127.0.0.1", product.ports[datagram.type.name])
            )

        return await _latencies_ms(product, [kind.json_topic for kind in (BSM, SPAT, MAP)], seconds, send)


def _cpu_percent(pids: dict[str, int]) -> Callable[[str], Figures]:
    """Call the result with a suffix for each process's share of a core since now."""
    began_s, before = time.monotonic(), {name: rig.cpu_s(pid) for name, pid in pids.items()}
    return lambda suffix: {
        f"{name}_cpu_percent_{suffix}": 100 * (rig.cpu_s(pid) - before[name]) / (time.monotonic() - began_s)
        for name, pid in pids.items()
    }


def latency(kafka: LocalKafka, folder: Path, seconds: int) -> Figures:
    with Product(kafka, folder) as product:
        began_s = time.monotonic()
        first = product.start_worker()
        figures = {"first_start_seconds": time.monotonic() - began_s}
        first.stop(60)
        bare = asyncio.run(_bare_round_trips_ms(product, seconds))

        began_s = time.monotonic()
        worker = product.start_worker()
        figures["start_seconds"] = time.monotonic() - began_s
        pids = {"worker": worker.pid, "sidecar": product.start_ingress().pid, "broker": kafka.nodes[0].process.pid}
        used = _cpu_percent(pids)
        time.sleep(seconds / 3)
        figures |= used("idle") | {"idle_worker_mb": rig.memory_mb(worker.pid)}

        used, stored_before = _cpu_percent(pids), rig.bytes_under(folder, product.namespace)
        ours = asyncio.run(_product_latencies_ms(product, seconds))
        figures |= used("at_500")
        worker.wait_until_done(time.time())
        stored = rig.bytes_under(folder, product.namespace) - stored_before
        figures["stored_bytes_per_message_at_500"] = stored / wait_until(worker.get_ledger)["published"]
    our_p95, bare_p95 = (statistics.quantiles(each, n=20)[-1] for each in (ours, bare))
    return figures | {
        "latency_p95_in_round_trips": our_p95 / bare_p95,
        "latency_p95_ms": our_p95,
        "latency_median_ms": statistics.median(ours),
        "bare_round_trip_p95_ms": bare_p95,
    }


def highest_rate(kafka: LocalKafka, folder: Path, fleets: list[int], seconds: int) -> Figures:
    """Tries ever larger fleets. One is held if nothing is lost and the monitor is no further behind at the end."""
    figures: Figures = {"highest_udp_rate_held": 0}
    for intersections in fleets:
        with Product(kafka, folder) as product:
            worker = product.start_worker()
            pids = {"worker": worker.pid, "sidecar": product.start_ingress().pid, "broker": kafka.nodes[0].process.pid}
            worker.wait_until_done(time.time())
            lag_before_s, used = worker.metric("ode_monitor_lag_seconds"), _cpu_percent(pids)
            sent = send_live(
                rig.load(intersections, seconds), {kind: product.ports[kind.name] for kind in (BSM, SPAT, MAP)}
            )
            lag_s, usage = worker.metric("ode_monitor_lag_seconds"), used(f"at_{intersections}_intersections")
            worker.wait_until_done(time.time())
            published = wait_until(worker.get_ledger)["published"]
            if published < sent or lag_s > lag_before_s + _MAX_LAG_GROWTH_S:
                break
            figures["highest_udp_rate_held"] = sent / seconds
            stored = rig.bytes_under(folder, product.namespace)
            figures |= usage | {
                f"stored_bytes_per_message_at_{intersections}_intersections": stored / sent,
                f"worker_mb_at_{intersections}_intersections": rig.memory_mb(worker.pid),
                f"sidecar_mb_at_{intersections}_intersections": rig.memory_mb(pids["sidecar"]),
                f"monitor_lag_seconds_at_{intersections}_intersections": lag_s,
            }
    return figures
