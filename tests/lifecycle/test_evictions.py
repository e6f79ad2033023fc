"""Evictions complete, in a few lists however large the job. The tests play Kueue, the operator and Spark."""

import random
from collections import Counter

import pytest

from tests.harness.elastic import dynamic
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.harness.usher import Usher
from usher_core.model import names
from usher_core.model.resources import PODS


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


@pytest.fixture
def usher(ns):
    return Usher.of(ns, warm=True)


def lists_during(usher, action):
    return Counter(each for each in usher.requests_during(action) if each.startswith("list "))


def with_driver(operator, steps, executors):
    steps.started(workers=executors)
    operator.run(workers=0)
    steps.reconcile()


def start_executors(steps, count):
    """Each executor's events come in a seeded random order, and each claim has its Workload event."""
    made = []
    for _ in range(count):
        made += steps.spark.request()
        steps.usher.notify(steps.ns.workload())
    for executor in random.Random(1).sample(made, count):
        steps.spark.enter(executor, "Running")
    return made


def test_a_start_and_an_eviction_take_a_few_lists(ns, usher, operator, spark, steps):
    with_driver(operator, steps, 40)
    executors = []
    starting = lists_during(usher, lambda: executors.extend(start_executors(steps, 40)))
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")

    def evict():
        steps.evict("job")
        spark.remove(operator.pods(role="driver")[0]["metadata"]["name"])
        usher.notify(operator.report("stopped"))
        for executor in random.Random(2).sample(executors, len(executors)):
            assert ns.has_quota()
            spark.remove(executor)

    evicting = lists_during(usher, evict)
    assert not ns.has_quota()
    assert starting.total() <= 8, starting
    assert evicting.total() <= 13, evicting


def test_blocks_in_a_queue_that_does_not_preempt_share_one_search_for_waiting_jobs(
    ns, usher, operator, spark, steps, monkeypatch
):
    monkeypatch.setattr("usher_core.engine.cache.ANSWER_SECONDS", 3600)
    ns.flavor("steady")
    ns.queue(["steady"])
    steps.started(spec=dynamic(), workers=1)
    operator.run(workers=0)
    _, *extras = spark.request(11)
    mark = ns.sandbox.audit_mark()
    # Executors get their slots in the order of their names.
    for extra in filter(ns.gated, sorted(extras)):
        steps.admit(extra, "steady")
    requests = ns.sandbox.requests(usher.user, mark)
    searches = [each for each in requests if each.resource == "workloads" and not each.namespace]
    assert (len(searches), len(ns.blocks()) > 2, ns.extras()) == (1, True, sorted(extras))


def test_a_stray_pod_neither_holds_up_an_eviction_nor_is_deleted(ns, operator, steps):
    steps.running()
    spec = {"containers": [{"name": "shell", "image": "none"}]}
    ns.create(PODS, "shell", {"labels": {ns.kind.pod_label: "job"}}, spec=spec)
    steps.evict("job")
    operator.report("stopped")
    operator.remove_pods(role="driver")
    operator.remove_pods(role="executor")
    steps.reconcile()
    assert (ns.has_quota(), ns.state(), bool(ns.pod("shell"))) == (False, "Pending", True)


@pytest.mark.parametrize("end", ["eviction", "deletion"])
def test_at_the_deadline_the_jobs_pods_are_deleted_with_a_bounded_grace_period(
    ns, kueue, operator, spark, steps, end
):
    with_driver(operator, steps, 3)
    executors = spark.request(3, terminationGracePeriodSeconds=10**7)
    for executor in executors:
        binding = {"metadata": {"name": executor}, "target": {"kind": "Node", "name": "node"}}
        ns.admin.request("POST", f"/api/v1/namespaces/{ns.name}/pods/{executor}/binding", body=binding)
        spark.enter(executor, "Running")
    ns.admin.delete(ns.pod_ref(executors[0]), None)
    kueue.evict() if end == "eviction" else ns.delete()
    impatient = Usher.of(ns, eviction_seconds=0)
    impatient.sweep()
    grace = [ns.pod(each)["metadata"].get("deletionGracePeriodSeconds") for each in executors]
    assert (grace, operator.pods(role="driver"), ns.has_quota()) == ([300] * 3, [], True)

    for executor in executors:
        operator.set_phase(ns.pod(executor), "Failed")
    impatient.sweep()
    assert not ns.has_quota()


def test_an_executor_beyond_a_fixed_count_waits_for_quota_of_its_own(ns, operator, spark, steps):
    with_driver(operator, steps, 2)
    executors = spark.request(3)
    assert [ns.gated(each) for each in executors] == [False, False, True]
    assert ns.block_of(executors[2]).waits
    assert ns.workload()["metadata"]["annotations"][names.EXTRAS_PRIORITY_ANNOTATION] == "0"
