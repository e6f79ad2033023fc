"""Readiness, edits and eviction of a started job. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import JOBS
from tests.harness.scripted import condition
from tests.harness.usher import Usher
from usher_core.model import names
from usher_core.model.errors import Refused


def readiness(ns):
    return condition(ns.workload(), "PodsReady")


def lose_workers(ns, operator):
    operator.remove_pods(role=ns.jobs.workers)
    [replacement] = operator.add_pods("job", ns.jobs.workers, 1)
    operator.set_phase(replacement, "Pending")


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_readiness_needs_the_workers_and_reports_loss_and_recovery(ns, usher, operator, steps):
    steps.started()
    operator.run(workers=0)
    assert (steps.reconcile(), readiness(ns)) == (204, None)

    operator.add_pods("job", ns.jobs.workers, 2)
    usher.sweep()
    assert readiness(ns) == ("True", "Started")

    lose_workers(ns, operator)
    usher.sweep()
    assert readiness(ns) == ("False", "WaitForRecovery")

    operator.add_pods("job", ns.jobs.workers, 2)
    steps.reconcile()
    assert readiness(ns) == ("True", "Recovered")


def test_an_eviction_is_released_the_way_kueue_expects(ns, kueue, operator, steps):
    steps.running(admission={"ago": 100})
    kueue.write("job", [], {"accumulatedPastExecutionTimeSeconds": 1000, "requeueState": {"count": 2}})
    kueue.evict()
    before = ns.workload()
    steps.reconcile()
    operator.stop()
    steps.reconcile()

    after = ns.workload()
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert {c["type"]: (c["status"], c["reason"]) for c in after["status"]["conditions"]} == {
        "QuotaReserved": ("False", "PendingEvaluation"),
        "Admitted": ("False", "NoReservation"),
        "Evicted": ("True", "Preempted"),
        "Requeued": ("True", "Preempted"),
        "PodsReady": ("False", "WaitForStart"),
    }
    assert after["status"]["accumulatedPastExecutionTimeSeconds"] >= 1100
    assert ("admission" in after["status"], after["status"]["requeueState"]) == (False, {"count": 2})


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_quota_outlasts_both_the_pods_and_the_operator(ns, usher, kueue, operator, steps):
    steps.running()
    kueue.evict()
    assert (usher.notify(ns.workload()), ns.suspended(), ns.state()) == (204, True, "Stopping")
    assert usher.writes_during(steps.reconcile) == []

    operator.report("stopped")
    assert (steps.reconcile(), ns.has_quota()) == (204, True)
    operator.report("running")
    operator.remove_pods()
    assert (steps.reconcile(), ns.has_quota()) == (204, True)
    operator.report("stopped")
    assert (steps.reconcile(), ns.has_quota(), ns.state()) == (204, False, "Pending")


def test_quota_stays_while_the_pods_cannot_be_read(ns, kueue, operator, steps):
    steps.running()
    kueue.evict()
    operator.stop()
    assert (Usher.forbidden(ns, "pods").notify(ns.job()), ns.has_quota()) == (503, True)


def test_the_stop_fits_when_the_user_has_filled_the_annotations(ns, kueue, operator, steps):
    steps.running()
    used = sum(len(key) + len(value) for key, value in ns.job()["metadata"]["annotations"].items())
    ns.annotate("a", "x" * (256 * 1024 - used - 1))
    kueue.evict()
    steps.reconcile()
    assert (ns.suspended(), ns.state()) == (True, "Stopping")
    operator.stop()
    assert (steps.reconcile(), ns.has_quota()) == (204, False)


def test_an_edit_that_keeps_the_shape_keeps_the_admission(ns, usher, steps):
    steps.running()
    ns.label(names.QUEUE_LABEL, "other")
    usher.notify(ns.edit(ns.jobs.harmless_edit()))
    assert (ns.suspended(), ns.has_quota()) == (False, True)
    assert usher.writes_during(usher.sweep) == []


def test_an_edit_that_changes_the_shape_is_stopped_and_queued_again(ns, usher, operator, steps):
    steps.running()
    uid = ns.workload()["metadata"]["uid"]
    assert usher.notify(ns.edit(ns.jobs.resized(5))) == 204
    assert (ns.suspended(), ns.counts()) == (True, [1, 2])
    operator.stop()
    steps.reconcile()
    assert (ns.state(), ns.counts()) == ("Pending", [1, 5])
    assert ns.workload()["metadata"]["uid"] != uid


@pytest.mark.parametrize("by_force", [False, True], ids=["deleted", "deleted by force"])
def test_one_whose_workload_is_deleted_is_stopped_and_queued_again(ns, usher, operator, steps, by_force):
    steps.running()
    old = ns.edit_workload({"metadata": {"finalizers": None}}) if by_force else ns.workload()
    ns.admin.delete(ns.workload_ref(), None)
    assert usher.notify(ns.workload() or old, "delete" if by_force else "update") == 204
    assert (ns.suspended(), ns.has_quota()) == (True, not by_force)
    operator.stop()
    steps.reconcile()
    assert ns.state() == "Pending"
    assert ns.workload()["metadata"]["uid"] != old["metadata"]["uid"]


def test_a_job_that_is_padded_until_nothing_more_fits_is_still_stopped(ns, usher, kueue, operator, steps):
    steps.running()
    fits, too_large = 1_500_000, 1_600_000
    while too_large - fits > 1:
        size = (fits + too_large) // 2
        try:
            ns.edit({"driverArgs": ["x" * size]})
            fits = size
        except Refused:
            too_large = size
    kueue.evict()
    usher.notify(ns.workload())
    assert ns.suspended()
    operator.stop()
    usher.notify(ns.workload())
    assert not ns.has_quota()
