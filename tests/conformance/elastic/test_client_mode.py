"""Spark sessions in client mode, whose own pods are queued by a real Kueue's pod integration."""

import pytest

from tests.conformance.elastic.elastic_world import PREEMPTION, LiveElasticWorld
from tests.conformance.enforcement import enforce_pod_policies
from tests.conformance.installation import install
from tests.deploy import spark_pods
from tests.harness.scripted import condition
from usher_core.model.resources import PODS

ONE_CPU = [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]


@pytest.fixture
def world():
    with install(frameworks=["pod"]) as installation, LiveElasticWorld(installation) as world:
        enforce_pod_policies(installation.sandbox)
        yield world


def create(world, pod):
    pod["metadata"]["namespace"] = world.namespace
    return world.admin.create(PODS, pod)


def session(world):
    return create(world, spark_pods.pod(spark_pods.QUEUE, containers=ONE_CPU))["metadata"]


def test_new_sessions_wait_and_do_not_take_the_first_ones_executors(world):
    world.queue(cpus=3, preemption=PREEMPTION)
    first = session(world)
    world.is_ungated(first["name"])
    owner = spark_pods.owner("v1", "Pod", first["name"], first["uid"])
    for _ in range(2):
        executor = create(world, spark_pods.executor(spark_pods.QUEUE, owner=owner))
        world.executor_runs(executor["metadata"]["name"])

    later = [session(world)["name"] for _ in range(2)]
    # Kueue may set the second aside with the first, which is alike, and write nothing on it.
    world.until(lambda: len(world.workloads()) == 5)
    world.until(lambda: sum(bool(condition(w, "QuotaReserved")) for w in world.workloads()) >= 4)
    world.settles()
    assert [condition(each, "Evicted") for each in world.workloads()] == [None] * 5
    assert [spark_pods.ADMISSION in spark_pods.gates_of(world.pod(name)) for name in later] == [True, True]
    assert world.warnings(first["name"]) == ["ClientModeSettings"]
