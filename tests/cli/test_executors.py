"""What `usher explain` and `usher list` say of executors. Kueue, the operator and Spark are scripted."""

import json

import pytest

from tests.cli.asking import ask, explained, queues, set_status, tenant
from tests.harness.elastic import ElasticWorld, dynamic
from tests.harness.jobs import ApacheApplications
from tests.harness.usher import credentials
from usher_cli.console.connection import Connection
from usher_cli.inspection.user_client import UserClient
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, RESOURCE_QUOTAS, Ref
from usher_core.rules.records.losses import CRASH_ROUNDS
from usher_core.rules.steps import Absent, Find, Get

CHECK = [{"name": "capacity", "state": "Pending", "message": "No nodes yet"}]


@pytest.fixture
def world(sandbox):
    with ElasticWorld(sandbox, ApacheApplications()) as world:
        yield world


def listed(world, user=None):
    items = json.loads(ask(world, "list", "-ojson", user=user).stdout)["items"]
    return {item["name"]: item.get("executors") for item in items}


def of_pod(world, name):
    return json.loads(ask(world, "explain", f"pod/{name}", "-ojson").stdout)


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


def test_places_that_were_given_back_and_the_extras_that_stand_in_for_them(world):
    world.with_driver(guarantee=2)
    [first] = world.request(1, requests={"cpu": "1500m"})
    world.reconcile()
    answer = explained(world)
    assert (answer["reason"], answer["executors"]["places"]) == ("PlacesTooSmall", 0)
    assert "1500m cpu where 1 is reserved" in answer["cause"]
    assert names.MIN_EXECUTORS_ANNOTATION not in json.dumps(answer["remedy"])
    given_back, promoted = answer["evidence"]["executors"]["notes"]
    assert ("gave back the quota of 2 of its 2 places" in given_back, first in promoted) == (True, True)
    assert "It is promoted" in of_pod(world, first)["cause"]


def test_a_job_behind_extras_that_yield_to_it_is_not_advised_a_higher_priority(world):
    world.flavor("any")
    world.queue(["any"], cpu=4)
    world.with_driver("big")
    _, *extras, last = world.request(5, "big")
    for extra in extras:
        world.admit(extra, "any", usage={"executor": {"cpu": "1"}})
    for name, workers in (("huge", 9), ("job", 1)):
        world.queued(name, workers=workers)
        world.kueue.explain("insufficient unused quota", name)
        world.reconcile(name)
    answer = explained(world)
    assert (
        f"It gets the quota of 3 extra executors of SparkApplication {world.namespace}/big" in answer["cause"]
    )
    assert "priority" not in answer["remedy"]

    world.admit(last, "any")
    assert list(waiting(explained(world, "big"))) == [("Yielding", 1)]
    assert of_pod(world, last)["reason"] == "Yielding"


def test_preempted_executors_are_told_of_also_after_the_end(world):
    world.with_driver()
    _, *extras = world.running_executors(3)
    uid = world.queued("rush")["metadata"]["labels"][names.JOB_UID_LABEL]
    for extra in extras:
        world.kueue.evict(extra, message=f"Preempted to accommodate a workload (UID: 1, JobUID: {uid})")
        world.usher.notify(world.workload(extra))
        world.reconcile()
    rush = f"SparkApplication {world.namespace}/rush"
    answer = explained(world)
    assert (answer["reason"], answer["lostExecutors"]) == ("Running", {"preempted": 2, "crashed": 0})
    [row] = answer["evidence"]["lostExecutors"]["rows"]
    assert (row["count"], row["how"], row["cause"]) == (2, "preempted", rush)

    world.operator.stop(phase="succeeded")
    told = [ask(world, "wait", "sparkapp/job").stdout]
    world.reconcile()
    told += [explained(world)["cause"], ask(world, "wait", "sparkapp/job", user=tenant(world)).stdout]
    assert [("succeeded. 2 executors were preempted" in text, rush in text) for text in told] == [
        (True, True)
    ] * 3


def test_executors_that_keep_crashing_are_the_cause_before_and_after_the_end(world):
    world.with_driver()
    for _ in range(CRASH_ROUNDS):
        [executor] = world.request(1)
        world.enter(executor, "Failed")
    assert explained(world)["reason"] == "ExecutorsKeepCrashing"
    world.operator.stop(phase="failed")
    world.reconcile()
    answer = explained(world)
    assert answer["cause"].startswith("It failed after its executors kept crashing, 4 times in a row.")
    assert answer["lostExecutors"] == {"preempted": 0, "crashed": 4}


