"""`usher explain` on a real API server. Kueue and the operator are scripted."""

import json
import re
from collections import Counter

import pytest
import yaml

from tests.cli.asking import ask, explained, golden, queues, set_status, tenant
from tests.conftest import ROOT
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from usher_cli.forecast.kueue_config import config_map
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import CONFIG_FILE, POLICIES
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, CONFIG_MAPS, EVENTS, LOCAL_QUEUES, WORKLOADS, Ref

BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def screen(ns, *args, **options):
    text = ask(ns, "explain", *args, **options).stdout
    if workload := ns.workload():
        text = text.replace(workload["metadata"]["name"], "WORKLOAD")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "YYYY-MM-DDThh:mm:ssZ", text)
    return text.replace(ns.name, "N" * len(ns.name))


def test_wording_for_a_preempted_job(ns, kueue, steps):
    queues(ns, reserved=3)
    ns.workload_priority_class("low", 10)
    ns.workload_priority_class("high", 500)
    uid = steps.queued("rush", priority="high")["metadata"]["uid"]
    steps.started(priority="low")
    message = f"Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN)"
    kueue.write("job", [(type_, True, "Preempted", message) for type_ in ("Evicted", "Preempted")])
    Usher.of(ns, hold_answer_seconds=0).notify(ns.job())
    text = screen(ns, "sparkapp/job").replace(uid, "U" * len(uid)).replace(uid[:8], "U" * 8)
    assert text == golden("explain-preempted")


def test_the_pods_that_outlive_a_job_are_named(ns, usher, operator, steps):
    steps.running()
    operator.remove_pods(role="executor")
    usher.notify(operator.report("succeeded"))
    [driver] = operator.pods()
    answer = explained(ns)
    assert (answer["reason"], driver["metadata"]["name"] in answer["cause"]) == ("PodsRemain", True)


def test_wording_for_a_tenant_who_cannot_read_classes_or_cluster_queues(ns, kueue, steps):
    queues(ns, reserved=3)
    ns.workload_priority_class("low", 10)
    steps.queued(priority="low")
    kueue.explain("insufficient unused quota for cpu in flavor any, 2 more needed")
    steps.reconcile()
    ns.workload_priority_class("high", 500)
    steps.queued("rush", priority="high")
    assert screen(ns, "sparkapp/job", user=tenant(ns, "workloads", "localqueues")) == golden(
        "explain-as-tenant"
    )


def test_only_a_suspended_job_is_told_to_add_the_queue_label(ns):
    ns.submit("suspended", **in_queue(None))
    ns.submit("running", suspended=False, **in_queue(None))
    assert explained(ns, "suspended")["remedy"].startswith("To queue it, set that label")
    assert "Delete it" in explained(ns, "running")["remedy"]


def seen(steps, **options):
    steps.usher.notify(steps.ns.submit(**options))


def in_queue(name):
    return {"labels": {names.QUEUE_LABEL: name}}


def with_conditions(steps, *conditions):
    steps.queued()
    steps.kueue.write("job", conditions)


def inactive(ns):
    condition = {"type": "Active", "status": "False", "reason": "FlavorNotFound", "message": "No flavor"}
    set_status(ns, CLUSTER_QUEUES, "pool", conditions=[condition])


