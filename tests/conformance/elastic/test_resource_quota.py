"""A greedy job under a ResourceQuota. The API server enforces it, and the real controller counts."""

from tests.conformance.elastic.elastic_world import PREEMPTION
from tests.conformance.history import is_gated
from usher_cli.sandbox.process import poll
from usher_core.model import spark_settings
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS, RESOURCE_QUOTAS, Ref

HARD = {"requests.cpu": "8"}


def usage_is_counted(world):
    """Waits until the ResourceQuota counts a CPU for each pod, gated or not."""
    used = {"requests.cpu": str(len(list(world.admin.list(PODS, world.namespace))))}
    ref = Ref(RESOURCE_QUOTAS, world.namespace, "cap")
    assert poll(lambda: dig(world.admin.get(ref), "status", "used") == used, world.patience_seconds)


def asks_for_all_that_spark_may(world):
    bound = int(world.job()["spec"]["sparkConf"][spark_settings.MAX_PENDING])
    while sum(map(is_gated, world.operator.pods())) < bound:
        world.waits_for_quota(world.asks())


def test_waiting_executors_leave_room_for_an_urgent_jobs_pods(world):
    world.queue(cpus=4, preemption=PREEMPTION)
    world.create(RESOURCE_QUOTAS, "cap", spec={"hard": HARD})
    usage_is_counted(world)
    world.starts_dynamic()
    extras = [world.grows(), world.grows()]
    asks_for_all_that_spark_may(world)

    world.submit("urgent", workers=1, priority=world.priority("urgent", 1000))
    for extra in extras:
        world.is_told_to_stop(extra)
    world.exits(*extras)
    usage_is_counted(world)
    asks_for_all_that_spark_may(world)
    world.reaches("Running", "urgent")
    world.operator.run("urgent", workers=1, requests={"cpu": "1"})
    world.has("PodsReady", "True", "Started", "urgent")
