"""`usher list` on a real API server. Kueue is scripted."""

import json
import re
from datetime import timedelta

import pytest

from tests.cli.asking import ask, explained, golden, queues, tenant
from tests.cli.test_pods import notebook
from tests.harness.drivers import DriverPods
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.commands.list.listing import age
from usher_core.model import names
from usher_core.model.workload import Workload


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def items(result):
    return json.loads(result.stdout)["items"]


def runs(ns):
    """By name. Of each time, only whether it is known."""
    return {
        item["name"]: (item["clusterQueue"], item["flavors"], bool(item["started"]), bool(item["ended"]))
        for item in items(ask(ns, "list", "-ojson"))
    }


def test_wording_of_the_table(ns, steps):
    ns.workload_priority_class("low", 10)
    steps.queued("queued", priority="low")
    steps.started("started")
    ns.submit("unseen", annotations={names.REQUESTS_ANNOTATION: "[not a charge"})
    ns.submit("unqueued", labels={names.QUEUE_LABEL: None})
    assert re.sub(r" \d+s +", " 0s    ", ask(ns, "list").stdout) == golden("list")


def test_wide_keeps_the_whole_reason(ns):
    reason = "because " * 30 + "of this"
    ns.submit(annotations={names.MESSAGE_ANNOTATION: reason})
    assert reason not in ask(ns, "list").stdout
    assert reason in ask(ns, "list", "-o", "wide").stdout


def test_a_job_that_is_too_large_is_told_from_one_that_waits(ns, kueue, steps):
    endings = {
        "waits": "unused quota for cpu in flavor default, 2 more needed",
        "large": "quota for cpu in flavor default, previously considered podsets requests (1) + "
        "current podset request (40) > maximum capacity (8)",
    }
    for name, ending in endings.items():
        steps.queued(name, annotations={"kueue-usher.dev/misspelt": "which adds a notice"})
        kueue.explain(f"couldn't assign flavors to pod set executor: insufficient {ending}", name)
        steps.reconcile(name)
    large, waits = ask(ns, "list").stdout.splitlines()[1:]
    assert large.endswith("requests (1) + current podset request (40) > maximum capacity (8).")
    assert waits.endswith("insufficient unused quota for cpu in flavor default, 2 more needed.")


def test_the_reason_is_the_code_that_explain_gives_and_the_message_its_sentence(ns, steps):
    queues(ns)
    steps.queued("queued")
    steps.running("running")
    steps.queued("deactivated")
    ns.edit_workload({"spec": {"active": False}}, "deactivated")
    ns.submit("classless", priority="no-such-class")
    ns.submit("unsizable", spec={"sparkConf": {"spark.executor.memory": "lots"}})
    for name in ("running", "deactivated", "classless", "unsizable"):
        steps.reconcile(name)
    ns.submit("forged", labels={names.STATE_LABEL: "Anything"})
    listed = {item["name"]: item for item in items(ask(ns, "list", "-ojson"))}
    codes = {
        "queued": "Pending",
        "running": "Running",
        "deactivated": "Deactivated",
        "classless": "WorkloadPriorityClassNotFound",
        "unsizable": "SchedulingFailure",
    }
    assert {name: item["reason"] for name, item in listed.items()} == codes | {"forged": "UsherBehind"}
    assert {name: explained(ns, name)["reason"] for name in codes} == codes
    assert [listed[name]["message"] for name in codes] == [*map(ns.message, codes)]


def test_a_listed_name_can_be_explained(ns, steps):
    steps.queued()
    name = ask(ns, "list", "-o", "name").stdout.strip()
    assert name == "sparkapplication.spark.apache.org/job"
    assert ask(ns, "explain", name).exit_code == 0


def test_namespaces_and_selectors_narrow_it(ns, steps):
    steps.queued("here", labels={"test": ns.name})
    with Namespace(ns.sandbox, ns.jobs) as neighbour:
        neighbour_steps = Steps.of(neighbour)
        neighbour_steps.queued("there", labels={"test": ns.name})
        neighbour_steps.queued("unlabelled")
        assert [item["name"] for item in items(ask(ns, "list", "-ojson"))] == ["here"]
        everywhere = items(ask(ns, "list", "-A", "-ojson", "-l", f"test={ns.name}"))
        assert sorted(item["name"] for item in everywhere) == ["here", "there"]


