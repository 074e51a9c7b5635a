"""What the three outputs have in common. An absent value is left out, never written as null."""

from typing import Any

import msgspec

encode = msgspec.json.Encoder().encode


class Output(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """For what is built for every message: several times as fast as a dictionary."""


def present(**members: Any) -> dict[str, Any]:
    """For what is built once for each content."""
    return {name: value for name, value in members.items() if value is not None}
