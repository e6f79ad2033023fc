"""A namespace is deleted under its jobs, and the real namespace controller empties it."""

from usher_core.model.resources import NAMESPACES, Ref


def exists(world):
    return any(world.admin.list(NAMESPACES, fields=f"metadata.name={world.namespace}"))


def test_a_namespace_with_running_waiting_and_elastic_jobs_goes_and_its_quota_comes_back(world):
    world.queue(cpus=5)
    (placed,) = world.starts_dynamic()
    extra = world.grows()
    world.submit_dynamic(name="second")
    world.driver_runs("second")
    second = world.grows(job="second")
    world.has("PodsReady", "True", "Started", "second")
    guaranteed = [world.driver_of(), placed, world.driver_of("second"), second]
    for job in ("job", "second"):
        world.bind(world.driver_of(job))
    world.waits_for_quota(world.asks())
    world.submit("waiting")
    world.reaches("Pending", "waiting")

    world.admin.delete(Ref(NAMESPACES, "", world.namespace), None)
    for pod in (*guaranteed, extra):
        world.is_told_to_stop(pod)
    world.settles()
    world.charges(len(guaranteed) + 1)
    world.exits(extra)
    world.charges(len(guaranteed))

    # An application that has lost its pods keeps its quota for USHER_HOLD_ANSWER_SECONDS once it is deleted.
    world.patience_seconds += 90
    world.exits(*guaranteed)
    world.until(lambda: not exists(world))
    world.charges(0)
    world.check_promises()
