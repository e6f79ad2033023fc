"""A job that runs under an admission."""

from dataclasses import replace
from datetime import datetime

from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.names import State
from usher_core.model.workload import Workload
from usher_core.rules import pods, shortcuts
from usher_core.rules.actions import Action
from usher_core.rules.guarantee import Guarantee
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import elastic_run, validation
from usher_core.rules.notice import Notice, Report
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Step, Write
from usher_core.rules.workload import charge, priority, usage, workload_writes


def keep_running(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step:
    if write := accept_spec(job, workload):
        return write
    followed = priority.follow(snapshot, job, workload, now)
    if isinstance(followed, Write):
        return followed
    guarantee = Guarantee.of(workload)
    if guarantee and (write := elastic_run.follow(snapshot, job, guarantee, now)):
        return write
    if write := _follow_pods(snapshot, job, workload, guarantee, now):
        return write
    shown = report(workload, followed)
    shown = replace(shown, notices=(*shown.notices, *validation.status_faults(job)))
    return marks.publish(snapshot, job, shown, now)


def accept_spec(job: Job, workload: Workload) -> Write | None:
    """The next edit is judged against the spec, and the rules, of today."""
    # Nothing judges a pod's edits, and its spec changes when it gets a node.
    if job.is_pod or job.sized_from.items() <= workload.metadata.annotations.items():
        return None
    return workload_writes.annotate(Action.ACCEPT_SPEC, workload, job.sized_from)


def report(workload: Workload, warning: Notice | None) -> Report:
    message = f"Admitted by ClusterQueue {workload.cluster_queue!r}"
    for pod_set in workload.spec.pod_sets:
        # Only a run that an earlier release started under a cap.
        if (granted := workload.granted.get(pod_set.name, 0)) < pod_set.count:
            message += f", with {granted} of {pod_set.count} {pod_set.name} pods"
    readiness = workload.condition(ConditionType.PODS_READY)
    # An elastic job replaces executors all the time, and none of them may cost a write on it.
    guarantee = Guarantee.of(workload)
    is_reserved = guarantee is None or guarantee.start.is_reserved
    if readiness and readiness.reason == ConditionReason.WAIT_FOR_RECOVERY and is_reserved:
        message += "; it has lost pods that it needs, and Kueue may evict it if they do not come back"
    warnings = (*filter(None, [warning]), *usage.warnings(workload))
    return Report(State.RUNNING, message, warnings, charge.of_admission(workload))


def _follow_pods(
    snapshot: Snapshot, job: Job, workload: Workload, guarantee: Guarantee | None, now: datetime
) -> Write | None:
    was_ready = workload.if_true(ConditionType.PODS_READY) is not None
    if shortcuts.readiness_stands(snapshot, job, ready=was_ready):
        return None
    own = pods.of_job(snapshot, job)
    if write := pods.delete_leftover(job, own):
        return write
    ready = job.kind.ready(
        elastic_run.judged_for_readiness(job, guarantee), own, was_ready=workload.has_been_ready
    )
    # Kueue reads a missing condition as WaitForStart, so that one needs no write.
    if ready != was_ready:
        return workload_writes.report_readiness(workload, ready, now)
    # A gated pod uses nothing, and the place under its name may be an earlier, smaller pod's.
    started = [pod for pod in pods.charged_to(workload, own) if not pod.gated]
    return usage.note_excess(workload, started)
