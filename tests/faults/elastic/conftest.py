import pytest

from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.suite import ELASTIC, create_queue
from tests.faults.rig import rig_for


@pytest.fixture(scope="module", params=ELASTIC_JOBS, ids=str)
def shared_rig(request, sandbox):
    with rig_for(sandbox, request.param, ELASTIC) as rig:
        create_queue(rig)
        yield rig