def test_a_preemptor_that_is_gone_is_still_named(world):
    world.running()
    uid = world.queued("rush")["metadata"]["labels"][names.JOB_UID_LABEL]
    world.kueue.evict(message=f"Preempted to accommodate a workload (UID: 1, JobUID: {uid})")
    world.replica(hold_answer_seconds=0).notify(world.job())
    world.edit_workload({"metadata": {"finalizers": None}}, "rush")
    world.admin.delete(world.workload_ref("rush"), None)
    evidence, rush = explained(world)["evidence"], f"SparkApplication {world.namespace}/rush"
    assert evidence["eviction"]["notes"][0] == f"Preempted by {rush}."
    assert f"Preempted for {rush}" in [row["detail"] for row in evidence["timeline"]["rows"]]
    assert rush in ask(world, "wait", "sparkapp/job", "--timeout", "0").stderr


def test_a_resource_quota_that_gated_executors_use_up_is_the_cause_of_a_missing_driver(world):
    world.with_driver("big")
    world.request(4, "big")
    world.started()
    # The test plays Kubernetes' quota controller.
    hard = {"requests.cpu": "5"}
    world.create(RESOURCE_QUOTAS, "cap", spec={"hard": hard})
    set_status(world, RESOURCE_QUOTAS, "cap", hard=hard, used={"requests.cpu": "4"})
    assert explained(world)["reason"] == "NoPods"
    set_status(world, RESOURCE_QUOTAS, "cap", used={"requests.cpu": "4250m"})
    answer = explained(world)
    assert (answer["reason"], "new driver pod" in answer["cause"]) == ("ResourceQuotaUsedUp", True)
    assert f"3 is for 3 gated executors of SparkApplication {world.namespace}/big" in answer["cause"]
    assert "no room for a new executor pod" in explained(world, "big")["evidence"]["warnings"]["notes"][0]


def test_a_tenant_who_may_not_read_queues_or_resource_quotas_still_gets_ushers_next_step(world):
    queues(world)
    world.submit(spec=dynamic(driver={}))
    user = tenant(world, "workloads", "pods", "limitranges", "localqueues")
    world.reconcile()
    assert world.counts() == [1, 3]
    assert explained(world, user=user)["reason"] == "Pending"
    client = UserClient(Connection(credentials(world.sandbox, user), None, world.namespace).connect())
    reads = [Get(Ref(CLUSTER_QUEUES, "", "pool"), dict), Find(RESOURCE_QUOTAS, dict, world.namespace)]
    assert [*map(client.for_rules, reads)] == [Absent.FORBIDDEN] * 2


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


OTHER_GATES = [{"name": names.QUOTA_GATE}, {"name": "example.com/approval"}]


def test_another_gate_on_a_guaranteed_executor_is_named(world):
    world.with_driver()
    [executor] = world.request(schedulingGates=OTHER_GATES)
    for answer in (explained(world), of_pod(world, executor)):
        assert (answer["reason"], "example.com/approval" in answer["cause"]) == ("SchedulingGated", True)


@pytest.mark.parametrize("phase", ["Running", "Pending"])
def test_another_gate_on_an_extra_is_a_warning(world, phase):
    world.with_driver()
    world.enter(*world.request(1), phase)
    [extra] = world.request(schedulingGates=[*OTHER_GATES, {"name": names.TOPOLOGY_GATE}])
    for answer in (explained(world), of_pod(world, extra)):
        assert answer["reason"] != "SchedulingGated"
        assert "the scheduling gate 'example.com/approval'," in answer["evidence"]["warnings"]["notes"][0]


GATES = {
    "example.com/approval": "the controller that added it",
    names.TOPOLOGY_GATE: "its topology",
    "kueue.x-k8s.io/admission": "usher doctor",
}


@pytest.mark.parametrize(("gate", "remedy"), GATES.items())
def test_another_gate_on_a_pod_of_a_reserved_job_is_named(world, gate, remedy):
    world.started()
    world.operator.run(workers=1)
    [pod] = world.operator.request_executors("job", 1, schedulingGates=[{"name": gate}])
    name, answer = pod["metadata"]["name"], explained(world)
    assert f"pod {name} has the scheduling gate {gate!r}" in answer["cause"]
    assert remedy in answer["remedy"]
    assert of_pod(world, name)["reason"] == "SchedulingGated"
