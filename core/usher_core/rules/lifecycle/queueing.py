"""Decides for a suspended job that has no quota: create its Workload, and keep that up to date."""

from datetime import datetime, timedelta

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import InvalidJob, is_pod_kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.resources import CONFIG_MAPS, WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules import migration
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import failed_start, start_plan, validation
from usher_core.rules.reporting import marks
from usher_core.rules.reporting.pending import awaits_first_answer, pending_report
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Create, Done, Get, Step, Write
from usher_core.rules.workload import fitting, priority, workload_spec, workload_writes

# spark-submit creates the ConfigMaps after the pod, and no event tells of that.
_CONFIG_MAP_EXPECTED_WITHIN = timedelta(seconds=30)
_CONFIG_MAP_FORBIDDEN = Notice(
    Reason.SPARK_SETTINGS_UNREADABLE,
    "Usher is forbidden to read the ConfigMap that says how large its executors are",
    "Have an administrator run `usher install --spark-submit`",
)


def enqueue(snapshot: Snapshot, job: Job, now: datetime) -> Step:
    if failure := failed_start.on_job(job):
        return marks.publish(snapshot, job, validation.failure(failure), now)
    if write := failed_start.unmark(snapshot, job):
        return write
    job = fitting.with_fitting_guarantee(snapshot, job)
    demand = validation.validate(snapshot, job)
    if isinstance(demand, Report):
        return marks.publish(snapshot, job, demand, now)
    review = validation.review(snapshot, job, demand, None)
    if review.obstacle:
        return marks.publish(snapshot, job, review.obstacle, now)
    resolved = priority.for_new_workload(snapshot, job)
    if isinstance(resolved, Notice):
        return marks.publish(snapshot, job, review.complete(Report.of(State.WAITING, resolved)), now)
    ref = Ref(WORKLOADS, job.metadata.namespace, job.workload_name)
    manifest = workload_spec.new_workload(job, demand, resolved)
    if snapshot.can_expect_admission(job):
        manifest = start_plan.with_plan(snapshot, job, demand, manifest)
    create = Create(ref, manifest)
    return Write(
        Action.CREATE_WORKLOAD, create, refusable=True, report=review.complete(Report(State.PENDING))
    )


