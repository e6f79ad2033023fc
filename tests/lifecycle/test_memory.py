"""What a process carries from one event to the next, and what it never does."""

from time import sleep

import pytest

from tests.harness.usher import Usher
from tests.harness.wire import TappedCluster, answer
from usher_core.engine import cache
from usher_core.model import names
from usher_core.model.resources import LIMIT_RANGES, RESOURCE_FLAVORS, WORKLOAD_PRIORITY_CLASSES, Ref


@pytest.fixture
def usher(ns, monkeypatch):
    """However slow the machine is, nothing expires unless a test says so."""
    monkeypatch.setattr(cache, "ANSWER_SECONDS", 3600)
    return Usher.of(ns, warm=True, cluster_class=TappedCluster)


def priority_of(steps, name, **options):
    return steps.queued(name, **options)["spec"].get("priority")


def change_value(ns, name, value):
    return ns.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", name), {"value": value}, None)


def limit(ns, cpu):
    return ns.create(LIMIT_RANGES, "limits", spec=limits(cpu))


def limits(cpu):
    return {"limits": [{"type": "Container", "max": {"cpu": cpu}}]}


def test_a_class_is_remembered_until_its_event(ns, usher, steps):
    ns.workload_priority_class("gold", 1)
    assert priority_of(steps, "a", priority="gold") == 1
    changed = change_value(ns, "gold", 2)
    assert priority_of(steps, "b", priority="gold") == 1
    usher.notify(changed)
    assert priority_of(steps, "c", priority="gold") == 2


def test_without_an_event_it_expires(ns, steps, monkeypatch):
    monkeypatch.setattr(cache, "ANSWER_SECONDS", 0)
    ns.workload_priority_class("gold", 1)
    steps.queued("a", priority="gold")
    change_value(ns, "gold", 2)
    assert priority_of(steps, "b", priority="gold") == 2


def test_a_named_class_counts_from_its_creation(ns, usher, steps):
    usher.notify(ns.submit("a", priority="late"))
    ns.workload_priority_class("late", 7)
    assert (ns.state("a"), priority_of(steps, "b", priority="late")) == ("Waiting", 7)


DEFAULT_CLASSES = {
    "Kueue's": lambda ns: ns.workload_priority_class("default", 7),
    "the cluster's": lambda ns: ns.priority_class("usual", 7, default=True),
}


@pytest.mark.parametrize("create", DEFAULT_CLASSES.values(), ids=list(DEFAULT_CLASSES))
def test_so_does_a_default_class(ns, steps, create):
    assert priority_of(steps, "a") == 0
    create(ns)
    assert priority_of(steps, "b") == 7


def test_so_does_a_first_limit_range(ns, usher, steps):
    steps.queued("a")
    limit(ns, "100m")
    usher.notify(ns.submit("b"))
    assert ns.reasons("b") == ["LimitRangeViolated"]


def test_the_lack_of_defaults_is_remembered_only_for_new_jobs_that_were_written_before(ns, usher):
    first, second, third = map(ns.submit, ("first", "second", "third"))
    ns.submit("labelled", labels={names.QUEUE_LABEL: None})
    usher.notify(ns.submit("unclassed", priority="missing"))
    for name, time in {"untimed": None, "future": "9999-12-31T23:59:59Z"}.items():
        (entry,) = ns.submit(name)["metadata"]["managedFields"]
        forged = {"managedFields": [entry | {"manager": "other", "time": time}]}
        stored = ns.admin.patch(ns.ref(name), {"metadata": forged}, None)
        assert [each.get("time") for each in stored["metadata"]["managedFields"]] == [time]
    sleep(1)
    usher.notify(first)
    defaults = {"get workloadpriorityclasses", "list priorityclasses", "list limitranges"}
    assert defaults <= set(usher.requests_during(lambda: usher.notify(second)))
    assert defaults.isdisjoint(usher.requests_during(lambda: usher.notify(third)))

    ns.workload_priority_class("default", 7)
    remembered = usher.context.cache.answers.current()
    lack = dict(remembered)
    ns.label(names.QUEUE_LABEL, "team", "labelled")
    ns.label(names.PRIORITY_CLASS_LABEL, None, "unclassed")
    for name in ("labelled", "unclassed", "untimed", "future"):
        remembered.update(lack)
        assert (usher.notify(ns.job(name)), ns.workload(name)["spec"]["priority"]) == (204, 7), name


def test_a_refusal_is_not_remembered(ns, usher, steps):
    ns.workload_priority_class("gold", 7)
    usher.cluster.tap = lambda call, send: answer(403)(send) if "classes" in call.plural else send()
    usher.notify(ns.submit("a", priority="gold"))
    usher.cluster.tap = lambda _, send: send()
    assert (ns.reasons("a"), priority_of(steps, "b", priority="gold")) == (["PriorityClassUnreadable"], 7)


def test_no_job_is_refused_for_a_limit_that_has_just_been_raised(ns, usher, steps):
    limit(ns, "100m")
    usher.notify(ns.submit("a"))
    ns.admin.patch(Ref(LIMIT_RANGES, ns.name, "limits"), {"spec": limits("64")}, None)
    steps.queued("b")
    assert (ns.warnings("a"), ns.warnings("b")) == (["LimitRangeViolated"], [])


def test_no_start_fails_for_a_flavor_that_has_just_been_corrected(ns, steps):
    ns.flavor("pool", nodeLabels={"pool": "theirs"})
    admission = {"flavors": dict.fromkeys(("driver", "executor"), "pool")}
    steps.started("a", admission=admission)
    ns.admin.patch(Ref(RESOURCE_FLAVORS, "", "pool"), {"spec": {"nodeLabels": {"pool": "mine"}}}, None)
    pinned = {"driverSpec": {"podTemplateSpec": {"spec": {"nodeSelector": {"pool": "mine"}}}}}
    steps.started("b", admission=admission, spec=pinned)


def test_an_echo_costs_nothing_and_the_same_event_sent_again_is_acted_on(ns, usher, kueue, steps):
    steps.queued()
    kueue.admit()
    assert (usher.requests_during(steps.reconcile), ns.suspended()) == ([], True)
    steps.reconcile()
    assert not ns.suspended()


def test_the_echo_of_a_write_on_an_old_read_of_the_job_repairs_it(ns, usher, steps):
    ns.workload_priority_class("low", 1)
    ns.workload_priority_class("high", 2)
    steps.queued(priority="low")

    def undo_first(call, send):
        if str(call) == "PATCH workloads":
            usher.cluster.tap = lambda _, send: send()
            # Another replica finds the job and its Workload in agreement again.
            Usher.of(ns).notify(ns.label(names.PRIORITY_CLASS_LABEL, "low"))
        return send()

    usher.cluster.tap = undo_first
    usher.notify(ns.label(names.PRIORITY_CLASS_LABEL, "high"))
    assert ns.workload()["spec"]["priority"] == 2
    usher.notify(ns.workload())
    assert ns.workload()["spec"]["priority"] == 1


def test_echoes_that_never_come_are_forgotten(usher, steps, monkeypatch):
    monkeypatch.setattr(cache, "MAX_VERSIONS", 3)
    steps.queued("old")
    steps.queued("new")
    costs = [len(usher.requests_during(lambda n=name: steps.reconcile(n))) for name in ("old", "new")]
    assert costs == [1, 0]
