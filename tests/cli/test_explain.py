"""`usher explain` on a real API server. Kueue and the operator are scripted."""

import json
import re
from collections import Counter

import pytest
import yaml

from tests.cli.asking import ask, explained, golden, queues, set_status, tenant
from tests.conftest import ROOT
from tests.harness.world import World
from usher_cli.forecast.kueue_config import config_map
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import CONFIG_FILE, POLICIES
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, CONFIG_MAPS, EVENTS, LOCAL_QUEUES, Ref

BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def screen(world, *args, **options):
    text = ask(world, "explain", *args, **options).stdout
    if workload := world.workload():
        text = text.replace(workload["metadata"]["name"], "WORKLOAD")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "YYYY-MM-DDThh:mm:ssZ", text)
    return text.replace(world.namespace, "N" * len(world.namespace))


def test_wording_for_a_preempted_job(world):
    queues(world, reserved=3)
    world.workload_priority_class("low", 10)
    world.workload_priority_class("high", 500)
    uid = world.queued("rush", priority="high")["metadata"]["uid"]
    world.started(priority="low")
    message = f"Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN)"
    world.kueue.write("job", [(type_, True, "Preempted", message) for type_ in ("Evicted", "Preempted")])
    world.replica(hold_answer_seconds=0).notify(world.job())
    text = screen(world, "sparkapp/job").replace(uid, "U" * len(uid)).replace(uid[:8], "U" * 8)
    assert text == golden("explain-preempted")


def test_the_pods_that_outlive_a_job_are_named(world):
    world.running()
    world.operator.remove_pods(role="executor")
    world.usher.notify(world.operator.report("succeeded"))
    [driver] = world.operator.pods()
    answer = explained(world)
    assert (answer["reason"], driver["metadata"]["name"] in answer["cause"]) == ("PodsRemain", True)


def test_wording_for_a_tenant_who_cannot_read_classes_or_cluster_queues(world):
    queues(world, reserved=3)
    world.workload_priority_class("low", 10)
    world.queued(priority="low")
    world.kueue.explain("insufficient unused quota for cpu in flavor any, 2 more needed")
    world.reconcile()
    world.workload_priority_class("high", 500)
    world.queued("rush", priority="high")
    assert screen(world, "sparkapp/job", user=tenant(world, "workloads", "localqueues")) == golden(
        "explain-as-tenant"
    )


def seen(world, **options):
    world.usher.notify(world.submit(**options))


def in_queue(name):
    return {"labels": {names.QUEUE_LABEL: name}}


def with_conditions(world, *conditions):
    world.queued()
    world.kueue.write("job", conditions)


def inactive(world):
    condition = {"type": "Active", "status": "False", "reason": "FlavorNotFound", "message": "No flavor"}
    set_status(world, CLUSTER_QUEUES, "pool", conditions=[condition])


GPU = {"sparkConf": {"spark.executor.resource.gpu.amount": "1", "spark.executor.resource.gpu.vendor": "a.io"}}
CHECK = [{"name": "capacity", "state": "Pending", "message": "No nodes yet"}]
REASONS = {
    "it has no queue label": (lambda w: seen(w, **in_queue(None)), "NotQueued"),
    "Usher has not seen it": (lambda w: w.submit(), "NoWorkload"),
    "its size is no size": (
        lambda w: seen(w, spec={"sparkConf": {"spark.executor.memory": "lots"}}),
        "SchedulingFailure",
    ),
    "its class is mistyped": (
        lambda w: (w.workload_priority_class("urgent", 1), seen(w, priority="urgnet")),
        "WorkloadPriorityClassNotFound",
    ),
    "its queue is mistyped": (lambda w: seen(w, **in_queue("taem")), "LocalQueueNotFound"),
    "it names a ClusterQueue": (lambda w: seen(w, **in_queue("pool")), "ClusterQueueNamed"),
    "its LocalQueue is stopped": (
        lambda w: (
            w.create(LOCAL_QUEUES, "shut", spec={"clusterQueue": "pool", "stopPolicy": "Hold"}),
            seen(w, **in_queue("shut")),
        ),
        "QueueStopped",
    ),
    "its LocalQueue leads nowhere": (
        lambda w: (w.create(LOCAL_QUEUES, "q", spec={"clusterQueue": "pol"}), seen(w, **in_queue("q"))),
        "ClusterQueueNotFound",
    ),
    "its ClusterQueue is inactive": (lambda w: (inactive(w), seen(w)), "QueueInactive"),
    "nobody has quota for its GPUs": (lambda w: seen(w, spec=GPU), "ResourceNotCovered"),
    "it is deactivated": (
        lambda w: (w.queued(), w.edit_workload({"spec": {"active": False}})),
        "Deactivated",
    ),
    "it backs off": (lambda w: with_conditions(w, ("Requeued", False, "PodsReadyTimeout")), "BackingOff"),
    "Kueue has a reason of its own": (
        lambda w: with_conditions(w, ("QuotaReserved", False, "Pending", "untolerated taint")),
        "Pending",
    ),
    "a check is pending": (lambda w: (w.queued(), w.kueue.admit(checks=CHECK)), "AdmissionPending"),
    "Usher missed the admission": (lambda w: (w.queued(), w.kueue.admit()), "AdmittedNotStarted"),
    "Usher missed an eviction": (lambda w: (w.running(), w.kueue.evict()), "UsherBehind"),
    "its operator made no pods": (lambda w: w.started(), "NoPods"),
    "its executors are missing": (
        lambda w: (w.started(), w.operator.add_pods("job", "driver", 1)),
        "PodsNotReady",
    ),
    "its pods became ready since Usher looked": (lambda w: (w.started(), w.operator.run()), "Running"),
    "it lost its driver since Usher looked": (
        lambda w: (w.running(), w.operator.remove_pods(role="driver")),
        "PodsNotReady",
    ),
    "it runs": (lambda w: w.running(), "Running"),
    "it failed": (lambda w: (w.running(), w.operator.stop(phase="failed")), "Finished"),
}


