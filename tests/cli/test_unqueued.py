"""What runs unqueued, on a real API server. The tests play the operators, Spark and Kueue's webhook."""

import json

import pytest

from tests.cli.asking import ask, tenant
from tests.harness.drivers import container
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


def pod(ns, name, role, labels=None, gates=(), **metadata):
    metadata = {"labels": {"spark-role": role, **(labels or {})}, **metadata}
    spec = {"containers": [container(role)], "schedulingGates": [{"name": gate} for gate in gates]}
    return ns.create(PODS, name, metadata, spec=spec)


def default_queue(ns):
    ns.create(LOCAL_QUEUES, "default", spec={"clusterQueue": "pool"})


def label_namespace(ns, labels):
    ns.admin.patch(Ref(NAMESPACES, "", ns.name), {"metadata": {"labels": labels}}, None)


def unqueued(ns, *args, user=None):
    listed = json.loads(ask(ns, "list", "-ojson", *args, user=user).stdout)
    return {each["name"]: each for each in listed.get("unqueued", ()) if each["namespace"] == ns.name}


def test_each_application_that_runs_outside_quota_is_found_once(ns, operator):
    of = ns.kind.pod_label
    for name in ("plain", "by-its-driver", "by-kueue", "ended"):
        ns.submit(name, labels={**UNLABELLED, "team": name}, suspended=False)
    operator.report("succeeded", "ended")
    ns.submit("labelled")
    pod(ns, "plain-driver", "driver", {of: "plain"})
    as_job = {of: "by-its-driver", names.QUEUED_AS_LABEL: "driver", **USHERS}
    pod(ns, "queued-driver", "driver", as_job, gates=[names.QUOTA_GATE])
    pod(ns, "kueues-step", "other", {of: "by-kueue", **KUEUES})
    pod(ns, "kueues-driver", "driver", KUEUES)
    pod(ns, "labelled-driver", "driver", {of: "labelled"})
    pod(ns, "pretender", "driver", {of: "no-such-job"})
    pod(ns, "submitted", "driver", {"spark-app-selector": "spark-1"})
    pod(ns, "submitted-exec-1", "executor", {"spark-app-selector": "spark-1"})
    for name in ("notebook-exec-9", "notebook-exec-10", "over-exec-1"):
        pod(ns, name, "executor")
    ns.admin.patch(Ref(PODS, ns.name, "over-exec-1"), {"status": {"phase": "Failed"}}, None, "status")
    assert unqueued(ns) == {}

    default_queue(ns)
    found = unqueued(ns)
    assert list(found) == ["notebook-exec-9", "plain", "pretender", "submitted"]
    assert (found["notebook-exec-9"]["application"], found["notebook-exec-9"]["pods"]) == ("notebook", 2)
    assert unqueued(ns, "-A") == found
    assert list(unqueued(ns, "sparkapp")) == list(unqueued(ns, "-l", "team")) == ["plain"]
    rows = [line.split()[:2] for line in ask(ns, "list").stdout.splitlines()]
    assert ["sparkapplication/plain", "Unqueued"] in rows
    assert "plain" not in ask(ns, "list", "-oname").stdout


def test_ushers_marks_count_only_on_a_pod_that_has_quota(ns, spark, steps):
    default_queue(ns)
    steps.with_driver()
    placed, _ = steps.running_executors(2)
    spark.request()
    ns.submit("waits")
    of, annotations = ns.kind.pod_label, ns.pod(placed)["metadata"]["annotations"]
    pod(ns, "earlier-release", "driver", {of: "job"}, annotations=annotations)
    assert unqueued(ns) == {}

    pod(ns, "plain", "other", USHERS)
    pod(ns, "annotated", "driver", annotations=annotations)
    pod(ns, "of-a-waiting-job", "driver", {of: "waits", **USHERS})
    pod(ns, "copy-exec-1", "executor", ns.pod(placed)["metadata"]["labels"], annotations=annotations)
    assert list(unqueued(ns)) == ["annotated", "copy-exec-1", "of-a-waiting-job", "plain"]


def test_where_pods_are_held_an_application_counts_only_with_a_driver_outside_quota(ns):
    label_namespace(ns, {names.QUEUEING_LABEL: "required", names.HOLD_LABEL: "pods"})
    for name in ("new", "old"):
        ns.submit(name, labels=UNLABELLED, suspended=False)
    pod(ns, "old-driver", "driver", {ns.kind.pod_label: "old"})
    assert list(unqueued(ns)) == ["old"]


def test_it_claims_less_without_a_right_and_asks_no_more_for_more_jobs(ns):
    default_queue(ns)
    ns.submit("a", labels=UNLABELLED, suspended=False)
    user = tenant(ns, "localqueues")
    assert [each["certain"] for each in unqueued(ns, user=user).values()] == [False]
    assert "pods" not in ask(ns, "list", user=user).stderr

    def requests():
        made = []
        ns.admin.on_request = made.append
        survey(ns.admin, BUILT_IN, ns.name)
        ns.admin.on_request = lambda _: None
        return [request.path for request in made]

    few = requests()
    for name in "bcd":
        ns.submit(name, labels=UNLABELLED, suspended=False)
        pod(ns, f"{name}-driver", "driver", {ns.kind.pod_label: name})
    assert requests() == few != []


def test_the_reason_is_a_code(ns):
    default_queue(ns)
    ns.submit(labels=UNLABELLED, suspended=False)
    entry = unqueued(ns)["job"]
    assert (entry["reason"], entry["message"]) == ("NotQueued", "It has no queue label.")
