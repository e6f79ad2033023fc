"""Under a real Kueue, a job that has started gets executors, and is charged once for what they are."""

import pytest

from tests.conformance.elastic.elastic_world import PREEMPTION, LiveElasticWorld
from tests.conformance.installation import install
from usher_core.model import names

SIDECAR = {"cpu": "100m"}
STRATEGIES = pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
BLOCKING = """
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
waitForPodsReady: {timeout: 10m, blockAdmission: true}
"""


def test_the_default_guarantee_is_what_the_queue_can_hold(world):
    world.submit_dynamic(None)
    world.reaches("Pending")
    assert world.counts() == [1, 4]
    world.queue(cpus=3)
    world.driver_runs()
    assert world.counts() == [1, 2]


@STRATEGIES
def test_jobs_that_ask_for_no_guarantee_cannot_fill_a_queue_with_drivers(world, strategy):
    world.queue(cpus=3, queueingStrategy=strategy, preemption=PREEMPTION)
    world.submit_dynamic(0)
    world.driver_runs()
    for name in ("second", "third"):
        world.submit_dynamic(0, name)
        world.reaches("Pending", name)
    world.grows()
    assert (world.suspended("second"), world.suspended("third")) == (True, True)


def test_executors_with_a_sidecar_run_at_their_real_size_and_their_jobs_priority(world):
    world.queue(cpus=10, preemption=PREEMPTION)
    world.submit_dynamic(8)
    world.driver_runs()
    for executor in [world.asks(SIDECAR) for _ in range(8)]:
        world.executor_runs(executor)
    world.charges("9800m")
    world.until(lambda: world.warnings() == ["PlacesTooSmall"])

    world.submit("newcomer", workers=1)
    world.has("QuotaReserved", "False", "WaitingForQuota", "newcomer")
    assert {extra["spec"]["priority"] for extra in world.extras().values()} == {0}


@STRATEGIES
def test_they_run_under_a_backlog_too(world, strategy):
    world.queue(cpus=10, queueingStrategy=strategy, preemption=PREEMPTION)
    jobs = ["job", "second", "third", "fourth"]
    for job in jobs:
        world.submit_dynamic(None, job)
        world.until(lambda job=job: world.workload(job))
    for job in jobs[:2]:
        world.driver_runs(job)
        for _ in range(3):
            world.grows(sidecar=SIDECAR, job=job)
    world.settles()
    assert world.started_in_order() == jobs[:2]


def test_jobs_whose_one_place_is_too_small_are_queued_again_and_do_not_fill_the_queue_with_drivers(world):
    world.queue(cpus=4, preemption=PREEMPTION)
    jobs = ["job", "second", "third"]
    for job in jobs:
        world.submit_dynamic(1, job)
        world.until(lambda job=job: world.workload(job))
    for job in jobs:
        world.driver_runs(job)
        executor = world.asks(SIDECAR, job=job)
        world.reaches("Stopping", job)
        world.until(lambda executor=executor: executor not in world.extras())
        world.operator.stop(job)

    world.driver_runs()
    world.grows(sidecar=SIDECAR)
    world.charges("2100m")
    assert (world.extras(), world.suspended("second"), world.suspended("third")) == ({}, True, True)


def test_a_later_resource_profile_gets_the_quota_of_idle_places(world):
    world.queue(cpus=3)
    placed = world.starts_dynamic(2)
    large = world.asks({"cpu": "1"}, labels={names.SPARK_PROFILE_LABEL: "1"})
    world.waits_for_quota(large)
    world.exits(*placed)
    world.executor_runs(large)
    world.charges(3)
    assert world.warnings() == []


def test_an_earlier_profile_leaves_the_places_to_the_default_executors(world):
    world.queue(cpus=4)
    world.submit_dynamic()
    world.driver_runs()
    large = world.grows(sidecar={"cpu": "1"}, labels={names.SPARK_PROFILE_LABEL: "1"})
    world.grows()
    assert (list(world.extras()), world.warnings()) == ([large], [])


def test_with_block_admission_executors_with_a_sidecar_hold_up_no_one():
    with install(config=BLOCKING) as installation, LiveElasticWorld(installation) as world:
        world.queue(cpus=100)
        world.submit(
            spec={"sparkConf": {"spark.executor.instances": "2"}},
            annotations={names.MIN_EXECUTORS_ANNOTATION: "2"},
        )
        world.driver_runs()
        for _ in range(2):
            world.grows(sidecar=SIDECAR)
        world.charges("3200m")
        world.submit("next", workers=1)
        world.runs("next", workers=1)
        world.check_promises()