@pytest.mark.parametrize(("arrange", "reason"), REASONS.values(), ids=list(REASONS))
def test_the_reason(world, arrange, reason):
    queues(world)
    arrange(world)
    assert explained(world)["reason"] == reason


WORDING = {
    "its size is no size": "spark.executor.memory",
    "its class is mistyped": "Did you mean 'urgent'? Create it",
    "its queue is mistyped": "Did you mean 'team'?",
    "it names a ClusterQueue": "Set the label to 'team'",
    "its LocalQueue leads nowhere": "Did you mean 'pool'?",
    "its ClusterQueue is inactive": "No flavor",
    "nobody has quota for its GPUs": "a.io/gpu",
    "Kueue has a reason of its own": "untolerated taint",
    "a check is pending": "No nodes yet",
}


@pytest.mark.parametrize("situation", WORDING)
def test_wording_names_what_to_change(world, situation):
    queues(world)
    REASONS[situation][0](world)
    answer = explained(world)
    assert WORDING[situation] in f"{answer['cause']} {answer['remedy']}"


def test_the_arithmetic_outweighs_kueues_last_try_but_not_what_only_kueue_knows(world):
    queues(world, reserved=4)
    world.queued()
    reasons = {
        **dict.fromkeys(
            ("WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor", "Pending"), "WaitingForQuota"
        ),
        "Misconfigured": "Misconfigured",
        "TopologyPlacementFailed": "Pending",
        "WaitingForPreemptedWorkloads": "WaitingForPreemption",
    }
    for kueues, ours in reasons.items():
        world.kueue.explain("untolerated taint", reason=kueues)
        assert (kueues, explained(world)["reason"]) == (kueues, ours)


def test_nothing_is_promised_of_a_resource_that_kueue_may_be_set_to_ignore(world):
    queues(world, reserved=4)
    world.queued(spec=GPU)
    for kueues, ours in {"NoMatchingFlavor": "ResourceNotCovered", "WaitingForQuota": "Pending"}.items():
        world.kueue.explain("no", reason=kueues)
        answer = explained(world)
        assert (answer["reason"], "a.io/gpu" in answer["cause"], len(answer["doubts"])) == (ours, True, 1)


