"""Explains an elastic job's executors: how many have quota, and why the others wait."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from usher_cli.commands.explain import in_the_queue, next_sweep
from usher_cli.commands.explain.explanation import AnyReason, Section, Summary
from usher_cli.console.output import Row, counted, first_few
from usher_cli.forecast import order
from usher_cli.forecast.forecast import NO_USE_WAITING, QueueReason
from usher_cli.inspection.executors import Executors, block_for, unused
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model.conditions import ConditionType
from usher_core.model.names import Reason, State
from usher_core.model.pod import Pod
from usher_core.model.quantity import format_amounts
from usher_core.model.text import sentence
from usher_core.model.workload import Workload, uncovered
from usher_core.rules.executors import counting
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import pending
from usher_core.rules.steps import Absent
from usher_core.rules.workload import pod_usage

_SHOWN = 10
# A pod's size cannot be changed, so these replace the remedies that take an edit.
REMEDIES: Mapping[AnyReason, str] = {
    QueueReason.NEVER_FITS: f"{NO_USE_WAITING} Start the application again with smaller executors.",
    QueueReason.NO_MATCHING_FLAVOR: (
        f"{NO_USE_WAITING} Start the application again with other selectors or tolerations."
    ),
    QueueReason.RESOURCE_NOT_COVERED: "Start the application again without that.",
    QueueReason.WAITING_FOR_QUOTA: "Wait for running jobs to end. Spark goes on with the executors it has.",
    QueueReason.WAITING_FOR_TURN: "Wait. Spark goes on with the executors it has.",
    QueueReason.LOCAL_QUEUE_NOT_FOUND: "Have it created, or start the application again in another queue.",
    QueueReason.CLUSTER_QUEUE_NAMED: "Start the application again, and name a LocalQueue.",
}


@dataclass(frozen=True)
class _Cause:
    reason: AnyReason
    message: str


@dataclass(frozen=True)
class _Waiter:
    pod_name: str
    block: Block | None
    """The block that the executor has claimed a slot in, or else waits for."""


_NO_WORKLOAD = _Cause(
    ExplainReason.NO_WORKLOAD, "Usher has given it no place, and has queued no block for it."
)
_NOT_UNGATED = _Cause(
    ExplainReason.ADMITTED_NOT_STARTED, "Kueue has granted quota, but Usher has not ungated it."
)
_NOT_RELEASED = _Cause(
    ExplainReason.USHER_BEHIND, "Kueue evicted its block, and Usher has not queued it again."
)
_RUN_IS_ENDING = _Cause(State.STOPPING, "Its job's run is ending, and takes no more executors.")
_DEACTIVATED = _Cause(Reason.DEACTIVATED, "Its block is deactivated, so Kueue passes it over.")
_BACKING_OFF = _Cause(
    ExplainReason.BACKING_OFF, "Kueue evicted its block, and pauses before it queues it again."
)
_YIELDS = _Cause(ExplainReason.YIELDING, "It leaves the quota to a job that waits in its ClusterQueue.")
_PAUSED = _Cause(
    Reason.EXECUTORS_KEEP_CRASHING, "Its job's executors keep crashing, so it starts after a pause."
)
_NO_VERDICT = _Cause(State.PENDING, "Kueue has given no reason, as is usual behind another that waits.")


def sections(inspection: Inspection) -> Iterator[Section]:
    if inspection.found_workload is Absent.FORBIDDEN and (
        gated := sum(pod.gated and not pod.terminating for pod in inspection.pods or ())
    ):
        yield Section("Executors", [f"It has {counted(gated, 'executor')} waiting for quota."])
    executors = inspection.executors
    if executors is None:
        return
    notes = ["PLACES is the executors that its own Workload has quota for, and GUARANTEED those that use it."]
    if executors.pods is None:
        notes.append("Counted from Workloads, since you may not list its pods.")
    notes += _slot_changes(executors)
    figures = asdict(executors.counts).items()
    yield Section("Executors", notes, [{name: "?" if count is None else count for name, count in figures}])
    yield _waiting(inspection, executors)


def short_of_guarantee(executors: Executors, *, is_ready: bool) -> Summary | None:
    """Return the summary of a run whose guaranteed executors are still gated, or None for any other run.

    A run that has given its slots back counts as ready while the extras that replace them wait.
    """
    guarantee, counts, waiting = executors.guarantee, executors.counts, executors.waiting
    promoted_waits = waiting and any(block.rank.is_promoted for block in unused(executors.blocks or ()))
    if not (promoted_waits or (waiting and not is_ready and (counts.guaranteed or 0) < counts.places)):
        return None
    too_small = (
        each for each in pod_usage.warnings(guarantee.workload) if each.reason is Reason.SLOTS_TOO_SMALL
    )
    if promoted_waits and (notice := next(too_small, None)):
        return Summary.of(notice)
    gated = counted(len(waiting), "executor")
    cause = f"It is started, but has {gated} still gated, and is short of its guarantee."
    return Summary(ExplainReason.EXECUTORS_WAITING, cause, "See why under Waiting executors.")


def _slot_changes(executors: Executors) -> Iterator[str]:
    guarantee = executors.guarantee
    if larger := uncovered(guarantee.slot_size, guarantee.granted_size):
        size = " and ".join(f"{amount} {name}" for name, amount in format_amounts(larger).items())
        yield (
            f"Its places were enlarged to {size} to fit its executors, so it has {guarantee.count} "
            f"instead of {guarantee.granted}."
        )
    if guarantee.returned:
        yield (
            f"It gave back the quota of {guarantee.returned} of its {counted(guarantee.granted, 'place')}, "
            "which its executors could not use."
        )
    promoted = [block for block in executors.blocks or () if block.rank.is_promoted and not block.is_ending]
    if promoted and guarantee.takes_executors:
        names = first_few(block.workload.name for block in promoted)
        yield f"Blocks promoted to its own priority, to stand in for guaranteed executors: {names}."


def _waiting(inspection: Inspection, executors: Executors) -> Section:
    groups: dict[_Cause, list[_Waiter]] = defaultdict(list)
    for waiter in _waiters(inspection, executors):
        groups[_why(executors.guarantee, waiter)].append(waiter)
    commonest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_SHOWN]
    is_counted = executors.pods is not None
    rows: list[Row] = [
        {
            "count": len(waiters) if is_counted else "?",
            "first": waiters[0].pod_name,
            "reason": why.reason,
            "message": why.message,
        }
        for why, waiters in commonest
    ]
    firsts = {why.reason: waiters[0] for why, waiters in reversed(commonest)}
    advice = ((reason, _remedy(inspection, reason, first)) for reason, first in firsts.items())
    notes = sorted(f"{reason}: {remedy}" for reason, remedy in advice if remedy)
    if len(groups) > _SHOWN:
        notes.append(f"The {_SHOWN} commonest of {len(groups)} causes are shown.")
    return Section("Waiting executors", notes, rows)


def _waiters(inspection: Inspection, executors: Executors) -> list[_Waiter]:
    """Return the waiting executors, or none if the user may not list the Workloads that say why they wait."""
    if executors.blocks is None:
        return []
    if executors.pods is None:
        return [_Waiter(block.first_pod, block) for block in unused(executors.blocks)]
    unscheduled = inspection.client.unscheduled_pods(inspection.namespace, inspection.pod_selector)
    whole = {pod.name: pod for pod in unscheduled}
    return [
        _Waiter(pod.name, block_for(whole.get(pod.name, pod), executors.blocks)) for pod in executors.waiting
    ]


def why_it_waits(
    inspection: Inspection, guarantee: Guarantee | None, pod: Pod, block: Block | None
) -> Summary:
    """Return the summary of why one gated executor waits. `guarantee` is None in client mode."""
    waiter = _Waiter(pod.name, block)
    why = _why(guarantee, waiter)
    if why.reason is State.PENDING and block:
        return in_the_queue.summarize(inspection, block.workload)
    return Summary(why.reason, why.message, _remedy(inspection, why.reason, waiter))


def _why(guarantee: Guarantee | None, waiter: _Waiter) -> _Cause:
    block = waiter.block
    if guarantee and not guarantee.takes_executors:
        return _RUN_IS_ENDING
    awaits_usher = block is None or block.workload.admitted
    if guarantee and awaits_usher and counting.pause_in_crash_loop(guarantee, datetime.now(UTC)):
        return _PAUSED
    if guarantee and waiter.pod_name in guarantee.slots:
        return _NOT_UNGATED
    if block is None or block.is_lost:
        return _NO_WORKLOAD
    return _YIELDS if block.yields else _by_its_block(block.workload)


def _by_its_block(block: Workload) -> _Cause:
    if not block.spec.active:
        return _DEACTIVATED
    if block.reserved and block.if_true(ConditionType.EVICTED):
        return _NOT_RELEASED
    if block.admitted:
        return _NOT_UNGATED
    if block.reserved:
        return _Cause(ExplainReason.ADMISSION_PENDING, sentence(pending.pending_report(block, None).message))
    if order.backs_off(block):
        return _BACKING_OFF
    verdict = pending.verdict(block)
    return _Cause(State.PENDING, sentence(f"Kueue says: {verdict.message}")) if verdict else _NO_VERDICT


def _remedy(inspection: Inspection, reason: AnyReason, first: _Waiter) -> str:
    if reason is Reason.DEACTIVATED and first.block:
        return sentence(pending.deactivated(first.block.workload).remedy)
    if reason is State.PENDING and first.block:
        # Add a forecast, because Kueue's message covers only its last attempt.
        found = in_the_queue.summarize(inspection, first.block.workload).with_remedy_from(REMEDIES)
        said = " ".join([found.cause, found.remedies, *found.doubts])
        return "" if found.reason is QueueReason.PENDING else f"For {first.pod_name}: {said}"
    if reason is ExplainReason.YIELDING:
        return "Wait. Usher queues the executor again once that job no longer waits for the quota."
    if reason is ExplainReason.ADMISSION_PENDING:
        return "If a check is stuck, look at its controller."
    if reason in (_NO_WORKLOAD.reason, _NOT_UNGATED.reason, _NOT_RELEASED.reason):
        events = f"`kubectl describe pod {first.pod_name} -n {inspection.namespace}`"
        sweep = next_sweep.remedy(inspection.client, datetime.now(UTC))
        return f"{sweep} If Usher has tried and cannot, {events} shows a Warning."
    return ""
