"""Readiness, edits and eviction of a started job. The tests play Kueue and the operator."""

import pytest

from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.errors import Refused


def readiness(world):
    return condition(world.workload(), "PodsReady")


def lose_workers(world):
    world.operator.remove_pods(role=world.jobs.workers)
    [replacement] = world.operator.add_pods("job", world.jobs.workers, 1)
    world.operator.set_phase(replacement, "Pending")


def test_readiness_needs_the_workers_and_reports_loss_and_recovery(any_kind):
    world = any_kind
    world.started()
    world.operator.run(workers=0)
    assert (world.reconcile(), readiness(world)) == (204, None)

    world.operator.add_pods("job", world.jobs.workers, 2)
    world.usher.sweep()
    assert readiness(world) == ("True", "Started")

    lose_workers(world)
    world.usher.sweep()
    assert readiness(world) == ("False", "WaitForRecovery")

    world.operator.add_pods("job", world.jobs.workers, 2)
    world.reconcile()
    assert readiness(world) == ("True", "Recovered")


def test_an_eviction_is_released_the_way_kueue_expects(world):
    world.running(admission={"ago": 100})
    world.kueue.write("job", [], {"accumulatedPastExecutionTimeSeconds": 1000, "requeueState": {"count": 2}})
    world.kueue.evict()
    before = world.workload()
    world.reconcile()
    world.operator.stop()
    world.reconcile()

    after = world.workload()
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


def test_quota_outlasts_both_the_pods_and_the_operator(any_kind):
    world = any_kind
    world.running()
    world.kueue.evict()
    assert (world.usher.notify(world.workload()), world.suspended(), world.state()) == (204, True, "Stopping")
    assert world.usher.writes_during(world.reconcile) == []

    world.operator.report("stopped")
    assert (world.reconcile(), world.has_quota()) == (204, True)
    world.operator.report("running")
    world.operator.remove_pods()
    assert (world.reconcile(), world.has_quota()) == (204, True)
    world.operator.report("stopped")
    assert (world.reconcile(), world.has_quota(), world.state()) == (204, False, "Pending")


def test_quota_stays_while_the_pods_cannot_be_read(world):
    world.running()
    world.kueue.evict()
    world.operator.stop()
    assert (world.replica_forbidden("pods").notify(world.job()), world.has_quota()) == (503, True)


def test_the_stop_fits_when_the_user_has_filled_the_annotations(world):
    world.running()
    used = sum(len(key) + len(value) for key, value in world.job()["metadata"]["annotations"].items())
    world.annotate("a", "x" * (256 * 1024 - used - 1))
    world.kueue.evict()
    world.reconcile()
    assert (world.suspended(), world.state()) == (True, "Stopping")
    world.operator.stop()
    assert (world.reconcile(), world.has_quota()) == (204, False)


def test_an_edit_that_keeps_the_shape_keeps_the_admission(world):
    world.running()
    world.label(names.QUEUE_LABEL, "other")
    world.usher.notify(world.edit(world.jobs.harmless_edit()))
    assert (world.suspended(), world.has_quota()) == (False, True)
    assert world.usher.writes_during(world.usher.sweep) == []


def test_an_edit_that_changes_the_shape_is_stopped_and_queued_again(world):
    world.running()
    uid = world.workload()["metadata"]["uid"]
    assert world.usher.notify(world.edit(world.jobs.resized(5))) == 204
    assert (world.suspended(), world.counts()) == (True, [1, 2])
    world.operator.stop()
    world.reconcile()
    assert (world.state(), world.counts()) == ("Pending", [1, 5])
    assert world.workload()["metadata"]["uid"] != uid


@pytest.mark.parametrize("by_force", [False, True], ids=["deleted", "deleted by force"])
def test_one_whose_workload_is_deleted_is_stopped_and_queued_again(world, by_force):
    world.running()
    old = world.edit_workload({"metadata": {"finalizers": None}}) if by_force else world.workload()
    world.admin.delete(world.workload_ref(), None)
    assert world.usher.notify(world.workload() or old, "delete" if by_force else "update") == 204
    assert (world.suspended(), world.has_quota()) == (True, not by_force)
    world.operator.stop()
    world.reconcile()
    assert world.state() == "Pending"
    assert world.workload()["metadata"]["uid"] != old["metadata"]["uid"]


def test_a_stop_proposed_on_an_old_read_is_withdrawn(world):
    world.running()
    world.edit_workload({"metadata": {"annotations": {names.RELEASING_ANNOTATION: "Requeued: it changed"}}})
    world.reconcile()
    assert not world.suspended()
    assert names.RELEASING_ANNOTATION not in world.workload()["metadata"]["annotations"]


def test_a_reapplied_suspend_resumes_without_restarting_kueues_readiness_timer(world):
    world.running(admission={"ago": 7200})
    world.usher.notify(world.set_suspend(True))
    assert (world.suspended(), readiness(world)) == (False, ("True", "Started"))


def test_a_check_that_passed_for_the_old_shape_has_to_pass_again(world):
    update = {"name": "executor", "nodeSelector": {"zone": "a"}}
    world.running(admission={"checks": [{"name": "capacity", "state": "Ready", "podSetUpdates": [update]}]})
    world.usher.notify(world.edit(world.jobs.resized(50)))
    world.operator.stop()
    world.reconcile()
    assert "status" not in world.workload()


def test_a_job_that_is_padded_until_nothing_more_fits_is_still_stopped(world):
    world.running()
    fits, too_large = 1_500_000, 1_600_000
    while too_large - fits > 1:
        size = (fits + too_large) // 2
        try:
            world.edit({"driverArgs": ["x" * size]})
            fits = size
        except Refused:
            too_large = size
    world.kueue.evict()
    world.usher.notify(world.workload())
    assert world.suspended()
    world.operator.stop()
    world.usher.notify(world.workload())
    assert not world.has_quota()