GPU = {"sparkConf": {"spark.executor.resource.gpu.amount": "1", "spark.executor.resource.gpu.vendor": "a.io"}}
CHECK = [{"name": "capacity", "state": "Pending", "message": "No nodes yet"}]
REASONS = {
    "it has no queue label": (lambda steps: seen(steps, **in_queue(None)), "NotQueued"),
    "Usher has not seen it": (lambda steps: steps.ns.submit(), "NoWorkload"),
    "its size is no size": (
        lambda steps: seen(steps, spec={"sparkConf": {"spark.executor.memory": "lots"}}),
        "SchedulingFailure",
    ),
    "its class is mistyped": (
        lambda steps: (
            steps.ns.workload_priority_class("urgent", 1),
            seen(steps, priority="urgnet"),
        ),
        "WorkloadPriorityClassNotFound",
    ),
    "its queue is mistyped": (
        lambda steps: seen(steps, **in_queue("taem")),
        "LocalQueueNotFound",
    ),
    "it names a ClusterQueue": (
        lambda steps: seen(steps, **in_queue("pool")),
        "ClusterQueueNamed",
    ),
    "its LocalQueue is stopped": (
        lambda steps: (
            steps.ns.create(LOCAL_QUEUES, "shut", spec={"clusterQueue": "pool", "stopPolicy": "Hold"}),
            seen(steps, **in_queue("shut")),
        ),
        "QueueStopped",
    ),
    "its LocalQueue leads nowhere": (
        lambda steps: (
            steps.ns.create(LOCAL_QUEUES, "q", spec={"clusterQueue": "pol"}),
            seen(steps, **in_queue("q")),
        ),
        "ClusterQueueNotFound",
    ),
    "its ClusterQueue is inactive": (
        lambda steps: (inactive(steps.ns), seen(steps)),
        "QueueInactive",
    ),
    "nobody has quota for its GPUs": (
        lambda steps: seen(steps, spec=GPU),
        "ResourceNotCovered",
    ),
    "it is deactivated": (
        lambda steps: (steps.queued(), steps.ns.edit_workload({"spec": {"active": False}})),
        "Deactivated",
    ),
    "it backs off": (
        lambda steps: with_conditions(steps, ("Requeued", False, "PodsReadyTimeout")),
        "BackingOff",
    ),
    "Kueue has a reason of its own": (
        lambda steps: with_conditions(steps, ("QuotaReserved", False, "Pending", "untolerated taint")),
        "Pending",
    ),
    "a check is pending": (
        lambda steps: (steps.queued(), steps.kueue.admit(checks=CHECK)),
        "AdmissionPending",
    ),
    "Usher missed the admission": (lambda steps: (steps.queued(), steps.kueue.admit()), "AdmittedNotStarted"),
    "Usher missed an eviction": (lambda steps: (steps.running(), steps.kueue.evict()), "UsherBehind"),
    "its operator made no pods": (lambda steps: steps.started(), "NoPods"),
    "its executors are missing": (
        lambda steps: (steps.started(), steps.operator.add_pods("job", "driver", 1)),
        "PodsNotReady",
    ),
    "its pods became ready since Usher looked": (
        lambda steps: (steps.started(), steps.operator.run()),
        "Running",
    ),
    "it lost its driver since Usher looked": (
        lambda steps: (steps.running(), steps.operator.remove_pods(role="driver")),
        "PodsNotReady",
    ),
    "it runs": (lambda steps: steps.running(), "Running"),
    "it failed": (lambda steps: (steps.running(), steps.operator.stop(phase="failed")), "Finished"),
}


@pytest.mark.parametrize(("arrange", "reason"), REASONS.values(), ids=list(REASONS))
def test_the_reason(ns, steps, arrange, reason):
    queues(ns)
    arrange(steps)
    assert explained(ns)["reason"] == reason


WORDING = {
    "its size is no size": "spark.executor.memory",
    "its class is mistyped": "Did you mean 'urgent'? Correct the label",
    "its queue is mistyped": "Did you mean 'team'?",
    "it names a ClusterQueue": "Set the label to 'team'",
    "its LocalQueue leads nowhere": "Did you mean 'pool'?",
    "its ClusterQueue is inactive": "No flavor",
    "nobody has quota for its GPUs": "a.io/gpu",
    "Kueue has a reason of its own": "untolerated taint",
    "a check is pending": "No nodes yet",
}


