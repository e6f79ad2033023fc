"""A real Kueue's PodsReady timeout, made short. The operator and its pods are scripted."""

import pytest

from tests.conformance.installation import install
from tests.conformance.live import resume_as_advised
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


def test_only_the_job_without_its_pods_is_evicted_and_it_returns_after_the_backoff(
    ns, operator, steps, quota, wait, judge
):
    quota.queue(cpus=6)
    ns.submit("ready")
    steps.runs("ready")
    ns.submit("stuck")
    wait.reaches("Running", "stuck")
    operator.run("stuck", workers=0)

    # The ready job was admitted first, so its own timeout has passed too.
    steps.is_evicted("PodsReadyTimeout", "stuck")
    steps.runs("stuck")
    assert dig(ns.workload("stuck"), "status", "requeueState", "count") == 1
    assert (ns.suspended("ready"), condition(ns.workload("ready"), "Evicted")) == (False, None)
    assert judge.started_in_order() == ["ready", "stuck", "stuck"]


def test_a_job_at_the_requeue_limit_waits_until_it_is_resumed(ns, operator, steps, quota, wait):
    quota.queue(cpus=3)
    ns.submit()
    for reason in ("PodsReadyTimeout", "DeactivatedDueToRequeuingLimitExceeded"):
        wait.reaches("Running")
        operator.run(workers=0)
        steps.is_evicted(reason)
    wait.stays_deactivated()

    resume_as_advised(ns)
    steps.runs()
