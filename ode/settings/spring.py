"""The variable names that Spring Boot derives from a property, so that existing deployments keep theirs."""

from typing import Any

from pydantic import AliasChoices, Field


def spring_property(name: str, default: Any) -> Any:
    """A field that `a.b-c` sets as `A_B_C` or as `A_BC`."""
    variable = name.lower().replace(".", "_")
    return Field(default, validation_alias=AliasChoices(variable.replace("-", "_"), variable.replace("-", "")))
