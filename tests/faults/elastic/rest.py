"""Promise 6 for executors: what must hold whenever a sweep has nothing more to write."""

from tests.faults.elastic.facts import (
    could_cover,
    group_of,
    guarantee_of,
    in_client_mode,
    is_block,
    is_claimed,
    is_gated,
    is_live,
    is_made_for,
    is_usable,
    is_yielding,
    name,
    reclaimed,
    returned,
    size_per_executor,
    slot_count,
    slots,
)
from tests.faults.elastic.priorities import check_priorities
from tests.faults.elastic.promises import judge_cover
from tests.faults.promises import admissible, deleting, has_quota, is_true, owner
from usher_core.model import names
from usher_core.model.manifest import dig


def check_executors(rig):
    workloads, live = rig.workloads(), list(filter(is_live, rig.executors.pods()))

    def is_leaving(pod):
        """One that lost its Workload is deleted, unless its whole run is ending anyway."""
        return rig.executors.has_lost_its_quota(pod) and (deleting(pod) or not _run_goes_on(pod, workloads))

    judge_cover(rig, excused=is_leaving)
    blocks = rig.executors.blocks()
    for block in blocks:
        waiting = [pod for pod in live if is_gated(pod) and is_made_for(block, pod)]
        (_check_used if is_claimed(block) else _check_unused)(rig, block, waiting)
    for group in {group_of(block) for block in blocks if _run_goes_on(block, workloads)}:
        own = [block for block in blocks if group_of(block) == group]
        if not rig.classes_unreadable:
            check_priorities(own, rig.workload(group))
        sizes = [str(size_per_executor(block)) for block in own if not has_quota(block)]
        assert len(sizes) == len(set(sizes)), "3: two blocks wait for the same executors"
    for pod in (each for each in live if not deleting(each)):
        guarantee = guarantee_of(pod, workloads)
        if is_gated(pod):
            _check_waiting(rig, pod, guarantee)
        job = rig.executors.job_of(pod)
        if is_usable(guarantee) and owner(guarantee) == job.uid and job.driver and not job.suspended():
            assert not rig.executors.has_outlived_its_driver(pod), f"6: {name(pod)} is of an earlier attempt"
    for guarantee in workloads:
        started = dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION)
        if not is_block(guarantee) and started and is_usable(guarantee):
            _check_slots(rig, guarantee, [pod for pod in live if guarantee_of(pod, [guarantee])])


def _run_goes_on(pod_or_block, workloads):
    return in_client_mode(pod_or_block) or is_usable(guarantee_of(pod_or_block, workloads))


def _check_waiting(rig, pod, guarantee):
    if not _run_goes_on(pod, rig.workloads()):
        assert guarantee is None or has_quota(guarantee), f"6: {name(pod)} is left gated after its run"
    elif in_client_mode(pod) or dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION):
        assert rig.executors.block_of(pod), f"6: {name(pod)} waits outside the queue"


def _check_unused(rig, block, waiting):
    assert waiting, f"6: no executor waits for {name(block)}"
    assert _run_goes_on(block, rig.workloads()), f"6: {name(block)} is queued for a run that is ending"
    assert not is_usable(block), f"6: {name(block)} is admitted, and its executors are still gated"
    assert not (has_quota(block) and is_true(block, "Evicted")), f"6: {name(block)} keeps evicted quota"
    assert not is_true(block, "Finished"), f"6: {name(block)} is finished, and its executors wait for it"
    if is_yielding(block):
        assert rig.rival.uid, f"6: {name(block)} yields to a job that is gone"
        assert admissible(rig.rival.workload()), f"6: {name(block)} yields to a job that does not wait"


def _check_used(rig, block, waiting):
    holders = list(filter(is_live, rig.executors.holders(block)))
    assert sorted(slots(block)) == sorted(map(name, holders)), f"6: wrong record of slots in {name(block)}"
    if is_usable(block) and rig.executors.is_open(block):
        is_kept_out = waiting and len(holders) < slot_count(block) and _run_goes_on(block, rig.workloads())
        assert not is_kept_out, f"6: {name(block)} has an empty slot, and executors wait"
    else:
        assert holders, f"6: {name(block)} outlives its executors"
        assert len(holders) == slot_count(block), f"6: {name(block)} keeps an empty slot"
    staying = [pod for pod in holders if not deleting(pod)]
    assert not (staying and is_true(block, "Evicted")), f"6: executors outlive the eviction of {name(block)}"
    if any(pod["status"]["phase"] == "Running" for pod in staying):
        assert is_true(block, "PodsReady"), f"6: {name(block)} is not ready, and its executors are"


def _check_slots(rig, guarantee, pods):
    holders = [pod for pod in pods if not is_gated(pod) and not rig.executors.block_of(pod)]
    # One that is terminating may have been moving into a slot, or have lost its Workload.
    leaving = set(map(name, filter(deleting, pods)))
    assert set(slots(guarantee)) - leaving == set(map(name, holders)) - leaving, "6: wrong record of slots"
    if len(slots(guarantee)) < slot_count(guarantee):
        fitting = [
            name(p) for p in pods if p not in holders and not deleting(p) and could_cover(guarantee, p)
        ]
        assert fitting == [], "6: a slot is empty, and these would fit"
        waiting = [name(pod) for pod in pods if is_gated(pod) and not deleting(pod)]
        assert waiting == [], "6: it keeps a slot that these cannot use"
    assert reclaimed(guarantee)["executor"] == returned(guarantee), "6: Kueue is not told of returned slots"
