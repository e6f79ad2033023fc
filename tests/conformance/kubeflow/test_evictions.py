"""Evictions at each moment of the real operator's work. spark-submit and Spark are stand-ins.

That no pod ever lived without quota is checked after each test, from the history of the watches.
"""

import os
import signal
from contextlib import contextmanager

from tests.conformance.history import story
from tests.harness.scripted import condition


def evict(world):
    world.edit_queue(stopPolicy="HoldAndDrain")
    world.until(world.suspended)


def readmit(world):
    world.edit_queue(stopPolicy="None")


@contextmanager
def operator_paused(world):
    pid = world.sandbox.pids["spark-operator"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_preempted_job_makes_way_and_is_readmitted_on_the_same_workload(world, spark):
    world.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit("low", priority=world.priority("low", 1))
    first = world.runs("low")
    uid = world.workload("low")["metadata"]["uid"]

    world.submit("high", priority=world.priority("high", 100))
    high = world.runs("high")
    world.waits("low")
    assert condition(world.workload("low"), "Evicted") == ("True", "Preempted")

    spark.end(high, 0)
    spark.end(world.runs("low", after=first), 0)
    world.finishes("COMPLETED", "low")
    assert world.workload("low")["metadata"]["uid"] == uid
    assert world.started_in_order() == ["low", "high", "low"]


def test_quota_outlasts_a_spark_submit_that_an_eviction_interrupts(world, spark):
    world.queue(cpus=3)
    with spark.stalled(world.ref()):
        world.submit()
        world.until(lambda: spark.is_submitting(world.ref()))
        evict(world)
        world.settles()
        assert (world.pods(), world.has_quota()) == ([], True)

    world.waits()
    assert len(world.drivers()) == 1
    readmit(world)
    world.runs()


def test_quota_waits_for_an_operator_that_has_reported_nothing(world):
    """From the empty state it submits before it writes any status."""
    world.queue(cpus=3)
    with operator_paused(world):
        world.submit()
        world.reaches("Running")
        evict(world)
        world.settles()
        assert (world.reported(), world.has_quota()) == (None, True), story(world.changes())

    world.waits()
    readmit(world)
    world.runs()


def test_a_suspended_job_gets_no_pod_from_a_start_that_its_operator_sees_too_late(world):
    world.queue(cpus=0)
    world.submit()
    world.reports("SUSPENDED")
    with operator_paused(world):
        world.set_quota(3)
        world.reaches("Running")
        evict(world)
        world.waits()

    world.settles()
    assert world.drivers() == []
    readmit(world)
    world.runs()


def test_no_eviction_just_after_a_start_leaves_a_pod_without_quota(world):
    """The operator first hears of each job when it has already started, as a busy one would."""
    jobs = [f"job-{n}" for n in range(12)]
    world.queue(cpus=3 * len(jobs))
    with operator_paused(world):
        for name in jobs:
            world.submit(name)
        for name in jobs:
            world.reaches("Running", name)
    world.edit_queue(stopPolicy="HoldAndDrain")

    for name in jobs:
        world.waits(name)
    assert any(world.drivers(name) for name in jobs), "Nothing was submitted, so this run shows nothing."


def test_an_eviction_costs_no_retry(world, spark):
    world.queue(cpus=3)
    retry = {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1}
    world.submit(spec={"restartPolicy": retry})
    evicted = world.runs()
    evict(world)
    world.waits()
    readmit(world)

    spark.end(failed := world.runs(after=evicted), 1)
    spark.end(world.runs(after=failed), 0)
    world.finishes("COMPLETED")
