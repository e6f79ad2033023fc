"""Blocks of extras, as far as the API server has a say. The tests play all but Usher."""

from datetime import timedelta

import pytest

from tests.harness.scripted import condition
from tests.harness.usher import Usher
from usher_core.model import names
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, WORKLOADS, Ref
from usher_core.model.workload import owner_key, workload_name
from usher_core.rules.records.block import Rank
from usher_core.rules.workload.workload_spec import new_block


@pytest.fixture
def close_blocks(monkeypatch):
    """Blocks keep their empty slots until this is called, however slowly the test runs."""
    constant = "usher_core.rules.records.block.OPEN_AFTER_CLAIM"
    monkeypatch.setattr(constant, timedelta(hours=1))
    return lambda: monkeypatch.setattr(constant, timedelta(0))


def admit_at(ns, kueue, executor, size):
    """Admit the executor's block with this many slots, whatever size Usher chose. No event is delivered."""
    (pod_set,) = ns.workload(executor)["spec"]["podSets"]
    usual = {"annotations": {names.USUAL_SIZE_ANNOTATION: str(size)}}
    ns.edit_workload({"metadata": usual, "spec": {"podSets": [pod_set | {"count": size}]}}, executor)
    kueue.admit(executor)
    return ns.workload(executor)["metadata"]["name"]


def test_a_block_is_claimed_in_one_write_and_keeps_its_empty_slots_for_a_moment(
    ns, kueue, operator, spark, steps, close_blocks
):
    steps.with_driver()
    _, *extras = spark.request(4)
    name, usher = admit_at(ns, kueue, extras[0], 6), Usher.of(ns, warm=True)
    writes = usher.writes_during(lambda: usher.notify(ns.workload(name)))
    assert writes == ["patch workloads", *["patch pods"] * 3]

    first_claim, (later,) = ns.workload(name), operator.request_executors()
    requests = usher.requests_during(lambda: usher.notify(later, "add"))
    assert (len(ns.extras()), [each for each in requests if each.startswith("list ")]) == (4, [])
    # Only the event of the last claim is delivered again.
    assert (usher.notify(first_claim), usher.notify(ns.workload(name))) == (204, 503)

    close_blocks()
    assert usher.notify(ns.workload(name)) == 204
    assert [block.charged for block in ns.blocks()] == [4]


def test_sweeps_alone_take_a_block_through_its_life(ns, usher, kueue, operator, steps, close_blocks):
    def charged_after_a_sweep():
        assert usher.sweep() == 204
        return [block.charged for block in ns.blocks()]

    steps.with_driver()
    _, *pods = operator.request_executors(count=4)
    ended, moved, evicted = (pod["metadata"]["name"] for pod in pods)
    assert charged_after_a_sweep() == [0]
    name = admit_at(ns, kueue, ended, 5)
    assert (charged_after_a_sweep(), ns.extras(), ns.gated(evicted)) == ([5], [ended, moved, evicted], False)

    close_blocks()
    operator.set_phase(ns.pod(moved), "Running")
    assert (charged_after_a_sweep(), condition(ns.workload(name), "PodsReady")) == ([3], ("True", "Started"))

    operator.set_phase(ns.pod(ended), "Succeeded")
    ns.admin.delete(ns.pod_ref(*ns.slots()), None)
    assert (charged_after_a_sweep(), ns.slots(), ns.extras()) == ([1], [moved], [evicted])

    # The finalizer plays the kubelet, which keeps a deleted pod until it has exited.
    ns.admin.patch(ns.pod_ref(evicted), {"metadata": {"finalizers": ["example.com/exit"]}}, None)
    kueue.evict(name)
    assert (charged_after_a_sweep(), "deletionTimestamp" in ns.pod(evicted)["metadata"]) == ([1], True)
    ns.admin.patch(ns.pod_ref(evicted), {"metadata": {"finalizers": None}}, None)
    assert (charged_after_a_sweep(), ns.losses().preempted, bool(ns.pod(moved))) == ([], 1, True)


@pytest.mark.parametrize("by_sweep", [False, True], ids=["event", "sweep"])
def test_the_executors_of_a_block_that_someone_deletes_go_too(ns, usher, kueue, spark, steps, by_sweep):
    steps.with_driver()
    holder, *extras = spark.request(3)
    name = admit_at(ns, kueue, extras[0], 2)
    usher.notify(ns.workload(name))
    block = ns.workload(name)
    ns.admin.delete(ns.workload_ref(name), None)
    usher.sweep() if by_sweep else usher.notify(block, "delete")
    assert [bool(ns.pod(each)) for each in (holder, *extras)] == [True, False, False]


