import pytest

from tests.faults.judged_world import EXHAUSTIVE, JudgedWorld
from tests.faults.scenarios import SCENARIOS
from tests.harness.jobs import JOBS

# Between them these call every method of an adapter. The rest run for further kinds in exhaustive mode.
_FOR_FURTHER_KINDS = [SCENARIOS[name] for name in ("start", "eviction", "finish")]


def pytest_collection_modifyitems(items):
    def left_out(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        further = item.path.name == "test_scenarios.py" and params.get("shared_world") in JOBS[1:]
        return further and params["scenario"] not in _FOR_FURTHER_KINDS

    items[:] = [item for item in items if EXHAUSTIVE or not left_out(item)]


@pytest.fixture(scope="module", params=JOBS, ids=str)
def shared_world(request, sandbox):
    with JudgedWorld(sandbox, request.param) as world:
        yield world
        world.check_store()
        world.clear()


@pytest.fixture
def world(shared_world):
    shared_world.clear()
    return shared_world


@pytest.fixture
def job(world):
    """For the tests that need only one."""
    return world.subject
