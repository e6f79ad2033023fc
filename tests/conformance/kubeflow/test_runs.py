"""How a job starts, restarts and ends under the real operator. spark-submit and Spark are stand-ins."""

from dataclasses import replace

from tests.conformance.history import is_gated, is_live, needs_quota, suspended
from usher_core.model import names
from usher_core.model.resources import PODS, Ref


def test_a_job_waits_for_quota_then_runs_once_on_its_flavor(world, spark):
    spot = {"key": "spot", "operator": "Exists"}
    world.queue(cpus=0, flavors={"any": {"nodeLabels": {"pool": "spot"}, "tolerations": [spot]}})
    world.submit(suspended=False)
    world.reports("SUSPENDED")
    world.waits()

    world.set_quota(3)
    driver = world.runs()
    placed = [(pod["spec"]["nodeSelector"], spot in pod["spec"]["tolerations"]) for pod in world.pods()]
    assert placed == [({"pool": "spot"}, True)] * 3

    spark.end(driver, 0)
    world.finishes("COMPLETED")
    assert len(world.drivers()) == 1


def test_a_failed_driver_is_retried_on_the_same_quota(world, spark):
    world.queue(cpus=3)
    retries = {"type": "OnFailure", "onFailureRetries": 2, "onFailureRetryInterval": 1}
    world.submit(spec={"restartPolicy": retries})
    driver = None
    for _ in range(3):
        driver = world.runs(after=driver)
        spark.end(driver, 1)

    world.finishes("FAILED")
    assert (len(world.drivers()), world.started_in_order()) == (3, ["job"])


def test_a_job_that_always_restarts_keeps_its_quota(world, spark):
    world.queue(cpus=3)
    world.submit(spec={"restartPolicy": {"type": "Always", "onFailureRetryInterval": 1}})
    driver = world.runs()
    for code in (0, 1):
        spark.end(driver, code)
        driver = world.runs(after=driver)

    assert (len(world.drivers()), world.started_in_order()) == (3, ["job"])


def test_the_waiting_executors_of_a_dead_driver_get_no_quota_and_are_removed(world, spark):
    def executors(counts):
        return {pod["metadata"]["uid"] for pod in world.pods(role="executor") if counts(pod)}

    def has_two_running_and_two_waiting():
        running = executors(lambda pod: pod["status"]["phase"] == "Running")
        return (len(running), len(executors(is_gated)), len(world.extras())) == (2, 2, 3)

    world.queue(cpus=3)
    always = {"restartPolicy": {"type": "Always", "onFailureRetryInterval": 1}}
    world.submit(workers=4, annotations={names.MIN_EXECUTORS_ANNOTATION: "1"}, spec=always)
    world.until(has_two_running_and_two_waiting)
    running, waiting = executors(needs_quota), executors(is_gated)
    # The garbage collector leaves a pod that has another owner.
    owners = world.pods(role="executor")[0]["metadata"]["ownerReferences"]
    assert {owner["kind"] for owner in owners} == {"SparkApplication", "Pod"}

    spark.end(world.pods(role="driver")[0], 1)
    world.until(lambda: not executors(is_live) & (running | waiting))
    world.until(has_two_running_and_two_waiting)
    assert not waiting & {pod["metadata"]["uid"] for pod in world.versions(PODS) if needs_quota(pod)}
    assert (len(world.drivers()), world.started_in_order()) == (2, ["job"])


def test_an_edit_that_keeps_the_shape_restarts_the_job_on_the_same_quota(world, spark):
    world.queue(cpus=3)
    # With the old driver gone at once, the operator is submitting by the time Usher sees the lost pods.
    world.submit(spec={"driver": {"terminationGracePeriodSeconds": 0}})
    driver = world.runs()

    with spark.stalled(world.ref()):
        world.edit(world.jobs.harmless_edit())
        world.until(lambda: spark.is_submitting(world.ref()) and not world.live_pods())
        world.sweep()
    world.runs(after=driver)
    assert (len(world.drivers()), world.started_in_order()) == (2, ["job"])


def test_a_job_that_grows_during_its_run_waits_for_the_larger_quota(world):
    world.queue(cpus=3)
    world.submit()
    world.runs()

    world.edit(world.jobs.resized(4))
    world.waits()
    assert world.counts() == [1, 4]

    world.set_quota(5)
    world.runs(workers=4)
    assert world.started_in_order() == ["job", "job"]


def test_an_edit_of_a_finished_job_queues_it_again(world, spark):
    world.queue(cpus=3)
    world.submit()
    spark.end(driver := world.runs(), 0)
    world.finishes("COMPLETED")
    world.set_quota(0)
    world.settles()

    world.edit(world.jobs.harmless_edit())
    world.waits()
    world.set_quota(3)
    spark.end(world.runs(after=driver), 0)
    world.finishes("COMPLETED")
    assert (len(world.drivers()), world.started_in_order()) == (2, ["job", "job"])


def test_a_sidecar_that_outlives_the_job_keeps_only_the_drivers_quota(world, spark):
    world.queue(cpus=4)
    world.submit(spec={"driver": {"sidecars": [{"name": "logs", "image": "logs"}]}})
    driver = world.runs()
    world.submit("next")
    world.waits("next")

    spark.end(driver, 0)
    world.reports("COMPLETED")
    world.runs("next")
    assert (world.live_pods(), suspended(world.workload())) == (["job-driver"], {"driver": 1, "executor": 0})

    world.admin.delete(Ref(PODS, world.namespace, "job-driver"), None)
    world.until(lambda: not world.live_pods())
    # Usher gets no events about pods, and the operator has nothing more to report.
    world.sweep()
    world.finishes("COMPLETED")


def test_a_scheduled_run_is_queued_like_any_other(world, spark):
    schedules = replace(
        world.kind.resource, kind="ScheduledSparkApplication", plural="scheduledsparkapplications"
    )
    template = world.jobs.spec(2) | {"image": "spark"}
    spec = {"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "template": template}
    world.queue(cpus=0)
    world.create(schedules, "often", {"labels": {names.QUEUE_LABEL: "team"}}, spec=spec)

    def runs():
        names_ = (job["metadata"]["name"] for job in world.versions(world.kind.resource))
        return list(dict.fromkeys(names_))

    for position in range(2):
        world.until(lambda position=position: len(runs()) > position)
        run = runs()[position]
        world.waits(run)
        world.set_quota(3)
        driver = world.runs(run)
        world.set_quota(0)
        if position:
            world.admin.patch(Ref(schedules, world.namespace, "often"), {"spec": {"suspend": True}}, None)
        spark.end(driver, 0)
        world.finishes("COMPLETED", run)

    assert world.started_in_order() == runs()
