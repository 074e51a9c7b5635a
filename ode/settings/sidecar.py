from pydantic import Field

from ode.settings.base import Settings


class SidecarSettings(Settings):
    ode_udp_queue_bytes: int = Field(256 << 20, ge=1 << 16)
    """Memory for datagrams that wait for Kafka. The default holds about 600,000. More are dropped and counted."""
