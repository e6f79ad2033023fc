"""Works out what a start changes in a job, under its admission or under the one that Usher expects.

With a plan, a job that fits its queue takes three writes: its Workload, its start and an Event. The plan
expects the queue's first flavors that the pods can use, with no topology. The start still works out its
placement from live reads, and writes a record if that differs from the plan or comes too late.
"""

from contextlib import suppress
from dataclasses import replace

from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.queues import ClusterQueue, Usage
from usher_core.model.view import Metadata
from usher_core.model.workload import Admission, Assignment, Workload, WorkloadSpec, WorkloadStatus
from usher_core.rules.executors import shares
from usher_core.rules.job import Job
from usher_core.rules.records.start import PlacementRecord, StartRecord, expected_admission
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent
from usher_core.rules.workload import capacity, charge, fitting, placement

# A queue's status is up to two seconds old when Usher uses it, and a burst can have used quota meanwhile.
_MOST_JOBS_NOT_IN_STATUS = 100


def placed_job(
    snapshot: Snapshot, job: Job, demand: Demand, workload: Workload, paused: StartRecord | None = None
) -> tuple[Manifest, StartRecord]:
    """Return the job with the admission's placement, and the record of that. Raises as `placements` does."""
    to_run = job if paused else job.with_gated_executors
    elastic = paused.elastic if paused else to_run.next_elastic
    annotations = paused.annotations if paused else to_run.executor_annotations
    templates = {pod_set.name: pod_set.template for pod_set in demand.as_submitted}
    # A paused run gets the spec that it had. A release that recorded no annotations set no label either.
    placements = placement.placements(
        snapshot, workload, templates, elastic, most=to_run.most_executors, labelled=annotations is not None
    )
    likely = 0
    if elastic and (gated := placements.get(elastic.pod_set)):
        likely = _likely_executors(snapshot, job, workload, gated.most)
        gated = replace(gated, likely=likely)
        placements[elastic.pod_set] = fitting.under_resource_quotas(snapshot, workload, gated)
    placed = job.kind.with_placement(job.original, placements)
    record = PlacementRecord.of(workload.admission_key, job.original["spec"], placed["spec"])
    return placed, StartRecord(
        **dict(record), elastic=elastic, annotations=annotations, likely_executors=likely
    )


def with_plan(snapshot: Snapshot, job: Job, demand: Demand, new_workload: Manifest) -> Manifest:
    """Return a job's new Workload with the plan of its start, if its admission can be foreseen."""
    # Whatever would keep the job from starting is reported once it is admitted.
    with suppress(InvalidJob, placement.MissingFlavor, Forbidden):
        if admitted := _as_expected(snapshot, job, demand):
            _, record = placed_job(snapshot, job, demand, admitted)
            plan = {
                "admission": expected_admission(admitted),
                "job_generation": job.metadata.generation,
                "planned": True,
            }
            text = record.model_copy(update=plan).model_dump_json(by_alias=True, exclude_defaults=True)
            return with_value(new_workload, ("metadata", "annotations", names.PLANNED_START_ANNOTATION), text)
    return new_workload


def is_sure_to_fit(snapshot: Snapshot, job: Job, demand: Demand) -> bool:
    """Return whether Kueue will admit a planned job, even though its queue's status lags.

    One that has to wait may get no answer: Kueue passes over a job that is just like one it has refused.
    """
    if snapshot.arrived_alone():
        return True
    queue = capacity.cluster_queue_behind(snapshot, job.metadata.namespace, job.queue)
    return not isinstance(queue, Absent) and bool(_fit(snapshot, queue, demand, _MOST_JOBS_NOT_IN_STATUS))


def _as_expected(snapshot: Snapshot, job: Job, demand: Demand) -> Workload | None:
    """Return the job's Workload as Kueue would admit it at once, or None if that cannot be foreseen."""
    queue = capacity.cluster_queue_behind(snapshot, job.metadata.namespace, job.queue)
    if isinstance(queue, Absent) or not (usage := _fit(snapshot, queue, demand, jobs=1)):
        return None
    assignments = tuple(
        Assignment(name=each.name, count=each.count, flavors={k.resource: k.flavor for k in usage[each.name]})
        for each in demand.pod_sets
    )
    return Workload(
        metadata=Metadata(name=job.workload_name, namespace=job.metadata.namespace),
        spec=WorkloadSpec(pod_sets=demand.pod_sets, queue_name=job.queue),
        status=WorkloadStatus(admission=Admission(cluster_queue=queue.name, pod_set_assignments=assignments)),
    )


def _fit(snapshot: Snapshot, queue: ClusterQueue, demand: Demand, jobs: int) -> dict[str, Usage] | None:
    """Return each pod set's usage, if the queue's status shows that so many such jobs need not wait."""
    spec, status = queue.spec, queue.status
    is_behind_others = spec.is_strict and status.pending_workloads
    if not status.is_active or is_behind_others or spec.admission_checks_strategy.admission_checks:
        return None
    quota = capacity.quota_of(snapshot, queue, shared=True)
    requests = charge.by_pod_set(snapshot, demand.pod_sets)
    return capacity.assignment(
        snapshot, queue, lambda key: quota.available(key) / jobs, demand.pod_sets, requests
    )


def _likely_executors(snapshot: Snapshot, job: Job, workload: Workload, most: int | None) -> int:
    """Estimate the job's share only once for an admission, so that every replica makes the same start."""
    if job.start and job.start.is_for(workload):
        return job.start.likely_executors
    return shares.likely_executors(snapshot, workload, most)
