"""Each way in which a real Kueue takes quota back. The operator is scripted."""

import pytest
from kubernetes.utils import parse_quantity

from tests.conformance.admission_checks import answer_check, queue_with_check
from usher_core.model import names

SWITCHES = {
    "a deactivated Workload": (
        lambda world, on: world.edit_workload({"spec": {"active": on}}),
        "Deactivated",
    ),
    "a stopped ClusterQueue": (
        lambda world, on: world.edit_queue(stopPolicy="None" if on else "HoldAndDrain"),
        "ClusterQueueStopped",
    ),
}


def test_a_preempted_job_makes_way_and_is_readmitted_on_the_same_workload(any_kind):
    world = any_kind
    world.queue(cpus=0, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit("low", priority=world.priority("low", 1))
    world.reaches("Pending", "low")
    uid = world.workload("low")["metadata"]["uid"]
    world.set_quota(str(cpus_of(world.workload("low"))))
    world.runs("low")

    world.submit("high", priority=world.priority("high", 100))
    world.reaches("Stopping", "low")
    world.settles()
    assert (world.suspended("high"), world.has_quota("high")) == (True, False)
    world.is_evicted("Preempted", "low")
    world.runs("high")
    world.reaches("Pending", "low")

    # A reconcile in flight could see the job without its pods. Its quota would then wait out a retry.
    world.rests()
    world.delete("high")
    world.operator.remove_pods("high")
    world.runs("low")
    assert world.workload("low")["metadata"]["uid"] == uid
    assert world.started_in_order() == ["low", "high", "low"]


def test_the_events_of_pods_alone_report_readiness_and_release_the_quota(world):
    world.queue(cpus=3)
    world.submit()
    world.reaches("Running")
    world.operator.run(workers=0)
    world.rests()
    world.operator.add_pods("job", world.jobs.workers, 2)
    world.has("PodsReady", "True", "Started")

    world.edit_workload({"spec": {"active": False}})
    world.reaches("Stopping")
    world.operator.report("stopped")
    world.rests()
    assert world.has_quota()
    world.operator.remove_pods()
    world.stays_deactivated()


def cpus_of(workload):
    return sum(
        pod_set["count"] * parse_quantity(container["resources"]["requests"]["cpu"])
        for pod_set in workload["spec"]["podSets"]
        for container in pod_set["template"]["spec"]["containers"]
    )


@pytest.mark.parametrize(("switch", "reason"), SWITCHES.values(), ids=list(SWITCHES))
def test_a_job_stops_and_resumes(world, switch, reason):
    world.queue(cpus=3)
    world.submit()
    world.runs()

    switch(world, False)
    world.is_evicted(reason)
    world.reaches("Pending")
    world.check_promises()
    assert (world.suspended(), world.has_quota()) == (True, False)

    switch(world, True)
    world.runs()
    assert world.started_in_order() == ["job", "job"]


def test_a_job_that_ran_out_of_time_waits_until_it_is_resumed_and_then_has_its_time_again(world):
    world.queue(cpus=3)
    world.submit(labels={names.MAX_EXEC_TIME_LABEL: "8"})
    for run in range(2):
        if run:
            world.resume_as_advised()
        world.runs()
        world.is_evicted("DeactivatedDueToMaximumExecutionTimeExceeded")
        world.stays_deactivated()
    assert world.started_in_order() == ["job", "job"]


def test_a_job_whose_check_was_rejected_waits_until_it_is_resumed(world):
    queue_with_check(world, cpus=3)
    world.submit()
    answer_check(world, "Rejected", message="no such machines")
    world.stays_deactivated()
    assert "no such machines" in world.message()

    world.resume_as_advised()
    answer_check(world, "Ready")
    world.runs()
