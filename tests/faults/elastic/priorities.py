"""Judges the priorities of extras, also while they follow their job to a new one."""

from tests.faults.elastic.facts import (
    annotation,
    guarantee_of,
    is_extra,
    is_promoted,
    is_usable,
    name,
    priority,
    promotions,
)
from tests.faults.promises import admissible, has_quota, is_true, owner
from tests.faults.rig import CLASSES
from usher_core.model import names


def judge_priority(extra, guarantee, seen):
    """Judge a priority that Usher has written. `guarantee` is as Usher read it, and None in client mode."""
    if guarantee:
        pod = annotation(extra, names.POD_ANNOTATION)
        assert is_promoted(extra) == (pod in promotions(guarantee)), (
            "4: not promoted as its job's record says"
        )
        of_job = _priorities_in_transit(guarantee)
    else:
        of_job = {CLASSES[seen["uid", owner(extra)]["metadata"]["labels"][names.PRIORITY_CLASS_LABEL]]}
    assert priority(extra) + (not is_promoted(extra)) in of_job, "4: not the priority that its job gives it"


def check_priority(extra, guarantee):
    """At rest, a promoted extra has its job's priority, and any other has one less."""
    if is_usable(guarantee):
        promoted = annotation(extra, names.POD_ANNOTATION) in promotions(guarantee)
        assert priority(extra) == priority(guarantee) - (not promoted), "6: wrong priority"


def judge_order(rig, before, after, seen):
    """No write may give Kueue a new reason to preempt a job, or one of its extras, for another of them."""
    now = rig.workloads()
    guarantee = guarantee_of(after, now) if is_extra(after) else after
    if not is_usable(guarantee):
        return
    read = seen.get(("workloads", name(guarantee)), guarantee)
    if _priorities_in_transit(read) != _priorities_in_transit(guarantee):
        # No precondition spans two objects, so the job's priority can change between the read and the write.
        return
    earlier = [before if name(each) == name(after) else each for each in now]
    new = _inversions(name(guarantee), now) - _inversions(name(guarantee), list(filter(None, earlier)))
    assert not new, f"4: a waiting extra outranks its job, or an extra that runs: {new}"


def _inversions(guarantee_name, workloads):
    """Return each waiting extra's name with that of a Workload of its own job which it could preempt."""
    guarantees = [each for each in workloads if name(each) == guarantee_name]
    extras = [each for each in workloads if is_extra(each) and guarantee_of(each, guarantees)]
    running = [e for e in extras if has_quota(e) and not (is_promoted(e) or is_true(e, "Evicted"))]
    return {
        (name(waiting), name(victim))
        for waiting in filter(admissible, extras)
        # A promoted extra is meant to displace an ordinary one.
        for victim in guarantees + ([] if is_promoted(waiting) else running)
        if priority(waiting) > priority(victim)
    }


def _priorities_in_transit(guarantee):
    return {priority(guarantee), *map(int, annotation(guarantee, names.EXTRAS_PRIORITY_ANNOTATION).split())}
