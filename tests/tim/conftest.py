import pytest

from ode.local.ports import free_port
from ode.simulator.roadside_rsu import SimulatedRsu
from ode.simulator.roadside_services import SimulatedServices
from tests.support.tim import API_KEY, PASSWORD, USERNAME, running_bench


@pytest.fixture
async def agent():
    # On a port that an earlier test had, the client would first call the agent that it remembers there.
    async with SimulatedRsu(USERNAME, PASSWORD).listening("127.0.0.1", free_port()) as rsu:
        yield rsu


@pytest.fixture
async def services():
    async with SimulatedServices(API_KEY).listening("127.0.0.1", 0) as simulated:
        yield simulated


@pytest.fixture
def start(agent, services):
    """Starts the TIM steps, pointed at the simulators, with any further settings."""
    return lambda **variables: running_bench(**{"rsu_port": agent.port, "services_url": services.url, **variables})
