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


def test_only_the_block_that_is_not_ready_in_time_is_evicted(ns, spark, quota, wait, judge):
    quota.queue(cpus=4)
    spark.starts_dynamic()
    ready, stuck = spark.grows(), spark.asks()
    wait.is_ungated(stuck)
    job, spared, late = (ns.workload_ref(name).name for name in ("job", ready, stuck))

    # The others were admitted first, so their own timeouts have passed too.
    wait.until(lambda: not ns.pod(stuck) and len(ns.blocks()) == 1)
    evicted = {w["metadata"]["name"]: condition(w, "Evicted") for w in judge.versions(WORKLOADS)}
    assert evicted == {job: None, spared: None, late: ("True", "PodsReadyTimeout")}


def test_kueues_own_pod_integration_leaves_executors_to_usher(ns, operator, spark, quota, wait):
    quota.queue(cpus=3)
    container = {"name": "main", "image": "none"}
    metadata = {"namespace": ns.name, "name": "plain", "labels": {names.QUEUE_LABEL: "team"}}
    plain = ns.admin.create(PODS, {"metadata": metadata, "spec": {"containers": [container]}}, dry_run=True)
    assert {"name": "kueue.x-k8s.io/admission"} in plain["spec"]["schedulingGates"]

    (placed,) = spark.starts_dynamic()
    first, second = spark.grows(), spark.asks()
    wait.executor_lacks_quota(second)
    wait.settles()
    assert (len(ns.workloads()), len(ns.blocks()), ns.extras()) == (3, 2, [first])
    assert [pod["metadata"].get("finalizers") for pod in operator.pods()] == [None] * 4

    spark.exits(first)
    spark.executor_runs(second)
    spark.exits(placed, second)
    wait.until(lambda: not ns.blocks())
