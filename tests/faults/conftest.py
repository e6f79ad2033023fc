import pytest

from tests.faults.rig import Suite, rig_for
from tests.faults.scenarios import SCENARIOS
from tests.harness.jobs import JOBS

# Between them these call every method of an adapter. The rest run for further kinds in exhaustive mode.
_FOR_FURTHER_KINDS = [SCENARIOS[name] for name in ("start", "eviction", "finish")]
# A sample runs these files for some kinds only, and each kind is in one of them.
_KINDS_BY_FILE = {
    "test_races.py": ("apache-application", "kubeflow-application"),
    "test_any_history.py": ("apache-cluster", "render-job"),
    "test_elastic_histories.py": ("kubeflow-application",),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if "shared_rig" in params and not _is_in_the_sample(item.path.name, params):
            item.add_marker("exhaustive")


def _is_in_the_sample(file, params):
    jobs = params["shared_rig"]
    if file == "test_scenarios.py":
        return jobs is JOBS[0] or params["scenario"] in _FOR_FURTHER_KINDS
    return file not in _KINDS_BY_FILE or str(jobs) in _KINDS_BY_FILE[file]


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
