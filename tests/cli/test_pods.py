"""`explain`, `list` and `wait` on pods. The tests play Kueue, Spark and the admission policies."""

import json

import pytest

from tests.cli.asking import ask, queues, tenant
from tests.harness.drivers import GATE, DriverPods, container, create_driver
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import SECRET
from tests.harness.steps import Steps
from usher_cli.commands.uninstall import cleanup
from usher_cli.commands.wait.outcome import Exit
from usher_cli.commands.wait.watcher import JobWatcher
from usher_cli.console.connection import Connection
from usher_cli.inspection import targets
from usher_cli.inspection.unqueued import survey
from usher_cli.sandbox import kubelet
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.resources import CONFIG_MAPS, LOCAL_QUEUES, PODS

APACHE = ApacheApplications()
OTHER_GATE = {"name": "example.com/approval"}
CLIENT_MODE = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, DriverPods()) as ns:
        yield ns


def explained(ns, target="pod/job", user=None):
    result = ask(ns, "explain", target, "-ojson", user=user)
    assert SECRET not in result.output
    return json.loads(result.stdout)


def waited(ns, *args, target="pod/job"):
    return ask(ns, "wait", target, "--timeout", "0", *args)


def notebook(ns, usher, application, *numbers, labels=None):
    labels = {"spark-role": "executor", names.MANAGED_LABEL: "true", **CLIENT_MODE, **(labels or {})}
    labels[names.SPARK_APP_LABEL] = application
    spec = {"containers": [container("executor")], "schedulingGates": [{"name": names.QUOTA_GATE}]}
    for number in numbers:
        pod = ns.create(PODS, f"{application}-exec-{number}", {"labels": labels}, spec=spec)
        assert usher.notify(pod, "add") == 204


def test_a_driver_is_explained_listed_and_waited_for_as_any_job(ns, kueue, spark, steps):
    queues(ns, reserved=3)
    steps.queued()
    steps.queued("huge", workers=9)
    ns.create(PODS, "other", {"labels": {names.QUEUE_LABEL: "team"}}, spec={"containers": [container("x")]})
    assert ask(ns, "list", "-oname").stdout.split() == ["pod/huge", "pod/job"]
    assert sorted(targets._names(ns.admin, ns.name, [DRIVER_POD])) == ["huge", "job"]
    for target, reason in (("po/job", "WaitingForQuota"), ("Pods/huge", "NeverFits")):
        answer = explained(ns, target)
        assert (answer["reason"], "submit the job again" in answer["remedy"]) == (reason, True)
    assert waited(ns, "--for", "started").exit_code == Exit.TIMEOUT

    kueue.admit()
    steps.reconcile()
    selector = f"{names.OWNER_LABEL}={ns.job()['metadata']['labels'][names.OWNER_LABEL]}"
    assert selector in explained(ns)["remedy"]
    assert waited(ns, "--for", "started").exit_code == 0
    spark.enter("job", "Succeeded")
    assert (waited(ns).exit_code, explained(ns)["cause"]) == (0, "It succeeded.")


def test_a_drivers_config_map_is_never_read(ns):
    ns.submit()
    user = tenant(ns, "workloads", "configmaps")
    mark = ns.sandbox.audit_mark()
    assert explained(ns, user=user)["reason"] == "UsherBehind"
    asked = [request.uri for request in ns.sandbox.requests(user, mark)]
    assert asked != []
    assert [uri for uri in asked if "configmaps" in uri] == []


def test_settings_that_usher_cannot_use_end_a_wait_at_once(ns, steps):
    create_driver(ns)
    ns.create(CONFIG_MAPS, "job-conf", data={"other": SECRET})
    steps.reconcile()
    assert (waited(ns).exit_code, explained(ns)["reason"]) == (4, "SchedulingFailure")


