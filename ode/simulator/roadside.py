"""An RSU, a signer and an SDX on loopback, so that the demo has somewhere to deliver a TIM.

Run it with `python -m ode.simulator.roadside`.
"""

import asyncio
import signal
import sys

from ode.errors import UserError
from ode.settings.roadside import RoadsideSettings

HOST = "127.0.0.1"
# These open nothing but the simulators.
USERNAME = "demo-user"
PASSWORD = "demo-password"
API_KEY = "demo-api-key"


def demo_environment() -> dict[str, str]:
    """The settings that point a worker at the simulators, and away from any real signer or SDX."""
    ports = RoadsideSettings.load()
    services = f"http://{HOST}:{ports.ode_demo_services_port}"
    return {
        "ODE_RSU_SNMP_PORT": str(ports.ode_demo_rsu_port),
        "ODE_RSU_ADDRESSES": HOST,
        "ODE_RSU_USERNAME": USERNAME,
        "ODE_RSU_PASSWORD": PASSWORD,
        "ODE_SECURITY_SVCS_SIGNATURE_URI": f"{services}/sign",
        "SDW_DESTINATION_URL": f"{services}/api/deposit-multi",
        "SDW_API_KEY": API_KEY,
    }


async def _serve(ports: RoadsideSettings) -> None:
    # Imported here so that `ode up`, which needs only the environment, does not load an SNMP stack.
    from ode.simulator.roadside_rsu import SimulatedRsu
    from ode.simulator.roadside_services import SimulatedServices

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    try:
        async with (
            SimulatedRsu(USERNAME, PASSWORD).listening(HOST, ports.ode_demo_rsu_port),
            SimulatedServices(API_KEY).listening(HOST, ports.ode_demo_services_port),
        ):
            await stopped.wait()
    except OSError as error:
        raise UserError(
            f"the simulated RSU and SDX cannot listen ({error.strerror}): "
            "move them with ODE_DEMO_RSU_PORT and ODE_DEMO_SERVICES_PORT"
        ) from None


if __name__ == "__main__":
    try:
        asyncio.run(_serve(RoadsideSettings.load()))
    except UserError as mistake:
        sys.exit(f"Error: {mistake}")
