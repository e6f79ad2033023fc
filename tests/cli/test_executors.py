"""What `usher explain` and `usher list` say of executors. Kueue, the operator and Spark are scripted."""

import json

import pytest

from tests.cli.asking import ask, explained, queues, set_status, tenant
from tests.harness.elastic import dynamic
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.usher import Usher, credentials
from usher_cli.console.connection import Connection
from usher_cli.inspection.user_client import UserClient
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, RESOURCE_QUOTAS, Ref
from usher_core.rules.records.losses import CRASH_ROUNDS
from usher_core.rules.steps import Absent, Find, Get

CHECK = [{"name": "capacity", "state": "Pending", "message": "No nodes yet"}]


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


def listed(ns, user=None):
    items = json.loads(ask(ns, "list", "-ojson", user=user).stdout)["items"]
    return {item["name"]: item.get("executors") for item in items}


def of_pod(ns, name):
    return json.loads(ask(ns, "explain", f"pod/{name}", "-ojson").stdout)


def waiting(answer):
    rows = answer["evidence"]["waitingExecutors"]["rows"]
    return {(row["reason"], row["count"]): row["message"] for row in rows}


def test_both_count_alike_and_a_tenant_gets_what_workloads_show(ns, operator, spark, steps):
    steps.with_driver(guarantee=1)
    steps.running_executors(3)
    spark.request(3)
    operator.request_executors("job", 1)
    steps.queued("fixed")
    counts = {"places": 1, "guaranteed": 1, "extra": 2, "waiting": 4}
    answer = explained(ns)
    assert (answer["reason"], answer["executors"]) == ("Running", counts)
    assert "4 executors waiting" in answer["cause"]
    assert listed(ns) == {"job": counts, "fixed": None}
    table = [line.split()[5:8] for line in ask(ns, "list").stdout.splitlines()]
    assert table == [["GUARANTEED", "EXTRA", "WAITING"], ["-", "-", "-"], ["1/1", "2", "4"]]

    user, by_workloads = tenant(ns, "workloads"), counts | {"waiting": None}
    assert listed(ns, user)["job"] == explained(ns, user=user)["executors"] == by_workloads
    answer = explained(ns, user=user)
    assert (list(waiting(answer)), "with executors waiting" in answer["cause"]) == ([("Pending", "?")], True)


def test_a_tenant_who_may_not_read_workloads_gets_no_counts(ns, spark, steps):
    steps.with_driver()
    spark.request(2)
    user = tenant(ns, "pods")
    assert listed(ns, user) == {"job": None}
    answer = explained(ns, user=user)
    assert "executors" not in answer
    assert answer["evidence"]["executors"]["notes"] == ["It has 1 executor waiting for quota."]


def test_a_tenant_who_may_only_get_is_told_no_count_that_needs_a_list(ns, spark, steps):
    steps.with_driver()
    spark.request(2)
    answer = explained(ns, user=tenant(ns, "workloads", verbs=["get"]))
    assert (answer["share"]["reason"], answer["share"]["holds"]) == ("Unseen", None)
    assert answer["executors"] == {"places": 1, "guaranteed": 1, "extra": None, "waiting": None}


def test_each_cause_of_waiting_has_a_row(ns, kueue, operator, spark, steps):
    steps.with_driver()
    steps.running_executors(1)
    # Executors of different sizes wait for different blocks.
    refused, _ = spark.request(2)
    checked, deactivated, missed, backing_off = (spark.request(requests={"cpu": n})[0] for n in "2345")
    kueue.explain("insufficient unused quota", refused)
    kueue.admit(checked, checks=CHECK)
    ns.edit_workload({"spec": {"active": False}}, deactivated)
    kueue.admit(missed)
    kueue.write(backing_off, [("Requeued", False, "PodsReadyTimeout")])
    operator.request_executors("job", 1, requests={"cpu": "6"})
    answer = explained(ns)
    rows = waiting(answer)
    others = ("AdmissionPending", "Deactivated", "AdmittedNotStarted", "BackingOff", "NoWorkload")
    assert rows.keys() == {("Pending", 2), *((reason, 1) for reason in others)}
    assert "insufficient unused quota" in rows["Pending", 2]
    assert "No nodes yet" in rows["AdmissionPending", 1]
    resume = f"kueuectl resume workload {ns.workload_ref(deactivated).name}"
    assert resume in " ".join(answer["evidence"]["waitingExecutors"]["notes"])


def test_places_that_were_given_back_and_the_extras_that_stand_in_for_them(ns, spark, steps):
    steps.with_driver(guarantee=2)
    [first] = spark.request(1, requests={"cpu": "1500m"})
    steps.reconcile()
    answer = explained(ns)
    assert (answer["reason"], answer["executors"]["places"]) == ("PlacesTooSmall", 0)
    assert "1500m cpu where 1 is reserved" in answer["cause"]
    assert names.MIN_EXECUTORS_ANNOTATION not in json.dumps(answer["remedy"])
    _, given_back, promoted = answer["evidence"]["executors"]["notes"]
    assert "gave back the quota of 2 of its 2 places" in given_back
    assert ns.workload_ref(first).name in promoted
    assert "It is promoted" in of_pod(ns, first)["cause"]


