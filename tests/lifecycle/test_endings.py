"""Finishing, deletion and leaving the queue. The tests play Kueue and the operator."""

import pytest

from tests.harness.scripted import condition
from usher_core.model import names


def test_the_workload_finishes_once_the_pods_are_over(any_kind):
    world = any_kind
    phase, reason = ("succeeded", "Succeeded") if world.jobs.can_succeed else ("failed", "Failed")
    world.running()
    world.operator.report(phase)
    assert world.reconcile() == 204
    assert (world.state(), world.has_quota()) == ("Stopping", True)

    for pod in world.operator.pods():
        world.operator.set_phase(pod, "Succeeded")
    assert world.reconcile() == 204
    workload = world.workload()
    assert (world.state(), condition(workload, "Finished")) == ("Finished", ("True", reason))
    assert "finalizers" not in workload["metadata"]


@pytest.mark.parametrize("mode", ["resource", "ref"])
def test_a_deleted_application_keeps_its_quota_until_its_pods_are_gone(world, mode):
    world.running()
    job = world.delete()
    assert world.usher.notify(job, "delete", mode) == 204
    assert world.has_quota()
    world.operator.remove_pods()
    assert world.usher.notify(job, "delete", mode) == 204
    assert world.workloads() == []


def test_a_successor_of_the_same_name_gets_its_own_workload(world):
    old = world.queued()
    deleted = world.delete()
    world.usher.notify(world.submit(), "add")
    (new,) = (each for each in world.workloads() if each["metadata"]["uid"] != old["metadata"]["uid"])
    world.usher.notify(deleted, "delete")
    assert world.workloads() == [new]


def test_a_successors_pods_do_not_keep_its_predecessors_quota(world):
    world.running()
    deleted = world.delete()
    world.submit()
    assert (world.reconcile(), world.usher.notify(deleted, "delete")) == (204, 204)
    old, new = sorted(world.workloads(), key=lambda workload: "status" not in workload)
    assert "deletionTimestamp" in old["metadata"]

    world.operator.remove_pods()
    world.operator.add_pods(
        "job", "driver", 1, annotations={names.WORKLOAD_ANNOTATION: new["metadata"]["name"]}
    )
    world.usher.sweep()
    assert world.workloads() == [new]


@pytest.mark.parametrize("reserved", [False, True], ids=["pending", "reserved"])
def test_losing_the_queue_label_while_waiting_leaves_no_trace(world, reserved):
    submitted = world.submit()
    world.reconcile()
    if reserved:
        world.kueue.admit()
    labelled = world.job()
    world.label(names.QUEUE_LABEL, None)
    assert world.usher.notify(labelled, "delete") == 204
    job = world.job()
    assert (world.workloads(), job["spec"]) == ([], submitted["spec"])
    assert "usher.dev" not in str([job["metadata"].get("labels"), job["metadata"].get("annotations")])


def test_losing_the_queue_label_while_running_keeps_the_quota_to_the_end(world):
    world.running()
    world.usher.notify(world.label(names.QUEUE_LABEL, None), "delete")
    assert (world.suspended(), world.has_quota()) == (False, True)
    world.operator.stop(phase="failed")
    world.usher.sweep()
    assert (world.state(), world.has_quota()) == ("Finished", False)
