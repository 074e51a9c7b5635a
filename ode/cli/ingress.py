import click

from ode.runtime.commands import run_until_stopped
from ode.runtime.sidecar import Sidecar


@click.command("ingress")
def command() -> None:
    """Receive RSUs' UDP datagrams and put them on the raw topics."""
    run_until_stopped(Sidecar().run)
