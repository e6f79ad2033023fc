"""Where a priority comes from, and when it may change. The tests play Kueue."""

import pytest

from usher_core.model.errors import Refused
from usher_core.model.names import PRIORITY_CLASS_LABEL

WPC, PC = "WorkloadPriorityClass", "PriorityClass"


def priority(world, name="job"):
    spec = world.workload(name)["spec"]
    ref = spec.get("priorityClassRef")
    return spec.get("priority"), ref and (ref["kind"], ref["name"])


def pods_of_class(driver=None, executor=None):
    named = {"driverSpec": driver, "executorSpec": executor}
    return {
        role: {"podTemplateSpec": {"spec": {"priorityClassName": name}}}
        for role, name in named.items()
        if name
    }


@pytest.fixture(autouse=True)
def _classes(world):
    world.workload_priority_class("low", 10)
    world.workload_priority_class("high", 1000)
    world.priority_class("batch", 5)
    world.priority_class("critical", 500)


def test_an_existing_workload_is_not_created_again_nor_its_class_read(world):
    world.queued(priority="low")
    requests = world.usher.requests_during(lambda: world.usher.notify(world.job(), mode="ref"))
    assert [request for request in requests if "create" in request or "classes" in request] == []


RELABELLED = {
    "one class for another": ({"priority": "low"}, "high", (1000, (WPC, "high"))),
    "a label where there was none": ({}, "high", (1000, (WPC, "high"))),
    "a label over a PriorityClass": ({"spec": pods_of_class("batch")}, "high", (1000, (WPC, "high"))),
    "a label removed": ({"priority": "low"}, None, (0, None)),
    "a label removed from over a PriorityClass": (
        {"priority": "low", "spec": pods_of_class("batch")},
        None,
        (5, (PC, "batch")),
    ),
}


@pytest.mark.parametrize(("options", "label", "want"), RELABELLED.values(), ids=list(RELABELLED))
def test_without_quota_a_class_changes_in_place(world, options, label, want):
    before = world.queued(**options)
    world.usher.notify(world.label(PRIORITY_CLASS_LABEL, label))
    assert priority(world) == want
    assert world.workload()["metadata"]["uid"] == before["metadata"]["uid"]


def test_with_quota_one_workload_priority_class_can_replace_another(world):
    world.running(priority="low")
    world.usher.notify(world.label(PRIORITY_CLASS_LABEL, "high"))
    assert (priority(world), world.suspended(), world.warnings()) == ((1000, (WPC, "high")), False, [])


FROZEN = {key: case for key, case in RELABELLED.items() if key != "one class for another"}


@pytest.mark.parametrize(("options", "label", "want"), FROZEN.values(), ids=list(FROZEN))
def test_with_quota_a_frozen_reference_waits_for_the_release(world, options, label, want):
    world.running(**options)
    before = priority(world)
    reference = want[1] and {"kind": want[1][0], "name": want[1][1]}
    group = {"group": "kueue.x-k8s.io" if label else "scheduling.k8s.io"}
    with pytest.raises(Refused, match="immutable"):
        world.edit_workload({"spec": {"priorityClassRef": reference and reference | group}})

    world.label(PRIORITY_CLASS_LABEL, label)
    writes = world.usher.writes_during(lambda: (world.reconcile(), world.reconcile(), world.usher.sweep()))
    assert writes == ["create events", "patch sparkapplications"]
    assert (priority(world), world.suspended(), world.warnings()) == (before, False, ["PriorityClassFrozen"])
    assert world.reasons() == ["PriorityClassFrozen"]

    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    world.reconcile()
    assert (priority(world), world.state()) == (want, "Pending")


def test_a_missing_workload_priority_class_waits_for_its_creation(world):
    world.submit(priority="hihg")
    assert [world.reconcile(), world.reconcile(), world.usher.sweep()] == [204, 204, 204]
    assert (world.workloads(), world.state()) == ([], "Waiting")
    assert world.warnings() == ["WorkloadPriorityClassNotFound"]
    assert world.reasons() == ["WorkloadPriorityClassNotFound"]

    world.usher.notify(world.workload_priority_class("hihg", 3), "add")
    assert (priority(world), world.state()) == ((3, (WPC, "hihg")), "Pending")
    assert world.reasons() == []


def test_a_missing_pod_priority_class_fails_until_it_is_created(world):
    world.submit(spec=pods_of_class("nope"))
    assert world.reconcile() == 204
    assert (world.workloads(), world.state()) == ([], "SchedulingFailure")
    assert world.warnings() == ["PriorityClassNotFound"]
    assert world.reasons() == ["PriorityClassNotFound"]

    world.usher.notify(world.priority_class("nope", 3), "add")
    assert world.state() == "Pending"


@pytest.fixture
def blind(world):
    return world.replica_forbidden("workloadpriorityclasses", "priorityclasses")


def test_unreadable_classes_keep_the_priority_until_the_sweep_can_read_them(world, blind):
    world.queued(priority="low")
    assert blind.notify(world.label(PRIORITY_CLASS_LABEL, "high")) == 204
    assert (priority(world), world.warnings()) == ((10, (WPC, "low")), ["PriorityClassUnreadable"])
    assert blind.writes_during(blind.sweep) == []
    world.usher.sweep()
    assert priority(world) == (1000, (WPC, "high"))


REPAIRS = {
    "without quota, reference and value": (lambda world: None, (7, (PC, "usual"))),
    "with quota, the value alone": (lambda world: world.kueue.admit(), (7, None)),
    "set by hand meanwhile, not at all": (
        lambda world: world.edit_workload({"spec": {"priority": 1}}),
        (1, None),
    ),
}


@pytest.mark.parametrize(("meanwhile", "want"), REPAIRS.values(), ids=list(REPAIRS))
def test_one_that_names_no_class_is_queued_unset_and_repaired(world, blind, meanwhile, want):
    world.priority_class("usual", 7, default=True)
    blind.notify(world.submit())
    assert (priority(world), world.state(), world.warnings()) == (
        (None, None),
        "Pending",
        ["PriorityClassUnreadable"],
    )
    meanwhile(world)
    world.usher.sweep()
    assert priority(world) == want
    assert world.reasons() == []
    assert world.usher.writes_during(world.usher.sweep) == []


def test_pods_changed_to_a_missing_class_keep_the_priority_but_cannot_start(world):
    before = world.queued(priority="high")
    world.usher.notify(world.edit(pods_of_class(None, "nope")))
    assert (priority(world), world.suspended(), world.has_quota()) == ((1000, (WPC, "high")), True, False)
    assert (world.state(), world.warnings()) == ("SchedulingFailure", ["PriorityClassNotFound"])

    world.usher.notify(world.priority_class("nope", 3), "add")
    assert (world.state(), world.workload()["metadata"]["uid"]) == ("Pending", before["metadata"]["uid"])
