from typing import NamedTuple

from ode.tim.credentials import Login


class Peer(NamedTuple):
    """An SNMP agent, and how long to wait for it."""

    address: str
    port: int
    login: Login
    timeout_ms: int
    retries: int
