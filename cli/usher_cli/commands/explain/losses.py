"""Reports the executors that a job has lost, from the record on its Workload."""

from datetime import datetime, timedelta

from usher_cli.commands.explain.explanation import Section, Summary
from usher_cli.console.output import Row
from usher_cli.inspection.job import Inspection, closing_words
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import timestamp
from usher_core.model.names import Reason
from usher_core.model.text import sentence
from usher_core.rules.records.losses import Losses

_RECENT = timedelta(minutes=2)
_REMEDY = (
    "More quota would not help. Look for the cause in the driver's log, since Spark deletes an executor "
    "that has failed."
)


def of(inspection: Inspection) -> Losses:
    return Losses.of(inspection.workload) if inspection.workload else Losses()


def section(inspection: Inspection) -> Section:
    losses = of(inspection)
    rows: list[Row] = [
        {
            "count": group.count,
            "how": group.how.value,
            "cause": group.cause,
            "first": timestamp(group.first),
            "last": timestamp(group.last),
        }
        for group in losses.groups
    ]
    notes = [sentence(losses.summary)] if losses.total else []
    if earlier := losses.total - sum(group.count for group in losses.groups):
        notes.append(f"The record no longer has the causes of the earliest {earlier}.")
    return Section("Lost executors", notes, rows)


def crashing(inspection: Inspection, now: datetime) -> Summary | None:
    """Return the summary of a running job, if crashes are what keeps it short of executors."""
    losses, pods = of(inspection), inspection.pods
    rounds = losses.rounds
    if rounds is None or (pods is not None and all(pod.metadata.uid != rounds.driver_uid for pod in pods)):
        return None
    is_recent = now - rounds.crashed <= _RECENT
    has_executor = any(pod.guarantee_name and pod.ready for pod in pods or ())
    # An executor that is about to crash is ready for a moment, so only time shows that a loop is over.
    if (is_recent and rounds.count > 1) or (losses.crash_loop(now) and not has_executor):
        cause = f"Its executors keep crashing, {rounds.count} times in a row. {sentence(losses.summary)}"
        return Summary(Reason.EXECUTORS_KEEP_CRASHING, cause, _REMEDY)
    if is_recent and pods is not None and not has_executor:
        cause = f"It has no ready executor after a crash. {sentence(losses.summary)}"
        return Summary(Reason.EXECUTORS_CRASHED, cause, _REMEDY)
    return None


def failure(inspection: Inspection, now: datetime) -> Summary:
    """Return the summary of a job that has failed."""
    ending = inspection.workload.if_true(ConditionType.FINISHED) if inspection.workload else None
    loop = of(inspection).crash_loop((ending and ending.last_transition_time) or now)
    why = f" after its executors kept crashing, {loop.count} times in a row" if loop else ""
    remedy = _REMEDY if loop else "See its status and the logs of its pods."
    return Summary(Reason.FINISHED, f"It failed{why}. {closing_words(inspection)}".rstrip(), remedy)