def test_an_eviction_ends_a_wait_whatever_spark_exits_with(ns, operator, steps):
    steps.running()
    kubelet.bind(ns.admin, ns.ref(), "node")
    steps.evict("job")
    assert "evicted" in explained(ns)["cause"]
    operator.set_phase(ns.job(), "Succeeded")
    result = waited(ns)
    assert (result.exit_code, "Preempted" in result.stdout) == (Exit.DELETED, True)
    kubelet.remove(ns.admin, ns.ref())
    assert "kubectl get events" in ask(ns, "explain", "pod/job").stderr


def test_the_cause_outlasts_the_workload(ns, steps):
    steps.running()
    connection = Connection(ns.sandbox.kubeconfig, None, ns.name)
    watcher = JobWatcher(connection, "finished", 60, lambda _: ns.pod("job") and steps.evict("job"))
    outcome = watcher.wait("pod", "job")[1]
    assert (ns.workloads(), outcome.exit, "Deleted, because" in outcome.text) == ([], Exit.DELETED, True)


def test_an_application_leads_to_its_queued_driver(ns, kueue, steps):
    queues(ns, reserved=3)
    applications = Namespace(ns.sandbox, APACHE, name=ns.name)
    applications_steps = Steps.of(applications)
    applications.submit("app", labels={names.QUEUE_LABEL: None}, suspended=False)
    applications_steps.operator.report("running", "app")
    assert explained(ns, "sparkapp/app")["reason"] == "NotQueued"
    assert explained(ns, "sparkapp/app", user=tenant(applications, "workloads"))["unseen"] == []

    steps.queued(labels={APACHE.kind.pod_label: "app"})
    answer = explained(ns, "sparkapp/app")
    assert (answer["name"], answer["driver"], answer["reason"]) == ("app", "job", "WaitingForQuota")
    assert waited(ns, "--for", "started", target="sparkapp/app").exit_code == Exit.TIMEOUT
    kueue.admit()
    steps.reconcile()
    assert waited(ns, "--for", "started", target="sparkapp/app").exit_code == 0
    ns.admin.delete(applications.ref("app"), None)


def test_an_executor_says_what_it_has_or_waits_for(ns, usher, spark, steps):
    queues(ns, reserved=4)
    steps.running(workers=1)
    placed, extra = spark.request(2)
    spark.enter(placed, "Running")
    assert "a place in its job's guarantee" in explained(ns, f"pod/{placed}")["cause"]
    answer = explained(ns, f"pod/{extra}")
    assert (answer["reason"], "executor of Pod job" in answer["cause"]) == ("WaitingForQuota", True)
    assert "quota" in answer["evidence"]
    assert "may not list Workloads" in explained(ns, f"pod/{extra}", user=tenant(ns))["cause"]
    steps.admit(extra)
    assert "a place in a block" in explained(ns, f"pod/{extra}")["cause"]
    notebook(ns, usher, "late", 1, labels={names.PRIORITY_CLASS_LABEL: "no-such-class"})
    assert explained(ns, "pod/late-exec-1")["reason"] == "WorkloadPriorityClassNotFound"


def test_client_mode_executors_are_grouped_by_application(ns, usher, steps):
    queues(ns, reserved=4)
    for name, value in (("first", 20), ("second", 10)):
        ns.workload_priority_class(name, value)
    notebook(ns, usher, "ann", *range(1, 7), labels={names.PRIORITY_CLASS_LABEL: "first"})
    notebook(ns, usher, "bob", 1, labels={names.PRIORITY_CLASS_LABEL: "second"})
    steps.admit("ann-exec-1", usage={"executor": {"cpu": "4"}})
    steps.queued()
    ann, bob, _ = json.loads(ask(ns, "list", "-ojson").stdout)["items"]
    assert (ann["name"], ann["application"], ann["state"], bob["state"]) == (
        "ann-exec-5",
        "ann",
        "Running",
        "Pending",
    )
    assert (ann["executors"]["extra"], ann["executors"]["waiting"], ann["charge"]["cpu"]) == (4, 2, "4")
    assert (ann["reason"], bob["reason"], "in client mode" in ann["message"]) == ("Running", "Pending", True)
    assert "pod/ann-exec-5" in ask(ns, "list").stdout
    assert (
        ask(ns, "list", "-oname", "-l", f"{names.PRIORITY_CLASS_LABEL}=second").stdout == "pod/bob-exec-1\n"
    )
    notebook(ns, usher, "cat", 1, labels={names.PRIORITY_CLASS_LABEL: "second"})
    order = [row["job"].replace(ns.name, "ns") for row in explained(ns)["evidence"]["order"]["rows"]]
    assert [order[0], *sorted(order[1:])] == [
        "2 client-mode executors of ns/ann",
        "1 client-mode executor of ns/bob",
        "1 client-mode executor of ns/cat",
        "Pod ns/job",
    ]
    answer = explained(ns, "pod/ann-exec-5")
    assert (answer["reason"], answer["share"]["holds"]["cpu"]) == ("WaitingForQuota", "4")


