"""The TIM filter. A TIM is public, but who heard it, who was to send it, and a vehicle's own distress call are not."""

from typing import Any

from ode.flow.records import Record
from ode.ingest import messages
from ode.privacy import pseudonyms
from ode.privacy.envelope import Json, Publisher, malformed, opened, sanitized
from ode.privacy.topics import FILTERED_TIM

# What is left of a TIM that a vehicle wrote: what happened and when. Its packet id, signs and regions are the
# vehicle's own id, place and path.
_HARMLESS_OF_TIM = ("msgCnt", "timeStamp")
_HARMLESS_OF_FRAME = (
    *("frameType", "startYear", "startTime", "durationTime", "priority", "content"),
    *("doNotUse1", "doNotUse2", "doNotUse3", "doNotUse4"),
)
_MANDATORY_BUT_EMPTY = {"msgId": {"furtherInfoID": "0000"}, "regions": [{}]}


class TimFilter:
    def __init__(self, partition: int | None) -> None:
        self._stream_ids = pseudonyms.stream_ids()
        self._publisher = Publisher(FILTERED_TIM, messages.TIM, partition)

    def filter(self, record: Record) -> list[Record]:
        metadata, tim = opened(record, messages.TIM)
        metadata = sanitized(metadata, next(self._stream_ids))
        # A deposited TIM's request holds the addresses and user names of RSUs.
        metadata.pop("request", None)
        if _written_by_a_vehicle(metadata):
            metadata["odePacketID"] = ""
            tim = _without_the_vehicle(tim)
        return [self._publisher.record(metadata, tim, record)]


def _written_by_a_vehicle(metadata: Json) -> bool:
    """From a distress log, or heard from another vehicle, which is how a distress call is relayed."""
    heard_from = (metadata.get("receivedMessageDetails") or {}).get("rxSource")
    return metadata.get("recordType") == "dnMsg" or "RV" in (heard_from, metadata.get("source"))


def _without_the_vehicle(tim: Json) -> Json:
    frames = tim.get("dataFrames")
    if type(frames) is not list or not all(type(frame) is dict for frame in frames):
        raise malformed("dataFrames must be an array of objects")
    kept = [_only(frame, _HARMLESS_OF_FRAME) | _MANDATORY_BUT_EMPTY for frame in frames]
    return _only(tim, _HARMLESS_OF_TIM) | {"dataFrames": kept}


def _only(members: Json, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if name in names}
