"""Loopback ports."""

import random
import socket

from ode.errors import UserError

LOOPBACK = "127.0.0.1"

# Below the range that outgoing connections are given, so a port stays free while its server restarts.
_PORTS = range(15000, 32768)
_untried = iter(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    """A port that is free for TCP and UDP, and that this process has not been given before."""
    for port in _untried:
        try:
            with socket.create_server((LOOPBACK, port)), socket.socket(type=socket.SOCK_DGRAM) as udp:
                udp.bind((LOOPBACK, port))
        except OSError:
            continue
        return port
    raise UserError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")


def require_free(host: str, port: int, advice: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise UserError(f"cannot listen on {host}:{port} ({cause}): {advice}") from None
