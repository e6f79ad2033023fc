import pytest

from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.suite import ELASTIC, rig_with_executors


@pytest.fixture(scope="module", params=ELASTIC_JOBS, ids=str)
def shared_rig(request, sandbox):
    with rig_with_executors(sandbox, request.param, ELASTIC) as rig:
        yield rig
