import pytest

from tests.faults.drivers.jobs import Notebook
from tests.faults.drivers.suite import DRIVERS
from tests.faults.elastic.suite import create_queue
from tests.faults.rig import rig_for
from tests.harness.drivers import DriverPods


@pytest.fixture(scope="module")
def shared_rig(sandbox):
    with rig_for(sandbox, DriverPods(), DRIVERS) as rig:
        rig.notebook = Notebook(rig)
        create_queue(rig)
        yield rig
