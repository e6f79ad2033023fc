"""A greedy job under a ResourceQuota. The API server enforces it, and the real controller counts."""

from tests.conformance.history import is_gated
from tests.conformance.live import PREEMPTION
from usher_cli.sandbox.process import poll
from usher_core.model import spark_settings
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS, RESOURCE_QUOTAS, Ref

HARD = {"requests.cpu": "8"}


def usage_is_counted(ns, wait):
    """Waits until the ResourceQuota counts a CPU for each pod, gated or not."""
    used = {"requests.cpu": str(len(list(ns.admin.list(PODS, ns.name))))}
    ref = Ref(RESOURCE_QUOTAS, ns.name, "cap")
    assert poll(lambda: dig(ns.admin.get(ref), "status", "used") == used, wait.patience_seconds)


def asks_for_all_that_spark_may(ns, operator, spark, wait):
    bound = int(ns.job()["spec"]["sparkConf"][spark_settings.MAX_PENDING])
    while sum(map(is_gated, operator.pods())) < bound:
        wait.executor_lacks_quota(spark.asks())


def test_waiting_executors_leave_room_for_an_urgent_jobs_pods(ns, operator, spark, quota, wait):
    quota.queue(cpus=4, preemption=PREEMPTION)
    ns.create(RESOURCE_QUOTAS, "cap", spec={"hard": HARD})
    usage_is_counted(ns, wait)
    spark.starts_dynamic()
    extras = [spark.grows(), spark.grows()]
    asks_for_all_that_spark_may(ns, operator, spark, wait)

    ns.submit("urgent", workers=1, priority=quota.priority("urgent", 1000))
    for extra in extras:
        wait.is_told_to_stop(extra)
    spark.exits(*extras)
    usage_is_counted(ns, wait)
    asks_for_all_that_spark_may(ns, operator, spark, wait)
    wait.reaches("Running", "urgent")
    operator.run("urgent", workers=1, requests={"cpu": "1"})
    wait.has("PodsReady", "True", "Started", "urgent")
