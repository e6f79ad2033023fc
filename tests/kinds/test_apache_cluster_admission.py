"""What is particular to a SparkCluster, on a real API server. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import ApacheClusters
from tests.harness.scripted import condition
from tests.harness.world import World
from usher_core.model import names


@pytest.fixture
def world(any_sandbox):
    with World(any_sandbox, ApacheClusters()) as world:
        yield world


def test_the_annotation_lowers_what_readiness_needs_and_nothing_else(world):
    world.started(workers=8, annotations={names.MIN_EXECUTORS_ANNOTATION: "3"})
    assert (world.counts(), "minCount" in str(world.workload()["spec"])) == ([1, 8], False)
    assert world.job()["spec"].items() >= world.jobs.resized(8).items()
    world.operator.run(workers=3)
    world.reconcile()
    assert condition(world.workload(), "PodsReady") == ("True", "Started")


def test_an_estimate_is_charged_and_reported_but_never_written_into_the_pods(world):
    containers = [{"name": "worker", "env": [{"name": "SPARK_WORKER_MEMORY", "value": "8g"}]}]
    world.queued(spec=world.jobs.worker_pods(containers=containers))
    assert world.job()["metadata"]["annotations"][names.REQUESTS_ANNOTATION] == '{"cpu":"1","memory":"18Gi"}'
    world.kueue.admit()
    world.reconcile()
    template = world.job()["spec"]["workerSpec"]["statefulSetSpec"]["template"]
    assert (world.suspended(), template["spec"]["containers"]) == (False, containers)
    assert world.warnings() == ["SizeEstimated"]
