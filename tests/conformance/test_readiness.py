"""A real Kueue's PodsReady timeout, made short. The operator and its pods are scripted."""

import pytest

from tests.conformance.installation import install
from tests.harness.scripted import condition
from usher_core.model.manifest import dig

IMPATIENT = """
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
waitForPodsReady:
  timeout: 8s
  requeuingStrategy: {backoffBaseSeconds: 2, backoffLimitCount: 1}
"""


@pytest.fixture(scope="module")
def installation():
    """A Kueue of its own, since this one would evict the other tests' jobs on a busy machine."""
    with install(config=IMPATIENT) as installed:
        yield installed


def test_only_the_job_without_its_pods_is_evicted_and_it_returns_after_the_backoff(world):
    world.queue(cpus=6)
    world.submit("ready")
    world.runs("ready")
    world.submit("stuck")
    world.reaches("Running", "stuck")
    world.operator.run("stuck", workers=0)

    # The ready job was admitted first, so its own timeout has passed too.
    world.is_evicted("PodsReadyTimeout", "stuck")
    world.runs("stuck")
    assert dig(world.workload("stuck"), "status", "requeueState", "count") == 1
    assert (world.suspended("ready"), condition(world.workload("ready"), "Evicted")) == (False, None)
    assert world.started_in_order() == ["ready", "stuck", "stuck"]


def test_a_job_at_the_requeue_limit_waits_until_it_is_resumed(world):
    world.queue(cpus=3)
    world.submit()
    for reason in ("PodsReadyTimeout", "DeactivatedDueToRequeuingLimitExceeded"):
        world.reaches("Running")
        world.operator.run(workers=0)
        world.is_evicted(reason)
    world.stays_deactivated()

    world.resume_as_advised()
    world.runs()
