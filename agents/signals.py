"""The checks of MAP and SPaT, and of the BSMs' message counts."""

from ode.flow.steps import Part, View
from ode.monitor.config import Config


def parts() -> list[Part]:
    return []


def views() -> list[View]:
    return [Config()]
