import signal
import socket
import sys

import pytest

from ode.settings.receivers import ReceiverSettings
from tests.support.kafka import wait_until
from tests.support.product import Product


def test_udp_listens_on_loopback_until_told_otherwise():
    assert ReceiverSettings.load().ode_udp_host == "127.0.0.1"


@pytest.mark.kafka
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports a socket's drops")
def test_every_datagram_is_either_on_a_topic_or_counted_as_dropped(kafka, tmp_path):
    with Product(kafka, tmp_path) as product, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        sidecar = product.start_ingress(ODE_UDP_QUEUE_BYTES=str(1 << 16))
        sidecar.send_signal(signal.SIGSTOP)
        for _ in range(sent := 20_000):
            udp.sendto(b"\xff" * 1000, ("127.0.0.1", product.ports["BSM"]))
        sidecar.send_signal(signal.SIGCONT)

        wait_until(lambda: product.read("ode.sources")[-1].value.get("dropped"))
        sidecar.stop(60)
        last_mark = product.read("ode.sources")[-1].value
        assert last_mark["ended"] and last_mark["lost"]
        assert last_mark["dropped"].keys() == {"kernel", "queue"}
        assert len(product.read("dlq.OdeIngress")) + sum(last_mark["dropped"].values()) == sent
        assert len(sidecar.log.splitlines()) == 2, "a line for each cause, not for each datagram"
