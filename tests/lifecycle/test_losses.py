"""The executors that a job loses. The tests play Kueue, Spark and the kubelet."""

import json

import pytest

from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import SECRET
from usher_core.model.manifest import utc_now
from usher_core.rules.records.losses import EVENT_INTERVAL


@pytest.fixture
def world(any_sandbox):
    with ElasticWorld(any_sandbox, ApacheApplications()) as world:
        world.with_driver()
        yield world


def messages(world, reason):
    return sorted(event["message"] for event in world.events() if event["reason"] == reason)


def test_a_crash_is_counted_once_from_its_event_although_spark_has_deleted_the_pod(world):
    for executor in reversed(world.running_executors(2)):
        crashed = world.crash(executor, 137, "OOMKilled")
        for action in ("update", "delete"):
            assert world.usher.notify(crashed, action) == 204
    world.usher.notify(world.workload())
    assert (world.losses().crashed, world.slots(), world.extras()) == (2, [], [])
    assert world.warnings() == ["ExecutorsCrashed"]
    assert "with exit code 137 (OOMKilled)" in messages(world, "ExecutorsCrashed")[0]
    assert SECRET not in json.dumps([world.workloads(), world.events()])


def test_losses_get_one_event_a_minute_and_a_sweep_tells_of_the_rest(world):
    _, *extras = world.running_executors(4)
    for extra in extras:
        world.evict(extra)
        world.usher.notify(world.workload())
    world.usher.sweep()
    (first,) = messages(world, "ExecutorsPreempted")
    assert (first.startswith("1 executor was preempted"), world.losses().preempted) == (True, 3)

    set_time_of_last_event(world, utc_now() - EVENT_INTERVAL)
    world.usher.sweep()
    _, second = messages(world, "ExecutorsPreempted")
    assert second.startswith("3 executors were preempted")
    assert world.usher.writes_during(world.usher.sweep) == []


def set_time_of_last_event(world, time):
    losses = world.losses().model_copy(update={"announced_at": time})
    world.edit_workload({"metadata": {"annotations": losses.annotation}})
