"""Builds the sections that follow the summary, one for each subject."""

from collections import Counter
from collections.abc import Iterator, Sequence

from usher_cli.commands.explain import executors, gates, losses, quota, resource_quotas, timeline
from usher_cli.commands.explain.explanation import Section, Summary
from usher_cli.commands.explain.in_the_queue import queue_fault
from usher_cli.console.output import Row
from usher_cli.forecast.kueue_status import was_evicted_for
from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.owners import Owners
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.quantity import format_amounts
from usher_core.model.text import sentence
from usher_core.model.workload import Workload
from usher_core.rules.reporting.pending import awaits_first_answer
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent
from usher_core.rules.workload import priority
from usher_core.rules.workload.evictions import noted_preemptor


def sections_for(inspection: Inspection, summary: Summary) -> list[Section]:
    if not (inspection.job.queue or inspection.workload):
        return []
    sections = [
        Section("Warnings", [*_warnings(inspection, summary)]),
        Section("Eviction", [*_eviction(inspection)]),
        Section("Admission checks", rows=_checks(inspection.workload)),
        *executors.sections(inspection),
        losses.section(inspection),
        *quota.sections(inspection, inspection.workload),
        Section("Priority", [*_priority(inspection)]),
        Section("Size", [*_size(inspection)]),
        timeline.section(inspection),
        Section("Status", [*_status(inspection, summary)]),
    ]
    return [section for section in sections if section.notes or section.rows]


def of_block(inspection: Inspection, block: Workload) -> list[Section]:
    sections = [
        Section("Admission checks", rows=_checks(block)),
        *quota.sections(inspection, block),
        Section("Status", [f"Workload: {block.name}", f"Priority: {block.spec.priority or 0}"]),
    ]
    return [section for section in sections if section.notes or section.rows]


def _warnings(inspection: Inspection, summary: Summary) -> Iterator[str]:
    if inspection.report:
        shown = inspection.report.notices if inspection.report.summary else inspection.report.notices[1:]
        yield from (
            each.message for each in shown if each.reason.is_warning and each.message != summary.quoted
        )
    is_told = summary.reason is ExplainReason.RESOURCE_QUOTA_USED_UP
    if not is_told and (used_up := resource_quotas.for_more_executors(inspection)):
        yield f"{used_up.cause} {used_up.remedy}"
    if summary.reason is not ExplainReason.SCHEDULING_GATED and (gated := gates.of_job(inspection)):
        yield f"{gated.cause} {gated.remedy}"
    waits = (
        inspection.job.queue and inspection.job.progress.suspended and not inspection.job.progress.finished
    )
    if waits and (fault := queue_fault(inspection)) and fault.reason != summary.reason:
        yield f"{fault.cause} {fault.remedies}"
    is_new = inspection.workload and awaits_first_answer(inspection.job, inspection.workload)
    if inspection.report and inspection.report.state != inspection.job.state and not is_new:
        yield f"Its state label is {inspection.job.state or 'missing'}. If that lasts, run `usher doctor`."


def _eviction(inspection: Inspection) -> Iterator[str]:
    workload = inspection.workload
    if not (workload and (eviction := workload.if_true(ConditionType.EVICTED))):
        return
    if eviction.reason == ConditionReason.PREEMPTED:
        visible = _in_its_cohort(inspection, workload)
        if preemptor := next((each for each in visible if was_evicted_for(each, workload)), None):
            yield f"Preempted by {Owners(visible).of(preemptor)}, of priority {preemptor.spec.priority or 0}."
        elif job := noted_preemptor(workload):
            yield f"Preempted by {job}."
        else:
            yield "Preempted by a Workload that is gone, or that you may not list."
    yield sentence(f"{eviction.reason}: {eviction.message}")


def _in_its_cohort(inspection: Inspection, workload: Workload) -> Sequence[Workload]:
    queued = PendingWorkload.read(inspection.client, workload, workload.spec.queue_name)
    return workloads_near(inspection.client, queued.shared.queues if queued else (), inspection.namespace)


def _checks(workload: Workload | None) -> list[Row]:
    checks = workload.status.admission_checks if workload else ()
    return [{"check": check.name, "state": check.state, "message": check.message} for check in checks]


def _priority(inspection: Inspection) -> Iterator[str]:
    workload, asked = inspection.workload, priority.class_asked_for(inspection.job)
    if workload is None:
        if asked:
            yield f"It asks for {asked.resource.kind} {asked.name!r}."
        return
    value, ref = workload.spec.priority, workload.spec.priority_class_ref
    if value is None:
        yield "Unset, which Kueue reads as 0."
    elif ref is None:
        yield f"{value}, from no class."
    elif workload.annotation(names.PRIORITY_SOURCE_ANNOTATION) != f"{ref.kind}/{ref.name}":
        yield f"{value}, from {ref.kind} {ref.name!r}, the cluster's default."
    else:
        source = "its pods" if ref.kind == "PriorityClass" else f"the label {names.PRIORITY_CLASS_LABEL}"
        yield f"{value}, from {ref.kind} {ref.name!r}, named by {source}."


def _size(inspection: Inspection) -> Iterator[str]:
    demand = inspection.job.under(inspection.workload).demand
    if not isinstance(demand, Demand):
        return
    for submitted, pod_set in zip(demand.as_submitted, demand.pod_sets, strict=True):
        each = ", ".join(f"{name}={amount}" for name, amount in format_amounts(pod_set.pod.requests).items())
        yield f"{pod_set.name}: {pod_set.count} x {each or 'no requests'}"
        yield from (f"- {line}" for line in demand.arithmetic(submitted))


def _status(inspection: Inspection, summary: Summary) -> Iterator[str]:
    if inspection.workload:
        yield f"Workload: {inspection.workload.name}"
    elif inspection.found_workload is Absent.MISSING:
        yield "Workload: none"
    if not inspection.report and inspection.job.message and inspection.job.message != summary.quoted:
        yield f"Usher last said: {inspection.job.message}"
    reservation = inspection.workload and inspection.workload.condition(ConditionType.QUOTA_RESERVED)
    if reservation and not reservation.is_true and reservation.message:
        yield f"Kueue: {reservation.message}"
    if inspection.job.progress.operator_state:
        yield f"{'Driver' if inspection.job.is_pod else 'Operator'}: {inspection.job.progress.operator_state}"
    if own := inspection.pods:
        phases = Counter(pod.status.phase for pod in own)
        yield "Pods: " + ", ".join(f"{count} {phase}" for phase, count in sorted(phases.items()))
