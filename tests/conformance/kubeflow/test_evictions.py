"""Evictions at each moment of the real operator's work. spark-submit and Spark are stand-ins.

That no pod ever lived without quota is checked after each test, from the history of the watches.
"""

import os
import signal
from contextlib import contextmanager

from tests.conformance.history import story
from tests.harness.scripted import condition


def evict(ns, quota, wait):
    quota.edit_queue(stopPolicy="HoldAndDrain")
    wait.until(ns.suspended)


def readmit(quota):
    quota.edit_queue(stopPolicy="None")


@contextmanager
def operator_paused(ns):
    pid = ns.sandbox.pids["spark-operator"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_preempted_job_makes_way_and_is_readmitted_on_the_same_workload(ns, quota, judge, app, spark):
    quota.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    ns.submit("low", priority=quota.priority("low", 1))
    first = app.runs("low")
    uid = ns.workload("low")["metadata"]["uid"]

    ns.submit("high", priority=quota.priority("high", 100))
    high = app.runs("high")
    app.waits("low")
    assert condition(ns.workload("low"), "Evicted") == ("True", "Preempted")

    spark.end(high, 0)
    spark.end(app.runs("low", after=first), 0)
    app.finishes("COMPLETED", "low")
    assert ns.workload("low")["metadata"]["uid"] == uid
    assert judge.started_in_order() == ["low", "high", "low"]


def test_quota_outlasts_a_spark_submit_that_an_eviction_interrupts(ns, quota, wait, app, spark):
    quota.queue(cpus=3)
    with spark.stalled(ns.ref()):
        ns.submit()
        wait.until(lambda: spark.is_submitting(ns.ref()))
        evict(ns, quota, wait)
        wait.settles()
        assert (app.pods(), ns.has_quota()) == ([], True)

    app.waits()
    assert len(app.drivers()) == 1
    readmit(quota)
    app.runs()


def test_quota_waits_for_an_operator_that_has_reported_nothing(ns, quota, wait, judge, app):
    """From the empty state it submits before it writes any status."""
    quota.queue(cpus=3)
    with operator_paused(ns):
        ns.submit()
        wait.reaches("Running")
        evict(ns, quota, wait)
        wait.settles()
        assert (app.reported(), ns.has_quota()) == (None, True), story(judge.changes())

    app.waits()
    readmit(quota)
    app.runs()


def test_a_suspended_job_gets_no_pod_from_a_start_that_its_operator_sees_too_late(ns, quota, wait, app):
    quota.queue(cpus=0)
    ns.submit()
    app.reports("SUSPENDED")
    with operator_paused(ns):
        quota.set_quota(3)
        wait.reaches("Running")
        evict(ns, quota, wait)
        app.waits()

    wait.settles()
    assert app.drivers() == []
    readmit(quota)
    app.runs()


def test_no_eviction_just_after_a_start_leaves_a_pod_without_quota(ns, quota, wait, app):
    """The operator first hears of each job when it has already started, as a busy one would."""
    jobs = [f"job-{n}" for n in range(12)]
    quota.queue(cpus=3 * len(jobs))
    with operator_paused(ns):
        for name in jobs:
            ns.submit(name)
        for name in jobs:
            wait.reaches("Running", name)
    quota.edit_queue(stopPolicy="HoldAndDrain")

    for name in jobs:
        app.waits(name)
    assert any(app.drivers(name) for name in jobs), "Nothing was submitted, so this run shows nothing."


def test_an_eviction_costs_no_retry(ns, quota, wait, app, spark):
    quota.queue(cpus=3)
    retry = {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1}
    ns.submit(spec={"restartPolicy": retry})
    evicted = app.runs()
    evict(ns, quota, wait)
    app.waits()
    readmit(quota)

    spark.end(failed := app.runs(after=evicted), 1)
    spark.end(app.runs(after=failed), 0)
    app.finishes("COMPLETED")
