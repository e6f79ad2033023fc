"""Under a real Kueue, a job that has started gets executors, and is charged once for what they are."""

import pytest

from tests.conformance.installation import install
from tests.conformance.judge import Judge
from tests.conformance.live import PREEMPTION, Quota, live_namespace
from tests.conformance.played_spark import PlayedSpark
from tests.conformance.waiting import LiveSteps, Wait
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import ScriptedOperator
from usher_core.model import names

SIDECAR = {"cpu": "100m"}
STRATEGIES = pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
BLOCKING = """
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
waitForPodsReady: {timeout: 10m, blockAdmission: true}
"""


def test_the_default_guarantee_is_what_the_queue_can_hold(ns, spark, quota, wait):
    spark.submit_dynamic(None)
    wait.reaches("Pending")
    assert ns.counts() == [1, 4]
    quota.queue(cpus=3)
    spark.driver_runs()
    assert ns.counts() == [1, 2]


@STRATEGIES
def test_jobs_that_ask_for_no_guarantee_cannot_fill_a_queue_with_drivers(ns, spark, quota, wait, strategy):
    quota.queue(cpus=3, queueingStrategy=strategy, preemption=PREEMPTION)
    spark.submit_dynamic(0)
    spark.driver_runs()
    for name in ("second", "third"):
        spark.submit_dynamic(0, name)
        wait.reaches("Pending", name)
    spark.grows()
    assert (ns.suspended("second"), ns.suspended("third")) == (True, True)


def test_executors_with_a_sidecar_run_at_their_real_size_and_their_jobs_priority(ns, spark, quota, wait):
    quota.queue(cpus=10, preemption=PREEMPTION)
    spark.submit_dynamic(8)
    spark.driver_runs()
    for executor in [spark.asks(SIDECAR) for _ in range(8)]:
        spark.executor_runs(executor)
    wait.charges("9800m")
    wait.until(lambda: ns.warnings() == ["PlacesTooSmall"])

    ns.submit("newcomer", workers=1)
    wait.has("QuotaReserved", "False", "WaitingForQuota", "newcomer")
    assert {block.workload.spec.priority for block in ns.blocks()} == {0}


@STRATEGIES
def test_they_run_under_a_backlog_too(ns, spark, quota, wait, judge, strategy):
    quota.queue(cpus=10, queueingStrategy=strategy, preemption=PREEMPTION)
    jobs = ["job", "second", "third", "fourth"]
    for job in jobs:
        spark.submit_dynamic(None, job)
        wait.until(lambda job=job: ns.workload(job))
    for job in jobs[:2]:
        spark.driver_runs(job)
        for _ in range(3):
            spark.grows(sidecar=SIDECAR, job=job)
    wait.settles()
    assert judge.started_in_order() == jobs[:2]


def test_jobs_whose_one_place_is_too_small_are_queued_again_and_do_not_fill_the_queue_with_drivers(
    ns, operator, spark, quota, wait
):
    quota.queue(cpus=4, preemption=PREEMPTION)
    jobs = ["job", "second", "third"]
    for job in jobs:
        spark.submit_dynamic(1, job)
        wait.until(lambda job=job: ns.workload(job))
    for job in jobs:
        spark.driver_runs(job)
        executor = spark.asks(SIDECAR, job=job)
        wait.reaches("Stopping", job)
        wait.until(lambda executor=executor: not ns.block_of(executor))
        operator.stop(job)

    spark.driver_runs()
    spark.grows(sidecar=SIDECAR)
    wait.charges("2100m")
    assert (ns.blocks(), ns.suspended("second"), ns.suspended("third")) == ([], True, True)


def test_a_later_resource_profile_gets_the_quota_of_idle_places(ns, spark, quota, wait):
    quota.queue(cpus=3)
    placed = spark.starts_dynamic(2)
    large = spark.asks({"cpu": "1"}, labels={names.SPARK_PROFILE_LABEL: "1"})
    wait.executor_lacks_quota(large)
    spark.exits(*placed)
    spark.executor_runs(large)
    wait.charges(3)
    assert ns.warnings() == []


def test_an_earlier_profile_leaves_the_places_to_the_default_executors(ns, spark, quota):
    quota.queue(cpus=4)
    spark.submit_dynamic()
    spark.driver_runs()
    large = spark.grows(sidecar={"cpu": "1"}, labels={names.SPARK_PROFILE_LABEL: "1"})
    spark.grows()
    assert (ns.extras(), ns.warnings()) == ([large], [])


def test_with_block_admission_executors_with_a_sidecar_hold_up_no_one():
    with install(config=BLOCKING) as installation, live_namespace(installation, ApacheApplications()) as ns:
        quota = Quota(ns)
        wait = Wait(ns, installation)
        judge = Judge(ns, installation)
        operator = ScriptedOperator(ns)
        spark = PlayedSpark(ns, wait, operator)
        steps = LiveSteps(ns, wait, operator)
        quota.queue(cpus=100)
        ns.submit(
            spec={"sparkConf": {"spark.executor.instances": "2"}},
            annotations={names.MIN_EXECUTORS_ANNOTATION: "2"},
        )
        spark.driver_runs()
        for _ in range(2):
            spark.grows(sidecar=SIDECAR)
        wait.charges("3200m")
        ns.submit("next", workers=1)
        steps.runs("next", workers=1)
        judge.check_promises()
