"""Under a real Kueue, extras give way to jobs that wait, and their job is told to whom."""

from tests.conformance.live import PREEMPTION
from usher_core.model import names
from usher_core.model.manifest import dig


def greedy_job(ns, spark, quota, wait, cpus):
    """Returns its running extras, and three executors that wait."""
    quota.queue(cpus=cpus)
    spark.starts_dynamic()
    running = [spark.grows() for _ in range(cpus - 2)]
    waiting = [spark.asks() for _ in range(3)]
    wait.executor_lacks_quota(waiting[0])
    return running, waiting


def yields(ns, executors):
    blocks = map(ns.workload, executors)
    return all(dig(block, "metadata", "labels", names.YIELDS_IN_LABEL) for block in blocks)


def ends_one_at_a_time(ns, spark, wait, extras):
    for extra in extras:
        spark.exits(extra)
        wait.until(lambda extra=extra: extra not in ns.extras())
        wait.settles()


def test_without_preemption_the_waiting_jobs_get_the_quota_that_extras_free(
    ns, operator, spark, steps, quota, wait, judge
):
    running, waiting = greedy_job(ns, spark, quota, wait, cpus=8)
    for name, workers, priority in (("huge", 20, 2000), ("equal", 2, 0), ("urgent", 2, 1000)):
        ns.submit(name, workers=workers, priority=quota.priority(name, priority))
        wait.until(lambda name=name: dig(ns.workload(name), "status", "conditions"))
    ends_one_at_a_time(ns, spark, wait, running[:3])
    steps.runs("urgent")
    assert yields(ns, waiting)
    ends_one_at_a_time(ns, spark, wait, running[3:])
    steps.runs("equal")

    operator.stop("urgent", "succeeded")
    for executor in waiting:
        spark.executor_runs(executor)
    assert judge.started_in_order() == ["job", "urgent", "equal"]


def test_extras_are_queued_again_when_the_waiting_job_is_deleted(ns, spark, quota, wait):
    running, waiting = greedy_job(ns, spark, quota, wait, cpus=5)
    ns.submit("other", workers=2)
    wait.has("QuotaReserved", "False", "WaitingForQuota", "other")
    spark.exits(running[0])
    wait.until(lambda: yields(ns, waiting))
    ns.delete("other")
    wait.until(lambda: sum(not dig(ns.pod(each), "spec", "schedulingGates") for each in waiting) == 1)


def test_an_executor_that_has_yielded_takes_a_place_that_frees(ns, spark, steps, quota, wait):
    running, waiting = greedy_job(ns, spark, quota, wait, cpus=5)
    ns.submit("other", workers=2)
    wait.has("QuotaReserved", "False", "WaitingForQuota", "other")
    ends_one_at_a_time(ns, spark, wait, running)
    steps.runs("other")
    spark.exits("job-exec-1")
    wait.until(lambda: sum(not dig(ns.pod(each), "spec", "schedulingGates") for each in waiting) == 1)


def test_a_job_is_told_how_many_extras_it_lost_and_to_whom(ns, operator, spark, steps, quota, wait):
    quota.queue(cpus=4, preemption=PREEMPTION)
    (placed,) = spark.starts_dynamic()
    extras = [spark.grows(), spark.grows()]
    ns.submit("newcomer", workers=1)
    for extra in extras:
        wait.is_told_to_stop(extra)
    spark.exits(*extras)
    steps.runs("newcomer", workers=1)
    (event,) = (each for each in ns.events() if each["reason"] == "ExecutorsPreempted")
    assert event["message"].endswith(f"for SparkApplication {ns.name}/newcomer.")

    spark.exits(placed)
    operator.stop("job", "succeeded")
    wait.reaches("Finished")
    assert "2 executors were preempted" in ns.message()


def test_a_job_that_an_extra_preempts_is_told_whose_that_is(ns, spark, steps, quota, wait):
    quota.queue(cpus=4, preemption=PREEMPTION)
    spark.starts_dynamic(priority=quota.priority("high", 100))
    ns.submit("low", workers=1)
    steps.runs("low", workers=1)
    extra = spark.asks()
    steps.is_evicted("Preempted", "low")
    spark.executor_runs(extra)
    spark.exits(extra)
    wait.reaches("Running", "low")
    (stopped,) = (each for each in ns.events("low") if each["reason"] == "Stopped")
    assert f"for SparkApplication {ns.name}/job:" in stopped["message"]
