"""A running job is deleted, and the real garbage collector deletes what it owns."""

import pytest

from tests.conformance.api_requests import delete


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_the_quota_of_a_deleted_job_outlasts_its_pods_and_then_all_comes_back(world, propagation):
    world.queue(cpus=3)
    (placed,) = world.starts_dynamic()
    driver, extra, waiting = world.driver_of(), world.grows(), world.asks()
    world.bind(driver)
    world.waits_for_quota(waiting)

    delete(world.admin, world.ref(), propagationPolicy=propagation)
    world.is_told_to_stop(driver)
    world.settles()
    world.charges(3)

    # A finalizer may keep the pod, so its phase has to tell that it has ended.
    world.operator.set_phase(world.pod(driver), "Failed")
    world.exits(driver)
    for executor in (placed, extra):
        world.is_told_to_stop(executor)
    world.until(lambda: not world.pod(waiting))
    world.settles()
    world.charges(3)

    world.exits(placed)
    world.charges(1)
    assert world.extra_has(extra, "Admitted") == "True"

    world.exits(extra)
    world.charges(0)
    world.until(lambda: not world.workloads() and not world.pod(driver))
    assert not list(world.admin.list(world.kind.resource, world.namespace))
    world.check_promises()
