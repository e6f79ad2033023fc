"""Judges each of Usher's writes for what it does to executors. The job's own judge sees it too."""

from collections import defaultdict

from tests.faults.elastic.facts import (
    annotation,
    could_cover,
    executors_asked_for,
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
    losses,
    name,
    priority,
    reclaimed,
    returned,
    size_per_slot,
    slot_count,
    slots,
)
from tests.faults.elastic.priorities import judge_priority
from tests.faults.promises import has_quota, is_true, owner, uid
from usher_core.model import names
from usher_core.model.manifest import dig


def judge_cover(rig, excused):
    """Promises 1 and 2, whichever came first: the ungating, or the loss of the quota."""
    workloads, holders = rig.workloads(), defaultdict(list)
    for pod in rig.executors.pods():
        if not is_live(pod) or is_gated(pod) or excused(pod):
            continue
        quota = rig.executors.block_of(pod) or guarantee_of(pod, workloads)
        assert could_cover(quota, pod), f"1, 2: {name(pod)} has no quota of its size and flavor"
        assert name(pod) in slots(quota), f"1, 2: {name(pod)} has no slot"
        holders[name(quota)].append(pod)
    for quota, pods in holders.items():
        assert len(pods) <= slot_count(rig.workload(quota)), f"1: {quota} has more holders than slots"


def judge_slots(rig, before, after, seen):
    """Judge a write on a guarantee or a block. `after` is None once it is gone."""
    executors, kept = rig.executors, slots(after) if has_quota(after) else []
    if claimed := set(slots(after)) - set(slots(before)):
        assert is_usable(before), "1: a claim on quota that is not there, or is going back"
        executors.claims |= {(uid(after), each): seen["pods", each] for each in claimed}
        rig.tally[f"batch in a {'block' if is_block(after) else 'guarantee'}"] += len(claimed) > 1
    if kept and _last_claim(after) != _last_claim(before):
        executors.claimed_at[uid(after)] = executors.now
    if kept and (is_block(after) or is_usable(after)):
        assert len(kept) <= slot_count(after), "1, 2: more claims than slots that Kueue charges"
    for freed in set(slots(before)) - set(kept) if has_quota(before) else ():
        # A replica that has stalled after its claim can patch the pod for as long as that is unchanged.
        pod, as_claimed = rig.store.get("pods", freed), executors.claims[uid(before), freed]
        is_unchanged = _version(pod) == _version(as_claimed)
        assert not (is_unchanged and is_gated(pod)), f"2: {freed} lost its slot, and may still be ungated"


def judge_guarantee_write(rig, before, after):
    if not (is_usable(before) and has_quota(after)):
        return
    if (returned(before), size_per_slot(before)) != (returned(after), size_per_slot(after)):
        _judge_return(rig, before, after)


def _judge_return(rig, before, after):
    assert rig.executors.any_oversized, "gave up slots that every executor fits"
    assert returned(after) >= max(returned(before), reclaimed(after)["executor"]), "1: took quota back"
    assert len(slots(after)) <= slot_count(after), "2: gave back a slot that is claimed"
    if size_per_slot(before) != size_per_slot(after):
        assert rig.any_rival, "enlarged slots although no job has waited"
        rig.tally["enlargement"] += 1
    else:
        rig.tally["return of slots"] += 1


def judge_losses(rig, before, after):
    """Each loss that is counted has happened, and none is counted twice."""
    was, now, executors = losses(before), losses(after), rig.executors
    for how, lost in (("preempted", executors.preempted), ("crashed", dict.fromkeys(executors.crashed, 1))):
        if after and (added := now.get(how, 0) - was.get(how, 0)):
            uncounted = [each for each in lost.keys() - executors.counted if each.startswith(now["pods"][-1])]
            assert len(uncounted) == 1, f"counted executors as {how} wrongly, or twice"
            assert 0 < added <= lost[uncounted[0]], f"counted too many executors as {how}"
            executors.counted.update(uncounted)
            rig.tally["loss"] += added


def judge_executor_write(rig, call, before, after, seen):
    if call.method == "DELETE":
        _judge_deletion(rig, before, seen)
    elif is_gated(before) and not is_gated(after):
        _judge_ungating(rig, before, after, seen)
    else:
        assert is_gated(before), "7: edited an executor that has no gate"
        assert before["spec"] == after["spec"], "7: edited the spec of a waiting executor"
        rig.tally["fence"] += 1


def _judge_ungating(rig, before, pod, seen):
    # Kueue may evict between the read and the write. The quota then stands until the pod has gone.
    read = seen["workloads", pod["metadata"]["annotations"][names.WORKLOAD_ANNOTATION]]
    assert is_usable(read), "1: ungated without a live admission"
    assert could_cover(read, pod), "1: ungated on quota of another size or flavor"
    assert is_made_for(read, pod) if is_block(read) else name(read) == group_of(pod), "1: not its quota"
    assert name(pod) in slots(read), "1: ungated without a claim"
    assert _run_goes_on(pod, seen), "1: ungated for a run that is ending"
    assert before["spec"]["nodeSelector"].items() <= pod["spec"]["nodeSelector"].items()
    rig.executors.ungated_for[uid(pod)] = uid(read)
    rig.tally["ungated in a block" if is_block(read) else "ungated in a guarantee"] += 1


