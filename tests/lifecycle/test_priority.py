"""Where a priority comes from, and when it may change. The tests play Kueue."""

import pytest

from tests.harness.usher import Usher, at_most
from usher_core.model.errors import Refused
from usher_core.model.names import PRIORITY_CLASS_LABEL

WPC, PC = "WorkloadPriorityClass", "PriorityClass"


def priority(ns, name="job"):
    spec = ns.workload(name)["spec"]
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
def _classes(ns):
    ns.workload_priority_class("low", 10)
    ns.workload_priority_class("high", 1000)
    ns.priority_class("batch", 5)
    ns.priority_class("critical", 500)


def test_an_existing_workload_is_not_created_again_nor_its_class_read(ns, usher, steps):
    steps.queued(priority="low")
    requests = usher.requests_during(lambda: usher.notify(ns.job(), mode="ref"))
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
def test_without_quota_a_class_changes_in_place(ns, usher, steps, options, label, want):
    before = steps.queued(**options)
    usher.notify(ns.label(PRIORITY_CLASS_LABEL, label))
    assert priority(ns) == want
    assert ns.workload()["metadata"]["uid"] == before["metadata"]["uid"]


def test_with_quota_one_workload_priority_class_can_replace_another(ns, usher, steps):
    steps.running(priority="low")
    usher.notify(ns.label(PRIORITY_CLASS_LABEL, "high"))
    assert (priority(ns), ns.suspended(), ns.warnings()) == ((1000, (WPC, "high")), False, [])


FROZEN = {key: case for key, case in RELABELLED.items() if key != "one class for another"}


@pytest.mark.parametrize(("options", "label", "want"), FROZEN.values(), ids=list(FROZEN))
def test_with_quota_a_frozen_reference_waits_for_the_release(
    ns, usher, kueue, operator, steps, options, label, want
):
    steps.running(**options)
    before = priority(ns)
    reference = want[1] and {"kind": want[1][0], "name": want[1][1]}
    group = {"group": "kueue.x-k8s.io" if label else "scheduling.k8s.io"}
    with pytest.raises(Refused, match="immutable"):
        ns.edit_workload({"spec": {"priorityClassRef": reference and reference | group}})

    ns.label(PRIORITY_CLASS_LABEL, label)
    writes = usher.writes_during(lambda: (steps.reconcile(), steps.reconcile(), usher.sweep()))
    assert at_most(writes, "create events", "patch sparkapplications")
    assert (priority(ns), ns.suspended(), ns.warnings()) == (before, False, ["PriorityClassFrozen"])
    assert ns.reasons() == ["PriorityClassFrozen"]

    kueue.evict()
    steps.reconcile()
    operator.stop()
    steps.reconcile()
    assert (priority(ns), ns.state()) == (want, "Pending")


def test_a_missing_workload_priority_class_waits_for_its_creation(ns, usher, steps):
    ns.submit(priority="hihg")
    assert [steps.reconcile(), steps.reconcile(), usher.sweep()] == [204, 204, 204]
    assert (ns.workloads(), ns.state()) == ([], "Waiting")
    assert ns.warnings() == ["WorkloadPriorityClassNotFound"]
    assert ns.reasons() == ["WorkloadPriorityClassNotFound"]

    usher.notify(ns.workload_priority_class("hihg", 3), "add")
    assert (priority(ns), ns.state()) == ((3, (WPC, "hihg")), "Pending")
    assert ns.reasons() == []


def test_a_missing_pod_priority_class_fails_until_it_is_created(ns, usher, steps):
    ns.submit(spec=pods_of_class("nope"))
    assert steps.reconcile() == 204
    assert (ns.workloads(), ns.state()) == ([], "SchedulingFailure")
    assert ns.warnings() == ["PriorityClassNotFound"]
    assert ns.reasons() == ["PriorityClassNotFound"]

    usher.notify(ns.priority_class("nope", 3), "add")
    assert ns.state() == "Pending"


@pytest.fixture
def blind(ns):
    return Usher.forbidden(ns, "workloadpriorityclasses", "priorityclasses")


def test_unreadable_classes_keep_the_priority_until_the_sweep_can_read_them(ns, usher, steps, blind):
    steps.queued(priority="low")
    assert blind.notify(ns.label(PRIORITY_CLASS_LABEL, "high")) == 204
    assert (priority(ns), ns.warnings()) == ((10, (WPC, "low")), ["PriorityClassUnreadable"])
    assert blind.writes_during(blind.sweep) == []
    usher.sweep()
    assert priority(ns) == (1000, (WPC, "high"))


REPAIRS = {
    "without quota, reference and value": (lambda steps: None, (7, (PC, "usual"))),
    "with quota, the value alone": (lambda steps: steps.kueue.admit(), (7, None)),
}


@pytest.mark.parametrize(("meanwhile", "want"), REPAIRS.values(), ids=list(REPAIRS))
def test_one_that_names_no_class_is_queued_unset_and_repaired(ns, usher, steps, blind, meanwhile, want):
    ns.priority_class("usual", 7, default=True)
    blind.notify(ns.submit())
    assert (priority(ns), ns.state(), ns.warnings()) == (
        (None, None),
        "Pending",
        ["PriorityClassUnreadable"],
    )
    meanwhile(steps)
    usher.sweep()
    assert priority(ns) == want
    assert ns.reasons() == []
    assert usher.writes_during(usher.sweep) == []
