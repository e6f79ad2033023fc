"""A namespace is deleted under its jobs, and the real namespace controller empties it."""

from usher_core.model.resources import NAMESPACES, Ref


def exists(ns):
    return any(ns.admin.list(NAMESPACES, fields=f"metadata.name={ns.name}"))


def test_a_namespace_with_running_waiting_and_elastic_jobs_goes_and_its_quota_comes_back(
    ns, spark, quota, wait, judge
):
    quota.queue(cpus=5)
    (placed,) = spark.starts_dynamic()
    extra = spark.grows()
    spark.submit_dynamic(name="second")
    spark.driver_runs("second")
    second = spark.grows(job="second")
    wait.has("PodsReady", "True", "Started", "second")
    guaranteed = [spark.driver_of(), placed, spark.driver_of("second"), second]
    for job in ("job", "second"):
        spark.bind(spark.driver_of(job))
    wait.executor_lacks_quota(spark.asks())
    ns.submit("waiting")
    wait.reaches("Pending", "waiting")

    ns.admin.delete(Ref(NAMESPACES, "", ns.name), None)
    for pod in (*guaranteed, extra):
        wait.is_told_to_stop(pod)
    wait.settles()
    wait.charges(len(guaranteed) + 1)
    spark.exits(extra)
    wait.charges(len(guaranteed))

    # An application that has lost its pods keeps its quota for USHER_HOLD_ANSWER_SECONDS once it is deleted.
    wait.patience_seconds += 90
    spark.exits(*guaranteed)
    wait.until(lambda: not exists(ns))
    wait.charges(0)
    judge.check_promises()
