"""How a real Kueue admits, orders and preempts extras, and how they end."""

import time

from tests.conformance.live import PREEMPTION, block_has
from tests.harness.usher import SERVICE_ACCOUNT


def test_a_jobs_first_extra_takes_seven_writes_and_none_is_on_the_job(ns, spark, quota, wait):
    quota.queue(cpus=3)
    spark.starts_dynamic()
    wait.settles()
    mark = ns.sandbox.audit_mark()
    extra = spark.grows()
    wait.until(lambda: block_has(ns, extra, "PodsReady") == "True")
    # Usage is counted in whole seconds.
    time.sleep(1)
    spark.exits(extra)
    wait.until(lambda: not ns.blocks())
    wait.settles()

    requests = (r for r in ns.sandbox.requests(SERVICE_ACCOUNT, mark) if r.namespace == ns.name)
    writes = [f"{r.verb} {r.resource}" for r in requests if r.verb not in ("get", "list") and r.code < 300]
    # The first write records the priority of the job's extras, which a later extra need not repeat.
    # The one before the last counts the block's usage.
    assert writes == [
        "patch workloads",
        "create workloads",
        "patch workloads",
        "patch pods",
        "patch workloads",
        "patch workloads",
        "delete workloads",
    ]


def test_a_newcomer_of_the_same_priority_takes_an_extras_quota_once_its_pod_is_gone(
    ns, operator, spark, steps, quota, wait, judge
):
    quota.queue(cpus=4, preemption=PREEMPTION)
    spark.starts_dynamic()
    extras = [spark.grows(), spark.grows()]
    ns.submit("newcomer", workers=1)
    for extra in extras:
        wait.is_told_to_stop(extra)
    replacement = spark.asks()
    wait.until(lambda: ns.block_of(replacement))
    wait.settles()
    assert ns.suspended("newcomer")

    spark.exits(*extras)
    steps.runs("newcomer", workers=1)
    wait.executor_lacks_quota(replacement)
    operator.stop("newcomer", "succeeded")
    spark.executor_runs(replacement)
    assert judge.started_in_order() == ["job", "newcomer"]


def test_an_extra_moves_into_a_freed_place_and_its_quota_goes_to_the_next(ns, spark, quota, wait):
    quota.queue(cpus=3)
    (placed,) = spark.starts_dynamic()
    extra, waiting = spark.grows(), spark.asks()
    wait.executor_lacks_quota(waiting)
    spark.exits(placed)
    spark.executor_runs(waiting)
    wait.until(lambda: len(ns.blocks()) == len(ns.extras()) == 1)

    (last,) = ns.extras()
    spark.exits(*{extra, waiting} - {last})
    wait.until(lambda: not ns.blocks())
    assert "deletionTimestamp" not in ns.pod(last)["metadata"]


def full_job(spark, quota, wait, **options):
    """Returns an executor with a place and a running extra. A third one waits."""
    quota.queue(cpus=3, preemption=PREEMPTION)
    (placed,) = spark.starts_dynamic(**options)
    extra = spark.grows()
    wait.executor_lacks_quota(spark.asks())
    return placed, extra


def test_an_evicted_job_leaves_nothing_and_is_elastic_again_in_its_next_run(
    ns, operator, spark, steps, quota, wait
):
    placed, extra = full_job(spark, quota, wait, priority=quota.priority("low", 1))
    ns.submit("high", priority=quota.priority("high", 100))
    wait.is_told_to_stop(extra)
    wait.reaches("Stopping")
    operator.report("stopped")
    spark.exits("job-driver", placed)
    wait.until(lambda: not ns.has_quota() and [block.slots.holders for block in ns.blocks()] == [{extra}])
    wait.until(lambda: [pod["metadata"]["name"] for pod in operator.pods()] == [extra])
    assert ns.suspended("high")

    spark.exits(extra)
    steps.runs("high")
    assert ns.blocks() == []
    operator.stop("high", "succeeded")
    spark.driver_runs()
    _, second = spark.grows(), spark.grows()
    assert ns.extras() == [second]
