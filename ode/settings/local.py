"""The Kafka that `ode up` and `ode broker` run."""

from pydantic import Field

from ode.settings.base import Settings


class LocalSettings(Settings, title="Local broker"):
    ode_local_kafka_port: int = Field(9092, ge=1, le=65535)
    """The loopback port of the Kafka that `ode up` and `ode broker` run."""
