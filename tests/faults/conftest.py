import pytest

from tests.faults.rig import EXHAUSTIVE, Suite, rig_for
from tests.faults.scenarios import SCENARIOS
from tests.harness.jobs import JOBS

# Between them these call every method of an adapter. The rest run for further kinds in exhaustive mode.
_FOR_FURTHER_KINDS = [SCENARIOS[name] for name in ("start", "eviction", "finish")]


def pytest_collection_modifyitems(items):
    def left_out(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        further = item.path.name == "test_scenarios.py" and params.get("shared_rig") in JOBS[1:]
        return further and params["scenario"] not in _FOR_FURTHER_KINDS

    items[:] = [item for item in items if EXHAUSTIVE or not left_out(item)]


@pytest.fixture(scope="module", params=JOBS, ids=str)
def shared_rig(request, sandbox):
    with rig_for(sandbox, request.param, Suite()) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.clear()
    return shared_rig


@pytest.fixture
def job(rig):
    """For the tests that need only one."""
    return rig.subject