def test_every_executor_in_a_block_counts_as_queued_and_outlives_an_uninstall(ns, usher, steps):
    ns.create(LOCAL_QUEUES, names.DEFAULT_QUEUE, spec={"clusterQueue": "pool"})
    notebook(ns, usher, "ann", 1, 2, 3)
    steps.admit("ann-exec-1")
    [block] = ns.blocks()
    assert (len(block.slots), survey(ns.admin, [], ns.name).found) == (3, [])
    cleanup.remove_workload(ns.admin, block.workload.ref)
    for name in block.slots.holders:
        assert usher.notify(ns.pod(name)) == 204
    assert [each.executors for each in survey(ns.admin, [], ns.name).found] == [3]


@pytest.mark.parametrize("queued", ["driver", "executor in client mode"])
def test_list_speaks_of_pods_that_it_may_not_list_only_if_one_is_queued(ns, steps, queued):
    applications = Namespace(ns.sandbox, APACHE, name=ns.name)
    user = tenant(applications, "workloads")
    assert "pods" not in ask(ns, "list", user=user).stderr
    assert ask(ns, "list", "pods", user=user).exit_code == 1
    (steps.queued if queued == "driver" else steps.spark.request_in_client_mode)()
    assert "pods" in ask(ns, "list", user=user).stderr


def test_any_other_pod_says_why_it_is_not_queued(ns):
    cases = {
        "neither a Spark driver": {names.QUEUE_LABEL: "team"},
        "Kueue's own pod integration": {"spark-role": "driver", "kueue.x-k8s.io/managed": "true"},
        "a pod of sparkapplication.spark.apache.org/app": {APACHE.kind.pod_label: "app"},
        "no admission policy gated it": {"spark-role": "driver", names.QUEUE_LABEL: "team"},
        "executor that was created with no queue": {"spark-role": "executor"},
    }
    for number, (cause, labels) in enumerate(cases.items()):
        ns.create(PODS, f"p{number}", {"labels": labels}, spec={"containers": [container("x")]})
        answer = explained(ns, f"pod/p{number}")
        assert (answer["reason"], cause in answer["cause"]) == ("NotQueued", True), answer


def test_another_controllers_gate_on_a_driver_is_named(ns, kueue, steps):
    queues(ns, reserved=3)
    steps.queued(schedulingGates=[GATE, OTHER_GATE])
    answer = explained(ns)
    assert answer["reason"] == "WaitingForQuota"
    assert OTHER_GATE["name"] in answer["evidence"]["warnings"]["notes"][0]
    kueue.admit()
    steps.reconcile()
    for user in (None, tenant(ns, verbs=["get"])):
        answer = explained(ns, user=user)
        assert (answer["reason"], OTHER_GATE["name"] in answer["cause"]) == ("SchedulingGated", True)
    ns.admin.patch(ns.ref(), {"spec": {"schedulingGates": None}}, None)
    assert explained(ns)["reason"] == "PodsNotReady"


def test_a_driver_that_can_never_fit_ends_a_wait(ns, steps):
    queues(ns)
    steps.queued(workers=9)
    assert waited(ns).exit_code == Exit.NEVER_ADMITTED
