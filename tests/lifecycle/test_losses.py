"""The executors that a job loses. The tests play Kueue, Spark and the kubelet."""

import json

import pytest

from tests.harness.scripted import SECRET
from usher_core.model.manifest import utc_now
from usher_core.rules.records.losses import EVENT_INTERVAL


@pytest.fixture(autouse=True)
def _running_driver(steps):
    steps.with_driver()


def messages(ns, reason):
    return sorted(event["message"] for event in ns.events() if event["reason"] == reason)


def test_a_crash_is_counted_once_from_its_event_although_spark_has_deleted_the_pod(ns, usher, spark, steps):
    for executor in reversed(steps.running_executors(2)):
        crashed = spark.crash(executor, 137, "OOMKilled")
        for action in ("update", "delete"):
            assert usher.notify(crashed, action) == 204
    usher.notify(ns.workload())
    assert (ns.losses().crashed, ns.slots(), ns.blocks()) == (2, [], [])
    assert ns.warnings() == ["ExecutorsCrashed"]
    assert "with exit code 137 (OOMKilled)" in messages(ns, "ExecutorsCrashed")[0]
    assert SECRET not in json.dumps([ns.workloads(), ns.events()])


def test_losses_get_one_event_a_minute_and_a_sweep_tells_of_the_rest(ns, usher, steps):
    _, *extras = steps.running_executors(4)
    for extra in extras:
        steps.evict(extra)
        usher.notify(ns.workload())
    usher.sweep()
    (first,) = messages(ns, "ExecutorsPreempted")
    assert (first.startswith("1 executor was preempted"), ns.losses().preempted) == (True, 3)

    set_time_of_last_event(ns, utc_now() - EVENT_INTERVAL)
    usher.sweep()
    _, second = messages(ns, "ExecutorsPreempted")
    assert second.startswith("3 executors were preempted")
    assert usher.writes_during(usher.sweep) == []


def set_time_of_last_event(ns, time):
    losses = ns.losses().model_copy(update={"announced_at": time})
    ns.edit_workload({"metadata": {"annotations": losses.annotation}})
