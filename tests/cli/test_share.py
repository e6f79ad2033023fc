"""What `usher explain` says of an elastic job's share. Kueue, the operator and Spark are scripted."""

import json

import pytest

from tests.cli.asking import ask, explained, set_status, tenant
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from usher_core.model.resources import CLUSTER_QUEUES, Ref

ONE_CPU = {"cpu": "1"}
GUARANTEE = {
    "usage": {"driver": ONE_CPU, "executor": ONE_CPU},
    "flavors": {"driver": "any", "executor": "any"},
}


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        ns.flavor("any")
        ns.queue(["any"], cpu=10)
        yield ns


def grown(steps, name, extras, **options):
    """Run a job that holds 2 CPUs by its guarantee, and one more for each extra."""
    steps.with_driver(name, admission=GUARANTEE, **options)
    for extra in steps.spark.request(1 + extras, name)[1:]:
        steps.admit(extra, "any", usage={"executor": ONE_CPU})


def fill(ns, policy):
    ns.admin.patch(
        Ref(CLUSTER_QUEUES, "", "shared"), {"spec": {"preemption": {"withinClusterQueue": policy}}}, None
    )
    set_status(
        ns,
        CLUSTER_QUEUES,
        "shared",
        flavorsReservation=[{"name": "any", "resources": [{"name": "cpu", "total": 10}]}],
    )


def share(ns, name="job", user=None):
    found = explained(ns, name, user)["share"]
    return found["reason"], found["message"].replace(f"SparkApplication {ns.name}/", "")


def test_a_job_alone_in_its_queue(ns, spark, steps):
    grown(steps, "job", 1)
    found = explained(ns)["share"]
    assert (found["clusterQueue"], found["holds"]["cpu"], found["percent"]) == ("shared", "3", 30)
    assert found["reason"] == "AsksForNoMore"
    assert "30% of the cpu that ClusterQueue 'shared' can use" in " ".join(
        ask(ns, "explain", "sparkapp/job").stdout.split()
    )
    [waiting] = spark.request(1)
    assert share(ns)[0] == "NotItsShare"
    fill(ns, "LowerPriority")
    assert share(ns)[0] == "QueueIsFull"
    assert (
        json.loads(ask(ns, "explain", f"pod/{waiting}", "-ojson").stdout)["share"] == explained(ns)["share"]
    )


def test_who_holds_the_rest_and_whether_it_may_be_taken(ns, kueue, spark, steps):
    ns.workload_priority_class("high", 500)
    grown(steps, "big", 2)
    grown(steps, "job", 0)
    grown(steps, "idle", 0)
    grown(steps, "urgent", 0, priority="high")
    fill(ns, "Never")
    [waiting], _ = spark.request(1), spark.request(1, "big")
    assert share(ns)[0] == "QueueDoesNotPreempt"

    fill(ns, "LowerPriority")
    reason, message = share(ns)
    assert (reason, "makes enough room: big (40%)." in message) == ("OthersRankLower", True)
    assert "guaranteed: idle (20%). It may not preempt jobs of a higher priority: urgent (20%)." in message
    kueue.explain("Pending the preemption of 1 workload(s)", waiting, "WaitingForPreemptedWorkloads")
    assert share(ns)[0] == "Preempting"

    steps.admit(waiting, "any", usage={"executor": ONE_CPU})
    reason, message = share(ns, "big")
    assert (reason, "no more than it then would: job (30%)." in message) == ("OthersHoldNoMore", True)


def test_extras_of_a_larger_job_are_out_of_reach_where_classes_are_adjacent(ns, spark, steps):
    ns.workload_priority_class("tight", 1)
    grown(steps, "big", 2, priority="tight")
    grown(steps, "job", 0, priority="tight")
    fill(ns, "LowerPriority")
    spark.request(1)
    reason, message = share(ns)
    assert (reason, "big (40%)" in message, "usher doctor" in message) == ("SameGrade", True, True)


def test_a_tenant_is_told_what_is_out_of_sight(ns, spark, steps):
    grown(steps, "job", 1)
    spark.request(1)
    answer = explained(ns, user=tenant(ns, "workloads", "localqueues"))
    found = answer["share"]
    assert (found["holds"]["cpu"], found["percent"], found["reason"]) == ("3", None, "Unseen")
    assert "Its ClusterQueue is out of sight" in found["message"]
    assert "get ClusterQueue shared" in answer["unseen"]


def test_an_idle_flavor_that_the_job_cannot_use_is_no_room(ns, spark, steps):
    ns.flavor("gpu", nodeTaints=[{"key": "gpu", "effect": "NoSchedule"}])
    queue = Ref(CLUSTER_QUEUES, "", "shared")
    [group] = ns.admin.get(queue)["spec"]["resourceGroups"]
    group["flavors"].append(group["flavors"][0] | {"name": "gpu"})
    ns.admin.patch(queue, {"spec": {"resourceGroups": [group]}}, None)
    grown(steps, "job", 1)
    spark.request(1)
    fill(ns, "LowerPriority")
    assert share(ns)[0] == "QueueIsFull"
