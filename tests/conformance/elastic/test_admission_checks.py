"""A block passes the checks of its ClusterQueue like any Workload. The check's controller is scripted."""

import pytest

from tests.conformance.admission_checks import answer_check, queue_with_check
from tests.conformance.history import charged, is_gated
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS


@pytest.fixture
def extra(ns, spark, quota, wait):
    queue_with_check(ns, quota, cpus=3)
    spark.submit_dynamic()
    answer_check(ns, wait, "Ready", workers=1)
    spark.driver_runs()
    spark.grows()
    return spark.asks()


def answer(ns, wait, extra, state, **fields):
    """Once sure that it has quota and is still gated."""

    def check():
        return (dig(ns.workload(extra), "status", "admissionChecks") or [{}])[0]

    wait.until(lambda: check().get("state") == "Pending" and charged(ns.workload(extra)))
    wait.settles()
    assert is_gated(ns.pod(extra))
    status = {"admissionChecks": [check() | {"state": state, **fields}]}
    ns.admin.patch(ns.workload_ref(extra), {"status": status}, None, "status")


def workloads_ever(judge):
    return len({workload["metadata"]["uid"] for workload in judge.versions(WORKLOADS)})


def test_an_extra_is_retried_on_the_same_block_and_gets_what_the_check_adds(ns, spark, wait, judge, extra):
    answer(ns, wait, extra, "Retry", requeueAfterSeconds=5)
    wait.until(lambda: not charged(ns.workload(extra)))
    answer(ns, wait, extra, "Ready", podSetUpdates=[{"name": "executor", "annotations": {"ticket": "one"}}])
    spark.executor_runs(extra)
    assert ns.pod(extra)["metadata"]["annotations"]["ticket"] == "one"
    assert workloads_ever(judge) == 2


def test_a_rejected_extra_stays_gated_without_quota_and_is_not_made_again(ns, wait, judge, extra):
    answer(ns, wait, extra, "Rejected")
    wait.until(lambda: not charged(ns.workload(extra)))
    wait.settles()
    assert (is_gated(ns.pod(extra)), ns.workload(extra)["spec"]["active"]) == (True, False)
    assert (workloads_ever(judge), ns.state()) == (2, "Running")
