"""Explains a job, or the driver pod that is queued instead of it, and picks the cause to name first."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from usher_cli.commands.explain import (
    executors,
    gates,
    in_the_queue,
    losses,
    next_sweep,
    resource_quotas,
    share,
)
from usher_cli.commands.explain.explanation import AnyReason, Explanation, Summary
from usher_cli.commands.explain.sections import sections_for
from usher_cli.console.output import counted, first_few
from usher_cli.forecast.forecast import NO_USE_WAITING, QueueReason
from usher_cli.inspection import spark_pods
from usher_cli.inspection.job import Inspection, closing_words
from usher_cli.inspection.reasons import ExplainReason
from usher_cli.inspection.workloads import holds
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import Phase
from usher_core.model.manifest import dig
from usher_core.model.names import HOLD_LABEL, HOLD_PODS, QUEUE_LABEL, Action, Reason, State
from usher_core.model.pod import Pod
from usher_core.model.resources import NAMESPACES, Ref
from usher_core.model.text import sentence, suggestion
from usher_core.model.workload import Workload, WorkloadStatus
from usher_core.rules.reporting import pending
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent, Patch, Write
from usher_core.rules.workload import priority

_NOT_FOUND = (Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND, Reason.PRIORITY_CLASS_NOT_FOUND)
# These steps only keep records, so they delay no job. The next event or sweep takes them.
_BOOKKEEPING = (
    Action.PODS_READY,
    Action.NOTE_EXCESS,
    Action.RECORD_START,
    Action.RECORD_PLAN,
    Action.ACCEPT_SPEC,
    Action.ANNOUNCE_LOSSES,
)
_REDO = "delete this pod and submit the job again"
# A driver pod's size cannot be changed, so these replace the remedies that take an edit.
_DRIVER_REMEDIES: Mapping[AnyReason, str] = {
    QueueReason.NEVER_FITS: f"{NO_USE_WAITING} You can {_REDO}, smaller or to a larger queue.",
    QueueReason.NO_MATCHING_FLAVOR: f"{NO_USE_WAITING} You can {_REDO}, with other selectors or tolerations.",
    QueueReason.RESOURCE_NOT_COVERED: f"You can {_REDO}, without that or to another queue.",
    QueueReason.WAITING_FOR_QUOTA: f"Wait for running jobs to end, or {_REDO}, smaller.",
}


def explanation(inspection: Inspection) -> Explanation:
    if driver := inspection.queued_driver:
        own, name = explanation(driver), driver.job.metadata.name
        cause = f"Its driver, pod/{name}, is queued in its place. {own.summary.cause}"
        return replace(own, ref=inspection.job.ref, summary=replace(own.summary, cause=cause), driver=name)
    summary = _summarize(inspection)
    sections = sections_for(inspection, summary)
    if inspection.job.is_pod:
        summary = summary.with_remedy_from(_DRIVER_REMEDIES)
    counts = inspection.executors.counts if inspection.executors else None
    lost, held = losses.of(inspection), share.of_job(inspection)
    return Explanation(
        inspection.job.ref,
        inspection.state,
        summary,
        sections,
        inspection.client.forbidden,
        counts,
        holds=holds(inspection.workloads),
        losses=lost if counts or lost.total else None,
        share=held,
    )


def _summarize(inspection: Inspection) -> Summary:
    """Return the one cause to name first. The order of the branches is the order of precedence."""
    job, workload = inspection.job, inspection.workload
    if not (job.queue or workload):
        return _not_queued(inspection)
    if job.is_pod and job.deleting:
        return _being_deleted(inspection)
    if job.progress.finished:
        return _ended(inspection)
    if job.progress.cancelled and inspection.state == State.FINISHED:
        return Summary.quoting(Reason.FINISHED, "It was cancelled while it waited.")
    if inspection.state in (State.WAITING, State.SCHEDULING_FAILURE) and (
        inspection.report or inspection.step is None
    ):
        return _obstacle(inspection)
    if overdue := _overdue(inspection):
        return overdue
    if inspection.state == State.STOPPING:
        remedy = "Its quota goes back once its pods are gone. If this lasts, look at them"
        remedy += "." if job.is_pod else " and at its operator."
        return Summary.quoting(State.STOPPING, inspection.message, remedy)
    if not job.progress.suspended:
        return _started(inspection)
    if workload is None:
        return in_the_queue.queue_fault(inspection) or _as_marked(inspection)
    return (_reserved if workload.reserved else in_the_queue.summarize)(inspection, workload)


def _not_queued(inspection: Inspection) -> Summary:
    job = inspection.job
    if job.is_pod:
        remedy = "Set it to the name of a LocalQueue, or delete the pod and submit the job again."
        return Summary(ExplainReason.NOT_QUEUED, f"It has lost its label {QUEUE_LABEL}.", remedy)
    namespace = inspection.client.aside().get(Ref(NAMESPACES, "", inspection.namespace))
    holds_pods = dig(namespace, "metadata", "labels", HOLD_LABEL) == HOLD_PODS
    if spark_pods.drivers_queue(job) or (holds_pods and spark_pods.driver_of(job)):
        return Summary(
            ExplainReason.NOT_QUEUED,
            "Its driver pod is to be queued in its place, but it has no queued driver that you can see.",
            "Its operator creates the driver, and an eviction deletes it. See its status and its Events.",
        )
    cause = f"It has no label {QUEUE_LABEL}, so it is not queued."
    label = "set that label to the name of a LocalQueue"
    again = f"A job that is not suspended cannot join a queue. Delete it, {label}, and create it suspended."
    return Summary(
        ExplainReason.NOT_QUEUED, cause, f"To queue it, {label}." if job.progress.suspended else again
    )


def _being_deleted(inspection: Inspection) -> Summary:
    evicted = inspection.workload and inspection.workload.if_true(ConditionType.EVICTED)
    cause = "Kueue evicted it, and a driver pod can only be deleted." if evicted else "It is being deleted."
    return Summary(State.STOPPING, cause, "It will not run again unless the job is submitted again.")


def _ended(inspection: Inspection) -> Summary:
    if inspection.awaits_rerun:
        cause = "It was edited after it ended, and its operator has not yet begun the new run."
        return Summary(
            ExplainReason.AWAITING_RERUN, cause, "If this lasts, check that its operator is running."
        )
    succeeded = inspection.job.progress.phase is Phase.SUCCEEDED
    has_quota = inspection.workload and inspection.workload.has_quota
    if has_quota and (live := [p.name for p in inspection.pods or () if p.uses_quota(datetime.now(UTC))]):
        return Summary(
            ExplainReason.PODS_REMAIN,
            f"It {'succeeded' if succeeded else 'failed'}, "
            f"but live pods still hold quota: {first_few(live)}.",
            "If they do not end, delete them. A sidecar ends with its pod if it is an init container "
            "with restartPolicy: Always.",
        )
    if succeeded:
        return Summary(Reason.FINISHED, f"It succeeded. {closing_words(inspection)}".rstrip())
    return losses.failure(inspection, datetime.now(UTC))


def _as_marked(inspection: Inspection, remedy: str = "") -> Summary:
    # Anyone who can edit the job can write anything in its state label.
    reason = State(inspection.state) if inspection.state in tuple(State) else ExplainReason.USHER_BEHIND
    return Summary.quoting(reason, inspection.message, remedy)


def _obstacle(inspection: Inspection) -> Summary:
    if not inspection.notices:
        return _as_marked(inspection)
    first = inspection.notices[0]
    hint = _nearest_class(inspection) if first.reason in _NOT_FOUND else ""
    return Summary.of(first, hint)


def _nearest_class(inspection: Inspection) -> str:
    demand = inspection.job.demand
    asked = [priority.class_asked_for(inspection.job)]
    asked += priority.pod_classes(demand) if isinstance(demand, Demand) else []
    for ref in filter(None, asked):
        if inspection.client.get(ref) is Absent.MISSING:
            return suggestion(ref.name, inspection.client.names(ref.resource))
    return ""


def _overdue(inspection: Inspection) -> Summary | None:
    job, due = inspection.job, inspection.due
    if due in (Action.RECORD_START, Action.START) and job.progress.suspended:
        return _admitted_not_started(inspection)
    # The user's reads cannot reveal a refused write or a 403 that Usher got, so trust the job's marks.
    if due and any(n.refused or n.reason is Reason.PRIORITY_CLASS_UNREADABLE for n in job.notices):
        return _as_marked(inspection, "If that has been put right, run `usher doctor`.")
    if due == Action.CREATE_WORKLOAD:
        return _behind(
            inspection, ExplainReason.NO_WORKLOAD, "It has no Workload: Usher has not created one."
        )
    if due and due not in _BOOKKEEPING:
        return _behind(
            inspection, ExplainReason.USHER_BEHIND, f"Usher has not yet taken its next step, {due}."
        )
    if inspection.step is None and not job.state:
        return _behind(inspection, ExplainReason.USHER_BEHIND, "Usher has not marked it yet.")
    return None


def _admitted_not_started(inspection: Inspection) -> Summary:
    cause = "Kueue admitted it, but Usher has not started it."
    return _behind(inspection, ExplainReason.ADMITTED_NOT_STARTED, cause)


def _behind(inspection: Inspection, reason: ExplainReason, cause: str) -> Summary:
    return Summary(reason, cause, next_sweep.remedy(inspection.client, datetime.now(UTC)))


def _started(inspection: Inspection) -> Summary:
    if crashing := losses.crashing(inspection, datetime.now(UTC)):
        return crashing
    pods = inspection.pods
    if pods is not None and not pods and not inspection.job.is_pod:
        return resource_quotas.for_missing_pods(inspection) or Summary(
            ExplainReason.NO_PODS,
            "It is started, but it has no pods.",
            "Its operator creates them. If this lasts, see its status, its Events and the operator's logs.",
        )
    if alone := _executors_wait_alone(inspection):
        return alone
    run = inspection.executors
    waiting = ""
    if run and run.wants_more:
        waiting = counted(run.counts.waiting, "executor") if run.counts.waiting else "executors"
    is_ready = not pods or _pods_ready(inspection, pods)
    # A driver's own gate is visible even to a user who may not list its pods.
    if not (pods and is_ready) and (gated := gates.of_job(inspection, with_quota_only=True)):
        return gated
    if run and (short := executors.short_of_guarantee(run, is_ready=is_ready)):
        return short
    if not is_ready:
        if used_up := resource_quotas.for_missing_pods(inspection):
            return used_up
        return Summary(
            ExplainReason.PODS_NOT_READY,
            "It is started, but the pods that it needs are not all ready.",
            f"Quota does not guarantee a node. Run `kubectl describe pods -n {inspection.namespace} "
            f"-l {shlex.quote(str(inspection.pod_selector))}`.",
        )
    message = inspection.message
    lead = f"It runs, with {waiting} waiting for quota." if waiting else "Nothing holds it back."
    return Summary(State.RUNNING, f"{lead} {sentence(message)}", quoted=message)


def _executors_wait_alone(inspection: Inspection) -> Summary | None:
    """Return the summary of a run that has no Workload, if any of its executors are gated."""
    gated = [pod for pod in inspection.pods or () if pod.live and pod.gated and pod.guarantee_name]
    if not gated or inspection.found_workload is not Absent.MISSING:
        return None
    return Summary(
        ExplainReason.EXECUTORS_WAITING,
        "It runs without a Workload, so its new executors are queued as in client mode. "
        f"It has {counted(len(gated), 'executor')} waiting for quota.",
        f"Run `usher explain pod/{spark_pods.oldest(gated).name} -n {inspection.namespace}`.",
    )


def _pods_ready(inspection: Inspection, pods: list[Pod]) -> bool:
    """Whether the Workload's PodsReady condition will be true after Usher's next step."""
    job, step, workload = inspection.job, inspection.step, inspection.workload
    if workload is None:
        # Without a Workload there is no PodsReady condition, so ask the job's kind.
        return job.kind.ready(job.manifest, pods, was_ready=False)
    if isinstance(step, Write) and step.action is Action.PODS_READY and isinstance(step.change, Patch):
        workload = workload.model_copy(
            update={"status": WorkloadStatus.model_validate(step.change.patch["status"])}
        )
    return workload.if_true(ConditionType.PODS_READY) is not None


def _reserved(inspection: Inspection, workload: Workload) -> Summary:
    if not workload.spec.active:
        return Summary.of(pending.deactivated(workload))
    if workload.admitted:
        return (
            Summary.quoting(State.PENDING, inspection.message)
            if inspection.step
            else _admitted_not_started(inspection)
        )
    remedy = "Kueue admits it once every check is Ready. If one is stuck, look at that check's controller."
    return Summary.quoting(
        ExplainReason.ADMISSION_PENDING, pending.pending_report(workload, None).message, remedy
    )
