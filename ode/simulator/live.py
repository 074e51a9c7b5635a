"""Simulated traffic in real time, over UDP to this machine only."""

import socket
import struct
import sys
import time
from collections.abc import Mapping
from functools import lru_cache

from ode.clock import now_ms
from ode.ingest.messages import MessageType
from ode.simulator.scenario import Scenario
from ode.simulator.simulation import Simulation
from ode.simulator.town import MAX_INTERSECTIONS

LOOPBACK = "127.0.0.1"

_IP_PKTINFO = 8  # The socket module has it only from Python 3.12.
_LEAD_MS = 100
# After a stall, ticks follow each other no faster than this, so that no two SPaTs carry the same time.
_SHORTEST_TICK_S = 0.002


def send_live(scenario: Scenario, ports: Mapping[MessageType, int]) -> int:
    """Returns how many datagrams were sent. Each is stamped as it goes, so that being late does not make it stale."""
    simulation = Simulation(scenario)
    sent = 0
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for tick in simulation.ticks(now_ms() + _LEAD_MS):
            for due_ms, message_type, heard_by, frame in tick:
                if (early_ms := due_ms - now_ms()) > 0:
                    time.sleep(early_ms / 1000)
                data = frame(now_ms())
                for origin_ip in heard_by:
                    sender.sendmsg([data], sent_from(origin_ip), 0, (LOOPBACK, ports[message_type]))
                sent += len(heard_by)
            time.sleep(_SHORTEST_TICK_S)
    return sent


@lru_cache(maxsize=2 * MAX_INTERSECTIONS)
def sent_from(address: str) -> list[tuple[int, int, bytes]]:
    """Lets one socket speak for every RSU. Only Linux owns all of 127.0.0.0/8; elsewhere they share 127.0.0.1."""
    source = struct.pack("I4s4x", 0, socket.inet_aton(address))
    return [(socket.IPPROTO_IP, _IP_PKTINFO, source)] if sys.platform == "linux" else []
