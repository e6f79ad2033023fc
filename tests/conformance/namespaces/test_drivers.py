"""Drivers that compete for a queue. spark-submit is real, and creates each driver and its ConfigMap.

Spark is played: a pod is a shell that waits, and the test creates the executors of each running driver.
"""

import pytest

from tests.conformance.history import is_queued_driver, most_pods, needs_quota
from tests.conformance.live_world import granted
from tests.conformance.namespaces.namespace_world import PREEMPTION
from tests.deploy.spark_pods import GUIDE
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS

PROGRAM = ["--class", "org.example.Report", "local:///opt/report.jar"]
SETTINGS = {"spark.executor.instances": 2, "spark.kubernetes.submission.waitAppCompletion": "false"}
PRIORITY = f"spark.kubernetes.driver.label.{names.PRIORITY_CLASS_LABEL}"


@pytest.fixture(autouse=True)
def played(world):
    world.play_spark()


def submit(world, name, settings=None):
    world.succeeds(world.spark_submit("cluster", PROGRAM, SETTINGS | (settings or {}), name))


def running_drivers(world):
    return {
        pod["metadata"]["name"] for pod in world.pods("driver") if dig(pod, "status", "phase") == "Running"
    }


def gets_its_executors(world, name, **metadata):
    world.until(lambda: name in running_drivers(world), name)
    world.play_executors(name, 2, **metadata)
    world.until(lambda: sum(pod.startswith(f"{name}-exec") for pod in world.running_executors()) == 2, name)
    world.has("PodsReady", "True", "Started", name)


def ends(world, name):
    world.runtime.stand_in.end(world.job(name), 0)
    world.finishes(name)


def test_ten_submissions_pass_through_a_queue_with_room_for_three(world):
    """Charged pod by pod, nine drivers would fill this queue, and wait for executors for ever."""
    world.default_queue(cpus=9)
    left = [f"job-{number}" for number in range(10)]
    for name in left:
        submit(world, name)

    working = set()
    while left:
        world.until(lambda: len(running_drivers(world)) == min(3, len(left)), left[0])
        for name in running_drivers(world) - working:
            gets_its_executors(world, name)
            working.add(name)
        oldest = next(name for name in left if name in working)
        ends(world, oldest)
        left.remove(oldest)

    assert [granted(workload) for _, workload in world.starts()] == [{"driver": 1, "executor": 2}] * 10
    assert most_pods(world.changes(), lambda pod: is_queued_driver(pod) and needs_quota(pod)) == 3
    assert [pod["status"]["phase"] for pod in world.pods("driver")] == ["Succeeded"] * 10


def test_an_evicted_driver_is_deleted_and_the_preemptor_starts(world):
    world.default_queue(cpus=3, preemption=PREEMPTION)
    submit(world, "routine", {PRIORITY: world.priority("routine", 1)})
    gets_its_executors(world, "routine")
    victim = world.workload("routine")["metadata"]["uid"]

    submit(world, "urgent", {PRIORITY: world.priority("urgent", 100)})
    gets_its_executors(world, "urgent")
    world.until(lambda: not world.job("routine") and not world.workload("routine"), "routine")
    versions = (each for each in world.versions(WORKLOADS) if each["metadata"]["uid"] == victim)
    assert ("True", "Preempted") in [condition(each, "Evicted") for each in versions]
    assert len(world.pods("executor")) == 2
    ends(world, "urgent")
    assert world.started_in_order() == ["routine", "urgent"]


def test_the_flags_of_kueues_guide_are_charged_once(world):
    world.default_queue(cpus=3)
    submit(world, "job", {f"spark.kubernetes.driver.label.{names.QUEUE_LABEL}": "team"})
    gets_its_executors(world, "job", **GUIDE)
    assert len(world.workloads()) == 1
    ends(world, "job")
