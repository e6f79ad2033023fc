"""Judges the priorities of blocks, also while they follow their job to a new one."""

from tests.faults.elastic.facts import (
    annotation,
    executors_asked_for,
    executors_granted,
    group_of,
    guarantee_of,
    is_block,
    is_promoted,
    is_usable,
    name,
    priority,
    size_per_executor,
    size_per_slot,
    slot_count,
)
from tests.faults.promises import admissible, has_quota, is_true
from tests.faults.rig import CLASSES
from usher_core.model import names

MOST_GRADES = 48
PROMOTED_PER_SESSION = 4
SESSION_PRIORITY = CLASSES["faults-high"]


def judge_priority(rig, block, guarantee):
    """Judge a priority that Usher has written. `guarantee` is as Usher read it, and None in client mode."""
    of_job = _priorities_in_transit(guarantee) if guarantee else {SESSION_PRIORITY}
    grades = [0] if is_promoted(block) else range(1, MOST_GRADES + 1)
    assert any(each - priority(block) in grades for each in of_job), "4: not a priority that its job gives it"
    if is_promoted(block):
        assert _slots_wanted(block) <= _promotions(block, guarantee), "4: more promotions than lost slots"
        rig.tally["promotion"] += 1


def check_priorities(blocks, guarantee):
    """Check the blocks of one job or session at rest. They are given in the order of their numbers."""
    of_job = priority(guarantee) if guarantee else SESSION_PRIORITY
    next_class = max((each for each in (0, *CLASSES.values()) if each < of_job), default=-MOST_GRADES - 1)
    running = [each for each in blocks if _runs(each)]
    promoted = 0
    for block in running + list(filter(admissible, blocks)):
        left = _promotions(block, guarantee) - promoted
        if is_promoted(block):
            assert priority(block) == of_job, "6: a promoted block lacks its job's priority"
            assert _slots_wanted(block) <= left, "6: more promotions than lost slots"
            promoted += _slots_wanted(block)
            continue
        assert max(next_class, of_job - MOST_GRADES - 1) < priority(block) < of_job, "6: outside its class"
        earlier = running[: running.index(block)] if block in running else running
        assert all(priority(block) <= priority(each) for each in earlier), "6: it outranks an earlier block"
        if all(map(is_promoted, earlier)):
            assert _slots_wanted(block) > left, "6: a lost slot is not made up for by a promotion"


def judge_order(rig, before, after, seen):
    """No write may give Kueue a new reason to preempt a job, or one of its blocks, for another of them."""
    now = rig.workloads()
    guarantee = guarantee_of(after, now) if is_block(after) else after
    if not is_usable(guarantee):
        return
    read = seen.get(("workloads", name(guarantee)), guarantee)
    if _priorities_in_transit(read) != _priorities_in_transit(guarantee):
        # No precondition spans two objects, so the job's priority can change between the read and the write.
        return
    earlier = [before if name(each) == name(after) else each for each in now]
    new = _inversions(name(guarantee), now) - _inversions(name(guarantee), list(filter(None, earlier)))
    assert not new, f"4: a waiting block outranks its job, or a block that runs: {new}"


def _inversions(guarantee_name, workloads):
    """Return each waiting block's name with that of a Workload of its own job which it could preempt."""
    guarantees = [each for each in workloads if name(each) == guarantee_name]
    blocks = [each for each in workloads if is_block(each) and group_of(each) == guarantee_name]
    running = [each for each in blocks if _runs(each) and not is_promoted(each)]
    return {
        (name(waiting), name(victim))
        for waiting in filter(admissible, blocks)
        # A promoted block is meant to displace an ordinary one.
        for victim in guarantees + ([] if is_promoted(waiting) else running)
        if priority(waiting) > priority(victim)
    }


def _runs(block):
    return has_quota(block) and block["spec"].get("active", True) and not is_true(block, "Evicted")


def _slots_wanted(block):
    return slot_count(block) if _runs(block) else executors_asked_for(block)


def _promotions(block, guarantee):
    """Return how many executors may have their job's priority. One that fits no slot always may."""
    if guarantee is None:
        return PROMOTED_PER_SESSION
    fits_a_slot = slot_count(guarantee) and size_per_executor(block) <= size_per_slot(guarantee)
    return max(executors_granted(guarantee) - slot_count(guarantee), not fits_a_slot)


def _priorities_in_transit(guarantee):
    return {priority(guarantee), *map(int, annotation(guarantee, names.EXTRAS_PRIORITY_ANNOTATION).split())}
