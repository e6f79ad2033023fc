import pytest

from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.world import ElasticJudgedWorld


@pytest.fixture(scope="module", params=ELASTIC_JOBS, ids=str)
def shared_world(request, sandbox):
    with ElasticJudgedWorld(sandbox, request.param) as world:
        yield world
        world.check_store()
        world.clear()
