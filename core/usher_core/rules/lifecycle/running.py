"""Decides for a job that runs under an admission: keep its priority, readiness and marks up to date."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.names import Action, State
from usher_core.model.notice import Notice, Report
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules import migration, pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import elastic_run, validation
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Awaited, Done, Step, Write
from usher_core.rules.workload import charge, pod_usage, priority, workload_writes


def keep_running(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step:
    if write := accept_spec(job, workload):
        return write
    followed = priority.follow(snapshot, job, workload, now)
    if isinstance(followed, Write):
        return followed
    guarantee = Guarantee.of(workload)
    if guarantee and (write := elastic_run.follow(snapshot, job, guarantee, now)):
        return write
    awaited = _follow_pods(snapshot, job, workload, guarantee, now)
    if isinstance(awaited, Write):
        return awaited
    shown = report(workload, followed)
    shown = replace(shown, notices=(*shown.notices, *validation.status_faults(job)))
    step = marks.publish(snapshot, job, shown, now)
    return replace(step, awaited=awaited) if isinstance(step, Done) else step


def accept_spec(job: Job, workload: Workload) -> Write | None:
    """Record the present spec and size on the Workload, so that the next edit is compared with them."""
    # Nothing judges a pod's edits, and its spec changes when it gets a node.
    if job.is_pod or job.sized_from.items() <= workload.metadata.annotations.items():
        return None
    return workload_writes.annotate(Action.ACCEPT_SPEC, workload, job.sized_from)


def report(workload: Workload, warning: Notice | None) -> Report:
    message = f"Admitted by ClusterQueue {workload.cluster_queue!r}{migration.describe_caps(workload)}"
    readiness = workload.condition(ConditionType.PODS_READY)
    # An elastic job replaces executors all the time, and that must not cause writes on the job.
    guarantee = Guarantee.of(workload)
    is_reserved = guarantee is None or guarantee.start.is_reserved
    if readiness and readiness.reason == ConditionReason.WAIT_FOR_RECOVERY and is_reserved:
        message += "; it has lost pods that it needs, and Kueue may evict it if they do not come back"
    warnings = (*filter(None, [warning]), *pod_usage.warnings(workload))
    return Report(State.RUNNING, message, warnings, charge.of_admission(workload))


def _follow_pods(
    snapshot: Snapshot, job: Job, workload: Workload, guarantee: Guarantee | None, now: datetime
) -> Write | Awaited | None:
    was_ready = workload.if_true(ConditionType.PODS_READY) is not None
    demand, basis = job.run_demand, pods.waiting_basis(job, workload, "starting")
    needed = {each.name: each.needed for each in demand.as_submitted} if isinstance(demand, Demand) else {}
    if snapshot.can_keep_readiness(job, workload, needed.get(EXECUTOR_POD_SET, 0)):
        return None
    if not was_ready and (awaited := snapshot.still_awaited(basis, _is_starting)):
        return awaited
    own = pods.of_job(snapshot, job)
    # An earlier driver's executors would keep the quota that the next driver's need.
    if leftovers := pods.left_by_earlier_driver(job, own):
        return pods.delete(*leftovers)
    ready = job.kind.ready(
        elastic_run.manifest_for_readiness(job, guarantee), own, was_ready=workload.has_been_ready
    )
    # Kueue reads a missing condition as WaitForStart, so that one needs no write.
    if ready != was_ready:
        return workload_writes.report_readiness(workload, ready, now)
    # A gated pod uses nothing, and the slot under its name may be an earlier, smaller pod's.
    if write := pod_usage.note_excess(
        workload, [pod for pod in pods.charged_to(workload, own) if not pod.gated]
    ):
        return write
    return None if ready else pods.to_await(basis, _indispensable(job, needed, own))


def _indispensable(job: Job, needed: Mapping[str, int], own: Sequence[Pod]) -> list[Pod]:
    """Return the starting pods that the job cannot be ready without, as their pod set has none to spare."""
    roles = [(pod.labels.get(job.kind.role_label, ""), pod) for pod in own if pod.live and not pod.gated]
    counts = Counter(role for role, _ in roles)
    return [pod for role, pod in roles if counts[role] <= needed.get(role, 0) and _is_starting(pod)]


def _is_starting(pod: Pod) -> bool:
    return pod.live and not pod.ready
