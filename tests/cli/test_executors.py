"""What `usher explain` and `usher list` say of executors. Kueue, the operator and Spark are scripted."""

import json

import pytest

from tests.cli.asking import ask, explained, queues, tenant
from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications
from usher_core.model import names

CHECK = [{"name": "capacity", "state": "Pending", "message": "No nodes yet"}]


@pytest.fixture
def world(sandbox):
    with ElasticWorld(sandbox, ApacheApplications()) as world:
        yield world


def listed(world, user=None):
    items = json.loads(ask(world, "list", "-ojson", user=user).stdout)["items"]
    return {item["name"]: item.get("executors") for item in items}


def waiting(answer):
    rows = answer["evidence"]["waitingExecutors"]["rows"]
    return {(row["reason"], row["count"]): row["message"] for row in rows}


def test_both_count_alike_and_a_tenant_gets_what_workloads_show(world):
    world.with_driver(guarantee=1)
    world.running_executors(3)
    world.request(3)
    world.operator.request_executors("job", 1)
    world.queued("fixed")
    counts = {"places": 1, "guaranteed": 1, "extra": 2, "waiting": 4}
    answer = explained(world)
    assert (answer["reason"], answer["executors"]) == ("Running", counts)
    assert "4 executors waiting" in answer["cause"]
    assert listed(world) == {"job": counts, "fixed": None}
    table = [line.split()[5:8] for line in ask(world, "list").stdout.splitlines()]
    assert table == [["GUARANTEED", "EXTRA", "WAITING"], ["-", "-", "-"], ["1/1", "2", "4"]]

    user, seen_by_usher = tenant(world, "workloads"), counts | {"waiting": 3}
    assert listed(world, user)["job"] == explained(world, user=user)["executors"] == seen_by_usher
    assert list(waiting(explained(world, user=user))) == [("Pending", 3)]


def test_a_tenant_who_may_not_read_workloads_gets_no_counts(world):
    world.with_driver()
    world.request(2)
    user = tenant(world, "pods")
    assert listed(world, user) == {"job": None}
    answer = explained(world, user=user)
    assert "executors" not in answer
    assert answer["evidence"]["executors"]["notes"] == ["It has 1 executor waiting for quota."]


def test_a_tenant_who_may_only_get_is_told_no_count_that_needs_a_list(world):
    world.with_driver()
    world.request(2)
    answer = explained(world, user=tenant(world, "workloads", verbs=["get"]))
    assert answer["executors"] == {"places": 1, "guaranteed": 1, "extra": None, "waiting": None}


def test_each_cause_of_waiting_has_a_row(world):
    world.with_driver()
    world.running_executors(1)
    refused, also_refused, checked, deactivated, missed, backing_off = world.request(6)
    for executor in (refused, also_refused):
        world.kueue.explain("insufficient unused quota", executor)
    world.kueue.admit(checked, checks=CHECK)
    world.edit_workload({"spec": {"active": False}}, deactivated)
    world.kueue.admit(missed)
    world.kueue.write(backing_off, [("Requeued", False, "PodsReadyTimeout")])
    world.operator.request_executors("job", 1)
    answer = explained(world)
    rows = waiting(answer)
    others = ("AdmissionPending", "Deactivated", "AdmittedNotStarted", "BackingOff", "NoWorkload")
    assert rows.keys() == {("Pending", 2), *((reason, 1) for reason in others)}
    assert "insufficient unused quota" in rows["Pending", 2]
    assert "No nodes yet" in rows["AdmissionPending", 1]
    resume = f"kueuectl resume workload {world.workload_ref(deactivated).name}"
    assert resume in " ".join(answer["evidence"]["waitingExecutors"]["notes"])


def test_executors_that_are_too_large_for_their_places_come_with_the_remedy(world):
    world.with_driver(guarantee=2)
    [first] = world.request(1, requests={"cpu": "1500m"})
    answer = explained(world)
    assert answer["reason"] == "PlacesTooSmall"
    assert f"{first} requests 1500m cpu where a place has 1" in answer["cause"]
    assert names.MIN_EXECUTORS_ANNOTATION in answer["remedy"]

    world.running_executors(2)
    answer = explained(world)
    assert (answer["reason"], answer["evidence"]["executors"]["notes"]) == ("Running", [])


def test_a_run_whose_executors_usher_has_not_seen_is_not_blamed_on_nodes(world):
    world.with_driver()
    world.operator.request_executors("job", 1)
    assert explained(world)["reason"] == "ExecutorsWaiting"


def test_extras_ahead_in_the_queue_and_as_preemptors_go_by_their_jobs_name(world):
    queues(world, queueingStrategy="StrictFIFO")
    world.workload_priority_class("high", 500)
    world.with_driver("big", priority="high")
    extra = world.request(4, "big")[-1]
    world.started()
    world.kueue.evict(message=f"Preempted to accommodate {world.workload(extra)['metadata']['uid']}")
    world.replica(hold_answer_seconds=0).notify(world.job())
    answer, big = explained(world), f"SparkApplication {world.namespace}/big"
    assert [(row["place"], row["job"]) for row in answer["evidence"]["order"]["rows"]] == [
        (1, f"3 extra executors of {big}"),
        (4, f"SparkApplication {world.namespace}/job"),
    ]
    assert f"1 extra executor of {big}" in answer["remedy"]
    assert f"1 extra executor of {big}, of priority 499" in answer["evidence"]["eviction"]["notes"][0]

    world.edit_workload({"metadata": {"finalizers": None}}, "big")
    world.admin.delete(world.workload_ref("big"), None)
    assert "a former job" in explained(world)["evidence"]["order"]["rows"][0]["job"]
    assert listed(world) == {"big": None, "job": None}


def test_more_elastic_jobs_and_executors_cost_list_no_more_requests(world):
    user = tenant(world, "workloads", "pods")

    def requests():
        mark = world.sandbox.audit_mark()
        ask(world, "list", user=user)
        return [request.uri for request in world.sandbox.requests(user, mark)]

    world.with_driver()
    few = requests()
    world.with_driver("other")
    world.request(3, "other")
    assert requests() == few
    # One list of executors, and one of the drivers that are jobs.
    assert sum("/pods" in uri for uri in few) == 2
