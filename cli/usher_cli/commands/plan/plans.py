"""Makes the plan for one job, by running the same rules that would queue the job in a cluster."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self, cast

import click
from pydantic import ValidationError

from usher_cli.commands.plan.admission import Admission, admission_of
from usher_cli.commands.plan.as_stored import needing_quotes, stored
from usher_cli.commands.plan.input_jobs import WrittenJob
from usher_cli.commands.plan.input_objects import InputObjects, InputReader, first_fault
from usher_cli.commands.plan.mistakes import (
    NOTE,
    Problem,
    class_problems,
    field_problems,
    judged_problems,
    key_problems,
)
from usher_cli.forecast.forecast import Outlook, QueueReason
from usher_cli.inspection.spark_pods import driver_of, drivers_queue
from usher_core.kinds import BUILT_IN
from usher_core.model import names
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig, utc_now, with_value
from usher_core.model.names import Reason, State
from usher_core.model.notice import Report
from usher_core.model.resources import (
    LOCAL_QUEUES,
    NAMESPACES,
    RUNTIME_CLASSES,
    Ref,
    is_label_value,
    is_object_name,
)
from usher_core.model.settings import Settings
from usher_core.model.view import Object
from usher_core.rules.decide import decide_with
from usher_core.rules.job import Job
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Create, Write
from usher_core.rules.workload import charge, fitting, priority


@dataclass(frozen=True)
class Extent:
    executors: int
    requests: dict[str, str]
    """The requests of the whole job, with that many executors."""


@dataclass(frozen=True)
class Range:
    """The sizes of an elastic job with only its guaranteed executors, and at its largest."""

    guarantee: Extent
    most: Extent | None
    """The job's largest size, or None if the job sets no maximum."""

    @classmethod
    def of(cls, snapshot: Snapshot, job: Job, demand: Demand) -> Self | None:
        """Return the job's range, or None if the job is not elastic.

        The snapshot must already have been used to charge the job, so that it knows the pods' defaults.
        """
        executors = demand.elastic
        if executors is None or executors.elastic is None:
            return None

        def extent(count: int) -> Extent:
            pod_sets = tuple(
                each.model_copy(update={"count": count}) if each.name == executors.name else each
                for each in demand.pod_sets
            )
            marks = charge.assess(snapshot, job, replace(demand, pod_sets=pod_sets), None).annotations
            return Extent(count, json.loads(marks[names.REQUESTS_ANNOTATION]))

        most = executors.elastic.most
        return cls(extent(executors.count), None if most is None else extent(most))


_ANY_QUEUE = "any"
_ORDINARY_WAITS = (
    QueueReason.PENDING,
    QueueReason.WAITING_FOR_QUOTA,
    QueueReason.WAITING_FOR_TURN,
    QueueReason.WAITING_FOR_PREEMPTION,
    QueueReason.WAITING_FOR_PODS_READY,
)
# These obstacles end without a change to the job, or arise only because the user lacks a permission.
_TEMPORARY_OBSTACLES = (
    Reason.ADMISSION_GATED,
    Reason.PRIORITY_CLASS_UNREADABLE,
    Reason.POD_DEFAULTS_UNREADABLE,
)


@dataclass
class Plan:
    subject: str
    origin: str
    ref: Ref | None = None
    queue: str = ""
    priority: str = ""
    demand: Demand | None = None
    total: dict[str, str] = field(default_factory=dict)
    elastic: Range | None = None
    workload: Manifest | None = None
    admission: Admission | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        forecast = self.admission.forecast if self.admission else None
        never_fits = forecast is not None and forecast.outlook is Outlook.NEVER and not forecast.doubts
        return never_fits or any(problem.fails for problem in self.problems)

    @property
    def has_queue_problem(self) -> bool:
        """Whether the forecast shows a fault. Waiting behind other jobs does not count as one."""
        return self.admission is not None and self.admission.forecast.reason not in _ORDINARY_WAITS

    @property
    def warns(self) -> bool:
        return self.has_queue_problem or any(problem.label != NOTE for problem in self.problems)