@pytest.mark.parametrize("situation", WORDING)
def test_wording_names_what_to_change(ns, steps, situation):
    queues(ns)
    REASONS[situation][0](steps)
    answer = explained(ns)
    assert WORDING[situation] in f"{answer['cause']} {answer['remedy']}"


def test_the_arithmetic_outweighs_kueues_last_try_but_not_what_only_kueue_knows(ns, kueue, steps):
    queues(ns, reserved=4)
    steps.queued()
    reasons = {
        **dict.fromkeys(
            ("WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor", "Pending"), "WaitingForQuota"
        ),
        "Misconfigured": "Misconfigured",
        "TopologyPlacementFailed": "Pending",
        "WaitingForPreemptedWorkloads": "WaitingForPreemption",
    }
    for kueues, ours in reasons.items():
        kueue.explain("untolerated taint", reason=kueues)
        assert (kueues, explained(ns)["reason"]) == (kueues, ours)


def test_nothing_is_promised_of_a_resource_that_kueue_may_be_set_to_ignore(ns, kueue, steps):
    queues(ns, reserved=4)
    steps.queued(spec=GPU)
    for kueues, ours in {"NoMatchingFlavor": "ResourceNotCovered", "WaitingForQuota": "Pending"}.items():
        kueue.explain("no", reason=kueues)
        answer = explained(ns)
        assert (answer["reason"], "a.io/gpu" in answer["cause"], len(answer["doubts"])) == (ours, True, 1)