def lent(world):
    """Its queue has 4 CPUs, and so has another, which uses 6."""
    queues(world, cohortName="all")
    own = world.admin.get(Ref(CLUSTER_QUEUES, "", "pool"))
    world.create(CLUSTER_QUEUES, "greedy", spec=own["spec"])
    usage = [{"name": "any", "resources": [{"name": "cpu", "total": 6}]}]
    set_status(world, CLUSTER_QUEUES, "greedy", flavorsReservation=usage)
    world.queued("borrower", **in_queue("elsewhere"))
    assignment = {"name": "executor", "count": 2, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": 5}}
    admission = {"clusterQueue": "greedy", "podSetAssignments": [{"name": "driver"}, assignment]}
    world.kueue.write("borrower", [("QuotaReserved", True, "QuotaReserved")], {"admission": admission})


def test_the_holders_of_lent_quota_are_named_and_plan_agrees_on_the_live_queues(world):
    lent(world)
    job = world.submit()
    planned = ask(world, "plan", "-f", "-", "--cluster", "-o", "json", input=json.dumps(job))
    world.reconcile()
    answer, (forecast,) = explained(world), json.loads(planned.stdout)["forecasts"]
    assert [[*row.values()] for row in answer["evidence"]["holders"]["rows"]] == [
        [
            f"SparkApplication {world.namespace}/borrower",
            "greedy",
            0,
            "5 cpu",
            "no: reclaimWithinCohort is Never",
        ],
        ["Workloads out of sight", "greedy", "?", "1 cpu", "no: reclaimWithinCohort is Never"],
    ]
    assert answer["evidence"]["quota"]["rows"][0]["available"] == "2"
    assert (forecast["outlook"], forecast["cause"], planned.exit_code) == ("Waits", answer["cause"], 0)


def test_plan_on_a_cluster_fails_for_a_missing_class_and_claims_nothing_of_a_hidden_queue(world):
    queues(world)
    job = world.submit(priority="gone")
    assert ask(world, "plan", "-f", "-", "--cluster", input=json.dumps(job)).exit_code == 1
    hidden = ask(
        world, "plan", "-f", "-", "--cluster", input=json.dumps(job), user=tenant(world, "localqueues")
    )
    assert (hidden.exit_code, "You may not read ClusterQueue 'pool'" in hidden.stdout) == (0, True)


def test_a_file_does_not_stand_in_for_a_queue_whose_usage_is_hidden(world):
    queues(world, reserved=4)
    pool = world.admin.get(Ref(CLUSTER_QUEUES, "", "pool")) | {"status": {}}
    text = json.dumps(world.submit()) + json.dumps(pool)
    answer = ask(
        world, "plan", "-f", "-", "--cluster", "-o", "json", input=text, user=tenant(world, "localqueues")
    )
    assert json.loads(answer.stdout)["forecasts"][0]["outlook"] == "Unknown"


def test_plan_on_a_cluster_says_what_it_overrules_and_cannot_rule_out(world):
    queues(world, flavors={"any": {"nominalQuota": 9}})
    world.started()
    pool = json.dumps(world.admin.get(Ref(CLUSTER_QUEUES, "", "pool"))).replace(": 9", ": 90")
    answer = ask(world, "plan", "-f", "-", "--cluster", input=json.dumps(world.job()) + pool)
    assert ("has other quota" in answer.stderr, "may have blockAdmission" in answer.stdout) == (True, True)


def test_the_victim_of_a_preemption_under_way_is_named(world):
    uid = world.queued()["metadata"]["uid"]
    world.started("victim")
    world.kueue.evict("victim", message=f"for {uid}")
    queues(world, reserved=3)
    answer = explained(world)
    assert (answer["reason"], f"{world.namespace}/victim" in answer["cause"]) == (
        "WaitingForPreemption",
        True,
    )


def test_the_job_that_blocks_admission_is_named_to_those_that_kueue_has_not_looked_at(world):
    queues(world)
    world.started("slow")
    world.queued("marked")
    world.kueue.explain("waiting", "marked", reason="WaitingForPodsReady")
    world.queued()
    answer = explained(world, user=tenant(world, "workloads", "localqueues"))
    assert (answer["reason"], f"{world.namespace}/slow" in answer["cause"]) == ("WaitingForPodsReady", True)


def test_a_tenant_whose_namespace_is_not_selected_is_not_left_to_wait(world):
    queues(world)
    world.queued()
    world.kueue.explain("workload namespace doesn't match ClusterQueue selector", reason="Misconfigured")
    answer = explained(world, user=tenant(world, "workloads", "localqueues"))
    assert (answer["reason"], "namespaceSelector" in answer["remedy"]) == ("Misconfigured", True)


def test_a_backoff_has_its_time(world):
    queues(world)
    world.queued()
    world.kueue.write(
        "job",
        [("Requeued", False, "PodsReadyTimeout")],
        {"requeueState": {"requeueAt": "2099-01-02T03:04:05Z"}},
    )
    assert "again at 2099-01-02T03:04:05Z" in explained(world)["cause"]


def too_large(flavor, own, most):
    return f"insufficient quota in flavor {flavor}, previous (1) + current ({own}) > maximum ({most})"


# Kueue moves the driver on to the next flavor whenever the executors do not fit.
DRIVER_ON_SPOT = (
    "NoMatchingFlavor",
    "couldn't assign flavors to pod set driver: untolerated taint in flavor spot",
)
TOO_LARGE = ("ExceedsMaxQuota", f"{too_large('any', 9, 4)}, untolerated taint in flavor spot")
TRIES = {
    "it is too large for every flavor": ([TOO_LARGE], True),
    "the last try skipped a flavor": ([DRIVER_ON_SPOT], False),
    "the try before it did not": ([TOO_LARGE, DRIVER_ON_SPOT], True),
    "only the driver was tried on the other flavor": (
        [("NoMatchingFlavor", "driver: no unused quota in flavor any; executor: a taint in flavor spot")],
        False,
    ),
    "the quota has been raised since": ([TOO_LARGE, ("WaitingForQuota", "any, spot"), DRIVER_ON_SPOT], False),
    "only the driver made it too large": (
        [("ExceedsMaxQuota", f"{too_large('any', 4, 2)}, {too_large('spot', 4, 4)}")],
        False,
    ),
}


@pytest.mark.parametrize(("tries", "never"), TRIES.values(), ids=list(TRIES))
def test_a_tenant_is_told_never_only_if_one_of_kueues_tries_proves_it(world, tries, never):
    queues(world)
    flavors = [{"name": name, "resources": [{"name": "cpu", "total": 0}]} for name in ("any", "spot")]
    set_status(world, LOCAL_QUEUES, "team", flavorsReservation=flavors)
    about = {"namespace": world.namespace, "uid": world.queued()["metadata"]["uid"]}
    for number, (reason, message) in enumerate(tries):
        fields = {"reason": reason, "message": message, "lastTimestamp": f"2030-01-01T00:00:0{number}Z"}
        world.create(EVENTS, f"try-{number}", involvedObject=about, type="Warning", **fields)
    world.kueue.explain(message, reason=reason)
    answer = explained(world, user=tenant(world, "workloads", "localqueues", "events"))
    assert (answer["reason"], bool(answer["doubts"])) == (
        ("NeverFits", False) if never else ("Pending", True)
    )
    assert ("pod set driver" in answer["cause"]) == (tries == [DRIVER_ON_SPOT])


def test_the_preemptor_is_found_by_its_uid_alone(world):
    uid = world.queued("rush")["metadata"]["uid"]
    world.started()
    world.kueue.evict(message=f"verdrängt von {uid}")
    assert f"{world.namespace}/rush" in explained(world)["evidence"]["eviction"]["notes"][0]


CONFLICT = {"sparkConf": {f"spark.kubernetes.driver.label.{names.QUEUE_LABEL}": "other"}}


def test_the_notices_show_whether_usher_rejects_conflicts(world):
    queues(world)
    world.replica(metadata_conflicts="reject").notify(world.submit(spec=CONFLICT))
    assert explained(world)["reason"] == "InconsistentMetadata"

    # As an earlier version marked it.
    unmark = {"metadata": {"annotations": {names.REASONS_ANNOTATION: None}}}
    world.admin.patch(Ref(world.kind.resource, world.namespace, "job"), unmark, None)
    assert explained(world)["reason"] == "InconsistentMetadata"

    seen(world, name="fixed", spec={"sparkConf": {**CONFLICT["sparkConf"], "spark.executor.memory": "lots"}})
    world.edit({"sparkConf": {"spark.executor.memory": "1g"}}, name="fixed")
    assert explained(world, "fixed")["reason"] == "NoWorkload"


def order(world):
    return [row["job"].split("/")[1] for row in explained(world)["evidence"]["order"]["rows"]]


def test_only_those_who_compete_are_ahead_from_any_namespace(world):
    queues(world)
    for name, value in (("low", -1), ("high", 5), ("top", 9)):
        world.workload_priority_class(name, value)
    world.queued()
    world.queued("behind", priority="low")
    world.queued("second", priority="high")
    world.queued("elsewhere", priority="top", **in_queue("other"))
    world.started("admitted", priority="top")
    world.queued("stopped", priority="top")
    world.edit_workload({"spec": {"active": False}}, "stopped")
    with World(world.sandbox, world.jobs) as neighbour:
        neighbour.create(LOCAL_QUEUES, "team", spec={"clusterQueue": "pool"})
        neighbour.queued("first", priority="top")
        assert order(world) == ["first", "second", "job"]


@pytest.mark.parametrize("reserved", [0, 4])
def test_behind_the_head_of_a_strict_queue_asking_for_less_is_no_remedy(world, reserved):
    queues(world, reserved=reserved, queueingStrategy="StrictFIFO")
    world.workload_priority_class("high", 5)
    world.queued("head", priority="high")
    world.queued()
    answer = explained(world)
    assert answer["reason"] == "WaitingForTurn"
    assert f"{world.namespace}/head" in answer["remedy"]
    assert explained(world, "head")["reason"] != "WaitingForTurn"


@pytest.mark.parametrize("spec", [{}, BY_USAGE], ids=["by priority", "by usage"])
def test_nothing_is_fetched_twice_however_many_are_ahead(world, monkeypatch, spec):
    queues(world, **spec)
    world.workload_priority_class("high", 5)
    for name in ("first", "second", "third"):
        world.queued(name, priority="high")
    world.queued()
    fetched, get = Counter(), Cluster.get

    def counting(cluster, ref):
        fetched[ref] += 1
        return get(cluster, ref)

    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "get", counting)
        assert explained(world)["reason"] == "WaitingForTurn"
    assert fetched[config_map()] == 1
    assert [ref for ref, count in fetched.items() if count > 1] == []


