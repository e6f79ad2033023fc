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
    name,
    places,
    requests,
    size_per_executor,
)
from tests.faults.judged_world import CLASSES
from tests.faults.promises import has_quota, is_true, owner, uid
from usher_core.model import names
from usher_core.model.manifest import dig


def judge_cover(world, excused):
    """Promises 1 and 2, whichever came first: the ungating, or the loss of the quota."""
    workloads, holders = world.workloads(), defaultdict(list)
    for pod in world.executors.pods():
        if not is_live(pod) or is_gated(pod) or excused(pod) or could_cover(extra_of(pod, workloads), pod):
            continue
        guarantee = guarantee_of(pod, workloads)
        assert could_cover(guarantee, pod), f"1, 2: {name(pod)} has no quota of its size and flavor"
        assert name(pod) in places(guarantee), f"1, 2: {name(pod)} has neither a place nor quota of its own"
        holders[name(guarantee)].append(pod)
    for guarantee, pods in holders.items():
        assert len(pods) <= executors_granted(world.workload(guarantee)), "1: a place is given twice"


def judge_places(world, before, after):
    if claimed := set(places(after)) - set(places(before)):
        assert is_usable(before), "1: a claim on quota that is not there, or is going back"
        assert len(claimed) == 1
        assert len(places(after)) <= executors_granted(after), "1: more claims than places"
        world.tally["claim"] += 1


def judge_executor_write(world, call, before, after, seen):
    if call.method == "DELETE":
        _judge_deletion(world, before, seen)
    elif is_gated(before) and not is_gated(after):
        _judge_ungating(world, before, after, seen)
    else:
        assert is_gated(before), "7: edited an executor that has no gate"
        assert before["spec"] == after["spec"], "7: edited the spec of a waiting executor"


def _judge_ungating(world, before, pod, seen):
    # Kueue may evict between the read and the write. The quota then stands until the pod has gone.
    read = seen["workloads", pod["metadata"]["annotations"][names.WORKLOAD_ANNOTATION]]
    assert is_usable(read), "1: ungated without a live admission"
    assert could_cover(read, pod), "1: ungated on quota of another size or flavor"
    as_extra = owner(read) == uid(pod)
    assert as_extra or name(read) == pod["metadata"]["labels"][names.GUARANTEE_LABEL], "1: not its quota"
    assert as_extra or name(pod) in places(read), "1: ungated without a claim"
    assert _run_goes_on(pod, seen), "1: ungated for a run that is ending"
    assert before["spec"]["nodeSelector"].items() <= pod["spec"]["nodeSelector"].items()
    world.tally["ungated as an extra" if as_extra else "ungated in a place"] += 1


def _judge_deletion(world, pod, seen):
    executors, job = world.executors, world.job_of_executor(pod)
    world.tally["pod deletion"] += 1
    if uid(pod) in executors.lost:
        return
    if is_gated(pod):
        assert not _run_goes_on(pod, seen), "7: deleted an executor that waits for its turn"
        return
    if world.has_outlived_its_driver(pod):
        return
    guarantee = guarantee_of(pod, world.workloads())
    left_over = job.over and is_true(guarantee, "Evicted")
    stopped_unscheduled = pod["status"]["phase"] == "Pending" and _was_held(world, job, seen)
    if world.goes_before_its_driver(pod, guarantee):
        return
    assert uid(pod) in executors.evicted or left_over or stopped_unscheduled, "7: deleted a running executor"


def judge_extra_write(world, before, after, seen):
    if before is None:
        _judge_new_extra(world, after, seen)
    if after and dig(before, "spec", "priority") != after["spec"]["priority"]:
        job_priority = _terms_as_read(after, seen).get("priority", 0)
        assert after["spec"]["priority"] == job_priority - 1, "4: not its job's priority minus 1"
    if after and has_quota(before) and not has_quota(after):
        assert is_true(before, "Evicted"), "7: released quota that Kueue had not asked back"
        world.executors.evicted.discard(owner(before))
        world.tally["release of an extra"] += 1


def _judge_new_extra(world, extra, seen):
    promises.judge_new_workload(world, extra)
    pod, terms = seen["uid", owner(extra)], _terms_as_read(extra, seen)
    assert is_gated(pod), "3: a Workload for an executor that does not wait"
    assert _run_goes_on(pod, seen), "3: a Workload for an executor of a run that is ending"
    assert [pod_set["count"] for pod_set in extra["spec"]["podSets"]] == [1]
    assert size_per_executor(extra) == requests(pod["spec"]), "1: not the size of its pod"
    assert extra["spec"]["queueName"] == terms["queueName"], "1: not in its job's queue"
    world.tally["extra"] += 1


def judge_job_write(world, before, after):
    if _warns_of_small_places(after) and not _warns_of_small_places(before):
        # The one exception, once in a run: its executors are larger than it said, so it has no guarantee.
        assert world.executors.any_oversized, "warned of places that every executor fits"
        return
    runs = not world.kind.observe(before).held and not world.tracked[name(before)].over
    assert not (runs and world.only_executors_changed), "wrote on the application for an executor's sake"


def _warns_of_small_places(job):
    return "PlacesTooSmall" in (dig(job, "metadata", "annotations", names.REASONS_ANNOTATION) or "")


def _guarantee_as_read(manifest, seen):
    return seen.get(("workloads", manifest["metadata"]["labels"][names.GUARANTEE_LABEL]))


def _run_goes_on(pod, seen):
    return in_client_mode(pod) or is_usable(_guarantee_as_read(pod, seen))


def _terms_as_read(extra, seen):
    """The queue and the priority of its job, which in client mode are on its pod."""
    if not in_client_mode(extra):
        return _guarantee_as_read(extra, seen)["spec"]
    labels = seen["uid", owner(extra)]["metadata"]["labels"]
    return {"queueName": labels[names.QUEUE_LABEL], "priority": CLASSES[labels[names.PRIORITY_CLASS_LABEL]]}


def _was_held(world, job, seen):
    read = seen.get((world.kind.resource.plural, job.name))
    return read is not None and world.kind.observe(read).held
