"""An extra passes the checks of its ClusterQueue like any Workload. The check's controller is scripted."""

import pytest

from tests.conformance.admission_checks import answer_check, queue_with_check
from tests.conformance.history import is_gated, suspended
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS


@pytest.fixture
def extra(world):
    queue_with_check(world, cpus=3)
    world.submit_dynamic()
    answer_check(world, "Ready", workers=1)
    world.driver_runs()
    world.grows()
    return world.asks()


def answer(world, extra, state, **fields):
    """Once sure that it has quota and is still gated."""

    def check():
        return (dig(world.extras().get(extra), "status", "admissionChecks") or [{}])[0]

    world.until(lambda: check().get("state") == "Pending" and suspended(world.extras()[extra]))
    world.settles()
    assert is_gated(world.pod(extra))
    status = {"admissionChecks": [check() | {"state": state, **fields}]}
    world.admin.patch(world.extra_ref(extra), {"status": status}, None, "status")


def workloads_ever(world):
    return len({workload["metadata"]["uid"] for workload in world.versions(WORKLOADS)})


def test_an_extra_is_retried_on_the_same_workload_and_gets_what_the_check_adds(world, extra):
    answer(world, extra, "Retry", requeueAfterSeconds=5)
    world.until(lambda: not suspended(world.extras()[extra]))
    answer(world, extra, "Ready", podSetUpdates=[{"name": "executor", "annotations": {"ticket": "one"}}])
    world.executor_runs(extra)
    assert world.pod(extra)["metadata"]["annotations"]["ticket"] == "one"
    assert workloads_ever(world) == 2


def test_a_rejected_extra_stays_gated_without_quota_and_is_not_made_again(world, extra):
    answer(world, extra, "Rejected")
    world.until(lambda: not suspended(world.extras()[extra]))
    world.settles()
    assert (is_gated(world.pod(extra)), world.extras()[extra]["spec"]["active"]) == (True, False)
    assert (workloads_ever(world), world.state()) == (2, "Running")
