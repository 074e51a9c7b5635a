"""Every inbound flow, from UDP or a file to its last topic, through the real sidecar and worker."""

from collections import Counter

import pytest

from ode.ingest.messages import BSM, MAP, MESSAGE_TYPES, SPAT, TIM
from tests.ingest.inbound import FORM_HEADERS, form, sample_bytes
from tests.support.kafka import wait_until
from tests.support.product import Product
from tests.support.wire import bsm, log_record, signed

DECODER = "Asn1DecoderInput Asn1DecoderOutput"
BSM_TOPICS = f"OdeRawEncodedBSMJson {DECODER} OdeBsmPojo OdeBsmJson FilteredOdeBsmJson ProcessedBsm"
TIM_TOPICS = f"OdeRawEncodedTIMJson {DECODER} OdeTimJson FilteredOdeTimJson"
SPAT_TOPICS = f"OdeRawEncodedSPATJson {DECODER} OdeSpatPojo OdeSpatJson ProcessedSpat"
MAP_TOPICS = f"OdeRawEncodedMAPJson {DECODER} OdeMapJson ProcessedMap"

BY_UDP = {
    "BSM": f"{BSM_TOPICS} OdeBsmTxPojo",
    "TIM": TIM_TOPICS,
    "SPAT": f"{SPAT_TOPICS} OdeSpatTxPojo",
    "MAP": f"{MAP_TOPICS} OdeMapTxPojo",
    "SRM": f"OdeRawEncodedSRMJson {DECODER} OdeSrmJson OdeSrmTxPojo",
    "SSM": f"OdeRawEncodedSSMJson {DECODER} OdeSsmJson OdeSsmPojo",
    "PSM": f"OdeRawEncodedPSMJson {DECODER} OdePsmJson OdePsmTxPojo",
    "SDSM": f"OdeRawEncodedSDSMJson {DECODER} OdeSdsmJson",
    "RTCM": f"OdeRawEncodedRTCMJson {DECODER} OdeRtcmJson",
    "RSM": f"OdeRawEncodedRSMJson {DECODER} OdeRsmJson",
}
BY_FILE = {
    "bsmTx_bsm": (BSM, f"{BSM_TOPICS} OdeBsmTxPojo"),
    "bsmLogDuringEvent_bsm": (BSM, f"{BSM_TOPICS} OdeBsmDuringEventPojo"),
    "rxMsg_bsm": (BSM, f"{BSM_TOPICS} OdeBsmRxPojo"),
    "rxMsg_tim": (TIM, f"{TIM_TOPICS} OdeTimRxJson"),
    "dnMsg_tim": (TIM, f"{TIM_TOPICS} OdeDNMsgJson"),
    "rxMsg_spat": (SPAT, f"{SPAT_TOPICS} OdeSpatRxJson OdeSpatRxPojo"),
    "dnMsg_spat": (SPAT, f"{SPAT_TOPICS} OdeDNMsgJson"),
    "rxMsg_map": (MAP, MAP_TOPICS),
}


def frame_of(kind):
    """Upstream's BSM stands still, and the privacy filter would drop it."""
    return bsm() if kind is BSM else sample_bytes(kind, "decoded")


@pytest.mark.kafka
def test_every_inbound_flow_reaches_each_of_its_topics(kafka, tmp_path):
    uploads = tmp_path / "data" / "uploads"
    with Product(kafka, tmp_path, ODE_FILE_IMPORTER_TIME_PERIOD="0.2") as product:
        worker = product.start_worker()
        product.start_ingress()

        flows = {}
        for number, kind in enumerate(MESSAGE_TYPES):
            for port, sender in ((kind.name, f"127.0.1.{number + 1}"), ("GENERIC", f"127.0.2.{number + 1}")):
                product.send(signed(frame_of(kind)), to=port, sender=sender)
                flows[sender] = BY_UDP[kind.name]
        for name, (kind, topics) in BY_FILE.items():
            log = log_record(signed(frame_of(kind)), source=b"" if name.startswith("dnMsg") else b"\0")
            assert worker.request("POST", "/upload/bsmlog", form(name, log), FORM_HEADERS)[0] == 200
            flows[name] = topics
        (uploads / "bsmlog" / "driverAlert_copied").write_bytes(log_record(b"BSW", source=b"", security=b""))
        flows["driverAlert_copied"] = "OdeDriverAlertJson"
        (uploads / "bsmlog" / "misnamed").write_bytes(log_record(bsm()))
        product.send(bsm(), to="SPAT", sender="127.0.3.1")
        product.send(b"\x00\x14\x0a" + bsm()[3:13], to="BSM", sender="127.0.3.2")

        def accounts():
            ledger = worker.get("/api/ledger")
            return ledger and ledger["received"] == len(flows) + 3 and ledger["senders"]

        outcomes = {name: (a["published"], a["reasons"]) for name, a in wait_until(accounts, what="the ledger").items()}
        assert outcomes == dict.fromkeys(flows, (1, {})) | {
            "misnamed": (0, {"damaged-file": 1}),
            "127.0.3.1": (0, {"wrong-type": 1}),
            "127.0.3.2": (0, {"undecodable": 1}),
        }

        flows["127.0.3.2"] = f"OdeRawEncodedBSMJson {DECODER} dlq.OdeRawEncodedBSMJson"
        expected = Counter(topic for topics in flows.values() for topic in topics.split()) + Counter(
            {"dlq.OdeIngress": 2}
        )

        def all_written():
            stored = product.read_many(expected)
            return all(len(stored[topic]) >= count for topic, count in expected.items()) and stored

        stored = wait_until(all_written, what="every topic to be written")
        assert {topic: len(records) for topic, records in stored.items()} == expected
        for topic in expected:
            if topic.startswith(("Ode", "Asn1", "dlq.OdeRaw")):
                found = [record.value["metadata"] for record in stored[topic]]
                senders = sorted(each.get("originIp") or each["logFileName"] for each in found)
                assert senders == sorted(sender for sender in flows if topic in flows[sender].split()), topic
        for kind in MESSAGE_TYPES:
            assert {(each.key, each.value["payload"]["data"]["messageId"]) for each in stored[kind.json_topic]} == {
                (None, kind.id)
            }

        wait_until(lambda: not any((uploads / "bsmlog").iterdir()), what="the logs to be moved")
        assert [path.name for path in (uploads / "failed").iterdir()] == ["misnamed"]
        assert len(list((uploads / "backup").iterdir())) == len(BY_FILE) + 1

        replay = product.ode("replay", uploads / "failed" / "misnamed")
        assert replay.returncode == 1 and "no J2735 message was found" in replay.stderr
