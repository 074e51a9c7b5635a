"""Which UDP ports are listened on, and for what."""

import json
import os
import re
from collections import Counter
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, Field, IPvAnyAddress, field_validator, model_validator
from pydantic_settings import NoDecode

from ode.ingest import messages
from ode.ingest.messages import MessageType
from ode.settings.base import Settings
from ode.settings.spring import spring_property

Port = Annotated[int, Field(ge=1, le=65535)]

_GENERIC = "GENERIC"
_SOURCE_VARIABLE = re.compile(r"ODE_PORT_?MAPPED_?INGEST_SOURCES_(\d+)_(PORT|TYPE|ORIGIN_?IP)")


class Receiver(NamedTuple):
    port: int
    expected: MessageType | None
    """None takes any type."""
    origin_ip: str | None = None
    """Stands in for the sender's address, which a tunnel or NAT has hidden."""


class _MappedSource(BaseModel, frozen=True):
    port: Port
    type: str
    origin_ip: IPvAnyAddress = Field(alias="origin-ip")

    @model_validator(mode="before")
    @classmethod
    def _is_whole(cls, source: object) -> object:
        if not isinstance(source, dict) or not source.keys() >= {"port", "type", "origin-ip"}:
            raise ValueError("each source needs port, type and origin-ip")
        return source

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str) -> str:
        names = [*messages.BY_NAME, _GENERIC]
        if name.upper() not in names:
            raise ValueError(f"the type {name!r} is not one of {', '.join(names)}")
        return name.upper()


def _from_json(sources: object) -> object:
    try:
        return json.loads(sources) if isinstance(sources, str) else sources
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None


def _numbered_sources() -> list[dict[str, str]]:
    """Spring gives each member of each item of a list a variable of its own."""
    sources: dict[int, dict[str, str]] = {}
    for name, value in os.environ.items():
        if value and (match := _SOURCE_VARIABLE.fullmatch(name.upper())):
            member = "origin-ip" if match[2].startswith("ORIGIN") else match[2].lower()
            sources.setdefault(int(match[1]), {})[member] = value
    return [sources[number] for number in sorted(sources)]


def _port(kind: MessageType) -> Any:
    return spring_property(f"ode.receivers.{kind.name}.receiver-port", kind.port)


class ReceiverSettings(Settings, title="UDP receivers"):
    ode_udp_host: str = "127.0.0.1"
    """The address that the UDP receivers listen on. RSUs on other machines need `0.0.0.0`, or `::` for IPv6 too."""
    ode_udp_queue_bytes: int = Field(256 << 20, ge=1 << 16)
    """Memory for datagrams that wait for Kafka. The default holds about 600,000. More are dropped and counted."""
    ode_receivers_bsm_receiver_port: Port = _port(messages.BSM)
    """The UDP port for BSMs."""
    ode_receivers_tim_receiver_port: Port = _port(messages.TIM)
    """The UDP port for TIMs."""
    ode_receivers_spat_receiver_port: Port = _port(messages.SPAT)
    """The UDP port for SPaTs."""
    ode_receivers_map_receiver_port: Port = _port(messages.MAP)
    """The UDP port for MAPs."""
    ode_receivers_srm_receiver_port: Port = _port(messages.SRM)
    """The UDP port for SRMs."""
    ode_receivers_ssm_receiver_port: Port = _port(messages.SSM)
    """The UDP port for SSMs."""
    ode_receivers_psm_receiver_port: Port = _port(messages.PSM)
    """The UDP port for PSMs."""
    ode_receivers_sdsm_receiver_port: Port = _port(messages.SDSM)
    """The UDP port for SDSMs."""
    ode_receivers_rtcm_receiver_port: Port = _port(messages.RTCM)
    """The UDP port for RTCM corrections."""
    ode_receivers_rsm_receiver_port: Port = _port(messages.RSM)
    """The UDP port for RSMs."""
    ode_receivers_generic_receiver_port: Port = spring_property(
        "ode.receivers.generic.receiver-port", messages.GENERIC_PORT
    )
    """The UDP port that takes any of the ten types."""
    ode_port_mapped_ingest_sources: Annotated[tuple[_MappedSource, ...], NoDecode, BeforeValidator(_from_json)] = ()
    """Ports that each stand for one RSU, as JSON: `[{"port": 5001, "type": "SPAT", "origin-ip": "10.0.0.7"}]`.
    Numbered variables such as `ODE_PORT_MAPPED_INGEST_SOURCES_0_PORT` work too."""

    @model_validator(mode="before")
    @classmethod
    def _with_numbered_sources(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"ode_port_mapped_ingest_sources": _numbered_sources()} | values

    @model_validator(mode="after")
    def _ports_differ(self) -> Self:
        [(port, uses)] = Counter(receiver.port for receiver in self.receivers()).most_common(1)
        if uses > 1:
            raise ValueError(f"UDP port {port} is given to {uses} receivers")
        return self

    def receivers(self) -> list[Receiver]:
        typed = [
            Receiver(getattr(self, f"ode_receivers_{kind.name.lower()}_receiver_port"), kind)
            for kind in messages.MESSAGE_TYPES
        ]
        mapped = [
            Receiver(source.port, messages.BY_NAME.get(source.type), str(source.origin_ip))
            for source in self.ode_port_mapped_ingest_sources
        ]
        return [*typed, Receiver(self.ode_receivers_generic_receiver_port, None), *mapped]