def _judge_deletion(rig, pod, seen):
    executors, job = rig.executors, rig.executors.job_of(pod)
    rig.tally["pod deletion"] += 1
    if executors.has_lost_its_quota(pod):
        return
    if is_gated(pod):
        in_vain = rig.executors.has_lost_its_driver(pod) or not _run_goes_on(pod, seen)
        assert in_vain, "7: deleted an executor that waits for its turn"
        return
    if rig.executors.has_outlived_its_driver(pod):
        return
    guarantee = guarantee_of(pod, rig.workloads())
    left_over = job.over and is_true(guarantee, "Evicted")
    stopped_unscheduled = pod["status"]["phase"] == "Pending" and _was_suspended(rig, job, seen)
    if rig.executors.goes_before_its_driver(pod, guarantee):
        return
    assert executors.was_evicted(pod) or left_over or stopped_unscheduled, "7: deleted a running executor"


def judge_block_write(rig, before, after, seen):
    if before is None:
        _judge_new_block(rig, after, seen)
    if after and dig(before, "spec", "priority") != priority(after):
        judge_priority(rig, after, _guarantee_as_read(after, seen))
        rig.tally["regrading"] += before is not None
    if not (before and after):
        return
    if before["spec"]["podSets"] != after["spec"]["podSets"]:
        assert not has_quota(before), "1: resized a block that has quota"
        assert size_per_slot(before) == size_per_slot(after), "1: changed the size of a block's slots"
        rig.tally["resizing"] += 1
    if has_quota(before) and not has_quota(after):
        assert is_true(before, "Evicted"), "7: released quota that Kueue had not asked back"
        rig.tally["release of a block"] += 1
    elif reclaimed(before) != reclaimed(after):
        assert reclaimed(before) < reclaimed(after), "1: took quota back that Kueue may have given away"
        rig.tally["empty slots given back"] += 1
    if before["spec"].get("active", True) != after["spec"].get("active", True):
        assert is_yielding(after), "7: activated a block, or deactivated it for no job"
        # A promoted block stands in for guaranteed executors, and so counts as a job.
        promoted = (w for w in rig.workloads() if names.PROMOTED_PRIORITY_LABEL in w["metadata"]["labels"])
        assert rig.any_rival or not all(map(has_quota, promoted)), "7: it yields although no job has waited"
        assert not is_claimed(after), "7: a block yields that executors use"
        rig.tally["yield"] += 1
    if is_true(after, "PodsReady") and not is_true(before, "PodsReady"):
        phases = (dig(seen.get(("pods", each)), "status", "phase") for each in slots(after))
        assert "Running" in phases, "a block is ready before any of its executors"


def _judge_new_block(rig, block, seen):
    pod, guarantee = seen["pods", annotation(block, names.POD_ANNOTATION)], _guarantee_as_read(block, seen)
    assert is_gated(pod), "3: a block for an executor that does not wait"
    assert _run_goes_on(pod, seen), "3: a block for a run that is ending"
    assert is_made_for(block, pod), "1: not the size of its pod"
    assert owner(block) == (uid(guarantee) or ""), "3: not owned by its job's Workload"
    assert executors_asked_for(block) >= block["spec"]["podSets"][0]["minCount"] == 1
    queue = guarantee["spec"]["queueName"] if guarantee else pod["metadata"]["labels"][names.QUEUE_LABEL]
    assert block["spec"]["queueName"] == queue, "1: not in its job's queue"
    rig.tally["block"] += 1


def judge_job_write(rig, before, after):
    if _warns_of_small_slots(after) and not _warns_of_small_slots(before):
        # The one exception, once in a run: its executors are larger than it said, so it has no guarantee.
        assert rig.executors.any_oversized, "warned of slots that every executor fits"
        return
    runs = not rig.ns.kind.observe(before).suspended and not rig.tracked[name(before)].over
    assert not (runs and rig.only_executors_changed), "wrote on the application for an executor's sake"


def _warns_of_small_slots(job):
    return "PlacesTooSmall" in (dig(job, "metadata", "annotations", names.REASONS_ANNOTATION) or "")


def _guarantee_as_read(manifest, seen):
    return seen.get(("workloads", group_of(manifest)))


def _run_goes_on(pod, seen):
    return in_client_mode(pod) or is_usable(_guarantee_as_read(pod, seen))


def _last_claim(workload):
    return annotation(workload, names.SLOTS_ANNOTATION).partition(" ")[0]


def _version(manifest):
    return dig(manifest, "metadata", "resourceVersion")


def _was_suspended(rig, job, seen):
    read = seen.get((rig.ns.kind.resource.plural, job.name))
    return read is not None and rig.ns.kind.observe(read).suspended
