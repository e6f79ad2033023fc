"""Judges each of Usher's writes for what it does to executors. The job's own judge sees it too."""

from collections import defaultdict

from tests.faults import promises
from tests.faults.elastic.facts import (
    could_cover,
    executors_granted,
    extra_of,
    guarantee_of,
    in_client_mode,
    is_gated,
    is_live,
    is_usable,
    is_yielding,
    losses,
    name,
    priority,
    promotions,
    reclaimed,
    requests,
    returned,
    size_per_executor,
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
        if not is_live(pod) or is_gated(pod) or excused(pod) or could_cover(extra_of(pod, workloads), pod):
            continue
        guarantee = guarantee_of(pod, workloads)
        assert could_cover(guarantee, pod), f"1, 2: {name(pod)} has no quota of its size and flavor"
        assert name(pod) in slots(guarantee), f"1, 2: {name(pod)} has neither a place nor quota of its own"
        holders[name(guarantee)].append(pod)
    for guarantee, pods in holders.items():
        assert len(pods) <= slot_count(rig.workload(guarantee)), "1: a place is given twice"


def judge_slots(rig, before, after):
    if claimed := set(slots(after)) - set(slots(before)):
        assert is_usable(before), "1: a claim on quota that is not there, or is going back"
        assert len(claimed) == 1
        assert len(slots(after)) <= slot_count(after), "1: more claims than places"
        rig.tally["claim"] += 1
    if not (is_usable(before) and has_quota(after)):
        return
    if (returned(before), size_per_slot(before)) != (returned(after), size_per_slot(after)):
        _judge_return(rig, before, after)
    if promoted := set(promotions(after)) - set(promotions(before)):
        without_slot = executors_granted(after) - slot_count(after)
        assert len(promotions(after)) <= max(1, without_slot), "4: more promotions than lost places"
        assert without_slot or rig.executors.any_oversized, "4: promoted an executor that a place fits"
        assert not promoted & set(slots(after)), "4: promoted an executor that has a place"
        rig.tally["promotion"] += 1


def _judge_return(rig, before, after):
    assert rig.executors.any_oversized, "gave up places that every executor fits"
    assert returned(after) >= max(returned(before), reclaimed(after)["executor"]), "1: took quota back"
    assert len(slots(after)) <= slot_count(after), "2: gave back a place that is claimed"
    if size_per_slot(before) != size_per_slot(after):
        assert rig.any_rival, "enlarged places although no job has waited"
        rig.tally["enlargement"] += 1
    else:
        rig.tally["return of places"] += 1


def judge_losses(rig, before, after):
    """Each loss that is counted has happened, and none is counted twice."""
    was, now, executors = losses(before), losses(after), rig.executors
    for how, lost in (("preempted", executors.preempted), ("crashed", executors.crashed)):
        if after and (added := now.get(how, 0) - was.get(how, 0)):
            uncounted = {pod for pod in lost - executors.counted if pod.startswith(now["pods"][-1])}
            assert added == len(uncounted) == 1, f"counted an executor as {how} wrongly, or twice"
            executors.counted |= uncounted
            rig.tally["loss"] += 1


def judge_executor_write(rig, call, before, after, seen):
    if call.method == "DELETE":
        _judge_deletion(rig, before, seen)
    elif is_gated(before) and not is_gated(after):
        _judge_ungating(rig, before, after, seen)
    else:
        assert is_gated(before), "7: edited an executor that has no gate"
        assert before["spec"] == after["spec"], "7: edited the spec of a waiting executor"
        if is_yielding(after) and not is_yielding(before):
            assert rig.any_rival, "7: it yields although no job has waited"
            rig.tally["yield"] += 1


def _judge_ungating(rig, before, pod, seen):
    # Kueue may evict between the read and the write. The quota then stands until the pod has gone.
    read = seen["workloads", pod["metadata"]["annotations"][names.WORKLOAD_ANNOTATION]]
    assert is_usable(read), "1: ungated without a live admission"
    assert could_cover(read, pod), "1: ungated on quota of another size or flavor"
    as_extra = owner(read) == uid(pod)
    assert as_extra or name(read) == pod["metadata"]["labels"][names.GUARANTEE_LABEL], "1: not its quota"
    assert as_extra or name(pod) in slots(read), "1: ungated without a claim"
    assert _run_goes_on(pod, seen), "1: ungated for a run that is ending"
    assert before["spec"]["nodeSelector"].items() <= pod["spec"]["nodeSelector"].items()
    rig.tally["ungated as an extra" if as_extra else "ungated in a place"] += 1


def _judge_deletion(rig, pod, seen):
    executors, job = rig.executors, rig.executors.job_of(pod)
    rig.tally["pod deletion"] += 1
    if uid(pod) in executors.lost:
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
    assert uid(pod) in executors.evicted or left_over or stopped_unscheduled, "7: deleted a running executor"


def judge_extra_write(rig, before, after, seen):
    if before is None:
        _judge_new_extra(rig, after, seen)
    if after and dig(before, "spec", "priority") != priority(after):
        judge_priority(after, _guarantee_as_read(after, seen), seen)
    if after and has_quota(before) and not has_quota(after):
        assert is_true(before, "Evicted"), "7: released quota that Kueue had not asked back"
        rig.executors.evicted.discard(owner(before))
        rig.tally["release of an extra"] += 1


def _judge_new_extra(rig, extra, seen):
    promises.judge_new_workload(rig, extra)
    pod = seen["uid", owner(extra)]
    assert is_gated(pod), "3: a Workload for an executor that does not wait"
    assert _run_goes_on(pod, seen), "3: a Workload for an executor of a run that is ending"
    assert [pod_set["count"] for pod_set in extra["spec"]["podSets"]] == [1]
    assert size_per_executor(extra) == requests(pod["spec"]), "1: not the size of its pod"
    assert extra["spec"]["queueName"] == _queue_as_read(extra, seen), "1: not in its job's queue"
    rig.tally["extra"] += 1


def judge_job_write(rig, before, after):
    if _warns_of_small_slots(after) and not _warns_of_small_slots(before):
        # The one exception, once in a run: its executors are larger than it said, so it has no guarantee.
        assert rig.executors.any_oversized, "warned of places that every executor fits"
        return
    runs = not rig.ns.kind.observe(before).suspended and not rig.tracked[name(before)].over
    assert not (runs and rig.only_executors_changed), "wrote on the application for an executor's sake"


def _warns_of_small_slots(job):
    return "PlacesTooSmall" in (dig(job, "metadata", "annotations", names.REASONS_ANNOTATION) or "")


def _guarantee_as_read(manifest, seen):
    return seen.get(("workloads", manifest["metadata"]["labels"][names.GUARANTEE_LABEL]))


def _run_goes_on(pod, seen):
    return in_client_mode(pod) or is_usable(_guarantee_as_read(pod, seen))


def _queue_as_read(extra, seen):
    """The queue of its job, which in client mode is on its pod."""
    if in_client_mode(extra):
        return seen["uid", owner(extra)]["metadata"]["labels"][names.QUEUE_LABEL]
    return _guarantee_as_read(extra, seen)["spec"]["queueName"]


def _was_suspended(rig, job, seen):
    read = seen.get((rig.ns.kind.resource.plural, job.name))
    return read is not None and rig.ns.kind.observe(read).suspended