def lent(steps):
    """Its queue has 4 CPUs, and so has another, which uses 6."""
    queues(steps.ns, cohortName="all")
    own = steps.ns.admin.get(Ref(CLUSTER_QUEUES, "", "pool"))
    steps.ns.create(CLUSTER_QUEUES, "greedy", spec=own["spec"])
    usage = [{"name": "any", "resources": [{"name": "cpu", "total": 6}]}]
    set_status(steps.ns, CLUSTER_QUEUES, "greedy", flavorsReservation=usage)
    steps.queued("borrower", **in_queue("elsewhere"))
    assignment = {"name": "executor", "count": 2, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": 5}}
    admission = {"clusterQueue": "greedy", "podSetAssignments": [{"name": "driver"}, assignment]}
    steps.kueue.write("borrower", [("QuotaReserved", True, "QuotaReserved")], {"admission": admission})


def test_the_holders_of_lent_quota_are_named_and_plan_agrees_on_the_live_queues(ns, steps):
    lent(steps)
    job = ns.submit()
    planned = ask(ns, "plan", "-f", "-", "--cluster", "-o", "json", input=json.dumps(job))
    steps.reconcile()
    answer, (forecast,) = explained(ns), json.loads(planned.stdout)["forecasts"]
    assert [[*row.values()] for row in answer["evidence"]["holders"]["rows"]] == [
        [
            f"SparkApplication {ns.name}/borrower",
            "greedy",
            0,
            "5 cpu",
            "no: reclaimWithinCohort is Never",
        ],
        ["Workloads out of sight", "greedy", "?", "1 cpu", "no: reclaimWithinCohort is Never"],
    ]
    assert answer["evidence"]["quota"]["rows"][0]["available"] == "2"
    assert (forecast["outlook"], forecast["cause"], planned.exit_code) == ("Waits", answer["cause"], 0)


def test_plan_on_a_cluster_fails_for_a_missing_class_and_claims_nothing_of_a_hidden_queue(ns):
    queues(ns)
    job = ns.submit(priority="gone")
    assert ask(ns, "plan", "-f", "-", "--cluster", input=json.dumps(job)).exit_code == 1
    hidden = ask(ns, "plan", "-f", "-", "--cluster", input=json.dumps(job), user=tenant(ns, "localqueues"))
    assert (hidden.exit_code, "You may not read ClusterQueue 'pool'" in hidden.stdout) == (0, True)


def test_a_file_does_not_stand_in_for_a_queue_whose_usage_is_hidden(ns):
    queues(ns, reserved=4)
    pool = ns.admin.get(Ref(CLUSTER_QUEUES, "", "pool")) | {"status": {}}
    text = json.dumps(ns.submit()) + json.dumps(pool)
    answer = ask(ns, "plan", "-f", "-", "--cluster", "-o", "json", input=text, user=tenant(ns, "localqueues"))
    assert json.loads(answer.stdout)["forecasts"][0]["outlook"] == "Unknown"


def test_plan_on_a_cluster_says_what_it_overrules_and_cannot_rule_out(ns, steps):
    queues(ns, flavors={"any": {"nominalQuota": 9}})
    steps.started()
    pool = json.dumps(ns.admin.get(Ref(CLUSTER_QUEUES, "", "pool"))).replace(": 9", ": 90")
    answer = ask(ns, "plan", "-f", "-", "--cluster", input=json.dumps(ns.job()) + pool)
    assert ("has other quota" in answer.stderr, "may have blockAdmission" in answer.stdout) == (True, True)


def test_the_victim_of_a_preemption_under_way_is_named(ns, kueue, steps):
    uid = steps.queued()["metadata"]["uid"]
    steps.started("victim")
    kueue.evict("victim", message=f"for {uid}")
    queues(ns, reserved=3)
    answer = explained(ns)
    assert (answer["reason"], f"{ns.name}/victim" in answer["cause"]) == (
        "WaitingForPreemption",
        True,
    )


def test_the_job_that_blocks_admission_is_named_to_those_that_kueue_has_not_looked_at(ns, kueue, steps):
    queues(ns)
    steps.started("slow")
    steps.queued("marked")
    kueue.explain("waiting", "marked", reason="WaitingForPodsReady")
    steps.queued()
    answer = explained(ns, user=tenant(ns, "workloads", "localqueues"))
    assert (answer["reason"], f"{ns.name}/slow" in answer["cause"]) == ("WaitingForPodsReady", True)


def test_a_tenant_whose_namespace_is_not_selected_is_not_left_to_wait(ns, kueue, steps):
    queues(ns)
    steps.queued()
    kueue.explain("workload namespace doesn't match ClusterQueue selector", reason="Misconfigured")
    answer = explained(ns, user=tenant(ns, "workloads", "localqueues"))
    assert (answer["reason"], "namespaceSelector" in answer["remedy"]) == ("Misconfigured", True)


def test_a_backoff_has_its_time(ns, kueue, steps):
    queues(ns)
    steps.queued()
    kueue.write(
        "job",
        [("Requeued", False, "PodsReadyTimeout")],
        {"requeueState": {"requeueAt": "2099-01-02T03:04:05Z"}},
    )
    assert "again at 2099-01-02T03:04:05Z" in explained(ns)["cause"]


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
def test_a_tenant_is_told_never_only_if_one_of_kueues_tries_proves_it(ns, kueue, steps, tries, never):
    queues(ns)
    flavors = [{"name": name, "resources": [{"name": "cpu", "total": 0}]} for name in ("any", "spot")]
    set_status(ns, LOCAL_QUEUES, "team", flavorsReservation=flavors)
    about = {"namespace": ns.name, "uid": steps.queued()["metadata"]["uid"]}
    for number, (reason, message) in enumerate(tries):
        fields = {"reason": reason, "message": message, "lastTimestamp": f"2030-01-01T00:00:0{number}Z"}
        ns.create(EVENTS, f"try-{number}", involvedObject=about, type="Warning", **fields)
    kueue.explain(message, reason=reason)
    answer = explained(ns, user=tenant(ns, "workloads", "localqueues", "events"))
    assert (answer["reason"], bool(answer["doubts"])) == (
        ("NeverFits", False) if never else ("Pending", True)
    )
    assert ("pod set driver" in answer["cause"]) == (tries == [DRIVER_ON_SPOT])


def test_the_preemptor_is_found_by_its_uid_alone(ns, kueue, steps):
    uid = steps.queued("rush")["metadata"]["uid"]
    steps.started()
    kueue.evict(message=f"verdrängt von {uid}")
    assert f"{ns.name}/rush" in explained(ns)["evidence"]["eviction"]["notes"][0]


CONFLICT = {"sparkConf": {f"spark.kubernetes.driver.label.{names.QUEUE_LABEL}": "other"}}


def test_the_notices_show_whether_usher_rejects_conflicts(ns, steps):
    queues(ns)
    Usher.of(ns, metadata_conflicts="reject").notify(ns.submit(spec=CONFLICT))
    assert explained(ns)["reason"] == "InconsistentMetadata"

    # As an earlier version marked it.
    unmark = {"metadata": {"annotations": {names.REASONS_ANNOTATION: None}}}
    ns.admin.patch(Ref(ns.kind.resource, ns.name, "job"), unmark, None)
    assert explained(ns)["reason"] == "InconsistentMetadata"

    seen(
        steps,
        name="fixed",
        spec={"sparkConf": {**CONFLICT["sparkConf"], "spark.executor.memory": "lots"}},
    )
    ns.edit({"sparkConf": {"spark.executor.memory": "1g"}}, name="fixed")
    assert explained(ns, "fixed")["reason"] == "NoWorkload"


def order(ns):
    return [row["job"].split("/")[1] for row in explained(ns)["evidence"]["order"]["rows"]]


def test_only_those_who_compete_are_ahead_from_any_namespace(ns, steps):
    queues(ns)
    for name, value in (("low", -1), ("high", 5), ("top", 9)):
        ns.workload_priority_class(name, value)
    steps.queued()
    steps.queued("behind", priority="low")
    steps.queued("second", priority="high")
    steps.queued("elsewhere", priority="top", **in_queue("other"))
    steps.started("admitted", priority="top")
    steps.queued("stopped", priority="top")
    ns.edit_workload({"spec": {"active": False}}, "stopped")
    with Namespace(ns.sandbox, ns.jobs) as neighbour:
        neighbour_steps = Steps.of(neighbour)
        neighbour.create(LOCAL_QUEUES, "team", spec={"clusterQueue": "pool"})
        neighbour_steps.queued("first", priority="top")
        assert order(ns) == ["first", "second", "job"]


@pytest.mark.parametrize("reserved", [0, 4])
def test_behind_the_head_of_a_strict_queue_asking_for_less_is_no_remedy(ns, steps, reserved):
    queues(ns, reserved=reserved, queueingStrategy="StrictFIFO")
    ns.workload_priority_class("high", 5)
    steps.queued("head", priority="high")
    steps.queued()
    answer = explained(ns)
    assert answer["reason"] == "WaitingForTurn"
    assert f"{ns.name}/head" in answer["remedy"]
    assert explained(ns, "head")["reason"] != "WaitingForTurn"


@pytest.mark.parametrize("spec", [{}, BY_USAGE], ids=["by priority", "by usage"])
def test_nothing_is_fetched_twice_however_many_are_ahead(ns, steps, monkeypatch, spec):
    queues(ns, **spec)
    ns.workload_priority_class("high", 5)
    for name in ("first", "second", "third"):
        steps.queued(name, priority="high")
    steps.queued()
    fetched, get = Counter(), Cluster.get

    def counting(cluster, ref):
        fetched[ref] += 1
        return get(cluster, ref)

    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "get", counting)
        assert explained(ns)["reason"] == "WaitingForTurn"
    assert fetched[config_map()] == 1
    assert [ref for ref, count in fetched.items() if count > 1] == []


