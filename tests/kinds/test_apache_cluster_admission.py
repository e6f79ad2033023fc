"""What is particular to a SparkCluster, on a real API server. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import ApacheClusters
from tests.harness.scripted import condition
from usher_core.model import names


@pytest.fixture
def jobs():
    return ApacheClusters()


def test_the_annotation_lowers_what_readiness_needs_and_nothing_else(ns, operator, steps):
    steps.started(workers=8, annotations={names.MIN_EXECUTORS_ANNOTATION: "3"})
    assert (ns.counts(), "minCount" in str(ns.workload()["spec"])) == ([1, 8], False)
    assert ns.job()["spec"].items() >= ns.jobs.resized(8).items()
    operator.run(workers=3)
    steps.reconcile()
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")


def test_an_estimate_is_charged_and_reported_but_never_written_into_the_pods(ns, kueue, steps):
    containers = [{"name": "worker", "env": [{"name": "SPARK_WORKER_MEMORY", "value": "8g"}]}]
    steps.queued(spec=ns.jobs.worker_pods(containers=containers))
    assert ns.job()["metadata"]["annotations"][names.REQUESTS_ANNOTATION] == '{"cpu":"1","memory":"18Gi"}'
    kueue.admit()
    steps.reconcile()
    template = ns.job()["spec"]["workerSpec"]["statefulSetSpec"]["template"]
    assert (ns.suspended(), template["spec"]["containers"]) == (False, containers)
    assert ns.warnings() == ["SizeEstimated"]
