"""How a real Kueue admits, orders and preempts extras, and how they end."""

from tests.conformance.elastic.elastic_world import PREEMPTION
from tests.harness.usher import SERVICE_ACCOUNT


def test_an_extra_takes_four_writes_and_none_is_on_the_job(enforced_world):
    """Without the admission policy, the garbage collector may make the last one first."""
    world = enforced_world
    world.queue(cpus=3)
    world.starts_dynamic()
    world.settles()
    mark = world.sandbox.audit_mark()
    extra = world.grows()
    world.until(lambda: world.extra_has(extra, "PodsReady") == "True")
    world.exits(extra)
    world.until(lambda: not world.extras())
    world.settles()

    requests = (r for r in world.sandbox.requests(SERVICE_ACCOUNT, mark) if r.namespace == world.namespace)
    writes = [f"{r.verb} {r.resource}" for r in requests if r.verb not in ("get", "list") and r.code < 300]
    assert writes == ["create workloads", "patch pods", "patch workloads", "delete workloads"]


def test_a_newcomer_of_the_same_priority_takes_an_extras_quota_once_its_pod_is_gone(world):
    world.queue(cpus=4, preemption=PREEMPTION)
    world.starts_dynamic()
    extras = [world.grows(), world.grows()]
    world.submit("newcomer", workers=1)
    for extra in extras:
        world.is_told_to_stop(extra)
    replacement = world.asks()
    world.until(lambda: replacement in world.extras())
    world.settles()
    assert world.suspended("newcomer")

    world.exits(*extras)
    world.runs("newcomer", workers=1)
    world.waits_for_quota(replacement)
    world.operator.stop("newcomer", "succeeded")
    world.executor_runs(replacement)
    assert world.started_in_order() == ["job", "newcomer"]


def test_an_extra_moves_into_a_freed_place_and_its_quota_goes_to_the_next(world):
    world.queue(cpus=3)
    (placed,) = world.starts_dynamic()
    extra, waiting = world.grows(), world.asks()
    world.waits_for_quota(waiting)
    world.exits(placed)
    world.executor_runs(waiting)
    world.until(lambda: len(world.extras()) == 1)

    (last,) = world.extras()
    world.exits(*{extra, waiting} - {last})
    world.until(lambda: not world.extras())
    assert "deletionTimestamp" not in world.pod(last)["metadata"]


def full_job(world, **options):
    """Returns an executor with a place and a running extra. A third one waits."""
    world.queue(cpus=3, preemption=PREEMPTION)
    (placed,) = world.starts_dynamic(**options)
    extra = world.grows()
    world.waits_for_quota(world.asks())
    return placed, extra


def test_an_evicted_job_leaves_nothing_and_is_elastic_again_in_its_next_run(world):
    placed, extra = full_job(world, priority=world.priority("low", 1))
    world.submit("high", priority=world.priority("high", 100))
    world.is_told_to_stop(extra)
    world.reaches("Stopping")
    world.operator.report("stopped")
    world.exits("job-driver", placed)
    world.until(lambda: not world.has_quota() and list(world.extras()) == [extra])
    world.until(lambda: [pod["metadata"]["name"] for pod in world.operator.pods()] == [extra])
    assert world.suspended("high")

    world.exits(extra)
    world.runs("high")
    assert world.extras() == {}
    world.operator.stop("high", "succeeded")
    world.driver_runs()
    _, second = world.grows(), world.grows()
    assert list(world.extras()) == [second]