def used(ns, queue, **consumed):
    status = {"admissionFairSharingStatus": {"consumedResources": consumed}}
    set_status(ns, LOCAL_QUEUES, queue, fairSharing=status)


@pytest.fixture
def policy_crd(sandbox):
    path = ROOT / "deploy/knative/components/fair-sharing/crd.yaml"
    sandbox.apply(yaml.safe_load_all(path.read_text()))
    yield
    sandbox.kubectl("delete", "-f", str(path))


@pytest.mark.usefixtures("policy_crd")
def test_fair_sharing_puts_weighted_usage_before_priority(ns, steps, monkeypatch):
    queues(ns, **BY_USAGE)
    ns.workload_priority_class("high", 5)
    for name, weight in (("heavy", 10), ("idle", 1), ("weightless", 0)):
        ns.create(LOCAL_QUEUES, name, spec={"clusterQueue": "pool", "fairSharing": {"weight": weight}})
        steps.queued(name, **in_queue(name))
    steps.queued(priority="high")
    used(ns, "team", cpu="1", memory="100")
    used(ns, "heavy", cpu="20")
    assert order(ns) == ["idle", "heavy", "job"]

    weights = [{"name": "memory", "weight": "0"}]
    ns.create(POLICIES, "cluster", spec={"usageHalfLifeTimeSeconds": 60, "resourceWeights": weights})
    assert order(ns) == ["idle", "job"]

    monkeypatch.setenv("USHER_KUEUE_NAMESPACE", ns.name)
    settings = {CONFIG_FILE: "admissionFairSharing: {resourceWeights: {memory: 0.1, cpu: 0}}"}
    ns.create(CONFIG_MAPS, "kueue-manager-config", data=settings)
    assert sorted(order(ns)) == ["heavy", "idle", "job"]