def test_a_tenant_gets_what_they_may_list_and_is_told_the_rest(ns, steps):
    steps.queued()
    result = ask(ns, "list", "-ojson", user=tenant(ns))
    assert [(item["state"], item["priority"]) for item in items(result)] == [("Pending", None)]
    assert "workloads.kueue.x-k8s.io" in result.stderr
    assert "localqueues.kueue.x-k8s.io" in result.stderr
    assert [items(result)[0][key] for key in ("clusterQueue", "flavors", "started", "ended")] == [None] * 4
    assert "sparkclusters.spark.apache.org" in result.stderr


def test_data_says_where_and_when_a_job_runs(ns, kueue, operator, steps):
    queues(ns)
    ns.flavor(spot := f"{ns.name}-spot")
    ns.submit("misspelt", labels={names.QUEUE_LABEL: "teem"})
    ns.submit("outside", suspended=False)
    steps.queued()
    nothing = (None, None, False, False)
    assert runs(ns) == {"job": ("pool", None, False, False), "misspelt": nothing, "outside": nothing}

    def after(move, *args, **options):
        move(*args, **options)
        steps.reconcile()
        return runs(ns)["job"]

    kueue.admit(flavors={"driver": spot, "executor": spot}, ago=60)
    assert runs(ns)["job"] == ("shared", [spot], False, False)
    steps.reconcile()
    assert after(operator.run) == ("shared", [spot], True, False)
    assert after(kueue.evict) == ("shared", [spot], True, False)
    assert after(operator.stop) == ("pool", None, False, False)
    assert after(kueue.admit) == ("shared", [], True, False)
    assert after(operator.report, "succeeded") == ("shared", [], True, True)


def test_a_start_that_was_only_recorded_is_no_start_and_its_failure_no_end(ns, kueue, steps):
    steps.started()
    record = ns.workload()["metadata"]["annotations"][names.PLACEMENT_ANNOTATION]
    steps.queued("other")
    kueue.admit("other")
    admitted = Workload.model_validate(ns.workload("other"))
    own = {"admission": admitted.admission_key, "reservedAt": admitted.reserved_at.isoformat()}
    annotations = {names.PLACEMENT_ANNOTATION: json.dumps(json.loads(record) | own)}
    ns.edit_workload({"metadata": {"annotations": annotations}}, "other")
    kueue.write("other", [("Finished", True, "FailedToStart")])
    assert runs(ns)["other"] == ("shared", [], False, False)


def test_a_start_under_an_earlier_admission_does_not_count(ns, kueue, steps):
    steps.started()
    kueue.admit(ago=30)
    assert runs(ns)["job"] == ("shared", [], False, False)


def test_executors_in_client_mode_have_started_once_one_has(sandbox):
    with Namespace(sandbox, DriverPods()) as ns:
        steps = Steps.of(ns)
        queues(ns)
        notebook(ns, steps.usher, "ann", *range(1, 6))
        notebook(ns, steps.usher, "bob", 1)
        steps.admit("ann-exec-1", usage={"executor": {"cpu": "4"}})
        assert runs(ns) == {
            "ann-exec-5": ("shared", [], True, False),
            "bob-exec-1": ("pool", None, False, False),
        }
        ann, bob = items(ask(ns, "list", "-ojson"))
        assert (ann["holds"], bob["holds"]) == ({"cpu": "4"}, {})
        assert json.loads(ask(ns, "explain", "pod/ann-exec-1", "-ojson").stdout)["holds"] == ann["holds"]


def test_an_empty_list_is_never_a_guess(ns):
    empty, refused = ask(ns, "list"), ask(ns, "list", user="nobody")
    assert (empty.exit_code, empty.stdout, ns.name in empty.stderr) == (0, "", True)
    assert (refused.exit_code, refused.stdout) == (1, "")


def test_more_jobs_cost_no_more_requests(ns, steps):
    user = tenant(ns, "workloads", "localqueues")
    steps.queued()

    def requests():
        mark = ns.sandbox.audit_mark()
        ask(ns, "list", "-ojson", user=user)
        return [request.uri for request in ns.sandbox.requests(user, mark)]

    few = requests()
    for name in "abc":
        steps.queued(name)
    assert requests() == few != []


@pytest.mark.parametrize(("seconds", "text"), [(-5, "0s"), (119, "119s"), (7200, "2h"), (300_000, "3d")])
def test_age(seconds, text):
    assert age(timedelta(seconds=seconds)) == text