def test_a_new_value_of_a_class_reaches_every_block(ns, usher, spark, steps):
    def priorities_after(value):
        usher.notify(ns.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", ns.name), {"value": value}, None))
        # Kueue copies the value to the job's Workload. Usher's own write on that causes an event too.
        usher.notify(ns.edit_workload({"spec": {"priority": value}}))
        usher.notify(ns.workload())
        return [block.workload.spec.priority for block in ns.blocks()]

    ns.flavor("any")
    ns.queue(["any"], cpu=4)
    ns.workload_priority_class(ns.name, 2000)
    steps.with_driver(priority=ns.name)
    steps.running_executors(2)
    spark.request()
    running, waiting = (block.workload.spec.priority for block in ns.blocks())
    assert 2000 > running > waiting
    assert priorities_after(3000) == [running + 1000, waiting + 1000]
    assert priorities_after(1000) == [running - 1000, waiting - 1000]


def test_a_block_yields_to_a_waiting_job_until_that_has_quota(ns, usher, kueue, spark, steps):
    ns.flavor("any")
    ns.queue(["any"], cpu=100)
    steps.with_driver()
    steps.queued("other")
    _, extra = spark.request(2)
    steps.admit(extra, "any")
    steps.evict(extra, "Deactivated")
    assert (ns.gated(extra), ns.has_quota(extra), ns.block_of(extra).yields) == (True, False, True)
    assert usher.writes_during(usher.sweep) == []

    kueue.admit("other")
    usher.notify(ns.workload("other"))
    (block,) = ns.blocks()
    assert (block.waits, block.yields, block.workload.spec.active) == (True, False, True)


@pytest.mark.usefixtures("close_blocks")
def test_a_page_that_is_cut_short_neither_drops_a_block_nor_strands_an_executor(
    ns, usher, kueue, spark, steps, monkeypatch
):
    steps.with_driver()
    _, *alike = spark.request(6)
    (smaller,) = spark.request(requests={"cpu": "500m"})
    before = ns.block_of(smaller).workload.metadata.uid
    monkeypatch.setattr("usher_core.client.cluster.PAGE_SIZE", 2)
    admission = ns.workload(admit_at(ns, kueue, alike[0], 5))
    assert [usher.notify(admission) for _ in range(3)] == [503, 503, 204]
    assert (ns.extras(), ns.block_of(smaller).workload.metadata.uid) == (alike, before)


def extra_of_version_2(ns, kueue, spark, session, priority):
    """Create a running executor in client mode with its own Workload, which has no application label."""
    labels = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}
    pod = Pod.model_validate(spark.create_executor(labels | {names.SPARK_APP_LABEL: session}))
    name = workload_name(pod.ref, pod.metadata.uid)
    manifest = new_block(name, pod, "team", Rank(priority, 0), 1, None)
    metadata = manifest["metadata"]
    metadata["labels"] |= {names.FORMAT_LABEL: "2", names.OWNER_LABEL: owner_key(pod.ref)}
    del metadata["labels"][names.SPARK_APP_LABEL], metadata["labels"][names.GRADE_LABEL]
    del metadata["annotations"][names.SHAPE_ANNOTATION]
    ns.admin.create(WORKLOADS, manifest)
    kueue.admit(name)
    ungating = {"metadata": {"annotations": {names.WORKLOAD_ANNOTATION: name}}}
    ns.admin.patch(pod.ref, ungating | {"spec": {"schedulingGates": None}}, None)
    return pod.name


def test_a_sweep_keeps_and_ends_the_client_mode_extras_of_format_version_2(ns, usher, kueue, spark):
    gone, evicted, *kept = (extra_of_version_2(ns, kueue, spark, f"spark-{n}", 10 * n) for n in range(5))
    assert usher.writes_during(usher.sweep) == []
    ns.admin.delete(ns.pod_ref(gone), None)
    kueue.evict(evicted)
    usher.sweep()
    assert (ns.extras(), [bool(ns.pod(each)) for each in (evicted, *kept)]) == (kept, [False, *[True] * 3])
