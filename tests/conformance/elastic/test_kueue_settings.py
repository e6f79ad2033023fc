"""Extras under a Kueue that evicts what is not ready in time, and that queues plain pods too."""

import pytest

from tests.conformance.installation import install
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.resources import PODS, WORKLOADS

CONFIG = """
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
waitForPodsReady: {timeout: 8s}
integrations: {frameworks: [pod]}
"""


@pytest.fixture(scope="module")
def installation():
    with install(config=CONFIG) as installed:
        yield installed


def test_only_the_extra_that_is_not_ready_in_time_is_evicted(world):
    world.queue(cpus=4)
    world.starts_dynamic()
    ready, stuck = world.grows(), world.asks()
    world.is_ungated(stuck)

    # The others were admitted first, so their own timeouts have passed too.
    world.until(lambda: not world.pod(stuck) and list(world.extras()) == [ready])
    evicted = {
        w["metadata"]["ownerReferences"][0]["name"]: condition(w, "Evicted")
        for w in world.versions(WORKLOADS)
    }
    assert evicted == {"job": None, ready: None, stuck: ("True", "PodsReadyTimeout")}


def test_kueues_own_pod_integration_leaves_executors_to_usher(world):
    world.queue(cpus=3)
    container = {"name": "main", "image": "none"}
    metadata = {"namespace": world.namespace, "name": "plain", "labels": {names.QUEUE_LABEL: "team"}}
    plain = world.admin.create(
        PODS, {"metadata": metadata, "spec": {"containers": [container]}}, dry_run=True
    )
    assert {"name": "kueue.x-k8s.io/admission"} in plain["spec"]["schedulingGates"]

    (placed,) = world.starts_dynamic()
    first, second = world.grows(), world.asks()
    world.waits_for_quota(second)
    world.settles()
    assert (len(world.workloads()), set(world.extras())) == (3, {first, second})
    assert [pod["metadata"].get("finalizers") for pod in world.operator.pods()] == [None] * 4

    world.exits(first)
    world.executor_runs(second)
    world.exits(placed, second)
    world.until(lambda: not world.extras())
