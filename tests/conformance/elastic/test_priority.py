"""A new priority reaches the extras of a job that has filled its queue."""

import os
from functools import partial

import pytest

from tests.conformance.elastic.elastic_world import PREEMPTION
from tests.conformance.installation import every_replica, install
from tests.deploy.spark_pods import shipped
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, Ref

RUNNING = 4
# In a list, one comes before those that run, and one after them.
WAITING = ("job-exec-10", "job-exec-90")


@pytest.fixture(scope="module")
def installation():
    """With the policy that has Kueue wait for a job's extras, and with each event sent to two replicas."""
    with install(replicas=partial(every_replica, count=2)) as installed:
        installed.sandbox.apply(shipped("base/priority-policy.yaml"))
        yield installed


def by_label(world, value):
    world.label(names.PRIORITY_CLASS_LABEL, world.priority("second", value))


def by_value(world, value):
    world.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", world.own("first")), {"value": value}, None)


EITHER_WAY = pytest.mark.parametrize("change", [by_label, by_value])
# These are races, so one run shows little.
REPEATED = pytest.mark.parametrize("run", range(int(os.environ.get("USHER_TEST_RACES", "3"))))


def priorities(world):
    return [extra["spec"]["priority"] for extra in world.extras().values()]


def extras_have(world, priority):
    world.until(lambda: priorities(world) == [priority] * (RUNNING + len(WAITING)))


def evicted(world):
    return [workload["metadata"]["name"] for workload in world.workloads() if condition(workload, "Evicted")]


def fill_queue(world, **queue):
    world.queue(cpus=2 + RUNNING, **queue)
    world.starts_dynamic(priority=world.priority("first", 50))
    for _ in range(RUNNING):
        world.grows()
    for name in WAITING:
        world.asks(name=name)
    extras_have(world, 49)


@EITHER_WAY
@REPEATED
def test_a_higher_priority_reaches_the_extras_and_none_preempts_another(world, change, run):
    fill_queue(world, preemption=PREEMPTION)
    change(world, 100)
    world.until(lambda: evicted(world) or set(priorities(world)) == {99})
    world.settles()
    assert evicted(world) == []


@EITHER_WAY
def test_a_lower_priority_reaches_the_extras(world, change):
    fill_queue(world)
    change(world, 10)
    extras_have(world, 9)


@EITHER_WAY
@REPEATED
def test_a_waiting_extra_does_not_preempt_its_own_job_when_that_gets_a_lower_priority(world, change, run):
    fill_queue(world, preemption=PREEMPTION)
    change(world, 10)
    world.until(lambda: evicted(world) or set(priorities(world)) == {9})
    world.settles()
    assert evicted(world) == []
