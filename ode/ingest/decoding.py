"""The four steps from a raw topic to a JSON topic.

Each step reads its topic's JSON when the record came from outside. Between themselves the steps hand on what they have
already checked and serialised, so a message's metadata and payload are each written out once and then spliced.
"""

import binascii
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
import orjson

from ode.codecs.errors import DecodeError, EncodeError
from ode.codecs.j2735 import decode_frame, encode_frame
from ode.flow.records import Reason, Record, Reject
from ode.ingest import messages, metadata, topics
from ode.ingest.frames import find_message, message_type
from ode.ingest.messages import MessageType
from ode.ingest.metadata import HEX_DATA, STATUS_DATA

CACHED_FRAMES = 1024
MAX_CACHED_FRAME_BYTES = 2304
"""The most that a radio frame holds. Decoded, a frame is about a hundred times its size."""

_DECODED_MEMBERS = b'"payloadType":"%s"' % metadata.DECODED_PAYLOAD.encode()
_ENCODED_MEMBERS = (
    b'"payloadType":"%s","encodings":[{"elementName":"unsecuredData","elementType":"MessageFrame","encodingRule":"UPER"}]'
    % metadata.ENCODED_PAYLOAD.encode()
)
_DATA_TYPES = {
    kind: f"us.dot.its.jpo.asn.j2735.r2024.{kind.jer_name}.{kind.jer_name}MessageFrame"
    for kind in messages.MESSAGE_TYPES
}


class _Hex(msgspec.Struct, gc=False):
    text: str = msgspec.field(name="bytes")


class _HexPayload(msgspec.Struct, gc=False):
    data: _Hex


class _EncodedRecord(msgspec.Struct, gc=False):
    metadata: metadata.Given
    payload: _HexPayload


class _Payload(msgspec.Struct):
    data: dict[str, Any]
    data_type: str | None = msgspec.field(name="dataType", default=None)


class _DecodedRecord(msgspec.Struct):
    metadata: metadata.Given
    payload: _Payload


_parse_encoded = msgspec.json.Decoder(_EncodedRecord).decode
_parse_decoded = msgspec.json.Decoder(_DecodedRecord).decode


@dataclass(slots=True)
class _Message:
    """What the steps have learnt about one message so far."""

    kind: MessageType
    metadata: dict[str, Any]
    metadata_json: bytes
    frame: bytes = b""
    jer: Any = None
    jer_json: bytes = b""

    def for_codec(self, data_type: bytes, data: bytes) -> bytes:
        """The value for one of the two decoder topics."""
        members = self.metadata_json.replace(_DECODED_MEMBERS, _ENCODED_MEMBERS, 1)
        return _value(members, data_type, data)


class _Checked(Record):
    """A record written by the step before, which need not be read again."""

    __slots__ = ("message",)
    message: _Message


def route_raw(record: Record) -> list[Record]:
    """Remove whatever comes before the frame."""
    message, from_frame = _read_encoded(record, messages.BY_RAW_TOPIC[record.topic])
    data = b'{"bytes":"%s"}' % binascii.hexlify(from_frame).upper()
    return [_checked(topics.DECODER_INPUT, message.for_codec(HEX_DATA.encode(), data), record.key, message)]


def decode(record: Record) -> list[Record]:
    message = record.message if isinstance(record, _Checked) else _read_encoded(record, None)[0]
    cached = message.kind.repeats and len(message.frame) <= MAX_CACHED_FRAME_BYTES
    try:
        message.jer, message.jer_json = (_decoded_once if cached else _decoded)(message.frame)
    except DecodeError as error:
        status = orjson.dumps({"code": "INVALID_DATA_TYPE_ERROR", "message": str(error)})
        return [Record(topics.DECODER_OUTPUT, message.for_codec(STATUS_DATA.encode(), status), record.key)]
    return [_checked(topics.DECODER_OUTPUT, message.for_codec(b"MessageFrame", message.jer_json), record.key, message)]


def route_decoded(record: Record) -> list[Record]:
    """Write the same value to each topic of the message's type and `recordType`."""
    message = record.message if isinstance(record, _Checked) else _read_decoded(record, None)
    kind, key = message.kind, record.key
    value, doc = _published(message)
    routed = [Record(topic, value, key) for topic in kind.also.get(message.metadata.get("recordType", ""), ())]
    if kind is messages.BSM:
        return [*routed, _checked(topics.BSM_POJO, value, key, message, doc)]
    if kind.pojo_topic:
        routed.append(Record(kind.pojo_topic, value, key))
    return [*routed, Record(kind.json_topic, value, key, doc=doc)]


def bsm_to_json(record: Record) -> list[Record]:
    if isinstance(record, _Checked):
        return [Record(topics.BSM_JSON, record.value, record.key, doc=record.doc)]
    value, doc = _published(_read_decoded(record, messages.BSM))
    return [Record(topics.BSM_JSON, value, record.key, doc=doc)]


def _read_encoded(record: Record, expected: MessageType | None) -> tuple[_Message, bytes]:
    """Also returns the bytes from the frame's start to the end of the record's."""
    encoded = record.parsed(_parse_encoded)
    try:
        data = bytes.fromhex(encoded.payload.data.text)
    except ValueError as error:
        raise Reject(Reason.MALFORMED_RECORD, f"payload.data.bytes is not hex: {error}") from None
    kind, envelope = find_message(data, expected)
    members = metadata.completed(encoded.metadata, record.trace.stamp_us // 1000)
    return _Message(kind, members, orjson.dumps(members), envelope.frame), envelope.data[envelope.offset :]


def _read_decoded(record: Record, expected: MessageType | None) -> _Message:
    decoded = record.parsed(_parse_decoded)
    data = decoded.payload.data
    if decoded.payload.data_type == STATUS_DATA:
        raise Reject(Reason.UNDECODABLE, str(data.get("message", "the decoder gave no reason")))
    try:
        # Consumers rely on a JSON topic holding valid J2735, and a round trip is the full check of that.
        jer, jer_json = _decoded(encode_frame(data))
    except (EncodeError, DecodeError) as error:
        raise Reject(Reason.MALFORMED_RECORD, f"payload.data is not a MessageFrame: {error}") from None
    kind = message_type(jer["messageId"], expected)
    members = metadata.completed(decoded.metadata, record.trace.stamp_us // 1000)
    return _Message(kind, members, orjson.dumps(members), jer=jer, jer_json=jer_json)


def _decoded(frame: bytes) -> tuple[Any, bytes]:
    jer = decode_frame(frame)
    return jer, orjson.dumps(jer)


_decoded_once = lru_cache(maxsize=CACHED_FRAMES)(_decoded)


def _published(message: _Message) -> tuple[bytes, dict[str, Any]]:
    """The record of the JSON topics, as bytes and as parsed."""
    data_type = _DATA_TYPES[message.kind]
    doc = {"metadata": message.metadata, "payload": {"dataType": data_type, "data": message.jer}}
    return _value(message.metadata_json, data_type.encode(), message.jer_json), doc


def _value(metadata_json: bytes, data_type: bytes, data: bytes) -> bytes:
    return b"".join((b'{"metadata":', metadata_json, b',"payload":{"dataType":"', data_type, b'","data":', data, b"}}"))


def _checked(topic: str, value: bytes, key: bytes | None, message: _Message, doc: Any = None) -> Record:
    record = _Checked(topic, value, key, None, doc)
    record.message = message
    return record
