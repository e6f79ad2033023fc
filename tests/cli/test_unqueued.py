"""What runs unqueued, on a real API server. The tests play the operators, Spark and Kueue's webhook."""

import json

import pytest

from tests.cli.asking import ask, tenant
from tests.harness.drivers import container
from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications
from usher_cli.inspection.unqueued import survey
from usher_core.kinds import BUILT_IN
from usher_core.model import names
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, PODS, Ref

UNLABELLED = {names.QUEUE_LABEL: None}
USHERS = {names.MANAGED_LABEL: "true"}
KUEUES = {"kueue.x-k8s.io/managed": "true"}


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def pod(world, name, role, labels=None, gates=(), **metadata):
    metadata = {"labels": {"spark-role": role, **(labels or {})}, **metadata}
    spec = {"containers": [container(role)], "schedulingGates": [{"name": gate} for gate in gates]}
    return world.create(PODS, name, metadata, spec=spec)


def default_queue(world):
    world.create(LOCAL_QUEUES, "default", spec={"clusterQueue": "pool"})


def label_namespace(world, labels):
    world.admin.patch(Ref(NAMESPACES, "", world.namespace), {"metadata": {"labels": labels}}, None)


def unqueued(world, *args, user=None):
    listed = json.loads(ask(world, "list", "-ojson", *args, user=user).stdout)
    return {each["name"]: each for each in listed.get("unqueued", ()) if each["namespace"] == world.namespace}


def test_each_application_that_runs_outside_quota_is_found_once(world):
    of = world.kind.pod_label
    for name in ("plain", "by-its-driver", "by-kueue", "ended"):
        world.submit(name, labels={**UNLABELLED, "team": name}, suspended=False)
    world.operator.report("succeeded", "ended")
    world.submit("labelled")
    pod(world, "plain-driver", "driver", {of: "plain"})
    as_job = {of: "by-its-driver", names.QUEUED_AS_LABEL: "driver", **USHERS}
    pod(world, "queued-driver", "driver", as_job, gates=[names.QUOTA_GATE])
    pod(world, "kueues-step", "other", {of: "by-kueue", **KUEUES})
    pod(world, "kueues-driver", "driver", KUEUES)
    pod(world, "labelled-driver", "driver", {of: "labelled"})
    pod(world, "pretender", "driver", {of: "no-such-job"})
    pod(world, "submitted", "driver", {"spark-app-selector": "spark-1"})
    pod(world, "submitted-exec-1", "executor", {"spark-app-selector": "spark-1"})
    for name in ("notebook-exec-9", "notebook-exec-10", "over-exec-1"):
        pod(world, name, "executor")
    world.admin.patch(
        Ref(PODS, world.namespace, "over-exec-1"), {"status": {"phase": "Failed"}}, None, "status"
    )
    assert unqueued(world) == {}

    default_queue(world)
    found = unqueued(world)
    assert list(found) == ["notebook-exec-9", "plain", "pretender", "submitted"]
    assert (found["notebook-exec-9"]["application"], found["notebook-exec-9"]["pods"]) == ("notebook", 2)
    assert unqueued(world, "-A") == found
    assert list(unqueued(world, "sparkapp")) == list(unqueued(world, "-l", "team")) == ["plain"]
    rows = [line.split()[:2] for line in ask(world, "list").stdout.splitlines()]
    assert ["sparkapplication/plain", "Unqueued"] in rows
    assert "plain" not in ask(world, "list", "-oname").stdout


def test_ushers_marks_count_only_on_a_pod_that_has_quota(any_sandbox):
    with ElasticWorld(any_sandbox, ApacheApplications()) as world:
        default_queue(world)
        world.with_driver()
        placed, _ = world.running_executors(2)
        world.request()
        world.submit("waits")
        of, annotations = world.kind.pod_label, world.pod(placed)["metadata"]["annotations"]
        pod(world, "earlier-release", "driver", {of: "job"}, annotations=annotations)
        assert unqueued(world) == {}

        pod(world, "plain", "other", USHERS)
        pod(world, "annotated", "driver", annotations=annotations)
        pod(world, "of-a-waiting-job", "driver", {of: "waits", **USHERS})
        pod(
            world, "copy-exec-1", "executor", world.pod(placed)["metadata"]["labels"], annotations=annotations
        )
        assert list(unqueued(world)) == ["annotated", "copy-exec-1", "of-a-waiting-job", "plain"]


def test_where_pods_are_held_an_application_counts_only_with_a_driver_outside_quota(world):
    label_namespace(world, {names.QUEUEING_LABEL: "required", names.HOLD_LABEL: "pods"})
    for name in ("new", "old"):
        world.submit(name, labels=UNLABELLED, suspended=False)
    pod(world, "old-driver", "driver", {world.kind.pod_label: "old"})
    assert list(unqueued(world)) == ["old"]


def test_it_claims_less_without_a_right_and_asks_no_more_for_more_jobs(world):
    default_queue(world)
    world.submit("a", labels=UNLABELLED, suspended=False)
    user = tenant(world, "localqueues")
    assert [each["certain"] for each in unqueued(world, user=user).values()] == [False]
    assert "pods" not in ask(world, "list", user=user).stderr

    def requests():
        made = []
        world.admin.on_request = made.append
        survey(world.admin, BUILT_IN, world.namespace)
        world.admin.on_request = lambda _: None
        return [request.path for request in made]

    few = requests()
    for name in "bcd":
        world.submit(name, labels=UNLABELLED, suspended=False)
        pod(world, f"{name}-driver", "driver", {world.kind.pod_label: name})
    assert requests() == few != []


def test_the_reason_is_a_code(world):
    default_queue(world)
    world.submit(labels=UNLABELLED, suspended=False)
    entry = unqueued(world)["job"]
    assert (entry["reason"], entry["message"]) == ("NotQueued", "It has no queue label.")
