from pydantic import Field

from ode.settings.base import Settings


class RoadsideSettings(Settings, title="Simulated roadside"):
    """The simulated RSU, signer and SDX of `ode up --demo`."""

    ode_demo_rsu_port: int = Field(16161, ge=1, le=65535)
    """The UDP port, on 127.0.0.1, of the simulated RSU's SNMP agent."""
    ode_demo_services_port: int = Field(18090, ge=1, le=65535)
    """The HTTP port, on 127.0.0.1, of the simulated signer and SDX."""
