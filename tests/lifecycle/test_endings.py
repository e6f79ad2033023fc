"""Finishing, deletion and leaving the queue. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import JOBS
from tests.harness.scripted import condition
from usher_core.model import names


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_the_workload_finishes_once_the_pods_are_over(ns, operator, steps):
    phase, reason = ("succeeded", "Succeeded") if ns.jobs.can_succeed else ("failed", "Failed")
    steps.running()
    operator.report(phase)
    assert steps.reconcile() == 204
    assert (ns.state(), ns.has_quota()) == ("Stopping", True)

    for pod in operator.pods():
        operator.set_phase(pod, "Succeeded")
    assert steps.reconcile() == 204
    workload = ns.workload()
    assert (ns.state(), condition(workload, "Finished")) == ("Finished", ("True", reason))
    assert "finalizers" not in workload["metadata"]


@pytest.mark.parametrize("mode", ["resource", "ref"])
def test_a_deleted_application_keeps_its_quota_until_its_pods_are_gone(ns, usher, operator, steps, mode):
    steps.running()
    job = ns.delete()
    assert usher.notify(job, "delete", mode) == 204
    assert ns.has_quota()
    operator.remove_pods()
    assert usher.notify(job, "delete", mode) == 204
    assert ns.workloads() == []


def test_a_successor_of_the_same_name_gets_its_own_workload(ns, usher, steps):
    old = steps.queued()
    deleted = ns.delete()
    usher.notify(ns.submit(), "add")
    (new,) = (each for each in ns.workloads() if each["metadata"]["uid"] != old["metadata"]["uid"])
    usher.notify(deleted, "delete")
    assert ns.workloads() == [new]


def test_a_successors_pods_do_not_keep_its_predecessors_quota(ns, usher, operator, steps):
    steps.running()
    deleted = ns.delete()
    ns.submit()
    assert (steps.reconcile(), usher.notify(deleted, "delete")) == (204, 204)
    old, new = sorted(ns.workloads(), key=lambda workload: "status" not in workload)
    assert "deletionTimestamp" in old["metadata"]

    operator.remove_pods()
    operator.add_pods("job", "driver", 1, annotations={names.WORKLOAD_ANNOTATION: new["metadata"]["name"]})
    usher.sweep()
    assert ns.workloads() == [new]


@pytest.mark.parametrize("reserved", [False, True], ids=["pending", "reserved"])
def test_losing_the_queue_label_while_waiting_leaves_no_trace(ns, usher, kueue, steps, reserved):
    submitted = ns.submit()
    steps.reconcile()
    if reserved:
        kueue.admit()
    labelled = ns.job()
    ns.label(names.QUEUE_LABEL, None)
    assert usher.notify(labelled, "delete") == 204
    job = ns.job()
    assert (ns.workloads(), job["spec"]) == ([], submitted["spec"])
    assert "usher.dev" not in str([job["metadata"].get("labels"), job["metadata"].get("annotations")])


def test_losing_the_queue_label_while_running_keeps_the_quota_to_the_end(ns, usher, operator, steps):
    steps.running()
    usher.notify(ns.label(names.QUEUE_LABEL, None), "delete")
    assert (ns.suspended(), ns.has_quota()) == (False, True)
    operator.stop(phase="failed")
    usher.sweep()
    assert (ns.state(), ns.has_quota()) == ("Finished", False)