def test_a_job_behind_extras_that_yield_to_it_is_not_advised_a_higher_priority(ns, kueue, spark, steps):
    ns.flavor("any")
    ns.queue(["any"], cpu=4)
    steps.with_driver("big")
    _, *extras, last = spark.request(5, "big")
    for extra in extras:
        steps.admit(extra, "any", usage={"executor": {"cpu": "1"}})
    for name, workers in (("huge", 9), ("job", 1)):
        steps.queued(name, workers=workers)
        kueue.explain("insufficient unused quota", name)
        steps.reconcile(name)
    answer = explained(ns)
    assert f"It gets the quota of 3 extra executors of SparkApplication {ns.name}/big" in answer["cause"]
    assert "priority" not in answer["remedy"]
    [row] = answer["evidence"]["holders"]["rows"]
    lowest, *_, highest = sorted(ns.block_of(extra).rank.priority for extra in extras)
    assert (row["job"].partition(" of ")[0], row["priority"]) == (
        "3 extra executors",
        f"{lowest} to {highest}",
    )

    steps.admit(last, "any")
    assert list(waiting(explained(ns, "big"))) == [("Yielding", 1)]
    answer = of_pod(ns, last)
    assert (answer["reason"], answer["share"]["reason"]) == ("Yielding", "Yielding")
    assert f"to SparkApplication {ns.name}/job, which waits" in answer["share"]["message"]


def test_preempted_executors_are_told_of_also_after_the_end(ns, usher, kueue, operator, steps):
    steps.with_driver()
    _, *extras = steps.running_executors(3)
    uid = steps.queued("rush")["metadata"]["labels"][names.JOB_UID_LABEL]
    for extra in extras:
        kueue.evict(extra, message=f"Preempted to accommodate a workload (UID: 1, JobUID: {uid})")
        usher.notify(ns.workload(extra))
        steps.reconcile()
    rush = f"SparkApplication {ns.name}/rush"
    answer = explained(ns)
    assert (answer["reason"], answer["lostExecutors"]) == ("Running", {"preempted": 2, "crashed": 0})
    [row] = answer["evidence"]["lostExecutors"]["rows"]
    assert (row["count"], row["how"], row["cause"]) == (2, "preempted", rush)

    operator.stop(phase="succeeded")
    told = [ask(ns, "wait", "sparkapp/job").stdout]
    steps.reconcile()
    told += [explained(ns)["cause"], ask(ns, "wait", "sparkapp/job", user=tenant(ns)).stdout]
    assert [("succeeded. 2 executors were preempted" in text, rush in text) for text in told] == [
        (True, True)
    ] * 3


def test_executors_that_keep_crashing_are_the_cause_before_and_after_the_end(ns, operator, spark, steps):
    steps.with_driver()
    for _ in range(CRASH_ROUNDS):
        [executor] = spark.request(1)
        spark.enter(executor, "Failed")
    assert explained(ns)["reason"] == "ExecutorsKeepCrashing"
    operator.stop(phase="failed")
    steps.reconcile()
    answer = explained(ns)
    assert answer["cause"].startswith("It failed after its executors kept crashing, 4 times in a row.")
    assert answer["lostExecutors"] == {"preempted": 0, "crashed": 4}


def test_a_preemptor_that_is_gone_is_still_named(ns, kueue, steps):
    steps.running()
    uid = steps.queued("rush")["metadata"]["labels"][names.JOB_UID_LABEL]
    kueue.evict(message=f"Preempted to accommodate a workload (UID: 1, JobUID: {uid})")
    Usher.of(ns, hold_answer_seconds=0).notify(ns.job())
    ns.edit_workload({"metadata": {"finalizers": None}}, "rush")
    ns.admin.delete(ns.workload_ref("rush"), None)
    evidence, rush = explained(ns)["evidence"], f"SparkApplication {ns.name}/rush"
    assert evidence["eviction"]["notes"][0] == f"Preempted by {rush}."
    assert f"Preempted for {rush}" in [row["detail"] for row in evidence["timeline"]["rows"]]
    assert rush in ask(ns, "wait", "sparkapp/job", "--timeout", "0").stderr


def test_a_resource_quota_that_gated_executors_use_up_is_the_cause_of_a_missing_driver(ns, spark, steps):
    steps.with_driver("big")
    spark.request(4, "big")
    steps.started()
    # The test plays Kubernetes' quota controller.
    hard = {"requests.cpu": "5"}
    ns.create(RESOURCE_QUOTAS, "cap", spec={"hard": hard})
    set_status(ns, RESOURCE_QUOTAS, "cap", hard=hard, used={"requests.cpu": "4"})
    assert explained(ns)["reason"] == "NoPods"
    set_status(ns, RESOURCE_QUOTAS, "cap", used={"requests.cpu": "4250m"})
    answer = explained(ns)
    assert (answer["reason"], "new driver pod" in answer["cause"]) == ("ResourceQuotaUsedUp", True)
    assert f"3 is for 3 gated executors of SparkApplication {ns.name}/big" in answer["cause"]
    assert "no room for a new executor pod" in explained(ns, "big")["evidence"]["warnings"]["notes"][0]


