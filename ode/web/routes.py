"""Every view on the Faust HTTP port."""

import faust

from ode.runtime.node import Node
from ode.web import config, status, tim, uploads

_MODULES = (config, status, tim, uploads)


def register(app: faust.App, node: Node) -> None:
    for module in _MODULES:
        module.register(app, node)
