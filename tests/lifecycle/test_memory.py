"""What a process carries from one event to the next, and what it never does."""

import pytest

from tests.harness.wire import TappedCluster, answer
from usher_core.engine import cache
from usher_core.model import names
from usher_core.model.resources import LIMIT_RANGES, RESOURCE_FLAVORS, WORKLOAD_PRIORITY_CLASSES, Ref


@pytest.fixture
def world(world, monkeypatch):
    """However slow the machine is, nothing expires unless a test says so."""
    monkeypatch.setattr(cache, "ANSWER_SECONDS", 3600)
    world.usher = world.replica(warm=True, cluster_class=TappedCluster)
    return world


def priority_of(world, name, **options):
    return world.queued(name, **options)["spec"].get("priority")


def change_value(world, name, value):
    return world.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", name), {"value": value}, None)


def limit(world, cpu):
    return world.create(LIMIT_RANGES, "limits", spec=limits(cpu))


def limits(cpu):
    return {"limits": [{"type": "Container", "max": {"cpu": cpu}}]}


def test_a_class_is_remembered_until_its_event(world):
    world.workload_priority_class("gold", 1)
    assert priority_of(world, "a", priority="gold") == 1
    changed = change_value(world, "gold", 2)
    assert priority_of(world, "b", priority="gold") == 1
    world.usher.notify(changed)
    assert priority_of(world, "c", priority="gold") == 2


def test_without_an_event_it_expires(world, monkeypatch):
    monkeypatch.setattr(cache, "ANSWER_SECONDS", 0)
    world.workload_priority_class("gold", 1)
    world.queued("a", priority="gold")
    change_value(world, "gold", 2)
    assert priority_of(world, "b", priority="gold") == 2


def test_a_named_class_counts_from_its_creation(world):
    world.usher.notify(world.submit("a", priority="late"))
    world.workload_priority_class("late", 7)
    assert (world.state("a"), priority_of(world, "b", priority="late")) == ("Waiting", 7)


DEFAULT_CLASSES = {
    "Kueue's": lambda world: world.workload_priority_class("default", 7),
    "the cluster's": lambda world: world.priority_class("usual", 7, default=True),
}


@pytest.mark.parametrize("create", DEFAULT_CLASSES.values(), ids=list(DEFAULT_CLASSES))
def test_so_does_a_default_class(world, create):
    assert priority_of(world, "a") == 0
    create(world)
    assert priority_of(world, "b") == 7


def test_so_does_a_first_limit_range(world):
    world.queued("a")
    limit(world, "100m")
    world.usher.notify(world.submit("b"))
    assert world.reasons("b") == ["LimitRangeViolated"]


def test_a_refusal_is_not_remembered(world):
    world.workload_priority_class("gold", 7)
    world.usher.cluster.tap = lambda call, send: answer(403)(send) if "classes" in call.plural else send()
    world.usher.notify(world.submit("a", priority="gold"))
    world.usher.cluster.tap = lambda _, send: send()
    assert (world.reasons("a"), priority_of(world, "b", priority="gold")) == (["PriorityClassUnreadable"], 7)


def test_no_job_is_refused_for_a_limit_that_has_just_been_raised(world):
    limit(world, "100m")
    world.usher.notify(world.submit("a"))
    world.admin.patch(Ref(LIMIT_RANGES, world.namespace, "limits"), {"spec": limits("64")}, None)
    world.queued("b")
    assert (world.warnings("a"), world.warnings("b")) == (["LimitRangeViolated"], [])


def test_no_start_fails_for_a_flavor_that_has_just_been_corrected(world):
    world.flavor("pool", nodeLabels={"pool": "theirs"})
    admission = {"flavors": dict.fromkeys(("driver", "executor"), "pool")}
    world.started("a", admission=admission)
    world.admin.patch(Ref(RESOURCE_FLAVORS, "", "pool"), {"spec": {"nodeLabels": {"pool": "mine"}}}, None)
    pinned = {"driverSpec": {"podTemplateSpec": {"spec": {"nodeSelector": {"pool": "mine"}}}}}
    world.started("b", admission=admission, spec=pinned)


def test_an_echo_costs_nothing_and_the_same_event_sent_again_is_acted_on(world):
    world.queued()
    world.kueue.admit()
    assert (world.usher.requests_during(world.reconcile), world.suspended()) == ([], True)
    world.reconcile()
    assert not world.suspended()


def test_the_echo_of_a_write_on_an_old_read_of_the_job_repairs_it(world):
    world.workload_priority_class("low", 1)
    world.workload_priority_class("high", 2)
    world.queued(priority="low")

    def undo_first(call, send):
        if str(call) == "PATCH workloads":
            world.usher.cluster.tap = lambda _, send: send()
            # Another replica finds the job and its Workload in agreement again.
            world.replica().notify(world.label(names.PRIORITY_CLASS_LABEL, "low"))
        return send()

    world.usher.cluster.tap = undo_first
    world.usher.notify(world.label(names.PRIORITY_CLASS_LABEL, "high"))
    assert world.workload()["spec"]["priority"] == 2
    world.usher.notify(world.workload())
    assert world.workload()["spec"]["priority"] == 1


def test_echoes_that_never_come_are_forgotten(world, monkeypatch):
    monkeypatch.setattr(cache, "MAX_VERSIONS", 3)
    world.queued("old")
    world.queued("new")
    costs = [len(world.usher.requests_during(lambda n=name: world.reconcile(n))) for name in ("old", "new")]
    assert costs == [1, 0]
