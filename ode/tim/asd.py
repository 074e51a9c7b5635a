"""AdvisorySituationData: the wrapper in which the SDX takes an encoded TIM."""

from ode.tim.destinations import TIMES_TO_LIVE, Sdw
from ode.tim.fields import utc
from ode.tim.regions import Jer

ASD_TYPE = "AdvisorySituationData"
MAX_MESSAGE_BYTES = 1400

_UNKNOWN_TIME = {"year": 0, "month": 0, "day": 0, "hour": 31, "minute": 60}
_BY_IP, _BY_IP_AND_RSU = "02", "03"


def build_asd(sdw: Sdw, message: bytes, request_id: bytes, *, also_by_rsu: bool) -> Jer:
    return {
        "dialogID": "advSitDataDep",
        "seqID": "data",
        "groupID": (sdw.group_id or "00000000").upper(),
        "requestID": request_id.hex().upper(),
        "recordID": sdw.record,
        "timeToLive": TIMES_TO_LIVE[sdw.ttl],
        "serviceRegion": {
            "nwCorner": sdw.service_region.nw_corner.jer(),
            "seCorner": sdw.service_region.se_corner.jer(),
        },
        "asdmDetails": {
            "asdmID": request_id.hex().upper(),
            "asdmType": "tim",
            "distType": _BY_IP_AND_RSU if also_by_rsu else _BY_IP,
            "startTime": _full_time(sdw.deliverystart),
            "stopTime": _full_time(sdw.deliverystop),
            "advisoryMessage": message.hex().upper(),
        },
    }


def _full_time(time: str | None) -> Jer:
    if time is None:
        return _UNKNOWN_TIME
    moment = utc(time)
    return {part: getattr(moment, part) for part in _UNKNOWN_TIME}
