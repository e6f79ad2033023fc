"""`explain`, `list` and `wait` on pods. The tests play Kueue, Spark and the admission policies."""

import json

import pytest

from tests.cli.asking import ask, queues, tenant
from tests.harness.drivers import GATE, DriverWorld, container
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import SECRET
from tests.harness.world import World
from usher_cli.commands.wait.outcome import Exit
from usher_cli.commands.wait.watcher import JobWatcher
from usher_cli.console.connection import Connection
from usher_cli.inspection import targets
from usher_cli.sandbox import kubelet
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.resources import CONFIG_MAPS, PODS

APACHE = ApacheApplications()
OTHER_GATE = {"name": "example.com/approval"}
CLIENT_MODE = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}


@pytest.fixture
def world(sandbox):
    with DriverWorld(sandbox) as world:
        yield world


def explained(world, target="pod/job", user=None):
    result = ask(world, "explain", target, "-ojson", user=user)
    assert SECRET not in result.output
    return json.loads(result.stdout)


def waited(world, *args, target="pod/job"):
    return ask(world, "wait", target, "--timeout", "0", *args)


def notebook(world, application, *numbers, labels=None):
    labels = {"spark-role": "executor", names.MANAGED_LABEL: "true", **CLIENT_MODE, **(labels or {})}
    spec = {"containers": [container("executor")], "schedulingGates": [{"name": names.QUOTA_GATE}]}
    for number in numbers:
        pod = world.create(PODS, f"{application}-exec-{number}", {"labels": labels}, spec=spec)
        assert world.usher.notify(pod, "add") == 204


def test_a_driver_is_explained_listed_and_waited_for_as_any_job(world):
    queues(world, reserved=3)
    world.queued()
    world.queued("huge", workers=9)
    world.create(
        PODS, "other", {"labels": {names.QUEUE_LABEL: "team"}}, spec={"containers": [container("x")]}
    )
    assert ask(world, "list", "-oname").stdout.split() == ["pod/huge", "pod/job"]
    assert sorted(targets._names(world.admin, world.namespace, [DRIVER_POD])) == ["huge", "job"]
    for target, reason in (("po/job", "WaitingForQuota"), ("Pods/huge", "NeverFits")):
        answer = explained(world, target)
        assert (answer["reason"], "submit the job again" in answer["remedy"]) == (reason, True)
    assert waited(world, "--for", "started").exit_code == Exit.TIMEOUT

    world.kueue.admit()
    world.reconcile()
    selector = f"{names.OWNER_LABEL}={world.job()['metadata']['labels'][names.OWNER_LABEL]}"
    assert selector in explained(world)["remedy"]
    assert waited(world, "--for", "started").exit_code == 0
    world.enter("job", "Succeeded")
    assert (waited(world).exit_code, explained(world)["cause"]) == (0, "It succeeded.")


def test_a_drivers_config_map_is_never_read(world):
    world.submit()
    user = tenant(world, "workloads", "configmaps")
    mark = world.sandbox.audit_mark()
    assert explained(world, user=user)["reason"] == "UsherBehind"
    asked = [request.uri for request in world.sandbox.requests(user, mark)]
    assert asked != []
    assert [uri for uri in asked if "configmaps" in uri] == []


def test_settings_that_usher_cannot_use_end_a_wait_at_once(world):
    world.create_driver()
    world.create(CONFIG_MAPS, "job-conf", data={"other": SECRET})
    world.reconcile()
    assert (waited(world).exit_code, explained(world)["reason"]) == (4, "SchedulingFailure")


def test_an_eviction_ends_a_wait_whatever_spark_exits_with(world):
    world.running()
    kubelet.bind(world.admin, world.ref(), "node")
    world.evict("job")
    assert "evicted" in explained(world)["cause"]
    world.operator.set_phase(world.job(), "Succeeded")
    result = waited(world)
    assert (result.exit_code, "Preempted" in result.stdout) == (Exit.DELETED, True)
    kubelet.remove(world.admin, world.ref())
    assert "kubectl get events" in ask(world, "explain", "pod/job").stderr


def test_the_cause_outlasts_the_workload(world):
    world.running()
    connection = Connection(world.sandbox.kubeconfig, None, world.namespace)
    watcher = JobWatcher(connection, "finished", 60, lambda _: world.pod("job") and world.evict("job"))
    outcome = watcher.wait("pod", "job")[1]
    assert (world.workloads(), outcome.exit, "Deleted, because" in outcome.text) == ([], Exit.DELETED, True)


def test_an_application_leads_to_its_queued_driver(world):
    queues(world, reserved=3)
    applications = World(world.sandbox, APACHE)
    applications.namespace = world.namespace
    applications.submit("app", labels={names.QUEUE_LABEL: None}, suspended=False)
    applications.operator.report("running", "app")
    assert explained(world, "sparkapp/app")["reason"] == "NotQueued"
    assert explained(world, "sparkapp/app", user=tenant(applications, "workloads"))["unseen"] == []

    world.queued(labels={APACHE.kind.pod_label: "app"})
    answer = explained(world, "sparkapp/app")
    assert (answer["name"], answer["driver"], answer["reason"]) == ("app", "job", "WaitingForQuota")
    assert waited(world, "--for", "started", target="sparkapp/app").exit_code == Exit.TIMEOUT
    world.kueue.admit()
    world.reconcile()
    assert waited(world, "--for", "started", target="sparkapp/app").exit_code == 0
    world.admin.delete(applications.ref("app"), None)


