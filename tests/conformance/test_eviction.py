"""Each way in which a real Kueue takes quota back. The operator is scripted."""

import pytest
from kubernetes.utils import parse_quantity

from tests.conformance.admission_checks import answer_check, queue_with_check
from tests.conformance.live import Quota, resume_as_advised
from tests.harness.jobs import BUILT_IN_JOBS
from usher_core.model import names

SWITCHES = {
    "a deactivated Workload": (
        lambda ns, on: ns.edit_workload({"spec": {"active": on}}),
        "Deactivated",
    ),
    "a stopped ClusterQueue": (
        lambda ns, on: Quota(ns).edit_queue(stopPolicy="None" if on else "HoldAndDrain"),
        "ClusterQueueStopped",
    ),
}


@pytest.mark.parametrize("jobs", BUILT_IN_JOBS, ids=str)
def test_a_preempted_job_makes_way_and_is_readmitted_on_the_same_workload(
    ns, operator, steps, quota, wait, judge
):
    quota.queue(cpus=0, preemption={"withinClusterQueue": "LowerPriority"})
    ns.submit("low", priority=quota.priority("low", 1))
    wait.reaches("Pending", "low")
    uid = ns.workload("low")["metadata"]["uid"]
    quota.set_quota(str(cpus_of(ns.workload("low"))))
    steps.runs("low")

    ns.submit("high", priority=quota.priority("high", 100))
    wait.reaches("Stopping", "low")
    wait.settles()
    assert (ns.suspended("high"), ns.has_quota("high")) == (True, False)
    steps.is_evicted("Preempted", "low")
    steps.runs("high")
    wait.reaches("Pending", "low")

    # A reconcile in flight could see the job without its pods. Its quota would then wait out a retry.
    wait.rests()
    ns.delete("high")
    operator.remove_pods("high")
    steps.runs("low")
    assert ns.workload("low")["metadata"]["uid"] == uid
    assert judge.started_in_order() == ["low", "high", "low"]


def test_the_events_of_pods_alone_report_readiness_and_release_the_quota(ns, operator, quota, wait):
    quota.queue(cpus=3)
    ns.submit()
    wait.reaches("Running")
    operator.run(workers=0)
    wait.rests()
    operator.add_pods("job", ns.jobs.workers, 2)
    wait.has("PodsReady", "True", "Started")

    ns.edit_workload({"spec": {"active": False}})
    wait.reaches("Stopping")
    operator.report("stopped")
    wait.rests()
    assert ns.has_quota()
    operator.remove_pods()
    wait.stays_deactivated()


def cpus_of(workload):
    return sum(
        pod_set["count"] * parse_quantity(container["resources"]["requests"]["cpu"])
        for pod_set in workload["spec"]["podSets"]
        for container in pod_set["template"]["spec"]["containers"]
    )


@pytest.mark.parametrize(("switch", "reason"), SWITCHES.values(), ids=list(SWITCHES))
def test_a_job_stops_and_resumes(ns, steps, quota, wait, judge, switch, reason):
    quota.queue(cpus=3)
    ns.submit()
    steps.runs()

    switch(ns, False)
    steps.is_evicted(reason)
    wait.reaches("Pending")
    judge.check_promises()
    assert (ns.suspended(), ns.has_quota()) == (True, False)

    switch(ns, True)
    steps.runs()
    assert judge.started_in_order() == ["job", "job"]


def test_a_job_that_ran_out_of_time_waits_until_it_is_resumed_and_then_has_its_time_again(
    ns, steps, quota, wait, judge
):
    quota.queue(cpus=3)
    ns.submit(labels={names.MAX_EXEC_TIME_LABEL: "8"})
    for run in range(2):
        if run:
            resume_as_advised(ns)
        steps.runs()
        steps.is_evicted("DeactivatedDueToMaximumExecutionTimeExceeded")
        wait.stays_deactivated()
    assert judge.started_in_order() == ["job", "job"]


def test_a_job_whose_check_was_rejected_waits_until_it_is_resumed(ns, steps, quota, wait):
    queue_with_check(ns, quota, cpus=3)
    ns.submit()
    answer_check(ns, wait, "Rejected", message="no such machines")
    wait.stays_deactivated()
    assert "no such machines" in ns.message()

    resume_as_advised(ns)
    answer_check(ns, wait, "Ready")
    steps.runs()