def used(world, queue, **consumed):
    status = {"admissionFairSharingStatus": {"consumedResources": consumed}}
    set_status(world, LOCAL_QUEUES, queue, fairSharing=status)


@pytest.fixture
def policy_crd(sandbox):
    path = ROOT / "deploy/knative/components/fair-sharing/crd.yaml"
    sandbox.apply(yaml.safe_load_all(path.read_text()))
    yield
    sandbox.kubectl("delete", "-f", str(path))


@pytest.mark.usefixtures("policy_crd")
def test_fair_sharing_puts_weighted_usage_before_priority(world, monkeypatch):
    queues(world, **BY_USAGE)
    world.workload_priority_class("high", 5)
    for name, weight in (("heavy", 10), ("idle", 1), ("weightless", 0)):
        world.create(LOCAL_QUEUES, name, spec={"clusterQueue": "pool", "fairSharing": {"weight": weight}})
        world.queued(name, **in_queue(name))
    world.queued(priority="high")
    used(world, "team", cpu="1", memory="100")
    used(world, "heavy", cpu="20")
    assert order(world) == ["idle", "heavy", "job"]

    weights = [{"name": "memory", "weight": "0"}]
    world.create(POLICIES, "cluster", spec={"usageHalfLifeTimeSeconds": 60, "resourceWeights": weights})
    assert order(world) == ["idle", "job"]

    monkeypatch.setenv("USHER_KUEUE_NAMESPACE", world.namespace)
    settings = {CONFIG_FILE: "admissionFairSharing: {resourceWeights: {memory: 0.1, cpu: 0}}"}
    world.create(CONFIG_MAPS, "kueue-manager-config", data=settings)
    assert sorted(order(world)) == ["heavy", "idle", "job"]