def test_an_executor_says_what_it_has_or_waits_for(world):
    queues(world, reserved=4)
    world.running(workers=1)
    placed, extra = world.request(2)
    world.enter(placed, "Running")
    assert "a place in its job's guarantee" in explained(world, f"pod/{placed}")["cause"]
    answer = explained(world, f"pod/{extra}")
    assert (answer["reason"], "executor of Pod job" in answer["cause"]) == ("WaitingForQuota", True)
    assert "quota" in answer["evidence"]
    assert "may not read" in explained(world, f"pod/{extra}", user=tenant(world))["cause"]
    world.admit(extra)
    assert "quota of its own" in explained(world, f"pod/{extra}")["cause"]
    notebook(world, "late", 1, labels={names.PRIORITY_CLASS_LABEL: "no-such-class"})
    assert explained(world, "pod/late-exec-1")["reason"] == "WorkloadPriorityClassNotFound"


def test_client_mode_executors_are_grouped_by_application(world):
    queues(world, reserved=4)
    for name, value in (("first", 20), ("second", 10)):
        world.workload_priority_class(name, value)
    notebook(world, "ann", 1, 2, 3, labels={names.PRIORITY_CLASS_LABEL: "first"})
    notebook(world, "bob", 1, labels={names.PRIORITY_CLASS_LABEL: "second"})
    world.admit("ann-exec-1")
    world.queued()
    ann, bob, _ = json.loads(ask(world, "list", "-ojson").stdout)["items"]
    assert (ann["name"], ann["application"], ann["state"], bob["state"]) == (
        "ann-exec-2",
        "ann",
        "Running",
        "Pending",
    )
    assert (ann["executors"]["extra"], ann["executors"]["waiting"], ann["charge"]["cpu"]) == (1, 2, "1")
    assert (ann["reason"], bob["reason"], "in client mode" in ann["message"]) == ("Running", "Pending", True)
    assert "pod/ann-exec-2" in ask(world, "list").stdout
    assert (
        ask(world, "list", "-oname", "-l", f"{names.PRIORITY_CLASS_LABEL}=second").stdout
        == "pod/bob-exec-1\n"
    )
    notebook(world, "cat", 1, labels={names.PRIORITY_CLASS_LABEL: "second"})
    order = [
        row["job"].replace(world.namespace, "ns") for row in explained(world)["evidence"]["order"]["rows"]
    ]
    assert [order[0], *sorted(order[1:])] == [
        "2 client-mode executors of ns/ann",
        "1 client-mode executor of ns/bob",
        "1 client-mode executor of ns/cat",
        "Pod ns/job",
    ]
    assert explained(world, "pod/ann-exec-2")["reason"] == "WaitingForQuota"


def test_list_speaks_of_pods_that_it_may_not_list_only_if_one_is_queued(world):
    applications = World(world.sandbox, APACHE)
    applications.namespace = world.namespace
    user = tenant(applications, "workloads")
    assert "pods" not in ask(world, "list", user=user).stderr
    assert ask(world, "list", "pods", user=user).exit_code == 1
    world.queued()
    assert "pods" in ask(world, "list", user=user).stderr


def test_any_other_pod_says_why_it_is_not_queued(world):
    cases = {
        "neither a Spark driver": {names.QUEUE_LABEL: "team"},
        "Kueue's own pod integration": {"spark-role": "driver", "kueue.x-k8s.io/managed": "true"},
        "a pod of sparkapplication.spark.apache.org/app": {APACHE.kind.pod_label: "app"},
        "no admission policy gated it": {"spark-role": "driver", names.QUEUE_LABEL: "team"},
        "executor that was created with no queue": {"spark-role": "executor"},
    }
    for number, (cause, labels) in enumerate(cases.items()):
        world.create(PODS, f"p{number}", {"labels": labels}, spec={"containers": [container("x")]})
        answer = explained(world, f"pod/p{number}")
        assert (answer["reason"], cause in answer["cause"]) == ("NotQueued", True), answer


def test_another_controllers_gate_on_a_driver_is_named(world):
    queues(world, reserved=3)
    world.queued(schedulingGates=[GATE, OTHER_GATE])
    answer = explained(world)
    assert answer["reason"] == "WaitingForQuota"
    assert OTHER_GATE["name"] in answer["evidence"]["warnings"]["notes"][0]
    world.kueue.admit()
    world.reconcile()
    for user in (None, tenant(world, verbs=["get"])):
        answer = explained(world, user=user)
        assert (answer["reason"], OTHER_GATE["name"] in answer["cause"]) == ("SchedulingGated", True)
    world.admin.patch(world.ref(), {"spec": {"schedulingGates": None}}, None)
    assert explained(world)["reason"] == "PodsNotReady"


def test_a_driver_that_can_never_fit_ends_a_wait(world):
    queues(world)
    world.queued(workers=9)
    assert waited(world).exit_code == Exit.NEVER_ADMITTED