def plan_for(source: WrittenJob, inputs: InputObjects, settings: Settings, namespace: str) -> Plan:
    kind, document = source.kind, source.document
    written = stored(document)
    if refusal := next(_refusals(kind, written), None):
        problems = [Problem(State.SCHEDULING_FAILURE, refusal, fails=True), *field_problems(source, inputs)]
        return Plan(
            f"{kind.resource.kind} {_shown_name(written)}".rstrip(), document.origin, problems=problems
        )
    job = _with_default_queue(Job(kind, _named(written, namespace)), inputs)
    subject = Ref(kind.resource, job.metadata.namespace, _shown_name(written))
    plan = Plan(str(subject), document.origin, subject, job.queue)
    new = _as_new(job)
    reader = InputReader(new, inputs)
    snapshot, report, workload = _decide(new, reader, settings if job.queue else Settings())
    if not job.queue:
        # Usher compares a job's metadata only once it has a queue, and this job's queue is made up.
        notices = (each for each in report.notices if each.reason is not Reason.INCONSISTENT_METADATA)
        report = replace(report, notices=tuple(notices))
    if total := report.annotations.get(names.REQUESTS_ANNOTATION):
        new = fitting.with_fitting_guarantee(snapshot, new)
    if total and isinstance(new.demand, Demand):
        plan.demand, plan.total = new.demand, json.loads(total)
        plan.elastic = Range.of(snapshot, new, new.demand)
    plan.problems += _reported(report)
    unseen = "is out of sight" if inputs.is_live else "is not in the input"
    for ref in (ref for ref in reader.assumed if ref.resource == RUNTIME_CLASSES):
        plan.problems.append(
            Problem(NOTE, f"RuntimeClass {ref.name!r} {unseen}, so the total lacks its overhead.")
        )
    if workload:
        plan.priority, workload = _known_priority(workload, reader.assumed, unseen)
    if workload and job.queue:
        plan.workload = _without_unknowns(workload, written)
        plan.admission = admission_of(job, workload, inputs)
    plan.problems += _manifest_problems(job, source, inputs)
    plan.problems += (
        *judged_problems(source, job, inputs),
        *class_problems(new, inputs),
        *key_problems(written),
    )
    return plan


def _as_new(job: Job) -> Job:
    """Return the job suspended, queued and without its history, so that a live job is planned afresh."""
    manifest = marks.without_marks(job.original)
    for path in (("status",), ("metadata", "deletionTimestamp")):
        manifest = with_value(manifest, path, None)
    return Job(
        job.kind, with_value(manifest, ("metadata", "labels", names.QUEUE_LABEL), job.queue or _ANY_QUEUE)
    )


def _decide(job: Job, reader: InputReader, settings: Settings) -> tuple[Snapshot, Report, Manifest | None]:
    """Run the rules, and return their snapshot, their first report, and the Workload if they create one."""
    snapshot, step = decide_with(Snapshot(job.kind, job.ref, settings), reader, utc_now)
    if step is None or step.report is None:
        raise click.ClickException(f"{job.ref} cannot be planned without a cluster. Use `usher explain`.")
    change = step.change if isinstance(step, Write) else None
    return cast(Snapshot, snapshot), step.report, change.manifest if isinstance(change, Create) else None


def _reported(report: Report) -> Iterator[Problem]:
    for notice in report.notices:
        is_obstacle = report.state is not State.PENDING and notice not in report.advisories
        fails = is_obstacle and notice.reason not in _TEMPORARY_OBSTACLES
        yield Problem(report.state if is_obstacle else notice.reason, notice.message, fails)


def _known_priority(workload: Manifest, assumed: list[Ref], unseen: str) -> tuple[str, Manifest]:
    """Return a description of the priority, and the Workload, less a priority that is only assumed."""
    spec = workload["spec"]
    source = "{kind} {name}".format_map(spec["priorityClassRef"]) if "priorityClassRef" in spec else ""
    if source and source not in map(str, assumed):
        return f"{spec['priority']}, from {source}", workload
    annotation = ("metadata", "annotations", names.PRIORITY_SOURCE_ANNOTATION)
    if not source and dig(workload, *annotation) != priority.UNRESOLVED_SOURCE:
        return "0, since it names no class and the cluster has no default", workload
    for key in ("priority", "priorityClassRef"):
        workload = with_value(workload, ("spec", key), None)
    unresolved = with_value(workload, annotation, priority.UNRESOLVED_SOURCE)
    return f"from {source or 'the default PriorityClass'}, which {unseen}", unresolved


def _refusals(kind: Kind, written: Manifest) -> Iterator[str]:
    """Yield each reason why the API server would not store the job, or would not show it to Usher."""
    resource = kind.resource
    if (written["apiVersion"], written["kind"]) != (resource.api_version, resource.kind):
        yield f"Its type is not supported. Use apiVersion {resource.api_version} and kind {resource.kind}."
    try:
        Object.model_validate(written)
    except ValidationError as invalid:
        yield first_fault(invalid)
        return
    if not is_object_name(_name(written)):
        yield "It has no valid metadata.name or generateName. Use lower-case letters, digits and hyphens."
    for key, value in (dig(written, "metadata", "labels") or {}).items():
        if not is_label_value(value):
            yield f"The label {key} is not valid. Use at most 63 letters, digits, '.', '-' and '_'."
    if not isinstance(written.get("spec"), dict):
        yield "It has no spec, or one that is not a mapping. Check the indentation."


