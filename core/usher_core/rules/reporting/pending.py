"""Says why a queued job has not started, in Kueue's words."""

from usher_core.model import names
from usher_core.model.conditions import Condition, ConditionReason, ConditionType, QuotaReason
from usher_core.model.names import Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.workload.evictions import describe_eviction


def pending_report(workload: Workload, warning: Notice | None) -> Report:
    warnings = (warning,) if warning else ()
    if not workload.spec.active:
        return Report(State.PENDING, _last_eviction(workload), (deactivated(workload), *warnings))
    return Report(State.PENDING, _last_eviction(workload) + _obstacle(workload), warnings)


def deactivated(workload: Workload) -> Notice:
    remedy = f"Run `kueuectl resume workload {workload.name} -n {workload.metadata.namespace}`"
    return Notice(Reason.DEACTIVATED, "Its Workload is deactivated, so Kueue passes it over", remedy)


def verdict(workload: Workload) -> Condition | None:
    """Return Kueue's condition on why it reserved no quota, if it has looked since the last queueing."""
    found = workload.condition(ConditionType.QUOTA_RESERVED)
    not_yet_looked = (ConditionReason.PENDING_EVALUATION, ConditionReason.ON_HOLD)
    if found is None or found.is_true or found.reason in not_yet_looked or not found.message:
        return None
    eviction = workload.if_true(ConditionType.EVICTED)
    return None if eviction and eviction.message == found.message else found


def awaits_first_answer(job: Job, workload: Workload) -> bool:
    """Return whether a new job is rightly still unmarked, since Kueue is expected to admit it at once."""
    is_planned = bool(workload.annotation(names.PLANNED_START_ANNOTATION))
    return is_planned and not (job.state or workload.reserved or verdict(workload))


def is_preempting(workload: Workload) -> bool:
    """Return whether Kueue has evicted other Workloads for this one, and waits for their quota."""
    said = verdict(workload)
    # A Kueue that does not tell its reasons apart says so only in its message.
    return said is not None and (
        said.reason == QuotaReason.WAITING_FOR_PREEMPTED_WORKLOADS or "Pending the preemption" in said.message
    )


def _last_eviction(workload: Workload) -> str:
    eviction = describe_eviction(workload)
    return f"{eviction.rstrip('.')}. " if eviction else ""


def _obstacle(workload: Workload) -> str:
    if workload.reserved:
        return f"Quota is reserved; waiting for {_unfinished_checks(workload) or 'Kueue to admit it'}"
    queued = f"Queued in {workload.spec.queue_name!r}"
    found = verdict(workload)
    return f"{queued}: {found.message}" if found else f"{queued}; waiting for Kueue to admit it"


def _unfinished_checks(workload: Workload) -> str:
    return ", ".join(
        f"admission check {check.name!r} ({': '.join(filter(None, (check.state, check.message)))})"
        for check in workload.status.admission_checks
        if check.state != "Ready"
    )