def test_a_tenant_who_may_not_read_queues_or_resource_quotas_still_gets_ushers_next_step(ns, steps):
    queues(ns)
    ns.submit(spec=dynamic(driver={}))
    user = tenant(ns, "workloads", "pods", "limitranges", "localqueues")
    steps.reconcile()
    assert ns.counts() == [1, 3]
    assert explained(ns, user=user)["reason"] == "Pending"
    client = UserClient(Connection(credentials(ns.sandbox, user), None, ns.name).connect())
    reads = [Get(Ref(CLUSTER_QUEUES, "", "pool"), dict), Find(RESOURCE_QUOTAS, dict, ns.name)]
    assert [*map(client.for_rules, reads)] == [Absent.FORBIDDEN] * 2


def test_a_run_whose_executors_usher_has_not_seen_is_not_blamed_on_nodes(ns, operator, steps):
    steps.with_driver()
    operator.request_executors("job", 1)
    assert explained(ns)["reason"] == "ExecutorsWaiting"


def test_extras_ahead_in_the_queue_and_as_preemptors_go_by_their_jobs_name(ns, kueue, spark, steps):
    queues(ns, queueingStrategy="StrictFIFO")
    ns.workload_priority_class("high", 500)
    steps.with_driver("big", priority="high")
    extra = spark.request(4, "big")[-1]
    priority = ns.block_of(extra).rank.priority
    steps.started()
    kueue.evict(message=f"Preempted to accommodate {ns.workload(extra)['metadata']['uid']}")
    Usher.of(ns, hold_answer_seconds=0).notify(ns.job())
    answer, big = explained(ns), f"SparkApplication {ns.name}/big"
    assert [(row["place"], row["job"]) for row in answer["evidence"]["order"]["rows"]] == [
        (1, f"1 extra executor of {big}"),
        (2, f"SparkApplication {ns.name}/job"),
    ]
    assert f"1 extra executor of {big}" in answer["remedy"]
    assert f"1 extra executor of {big}, of priority {priority}" in answer["evidence"]["eviction"]["notes"][0]

    ns.edit_workload({"metadata": {"finalizers": None}}, "big")
    ns.admin.delete(ns.workload_ref("big"), None)
    assert "a former job" in explained(ns)["evidence"]["order"]["rows"][0]["job"]
    assert listed(ns) == {"big": None, "job": None}


def test_more_elastic_jobs_and_executors_cost_list_no_more_requests(ns, spark, steps):
    user = tenant(ns, "workloads", "pods")

    def requests():
        mark = ns.sandbox.audit_mark()
        ask(ns, "list", user=user)
        return [request.uri for request in ns.sandbox.requests(user, mark)]

    steps.with_driver()
    few = requests()
    steps.with_driver("other")
    spark.request(3, "other")
    assert requests() == few
    # One list of executors, and one of the drivers that are jobs.
    assert sum("/pods" in uri for uri in few) == 2


OTHER_GATES = [{"name": names.QUOTA_GATE}, {"name": "example.com/approval"}]


def test_another_gate_on_a_guaranteed_executor_is_named(ns, spark, steps):
    steps.with_driver()
    [executor] = spark.request(schedulingGates=OTHER_GATES)
    for answer in (explained(ns), of_pod(ns, executor)):
        assert (answer["reason"], "example.com/approval" in answer["cause"]) == ("SchedulingGated", True)


@pytest.mark.parametrize("phase", ["Running", "Pending"])
def test_another_gate_on_an_extra_is_a_warning(ns, spark, steps, phase):
    steps.with_driver()
    spark.enter(*spark.request(1), phase)
    [extra] = spark.request(schedulingGates=[*OTHER_GATES, {"name": names.TOPOLOGY_GATE}])
    for answer in (explained(ns), of_pod(ns, extra)):
        assert answer["reason"] != "SchedulingGated"
        assert "the scheduling gate 'example.com/approval'," in answer["evidence"]["warnings"]["notes"][0]


GATES = {
    "example.com/approval": "the controller that added it",
    names.TOPOLOGY_GATE: "its topology",
    "kueue.x-k8s.io/admission": "usher doctor",
}


@pytest.mark.parametrize(("gate", "remedy"), GATES.items())
def test_another_gate_on_a_pod_of_a_reserved_job_is_named(ns, operator, steps, gate, remedy):
    steps.started()
    operator.run(workers=1)
    [pod] = operator.request_executors("job", 1, schedulingGates=[{"name": gate}])
    name, answer = pod["metadata"]["name"], explained(ns)
    assert f"pod {name} has the scheduling gate {gate!r}" in answer["cause"]
    assert remedy in answer["remedy"]
    assert of_pod(ns, name)["reason"] == "SchedulingGated"
