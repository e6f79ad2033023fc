"""Explains an elastic job's share of its ClusterQueue, and why the job gets no more."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum

from usher_cli.commands.explain.explanation import Share
from usher_cli.console.output import counted, first_few
from usher_cli.forecast import order
from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.owners import Owners, job_key
from usher_cli.inspection.executors import unused
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import LiveReads, UserClient
from usher_core.model import names
from usher_core.model.quantity import Amounts, add_amounts, format_amounts
from usher_core.model.queues import Policy
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    WORKLOADS,
)
from usher_core.model.workload import Workload
from usher_core.rules.executors import shares
from usher_core.rules.executors.shares import Scale
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting.pending import is_preempting
from usher_core.rules.steps import Absent
from usher_core.rules.workload import capacity


class Limit(StrEnum):
    """What keeps a job from getting more of its queue."""

    ASKS_FOR_NO_MORE = "AsksForNoMore"
    NOT_ITS_SHARE = "NotItsShare"
    YIELDING = "Yielding"
    PREEMPTING = "Preempting"
    QUEUE_IS_FULL = "QueueIsFull"
    QUEUE_DOES_NOT_PREEMPT = "QueueDoesNotPreempt"
    UNSEEN = "Unseen"
    OTHERS_RANK_LOWER = "OthersRankLower"
    OTHERS_HOLD_NO_MORE = "OthersHoldNoMore"
    SAME_GRADE = "SameGrade"
    GUARANTEED_TO_OTHERS = "GuaranteedToOthers"
    HIGHER_CLASS = "HigherClass"


_ABOUT_OTHERS = {
    Limit.OTHERS_RANK_LOWER: (
        "Some quota ranks below its next block, and Kueue takes that if it makes enough room: {jobs}."
    ),
    Limit.OTHERS_HOLD_NO_MORE: (
        "It may not preempt jobs of its priority that hold no more than it then would: {jobs}."
    ),
    Limit.SAME_GRADE: (
        "It may not preempt extras that rank as high as its next block, though their jobs hold more: {jobs}. "
        "Their shares are close, or the next lower class leaves few grades, which `usher doctor` tells."
    ),
    Limit.GUARANTEED_TO_OTHERS: "It may not preempt what other jobs were guaranteed: {jobs}.",
    Limit.HIGHER_CLASS: "It may not preempt jobs of a higher priority: {jobs}.",
}


def of_job(inspection: Inspection) -> Share | None:
    executors = inspection.executors
    if executors is None:
        return None
    return of_run(inspection, executors.guarantee, executors.blocks, wants_more=executors.wants_more)


def of_run(
    inspection: Inspection, guarantee: Guarantee | None, blocks: Sequence[Block] | None, *, wants_more: bool
) -> Share | None:
    """Return the share of a running job, or of a session in client mode, which has no guarantee."""
    own = [each.workload for each in (guarantee, *(blocks or ())) if each]
    if not own or (guarantee and not guarantee.takes_executors):
        return None
    client, name = inspection.client, own[0].cluster_queue
    if blocks is None:
        unseen = "You may not list Workloads, so its share of its queue is not known."
        return Share(name or None, None, None, Limit.UNSEEN, [unseen])
    reads = LiveReads(client=client)
    queue = capacity.cluster_queue_behind(reads, inspection.namespace, own[0].spec.queue_name)
    scale = None if isinstance(queue, Absent) else Scale.of_queue(reads, queue)
    holders = [*filter(None, [guarantee]), *(each for each in blocks if each.is_held)]
    held = add_amounts(*(shares.held_by(each.workload) for each in holders))
    block = next(iter(unused(blocks)), None)
    if block:
        limit, why = _why_it_waits(inspection, scale, held, block, own)
    elif wants_more:
        limit, why = (
            Limit.NOT_ITS_SHARE,
            "It has no block in the queue, so its share is not what holds it back.",
        )
    else:
        limit, why = Limit.ASKS_FOR_NO_MORE, "It asks for no more: none of its executors waits for quota."
    return Share(
        scale.queue.name if scale else name or None,
        format_amounts(held),
        round(100 * scale.share(held), 1) if scale else None,
        limit,
        [_what_it_holds(client, scale, held), why],
    )


def _what_it_holds(client: UserClient, scale: Scale | None, held: Amounts) -> str:
    amounts = " and ".join(f"{amount} {name}" for name, amount in format_amounts(held).items()) or "no quota"
    if scale is None:
        return f"It holds {amounts}. Its ClusterQueue is out of sight, so its share of that is not known."
    dominant = max(held, key=lambda name: scale.share({name: held[name]}), default="quota")
    text = (
        f"It holds {amounts}, which is {scale.share(held):.0%} of the {dominant} that ClusterQueue "
        f"{scale.queue.name!r} can use."
    )
    if scale.queue.spec.cohort_name and not (client.may_list(COHORTS) and client.may_list(CLUSTER_QUEUES)):
        text += " That leaves out what the queue can borrow, since its cohort is out of sight."
    return text


def _why_it_waits(
    inspection: Inspection, scale: Scale | None, held: Amounts, block: Block, own: Sequence[Workload]
) -> tuple[Limit, str]:
    """Return why the job's next block has no quota, as a code and in words."""
    workload = block.workload
    if block.yields:
        return (
            Limit.YIELDING,
            f"It leaves the quota that comes free to {_yielded_to(inspection, scale, block)}.",
        )
    if workload.has_quota or not workload.spec.active or order.backs_off(workload):
        return (
            Limit.NOT_ITS_SHARE,
            "Its next block is not in the queue now, so its share is not what holds it back.",
        )
    if is_preempting(workload):
        more = counted(block.size, "more executor")
        return (
            Limit.PREEMPTING,
            f"Kueue is preempting others for it now. It gets up to {more} once they have ended.",
        )
    if scale is None:
        return Limit.UNSEEN, (
            f"Its next block waits at priority {workload.spec.priority or 0}. Without its ClusterQueue, "
            "it is not known whether that preempts, or who holds the rest."
        )
    reads, pod = LiveReads(client=inspection.client), workload.spec.pod_sets[0].pod
    if capacity.usable_slots(reads, scale.queue, scale.quota.available, pod, block.slot_size):
        return Limit.NOT_ITS_SHARE, "The queue has room for more, so its share is not what holds it back."
    return _in_a_full_queue(inspection, scale, held, block, own)


