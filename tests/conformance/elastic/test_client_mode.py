"""Spark sessions in client mode, whose own pods are queued by a real Kueue's pod integration."""

import pytest

from tests.conformance.enforcement import enforce_pod_policies
from tests.conformance.installation import install
from tests.conformance.live import PREEMPTION
from tests.deploy import spark_pods
from tests.harness.scripted import condition
from usher_core.model.resources import PODS

ONE_CPU = [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]


@pytest.fixture
def installation():
    with install(frameworks=["pod"]) as installed:
        enforce_pod_policies(installed.sandbox)
        yield installed


def create(ns, pod):
    pod["metadata"]["namespace"] = ns.name
    return ns.admin.create(PODS, pod)


def session(ns):
    return create(ns, spark_pods.pod(spark_pods.QUEUE, containers=ONE_CPU))["metadata"]


def test_new_sessions_wait_and_do_not_take_the_first_ones_executors(ns, spark, quota, wait):
    quota.queue(cpus=3, preemption=PREEMPTION)
    first = session(ns)
    wait.is_ungated(first["name"])
    owner = spark_pods.owner("v1", "Pod", first["name"], first["uid"])
    for _ in range(2):
        executor = create(ns, spark_pods.executor(spark_pods.QUEUE, owner=owner))
        spark.executor_runs(executor["metadata"]["name"])

    later = [session(ns)["name"] for _ in range(2)]
    # Kueue may set the second aside with the first, which is alike, and write nothing on it.
    wait.until(lambda: len(ns.workloads()) == 5)
    wait.until(lambda: sum(bool(condition(w, "QuotaReserved")) for w in ns.workloads()) >= 4)
    wait.settles()
    assert [condition(each, "Evicted") for each in ns.workloads()] == [None] * 5
    assert [spark_pods.ADMISSION in spark_pods.gates_of(ns.pod(name)) for name in later] == [True, True]
    assert ns.warnings(first["name"]) == ["ClientModeSettings"]
