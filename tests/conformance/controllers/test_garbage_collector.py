"""A running job is deleted, and the real garbage collector deletes what it owns."""

import pytest

from tests.conformance.api_requests import delete
from tests.conformance.live import block_has


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_the_quota_of_a_deleted_job_outlasts_its_pods_and_then_all_comes_back(
    ns, operator, spark, quota, wait, judge, propagation
):
    quota.queue(cpus=3)
    (placed,) = spark.starts_dynamic()
    driver, extra, waiting = spark.driver_of(), spark.grows(), spark.asks()
    spark.bind(driver)
    wait.executor_lacks_quota(waiting)

    delete(ns.admin, ns.ref(), propagationPolicy=propagation)
    wait.is_told_to_stop(driver)
    wait.settles()
    wait.charges(3)

    # A finalizer may keep the pod, so its phase has to tell that it has ended.
    operator.set_phase(ns.pod(driver), "Failed")
    spark.exits(driver)
    for executor in (placed, extra):
        wait.is_told_to_stop(executor)
    wait.until(lambda: not ns.pod(waiting))
    wait.settles()
    wait.charges(3)

    spark.exits(placed)
    wait.charges(1)
    assert block_has(ns, extra, "Admitted") == "True"

    spark.exits(extra)
    wait.charges(0)
    wait.until(lambda: not ns.workloads() and not ns.pod(driver))
    assert not list(ns.admin.list(ns.kind.resource, ns.name))
    judge.check_promises()
