"""`usher list` on a real API server. Kueue is scripted."""

import json
import re
from datetime import timedelta

import pytest

from tests.cli.asking import ask, explained, golden, queues, tenant
from tests.cli.test_pods import notebook
from tests.harness.drivers import DriverWorld
from tests.harness.world import World
from usher_cli.commands.list.listing import age
from usher_core.model import names
from usher_core.model.workload import Workload


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def items(result):
    return json.loads(result.stdout)["items"]


def runs(world):
    """By name. Of each time, only whether it is known."""
    return {
        item["name"]: (item["clusterQueue"], item["flavors"], bool(item["started"]), bool(item["ended"]))
        for item in items(ask(world, "list", "-ojson"))
    }


def test_wording_of_the_table(world):
    world.workload_priority_class("low", 10)
    world.queued("queued", priority="low")
    world.started("started")
    world.submit("unseen", annotations={names.REQUESTS_ANNOTATION: "[not a charge"})
    world.submit("unqueued", labels={names.QUEUE_LABEL: None})
    assert re.sub(r" \d+s +", " 0s    ", ask(world, "list").stdout) == golden("list")


def test_wide_keeps_the_whole_reason(world):
    reason = "because " * 30 + "of this"
    world.submit(annotations={names.MESSAGE_ANNOTATION: reason})
    assert reason not in ask(world, "list").stdout
    assert reason in ask(world, "list", "-o", "wide").stdout


def test_the_reason_is_the_code_that_explain_gives_and_the_message_its_sentence(world):
    queues(world)
    world.queued("queued")
    world.running("running")
    world.queued("deactivated")
    world.edit_workload({"spec": {"active": False}}, "deactivated")
    world.submit("classless", priority="no-such-class")
    world.submit("unsizable", spec={"sparkConf": {"spark.executor.memory": "lots"}})
    for name in ("running", "deactivated", "classless", "unsizable"):
        world.reconcile(name)
    world.submit("forged", labels={names.STATE_LABEL: "Anything"})
    listed = {item["name"]: item for item in items(ask(world, "list", "-ojson"))}
    codes = {
        "queued": "Pending",
        "running": "Running",
        "deactivated": "Deactivated",
        "classless": "WorkloadPriorityClassNotFound",
        "unsizable": "SchedulingFailure",
    }
    assert {name: item["reason"] for name, item in listed.items()} == codes | {"forged": "UsherBehind"}
    assert {name: explained(world, name)["reason"] for name in codes} == codes
    assert [listed[name]["message"] for name in codes] == [*map(world.message, codes)]


def test_a_listed_name_can_be_explained(world):
    world.queued()
    name = ask(world, "list", "-o", "name").stdout.strip()
    assert name == "sparkapplication.spark.apache.org/job"
    assert ask(world, "explain", name).exit_code == 0


def test_namespaces_and_selectors_narrow_it(world):
    world.queued("here", labels={"test": world.namespace})
    with World(world.sandbox, world.jobs) as neighbour:
        neighbour.queued("there", labels={"test": world.namespace})
        neighbour.queued("unlabelled")
        assert [item["name"] for item in items(ask(world, "list", "-ojson"))] == ["here"]
        everywhere = items(ask(world, "list", "-A", "-ojson", "-l", f"test={world.namespace}"))
        assert sorted(item["name"] for item in everywhere) == ["here", "there"]


def test_a_tenant_gets_what_they_may_list_and_is_told_the_rest(world):
    world.queued()
    result = ask(world, "list", "-ojson", user=tenant(world))
    assert [(item["state"], item["priority"]) for item in items(result)] == [("Pending", None)]
    assert "workloads.kueue.x-k8s.io" in result.stderr
    assert "localqueues.kueue.x-k8s.io" in result.stderr
    assert [items(result)[0][key] for key in ("clusterQueue", "flavors", "started", "ended")] == [None] * 4
    assert "sparkclusters.spark.apache.org" in result.stderr


def test_data_says_where_and_when_a_job_runs(world):
    queues(world)
    world.flavor(spot := f"{world.namespace}-spot")
    world.submit("misspelt", labels={names.QUEUE_LABEL: "teem"})
    world.submit("outside", suspended=False)
    world.queued()
    nothing = (None, None, False, False)
    assert runs(world) == {"job": ("pool", None, False, False), "misspelt": nothing, "outside": nothing}

    def after(move, *args, **options):
        move(*args, **options)
        world.reconcile()
        return runs(world)["job"]

    world.kueue.admit(flavors={"driver": spot, "executor": spot}, ago=60)
    assert runs(world)["job"] == ("shared", [spot], False, False)
    world.reconcile()
    assert after(world.operator.run) == ("shared", [spot], True, False)
    assert after(world.kueue.evict) == ("shared", [spot], True, False)
    assert after(world.operator.stop) == ("pool", None, False, False)
    assert after(world.kueue.admit) == ("shared", [], True, False)
    assert after(world.operator.report, "succeeded") == ("shared", [], True, True)


def test_a_start_that_was_only_recorded_is_no_start_and_its_failure_no_end(world):
    world.started()
    record = world.workload()["metadata"]["annotations"][names.PLACEMENT_ANNOTATION]
    world.queued("other")
    world.kueue.admit("other")
    admitted = Workload.model_validate(world.workload("other"))
    own = {"admission": admitted.admission_key, "reservedAt": admitted.reserved_at.isoformat()}
    annotations = {names.PLACEMENT_ANNOTATION: json.dumps(json.loads(record) | own)}
    world.edit_workload({"metadata": {"annotations": annotations}}, "other")
    world.kueue.write("other", [("Finished", True, "FailedToStart")])
    assert runs(world)["other"] == ("shared", [], False, False)


def test_a_start_under_an_earlier_admission_does_not_count(world):
    world.started()
    world.kueue.admit(ago=30)
    assert runs(world)["job"] == ("shared", [], False, False)


def test_executors_in_client_mode_have_started_once_one_has(sandbox):
    with DriverWorld(sandbox) as world:
        queues(world)
        notebook(world, "ann", 1, 2)
        notebook(world, "bob", 1)
        world.admit("ann-exec-1")
        assert runs(world) == {
            "ann-exec-2": ("shared", [], True, False),
            "bob-exec-1": ("pool", None, False, False),
        }


def test_an_empty_list_is_never_a_guess(world):
    empty, refused = ask(world, "list"), ask(world, "list", user="nobody")
    assert (empty.exit_code, empty.stdout, world.namespace in empty.stderr) == (0, "", True)
    assert (refused.exit_code, refused.stdout) == (1, "")


def test_more_jobs_cost_no_more_requests(world):
    user = tenant(world, "workloads", "localqueues")
    world.queued()

    def requests():
        mark = world.sandbox.audit_mark()
        ask(world, "list", "-ojson", user=user)
        return [request.uri for request in world.sandbox.requests(user, mark)]

    few = requests()
    for name in "abc":
        world.queued(name)
    assert requests() == few != []


@pytest.mark.parametrize(("seconds", "text"), [(-5, "0s"), (119, "119s"), (7200, "2h"), (300_000, "3d")])
def test_age(seconds, text):
    assert age(timedelta(seconds=seconds)) == text