def _yielded_to(inspection: Inspection, scale: Scale | None, block: Block) -> str:
    visible = workloads_near(inspection.client, [scale.queue.name] if scale else [], inspection.namespace)
    key = block.workload.metadata.labels[names.YIELDS_IN_LABEL]
    waiting = (
        w for w in visible if w.annotation(names.EXTRAS_YIELD_ANNOTATION) == key and order.is_queued(w)
    )
    jobs = first_few(Owners(visible).of_each(waiting))
    return f"{jobs}, which waits" if jobs else "a job that waits"


def _in_a_full_queue(
    inspection: Inspection, scale: Scale, held: Amounts, block: Block, own: Sequence[Workload]
) -> tuple[Limit, str]:
    visible = workloads_near(inspection.client, [scale.queue.name], inspection.namespace)
    own_refs, jobs = {each.ref for each in own}, defaultdict(list)
    for each in visible:
        if each.has_quota and each.cluster_queue == scale.queue.name and each.ref not in own_refs:
            jobs[job_key(each)].append(each)
    is_whole = inspection.client.may_list(WORKLOADS)
    if is_whole and not jobs:
        return (
            Limit.QUEUE_IS_FULL,
            "No other job holds any of that queue, which has no room for one more executor.",
        )
    if scale.queue.spec.preemption.within_cluster_queue is Policy.NEVER:
        return Limit.QUEUE_DOES_NOT_PREEMPT, (
            "The queue is full and does not preempt, so it gets more only as the pods of other jobs end."
        )
    level = scale.share(add_amounts(held, block.slot_size))
    found = dict(_about_others(Owners(visible), scale, block, level, [*jobs.values()]))
    unseen = (
        "" if is_whole else "You may not list the Workloads of other namespaces, which may hold some of it."
    )
    return next(iter(found), Limit.UNSEEN), " ".join(["The queue is full.", *found.values(), unseen]).strip()


def _about_others(
    owners: Owners, scale: Scale, block: Block, level: float, jobs: Sequence[Sequence[Workload]]
) -> Iterator[tuple[Limit, str]]:
    """Yield a sentence for each way in which other jobs stand to the block, naming the largest jobs first."""
    named = defaultdict(list)
    sized = [(scale.share(add_amounts(*map(shares.held_by, workloads))), workloads) for workloads in jobs]
    for share, workloads in sorted(sized, key=lambda each: -each[0]):
        limit = _standing(block, workloads, holds_more=share > level)
        named[limit].append(f"{owners.job_of(workloads[0])} ({share:.0%})")
    for limit, sentence in _ABOUT_OTHERS.items():
        if limit in named:
            yield limit, sentence.format(jobs=first_few(named[limit]))


def _standing(block: Block, workloads: Sequence[Workload], *, holds_more: bool) -> Limit:
    """Return how the Workloads of one other job stand to the block."""
    if any((each.spec.priority or 0) < (block.workload.spec.priority or 0) for each in workloads):
        return Limit.OTHERS_RANK_LOWER
    ranks = [each.rank for each in map(Block.of, workloads) if each]
    theirs = max([*(each.spec.priority or 0 for each in workloads), *(rank.job_priority for rank in ranks)])
    if theirs > block.rank.job_priority:
        return Limit.HIGHER_CLASS
    if all(rank.is_promoted for rank in ranks):
        return Limit.GUARANTEED_TO_OTHERS
    return Limit.SAME_GRADE if holds_more else Limit.OTHERS_HOLD_NO_MORE
