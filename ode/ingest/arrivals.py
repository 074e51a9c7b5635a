"""Datagrams and files, as the records that they enter the flow with."""

import uuid
from typing import Any

import orjson

from ode.flow.records import Arrival, Record, Reject
from ode.flow.times import format_time
from ode.flow.topics import INGRESS_REJECTS
from ode.ingest import metadata
from ode.ingest.decoding import HEX_DATA
from ode.ingest.frames import find_message
from ode.ingest.messages import MessageType

_stream_ids = metadata.stream_ids(uuid.uuid4())


def from_datagram(datagram: bytes, origin_ip: str, time_ms: int, expected: MessageType | None = None) -> Arrival:
    """`expected` is the type of the port that the datagram came to, or None if that takes any."""
    try:
        record = _datagram_record(datagram, origin_ip, time_ms, expected, next(_stream_ids))
    except Reject as reject:
        record = _rejected(reject, datagram, origin_ip, time_ms)
    record.route = origin_ip
    return Arrival(record, time_ms, origin_ip)


def _datagram_record(
    datagram: bytes, origin_ip: str, time_ms: int, expected: MessageType | None, stream_id: str
) -> Record:
    kind, envelope = find_message(datagram, expected)
    whole = envelope.data.hex().upper()
    members = metadata.of_datagram(kind, whole, origin_ip, time_ms, stream_id)
    return _raw_record(kind, members, whole[2 * envelope.offset :])


def _raw_record(kind: MessageType, members: dict[str, Any], data_hex: str) -> Record:
    payload = {"dataType": HEX_DATA, "data": {"bytes": data_hex}}
    return Record(kind.raw_topic, orjson.dumps({"metadata": members, "payload": payload}))


def _rejected(reject: Reject, data: bytes, sender: str, time_ms: int) -> Record:
    value = {
        "reason": reject.reason,
        "detail": reject.detail,
        "sender": sender,
        "odeReceivedAt": format_time(time_ms),
        "bytes": data.hex().upper(),
    }
    return Record(INGRESS_REJECTS, orjson.dumps(value), reject=reject)
