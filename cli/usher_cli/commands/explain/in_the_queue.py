"""Explains why Kueue has reserved no quota for the Workload of a job or of an executor."""

from collections.abc import Mapping
from dataclasses import replace

from usher_cli.commands.explain.explanation import Summary
from usher_cli.forecast import kueue_status, order, outlook, queues
from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.forecast.kueue_status import Attempt
from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.order import EvictionReason
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model.conditions import ConditionType, QuotaReason
from usher_core.model.manifest import dig
from usher_core.model.text import sentence
from usher_core.model.workload import Workload
from usher_core.rules.reporting import pending
from usher_core.rules.steps import Absent

# Only Kueue can report these reasons. No arithmetic on quota finds them.
_ONLY_KUEUE_KNOWS = (QuotaReason.MISCONFIGURED, QuotaReason.TOPOLOGY_PLACEMENT_FAILED)
_ASK = "If other jobs have the quota, wait for them. An administrator's `usher explain` can say more."
_MAY_NOT_HELP = "Waiting may not help. Ask for less, or have an administrator run `usher explain`."
_REMEDIES: Mapping[str, str] = {
    QuotaReason.EXCEEDS_MAX_QUOTA: _MAY_NOT_HELP,
    QuotaReason.TOPOLOGY_PLACEMENT_FAILED: "Ask for less, loosen any topology request, or have nodes added.",
}


def summarize(inspection: Inspection, workload: Workload) -> Summary:
    if not workload.spec.active:
        return Summary.of(pending.deactivated(workload))
    found = outlook.from_queues(inspection.client, workload, inspection.queue)
    if found is None:
        found = _from_workloads(inspection, workload)
    elif seen := PendingWorkload.read(inspection.client, workload, inspection.queue):
        found = _checked(inspection, seen, found)
    else:
        return Summary.forecasting(found)
    if found.outlook is not Outlook.NEVER and not found.queue_is_closed and order.backs_off(workload):
        return _backing_off(inspection, workload)
    if (
        found.outlook in (Outlook.WAITS, Outlook.PREEMPTS)
        and not found.queue_is_closed
        and workload.if_true(ConditionType.PREEMPTED)
    ):
        found = replace(found, cause=f"It was preempted. {found.cause}")
    return Summary.forecasting(found)


def queue_fault(inspection: Inspection) -> Summary | None:
    fault = queues.queue_fault(inspection.client, inspection.namespace, inspection.queue)
    return Summary.forecasting(fault) if fault else None


def _backing_off(inspection: Inspection, workload: Workload) -> Summary:
    until = dig(inspection.client.get(workload.ref), "status", "requeueState", "requeueAt")
    eviction = workload.if_true(ConditionType.EVICTED)
    by_check = eviction is not None and eviction.reason == EvictionReason.ADMISSION_CHECK
    why = "an admission check asked for a retry" if by_check else "its pods were not ready in time"
    setting = "The pause is set by waitForPodsReady.requeuingStrategy in Kueue's configuration."
    return Summary(
        ExplainReason.BACKING_OFF,
        f"Kueue evicted it because {why}, and queues it again {f'at {until}' if until else 'after a pause'}.",
        "Wait." if by_check else f"Wait. {setting}",
    )


def _checked(inspection: Inspection, seen: PendingWorkload, found: Forecast) -> Forecast:
    """Return the forecast, or Kueue's verdict where the forecast is unsure. Kueue sees more than a user."""
    workload, condition = seen.workload, pending.verdict(seen.workload)
    if found.outlook is Outlook.NEVER or found.queue_is_closed:
        return found
    if found.doubts and (
        never := kueue_status.never(kueue_status.attempts(inspection.client, workload), seen.local)
    ):
        return never
    latest = Attempt(condition.reason, condition.message) if condition else None
    if latest and latest.reason in _ONLY_KUEUE_KNOWS:
        is_unsure = queues.selects(seen.objects, seen.queue, seen.namespace) is None
        if is_unsure and latest.reason == QuotaReason.MISCONFIGURED:
            return replace(queues.not_selected(seen.queue, seen.namespace), doubts=found.doubts)
        return _in_kueues_words(latest)
    if found.reason is not QueueReason.PENDING:
        return found
    said = sentence(f"Kueue last said: {latest.message}") if latest else "Kueue has not looked at it yet."
    soon = "It should start within seconds. If it does not, check that Kueue is running."
    remedy = found.remedy or (_ASK if found.outlook is Outlook.UNKNOWN else soon)
    return replace(found, cause=f"{found.cause} {said}", remedy=remedy)


def _from_workloads(inspection: Inspection, workload: Workload) -> Forecast:
    """Return the forecast from Kueue's messages alone, for a user who may not read the queues."""
    client, attempts = inspection.client, kueue_status.attempts(inspection.client, workload)
    found = queues.local_queue(client, inspection.namespace, inspection.queue)
    local = None if isinstance(found, Absent) else found
    nearby = workloads_near(client, [local.spec.cluster_queue] if local else [], inspection.namespace)
    if known := kueue_status.never(attempts, local) or kueue_status.preemption_under_way(workload, nearby):
        return known
    doubts = ["Its ClusterQueue is out of sight, so it is not known whether the job could ever fit."]
    whole = (each for each in attempts if kueue_status.covers_every_flavor(each, local))
    if (said := next(whole, None)) is None and attempts:
        said = attempts[0]
        doubts.append("Kueue tries flavors in turn, and this try may have left some out, so it can mislead.")
    quoted = _in_kueues_words(said)
    if quoted.outlook is Outlook.NEVER:
        return quoted
    return replace(kueue_status.blocked(client, workload, None) or quoted, doubts=(*doubts,))


def _in_kueues_words(said: Attempt | None) -> Forecast:
    if said is None:
        cause = "It is queued, and Kueue has given no reason, as is usual behind another job that waits."
        remedy = "Wait. If nobody is ahead of it and this lasts, check that Kueue is running."
        return Forecast(Outlook.UNKNOWN, QueueReason.PENDING, cause, remedy)
    if said.reason == QuotaReason.MISCONFIGURED:
        return kueue_status.misconfigured(said)
    cause = sentence(f"Kueue says: {said.message}")
    return Forecast(Outlook.UNKNOWN, QueueReason.PENDING, cause, _REMEDIES.get(said.reason, _ASK))