def follow(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step:
    """Update a waiting Workload to match its job. An edit keeps its position in the queue and its history."""
    job = fitting.with_fitting_guarantee(snapshot, job, workload)
    demand = validation.validate(snapshot, job)
    if isinstance(demand, Report):
        # A deactivation must outlast any edit, and a new Workload would be active.
        if not workload.spec.active:
            return marks.publish(snapshot, job, demand, now)
        return discard(snapshot, job, workload)
    review = validation.review(snapshot, job, demand, workload)
    if review.obstacle:
        return _keep_out_of_queue(snapshot, job, workload, review.obstacle, now)
    followed = priority.follow(snapshot, job, workload, now)
    if isinstance(followed, Write):
        return followed
    if patch := workload_spec.update(job, demand, workload):
        return workload_writes.edit(Action.UPDATE_WORKLOAD, workload, patch, refusable=True)
    if workload.dequeued:
        return workload_writes.requeue(workload, now)
    report = review.complete(pending_report(workload, followed))
    if write := reset_readiness(workload, now) or migration.allow_reactivation(workload, now):
        return write
    is_new = snapshot.can_expect_admission(job) and awaits_first_answer(job, workload)
    if is_new and not report.notices and start_plan.is_sure_to_fit(snapshot, job, demand):
        return Done(report=report)
    return marks.publish(snapshot, job, report, now)


def needs_edits(snapshot: Snapshot, job: Job, workload: Workload) -> bool:
    """Whether the Workload has to change before Kueue may admit it again."""
    demand = validation.validate(snapshot, job)
    if isinstance(demand, Report) or not job.queue:
        return True
    return priority.is_outdated(job, workload) or bool(workload_spec.update(job, demand, workload))


def discard(snapshot: Snapshot, job: Job, workload: Workload) -> Step:
    """Delete a Workload that has no quota."""
    return _if_unchanged(snapshot, job, workload, workload_writes.delete(workload))


def forget_run(snapshot: Snapshot, job: Job, workload: Workload) -> Step | None:
    """Clear the last run's records once its start is undone, or they would undo the user's next edit."""
    left = [key for key in names.RUN_ANNOTATIONS if workload.annotation(key)]
    if not left or job.placed or workload.deleting:
        return None
    return _if_unchanged(
        snapshot, job, workload, workload_writes.annotate(Action.FORGET_RUN, workload, dict.fromkeys(left))
    )


def _if_unchanged(snapshot: Snapshot, job: Job, workload: Workload, write: Write) -> Step:
    # No precondition on the Workload can tell that the job is still as it was read.
    latest = snapshot.job(after=workload.name)
    if latest is None or latest.metadata.resource_version != job.metadata.resource_version:
        return Done(look_again=True, detail="The job changed meanwhile.")
    return write


def let_go(job: Job) -> Step:
    """Remove Usher's marks from a job without a queue label. A suspended job stays so, with its own spec."""
    if job.progress.submitting:
        return Done(look_again=bool(job.state), detail="Its marks stay until its operator has submitted it.")
    untouched = job.progress.finished or not job.progress.suspended
    wanted = marks.without_marks(job.manifest if untouched else job.original)
    if job.state or names.PLACEMENT_ANNOTATION in job.metadata.annotations:
        return Write(Action.LET_GO, marks.patch_to(job, wanted))
    return Done()


def reset_readiness(workload: Workload, now: datetime) -> Write | None:
    """Reset a waiting Workload's PodsReady. A preemption from Kueue's cache can bring back an old one."""
    readiness, wanted = workload.condition(ConditionType.PODS_READY), workload_writes.waiting_for_start()
    if readiness is None or readiness.reason == wanted.reason:
        return None
    return workload_writes.set_conditions(Action.PODS_READY, workload, [wanted], now)


def _keep_out_of_queue(
    snapshot: Snapshot, job: Job, workload: Workload, report: Report, now: datetime
) -> Step:
    """Dequeue the Workload of a job that cannot start, so that it preempts no others in vain."""
    # Kueue rewrites the reason on a deactivated Workload, which is out of the queue anyway.
    if workload.spec.active and not workload.dequeued:
        return workload_writes.dequeue(workload, report.message, now)
    return marks.publish(snapshot, job, report, now)


def read_sizes(snapshot: Snapshot, job: Job, now: datetime) -> Step | None:
    """Copy the executors' sizes from a waiting driver pod's ConfigMaps onto it. Return None if not needed."""
    kind = job.kind
    if not (is_pod_kind(kind) and job.progress.suspended and (needed := kind.config_maps(job.manifest))):
        return None
    found: list[Manifest] = []
    for name in needed:
        ref = Ref(CONFIG_MAPS, job.metadata.namespace, name)
        answer = snapshot.get(Get(ref, dict))
        if isinstance(answer, Absent):
            return _wait_for_config_map(snapshot, job, ref, answer, now)
        found.append(answer)
    try:
        sized = kind.with_sizes(job.manifest, found)
    except InvalidJob as invalid:
        return marks.publish(snapshot, job, validation.failure(Notice.of(invalid)), now)
    if refusal := snapshot.refusals.get(Action.NOTE_SIZES):
        cause = f"The API server refuses the annotation with its executors' sizes: {refusal}"
        problem = Notice(Reason.SCHEDULING_FAILURE, cause, refused=Action.NOTE_SIZES)
        return marks.publish(snapshot, job, validation.failure(problem), now)
    return Write(Action.NOTE_SIZES, marks.patch_to(job, sized), refusable=True)


def _wait_for_config_map(
    snapshot: Snapshot, job: Job, config_map: Ref, answer: Absent, now: datetime
) -> Step:
    if answer is Absent.FORBIDDEN:
        return marks.publish(snapshot, job, Report.of(State.WAITING, _CONFIG_MAP_FORBIDDEN), now)
    if now < (job.metadata.creation_timestamp or now) + _CONFIG_MAP_EXPECTED_WITHIN:
        return Done(look_again=True, detail="spark-submit has yet to create its ConfigMap.")
    cause, remedy = f"Its {config_map} does not exist", "If spark-submit has failed, delete this pod"
    missing = Notice(Reason.SPARK_SETTINGS_UNREADABLE, cause, remedy)
    return marks.publish(snapshot, job, Report.of(State.WAITING, missing), now)
