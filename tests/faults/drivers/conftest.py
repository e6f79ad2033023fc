import pytest

from tests.faults.drivers.jobs import Notebook
from tests.faults.drivers.suite import DRIVERS
from tests.faults.elastic.suite import rig_with_executors
from tests.harness.drivers import DriverPods


@pytest.fixture(scope="module")
def shared_rig(sandbox):
    with rig_with_executors(sandbox, DriverPods(), DRIVERS) as rig:
        rig.notebook = Notebook(rig)
        yield rig
