import pytest

from tests.faults.drivers.world import DriverJudgedWorld


@pytest.fixture(scope="module")
def shared_world(sandbox):
    with DriverJudgedWorld(sandbox) as world:
        yield world
        world.check_store()
        world.clear()
