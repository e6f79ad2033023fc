"""How a job starts, restarts and ends under the real operator. spark-submit and Spark are stand-ins."""

from dataclasses import replace

from tests.conformance.history import charged, is_gated, is_live, needs_quota
from usher_core.model import names
from usher_core.model.resources import PODS, Ref


def test_a_job_waits_for_quota_then_runs_once_on_its_flavor(ns, quota, app, spark):
    spot = {"key": "spot", "operator": "Exists"}
    quota.queue(cpus=0, flavors={"any": {"nodeLabels": {"pool": "spot"}, "tolerations": [spot]}})
    ns.submit(suspended=False)
    app.reports("SUSPENDED")
    app.waits()

    quota.set_quota(3)
    driver = app.runs()
    placed = [(pod["spec"]["nodeSelector"], spot in pod["spec"]["tolerations"]) for pod in app.pods()]
    assert placed == [({"pool": "spot"}, True)] * 3

    spark.end(driver, 0)
    app.finishes("COMPLETED")
    assert len(app.drivers()) == 1


def test_a_failed_driver_is_retried_on_the_same_quota(ns, quota, judge, app, spark):
    quota.queue(cpus=3)
    retries = {"type": "OnFailure", "onFailureRetries": 2, "onFailureRetryInterval": 1}
    ns.submit(spec={"restartPolicy": retries})
    driver = None
    for _ in range(3):
        driver = app.runs(after=driver)
        spark.end(driver, 1)

    app.finishes("FAILED")
    assert (len(app.drivers()), judge.started_in_order()) == (3, ["job"])


def test_a_job_that_always_restarts_keeps_its_quota(ns, quota, judge, app, spark):
    quota.queue(cpus=3)
    ns.submit(spec={"restartPolicy": {"type": "Always", "onFailureRetryInterval": 1}})
    driver = app.runs()
    for code in (0, 1):
        spark.end(driver, code)
        driver = app.runs(after=driver)

    assert (len(app.drivers()), judge.started_in_order()) == (3, ["job"])


def test_the_waiting_executors_of_a_dead_driver_get_no_quota_and_are_removed(
    ns, quota, wait, judge, app, spark
):
    def executors(counts):
        return {pod["metadata"]["uid"] for pod in app.pods(role="executor") if counts(pod)}

    def has_two_running_and_two_waiting():
        running = executors(lambda pod: pod["status"]["phase"] == "Running")
        return (len(running), len(executors(is_gated)), len(ns.extras()), len(ns.blocks())) == (2, 2, 1, 2)

    quota.queue(cpus=3)
    always = {"restartPolicy": {"type": "Always", "onFailureRetryInterval": 1}}
    ns.submit(workers=4, annotations={names.MIN_EXECUTORS_ANNOTATION: "1"}, spec=always)
    wait.until(has_two_running_and_two_waiting)
    running, waiting = executors(needs_quota), executors(is_gated)
    # The garbage collector leaves a pod that has another owner.
    owners = app.pods(role="executor")[0]["metadata"]["ownerReferences"]
    assert {owner["kind"] for owner in owners} == {"SparkApplication", "Pod"}

    spark.end(app.pods(role="driver")[0], 1)
    wait.until(lambda: not executors(is_live) & (running | waiting))
    wait.until(has_two_running_and_two_waiting)
    assert not waiting & {pod["metadata"]["uid"] for pod in judge.versions(PODS) if needs_quota(pod)}
    assert (len(app.drivers()), judge.started_in_order()) == (2, ["job"])


def test_an_edit_that_keeps_the_shape_restarts_the_job_on_the_same_quota(
    installation, ns, quota, wait, judge, app, spark
):
    quota.queue(cpus=3)
    # With the old driver gone at once, the operator is submitting by the time Usher sees the lost pods.
    ns.submit(spec={"driver": {"terminationGracePeriodSeconds": 0}})
    driver = app.runs()

    with spark.stalled(ns.ref()):
        ns.edit(ns.jobs.harmless_edit())
        wait.until(lambda: spark.is_submitting(ns.ref()) and not app.live_pods())
        installation.sweep()
    app.runs(after=driver)
    assert (len(app.drivers()), judge.started_in_order()) == (2, ["job"])


def test_a_job_that_grows_during_its_run_waits_for_the_larger_quota(ns, quota, judge, app):
    quota.queue(cpus=3)
    ns.submit()
    app.runs()

    ns.edit(ns.jobs.resized(4))
    app.waits()
    assert ns.counts() == [1, 4]

    quota.set_quota(5)
    app.runs(workers=4)
    assert judge.started_in_order() == ["job", "job"]


def test_an_edit_of_a_finished_job_queues_it_again(ns, quota, wait, judge, app, spark):
    quota.queue(cpus=3)
    ns.submit()
    spark.end(driver := app.runs(), 0)
    app.finishes("COMPLETED")
    quota.set_quota(0)
    wait.settles()

    ns.edit(ns.jobs.harmless_edit())
    app.waits()
    quota.set_quota(3)
    spark.end(app.runs(after=driver), 0)
    app.finishes("COMPLETED")
    assert (len(app.drivers()), judge.started_in_order()) == (2, ["job", "job"])


def test_a_sidecar_that_outlives_the_job_keeps_only_the_drivers_quota(
    installation, ns, quota, wait, app, spark
):
    quota.queue(cpus=4)
    ns.submit(spec={"driver": {"sidecars": [{"name": "logs", "image": "logs"}]}})
    driver = app.runs()
    ns.submit("next")
    app.waits("next")

    spark.end(driver, 0)
    app.reports("COMPLETED")
    app.runs("next")
    assert (app.live_pods(), charged(ns.workload())) == (["job-driver"], {"driver": 1, "executor": 0})

    ns.admin.delete(Ref(PODS, ns.name, "job-driver"), None)
    wait.until(lambda: not app.live_pods())
    # Usher gets no events about pods, and the operator has nothing more to report.
    installation.sweep()
    app.finishes("COMPLETED")


def test_a_scheduled_run_is_queued_like_any_other(ns, quota, wait, judge, app, spark):
    schedules = replace(
        ns.kind.resource, kind="ScheduledSparkApplication", plural="scheduledsparkapplications"
    )
    template = ns.jobs.spec(2) | {"image": "spark"}
    spec = {"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "template": template}
    quota.queue(cpus=0)
    ns.create(schedules, "often", {"labels": {names.QUEUE_LABEL: "team"}}, spec=spec)

    def runs():
        names_ = (job["metadata"]["name"] for job in judge.versions(ns.kind.resource))
        return list(dict.fromkeys(names_))

    for position in range(2):
        wait.until(lambda position=position: len(runs()) > position)
        run = runs()[position]
        app.waits(run)
        quota.set_quota(3)
        driver = app.runs(run)
        quota.set_quota(0)
        if position:
            ns.admin.patch(Ref(schedules, ns.name, "often"), {"spec": {"suspend": True}}, None)
        spark.end(driver, 0)
        app.finishes("COMPLETED", run)

    assert judge.started_in_order() == runs()
