"""Every view on the Faust HTTP port."""

import faust

from ode.runtime.node import Node
from ode.web import config, pages, status, tim, uploads

_MODULES = (config, pages, status, tim, uploads)


def register(app: faust.App, node: Node) -> None:
    for module in _MODULES:
        module.register(app, node)
