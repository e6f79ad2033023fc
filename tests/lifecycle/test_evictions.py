"""Evictions complete, in a few lists however large the job. The tests play Kueue, the operator and Spark."""

import random
from collections import Counter

import pytest

from tests.harness.elastic import ElasticWorld, dynamic
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.resources import PODS


@pytest.fixture
def world(sandbox):
    with ElasticWorld(sandbox, ApacheApplications()) as world:
        world.usher = world.replica(warm=True)
        yield world


def lists_during(world, action):
    return Counter(each for each in world.usher.requests_during(action) if each.startswith("list "))


def with_driver(world, executors):
    world.started(workers=executors)
    world.operator.run(workers=0)
    world.reconcile()


def start_executors(world, count):
    """Each executor's events come in a seeded random order, and each claim has its Workload event."""
    made = []
    for _ in range(count):
        made += world.request()
        world.usher.notify(world.workload())
    for executor in random.Random(1).sample(made, count):
        world.enter(executor, "Running")
    return made


def test_a_start_and_an_eviction_take_a_few_lists(world):
    with_driver(world, 60)
    executors = []
    starting = lists_during(world, lambda: executors.extend(start_executors(world, 60)))
    assert condition(world.workload(), "PodsReady") == ("True", "Started")

    def evict():
        world.evict("job")
        world.remove(world.operator.pods(role="driver")[0]["metadata"]["name"])
        world.usher.notify(world.operator.report("stopped"))
        for executor in random.Random(2).sample(executors, len(executors)):
            assert world.has_quota()
            world.remove(executor)

    evicting = lists_during(world, evict)
    assert not world.has_quota()
    assert starting.total() <= 8, starting
    assert evicting.total() <= 12, evicting


def test_extras_in_a_queue_that_does_not_preempt_share_one_search_for_waiting_jobs(world, monkeypatch):
    monkeypatch.setattr("usher_core.engine.cache.ANSWER_SECONDS", 3600)
    world.flavor("steady")
    world.queue(["steady"])
    world.started(spec=dynamic(), workers=1)
    world.operator.run(workers=0)
    _, *extras = world.request(11)
    lists = lists_during(world, lambda: [world.admit(extra, "steady") for extra in extras])
    assert (lists.total(), any(map(world.gated, extras))) == (1, False)


def test_a_stray_pod_neither_holds_up_an_eviction_nor_is_deleted(world):
    world.running()
    spec = {"containers": [{"name": "shell", "image": "none"}]}
    world.create(PODS, "shell", {"labels": {world.kind.pod_label: "job"}}, spec=spec)
    world.evict("job")
    world.operator.report("stopped")
    world.operator.remove_pods(role="driver")
    world.operator.remove_pods(role="executor")
    world.reconcile()
    assert (world.has_quota(), world.state(), bool(world.pod("shell"))) == (False, "Pending", True)


@pytest.mark.parametrize("end", ["eviction", "deletion"])
def test_at_the_deadline_the_jobs_pods_are_deleted_with_a_bounded_grace_period(world, end):
    with_driver(world, 3)
    executors = world.request(3, terminationGracePeriodSeconds=10**7)
    for executor in executors:
        binding = {"metadata": {"name": executor}, "target": {"kind": "Node", "name": "node"}}
        world.admin.request(
            "POST", f"/api/v1/namespaces/{world.namespace}/pods/{executor}/binding", body=binding
        )
        world.enter(executor, "Running")
    world.admin.delete(world.pod_ref(executors[0]), None)
    world.kueue.evict() if end == "eviction" else world.delete()
    impatient = world.replica(eviction_seconds=0)
    impatient.sweep()
    grace = [world.pod(each)["metadata"].get("deletionGracePeriodSeconds") for each in executors]
    assert (grace, world.operator.pods(role="driver"), world.has_quota()) == ([300] * 3, [], True)

    for executor in executors:
        world.operator.set_phase(world.pod(executor), "Failed")
    impatient.sweep()
    assert not world.has_quota()


def test_an_executor_beyond_a_fixed_count_waits_for_quota_of_its_own(world):
    with_driver(world, 2)
    executors = world.request(3)
    assert ([world.gated(each) for each in executors], world.extras()) == (
        [False, False, True],
        executors[2:],
    )
    assert world.workload()["metadata"]["annotations"][names.EXTRAS_PRIORITY_ANNOTATION] == "0"