def test_the_users_403_is_not_blamed_on_usher(ns, steps):
    queues(ns)
    ns.workload_priority_class("low", 1)
    steps.queued(priority="low")
    answer = explained(ns, user=tenant(ns))
    assert (answer["state"], answer["reason"]) == ("Pending", "Pending")
    assert f"get Workload {ns.name}/{ns.workload()['metadata']['name']}" in answer["unseen"]


def test_ushers_403_is_shown_to_someone_who_can_read_more(ns):
    queues(ns)
    ns.workload_priority_class("low", 1)
    Usher.forbidden(ns, "workloadpriorityclasses").notify(ns.submit(priority="low"))
    answer = explained(ns)
    assert (answer["reason"], answer["cause"]) == (
        "Waiting",
        ns.job()["metadata"]["annotations"][names.MESSAGE_ANNOTATION],
    )


def test_a_missed_admission_shows_to_a_user_who_cannot_read_what_a_start_needs(ns, kueue, steps):
    steps.queued()
    kueue.admit()
    assert explained(ns, user=tenant(ns, "workloads"))["reason"] == "AdmittedNotStarted"


def test_other_peoples_text_cannot_drive_the_terminal(ns, kueue, steps):
    steps.queued()
    kueue.explain("\x1b]0;title\x07")
    text = ask(ns, "explain", "sparkapp/job").stdout
    assert ("]0;title" in text, "\x1b" in text, "\x07" in text) == (True, False, False)


def test_only_the_workloads_of_namespaces_that_feed_the_queue_are_listed(ns, steps, monkeypatch):
    queues(ns, flavors={"any": {"nominalQuota": 1}})
    steps.queued()
    listed, list_all = [], Cluster.list

    def note(cluster, resource, namespace="", *args, **options):
        listed.append((resource, namespace))
        return list_all(cluster, resource, namespace, *args, **options)

    monkeypatch.setattr(Cluster, "list", note)
    assert explained(ns)["state"] == "Pending"
    assert (WORKLOADS, ns.name) in listed
    assert (WORKLOADS, "") not in listed

    set_status(
        ns,
        CLUSTER_QUEUES,
        "pool",
        flavorsReservation=[{"name": "any", "resources": [{"name": "cpu", "total": 1}]}],
    )
    explained(ns)
    assert (WORKLOADS, "") in listed, "quota that nobody nearby holds is looked for everywhere"