def test_the_users_403_is_not_blamed_on_usher(world):
    queues(world)
    world.workload_priority_class("low", 1)
    world.queued(priority="low")
    answer = explained(world, user=tenant(world))
    assert (answer["state"], answer["reason"]) == ("Pending", "Pending")
    assert f"get Workload {world.namespace}/{world.workload()['metadata']['name']}" in answer["unseen"]


def test_ushers_403_is_shown_to_someone_who_can_read_more(world):
    queues(world)
    world.workload_priority_class("low", 1)
    world.replica_forbidden("workloadpriorityclasses").notify(world.submit(priority="low"))
    answer = explained(world)
    assert (answer["reason"], answer["cause"]) == (
        "Waiting",
        world.job()["metadata"]["annotations"][names.MESSAGE_ANNOTATION],
    )


def test_a_missed_admission_shows_to_a_user_who_cannot_read_what_a_start_needs(world):
    world.queued()
    world.kueue.admit()
    assert explained(world, user=tenant(world, "workloads"))["reason"] == "AdmittedNotStarted"


def test_other_peoples_text_cannot_drive_the_terminal(world):
    world.queued()
    world.kueue.explain("\x1b]0;title\x07")
    text = ask(world, "explain", "sparkapp/job").stdout
    assert ("]0;title" in text, "\x1b" in text, "\x07" in text) == (True, False, False)