def _manifest_problems(job: Job, source: WrittenJob, inputs: InputObjects) -> Iterator[Problem]:
    if not job.queue and (queue := _queue_of_driver_pod(job, inputs)):
        cause = f"It gets no Workload. Its driver pod is queued in its place, in {queue!r}"
        yield Problem("NoQueue", f"{cause}, if Usher is installed with --spark-submit.")
    elif not job.queue:
        remedy = f"Name a LocalQueue in the label {names.QUEUE_LABEL}."
        yield Problem("NoQueue", f"It has no queue, so Usher would make no Workload for it. {remedy}")
    elif not (job.progress.suspended or job.metadata.uid or inputs.is_live):
        # A live cluster's dry run shows whether a policy suspends the job or refuses it.
        path, value = job.kind.suspend_field.path, job.kind.suspend_field.suspended
        cause = "It is not suspended, so a cluster without mutating admission policies refuses it."
        yield Problem("NotSuspended", f"{cause} Set {source.path_in_file(path)}: {json.dumps(value)}.")
    if unquoted := needing_quotes(source.document):
        paths = [*map(source.path_in_file, unquoted)]
        listed = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if paths[3:] else "")
        # Only its CRD says whether a described kind takes other values in its spec.
        is_refused = job.kind in BUILT_IN or any(at[0] == "metadata" for at in unquoted)
        message = f"Read as typed, but the API server takes only text there. Quote {listed}."
        yield Problem("Unquoted", message, fails=is_refused)


def _name(written: Manifest) -> str:
    """Return the job's name, or a stand-in as long as its generated name. The rules need only the length."""
    prefix = dig(written, "metadata", "generateName")
    return str(dig(written, "metadata", "name") or (f"{str(prefix)[:58]}xxxxx" if prefix else ""))


def _shown_name(written: Manifest) -> str:
    prefix = dig(written, "metadata", "generateName")
    return str(dig(written, "metadata", "name") or (f"{prefix}*" if prefix else ""))


def _named(written: Manifest, namespace: str) -> Manifest:
    own = written["metadata"]
    return written | {
        "metadata": own | {"name": _name(written), "namespace": own.get("namespace") or namespace}
    }


def _without_unknowns(workload: Manifest, written: Manifest) -> Manifest:
    """Return the Workload without the metadata that needs a UID, name or namespace from the cluster."""
    metadata, own = workload["metadata"], written["metadata"]
    unknown: list[tuple[str, ...]] = [] if metadata["namespace"] else [("namespace",)]
    if not own.get("name"):
        unknown.append(("labels", names.OWNER_LABEL))
    if not own.get("uid"):
        prefix = f"{written['kind'].lower()}-{own.get('name') or own['generateName']}"[:57].rstrip(".-")
        metadata = {"generateName": f"{prefix}-"} | metadata
        unknown += [("name",), ("ownerReferences",), ("finalizers",), ("labels", names.JOB_UID_LABEL)]
    for path in unknown:
        metadata = with_value(metadata, path, None)
    return workload | {"metadata": metadata}


def _with_default_queue(job: Job, inputs: InputObjects) -> Job:
    """Return the job as the default-queue policy would leave it: labelled and suspended, if that applies."""
    if job.queue or not _has_default_queue(job, inputs) or _queue_of_driver_pod(job, inputs):
        return job
    if job.progress.cancelled or not job.has_suspend_field:
        return job
    labelled = with_value(job.manifest, ("metadata", "labels", names.QUEUE_LABEL), names.DEFAULT_QUEUE)
    return Job(job.kind, job.kind.with_suspend(labelled, True))


def _queue_of_driver_pod(job: Job, inputs: InputObjects) -> str:
    """Return the queue of an unlabelled job's driver pod, if that pod is queued instead of the job."""
    if _namespace_label(job, inputs, names.HOLD_LABEL) == names.HOLD_PODS:
        default = names.DEFAULT_QUEUE if _has_default_queue(job, inputs) and driver_of(job) else ""
        return drivers_queue(job) or default
    required = _namespace_label(job, inputs, names.QUEUEING_LABEL) == names.QUEUEING_REQUIRED
    return "" if required else drivers_queue(job)


def _has_default_queue(job: Job, inputs: InputObjects) -> bool:
    return isinstance(inputs.get(Ref(LOCAL_QUEUES, inputs.namespace_of(job), names.DEFAULT_QUEUE)), dict)


def _namespace_label(job: Job, inputs: InputObjects, key: str) -> object:
    return dig(inputs.get(Ref(NAMESPACES, "", inputs.namespace_of(job))), "metadata", "labels", key)
