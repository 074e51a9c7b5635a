"""Where the Faust HTTP port listens, and who may use it."""

import socket
from ipaddress import ip_address

from pydantic import Field, IPvAnyNetwork, SecretStr

from ode.settings.base import CommaList, Settings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class HttpSettings(Settings, title="HTTP"):
    ode_http_host: str = "127.0.0.1"
    """The address that HTTP listens on. Any but loopback needs one or both of the token and the allowed networks."""
    ode_http_port: int = Field(8080, ge=1, le=65535)
    """The Faust HTTP port."""
    ode_http_token: SecretStr | None = Field(None, min_length=16)
    """Lets in a client that sends it as a bearer token, or as the password of basic authentication. All workers
    share it."""
    ode_http_allowed_networks: CommaList[IPvAnyNetwork] = ()
    """Clients that need no token, such as `10.1.0.0/16,10.2.0.7`. With no token, list the other workers too."""
    ode_http_advertised_host: str | None = None
    """The name or address by which other workers and browsers reach this one. Unset: the address that it listens on,
    or the machine's name if that is every address."""

    @property
    def advertised_host(self) -> str:
        everywhere = self.ode_http_host in ("0.0.0.0", "::")
        return self.ode_http_advertised_host or (socket.gethostname() if everywhere else self.ode_http_host)
