"""A new priority reaches the extras of a job that has filled its queue."""

import os
from functools import partial

import pytest

from tests.conformance.installation import every_replica, install
from tests.conformance.live import PREEMPTION, Quota
from tests.deploy.spark_pods import shipped
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, Ref
from usher_core.rules.executors.shares import MAX_GRADES

RUNNING = 4


@pytest.fixture(scope="module")
def installation():
    """With the policy that has Kueue wait for a job's extras, and with each event sent to two replicas."""
    with install(replicas=partial(every_replica, count=2)) as installed:
        installed.sandbox.apply(shipped("base/priority-policy.yaml"))
        yield installed


def by_label(ns, value):
    ns.label(names.PRIORITY_CLASS_LABEL, Quota(ns).priority("second", value))


def by_value(ns, value):
    ns.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", ns.own("first")), {"value": value}, None)


EITHER_WAY = pytest.mark.parametrize("change", [by_label, by_value])
# These are races, so one run shows little.
REPEATED = pytest.mark.parametrize("run", range(int(os.environ.get("USHER_TEST_RACES", "3"))))


def blocks_rank_just_below(ns, priority):
    """Return whether the running blocks and the one that waits all have a grade of that priority."""
    grades = [priority - block.workload.spec.priority for block in ns.blocks()]
    return len(grades) == RUNNING + 1 and all(0 < grade <= MAX_GRADES for grade in grades)


def evicted(ns):
    return [workload["metadata"]["name"] for workload in ns.workloads() if condition(workload, "Evicted")]


def fill_queue(ns, spark, quota, wait, **queue):
    quota.queue(cpus=2 + RUNNING, **queue)
    spark.starts_dynamic(priority=quota.priority("first", 500))
    for _ in range(RUNNING):
        spark.grows()
    wait.executor_lacks_quota(spark.asks())
    assert blocks_rank_just_below(ns, 500)


@EITHER_WAY
@REPEATED
def test_a_higher_priority_reaches_the_extras_and_none_preempts_another(ns, spark, quota, wait, change, run):
    fill_queue(ns, spark, quota, wait, preemption=PREEMPTION)
    change(ns, 1000)
    wait.until(lambda: evicted(ns) or blocks_rank_just_below(ns, 1000))
    wait.settles()
    assert evicted(ns) == []


@EITHER_WAY
def test_a_lower_priority_reaches_the_extras(ns, spark, quota, wait, change):
    fill_queue(ns, spark, quota, wait)
    change(ns, 100)
    wait.until(lambda: blocks_rank_just_below(ns, 100))


@EITHER_WAY
@REPEATED
def test_a_waiting_extra_does_not_preempt_its_own_job_when_that_gets_a_lower_priority(
    ns, spark, quota, wait, change, run
):
    fill_queue(ns, spark, quota, wait, preemption=PREEMPTION)
    change(ns, 100)
    wait.until(lambda: evicted(ns) or blocks_rank_just_below(ns, 100))
    wait.settles()
    assert evicted(ns) == []
