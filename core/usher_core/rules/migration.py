"""Deals with what other releases of Usher stored, so that neither an upgrade nor a downgrade stops a job.

What a later release stored is left alone, since this one might misread or undo it. What an earlier release
stored is repaired: above all, a run that has no record of its start on its Workload gets one. Some releases
also *capped* jobs, which means that they started them on fewer pods and lowered the spec's counts to match.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.errors import Forbidden
from usher_core.model.flavors import ResourceFlavor
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import FieldPath, Manifest, dig, with_value
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice
from usher_core.model.pod_set import Toleration, WorkloadPodSet
from usher_core.model.resources import Ref
from usher_core.model.view import Metadata
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import coverage
from usher_core.rules.records.block import Block
from usher_core.rules.records.start import PlacementRecord, StartRecord
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import Reads, Snapshot
from usher_core.rules.steps import Absent, Done, Write
from usher_core.rules.workload import placement, workload_writes

_COUNT_FIELDS = (
    ("sparkConf", "spark.executor.instances"),
    *(("sparkConf", f"spark.dynamicAllocation.{n}Executors") for n in ("min", "initial", "max")),
    *(("sparkConf", f"spark.streaming.dynamicAllocation.{n}Executors") for n in ("min", "max")),
    ("executor", "instances"),
    *(("dynamicAllocation", f"{n}Executors") for n in ("min", "initial", "max")),
    *(("applicationTolerations", "instanceConfig", f"{n}Executors") for n in ("min", "init", "max")),
    *(("clusterTolerations", "instanceConfig", f"{n}Workers") for n in ("min", "init", "max")),
)
_PROBE = "\0"


def skip_newer_workload(reads: Reads, now: datetime) -> Write | Done | None:
    """End a reconcile that has read a Workload of a newer format. Each write rests on a Workload's read."""
    for answer in reads.answers.values():
        is_blocks = isinstance(answer, tuple) and answer and isinstance(answer[0], Block)
        for each in (block.workload for block in answer) if is_blocks else [answer]:
            if isinstance(each, Workload) and each.is_ushers and each.format_version > names.FORMAT_VERSION:
                return _warn_of_newer(reads, each.ref, each.metadata, now)
    return None


def skip_newer_job(reads: Reads, job: Job, now: datetime) -> Write | Done | None:
    """End the reconcile of a job of a newer format. That can be forged, so a Workload's format wins."""
    is_newer = job.queue and job.metadata.format_version > names.FORMAT_VERSION
    return _warn_of_newer(reads, job.ref, job.metadata, now) if is_newer else None


def _warn_of_newer(reads: Reads, ref: Ref, metadata: Metadata, now: datetime) -> Write | Done:
    notice = Notice(
        Reason.NEWER_FORMAT,
        f"{ref.resource.kind} {ref.name} has format version {metadata.format_version}, and this Usher knows "
        f"only {names.FORMAT_VERSION}, so it leaves the job alone",
        f"Install the release that wrote it. If none did, remove its label {names.FORMAT_LABEL}",
    )
    return events.end_with_warning(reads, ref, metadata.uid, notice, now)


def allow_reactivation(workload: Workload, now: datetime) -> Write | None:
    """Repair a Requeued condition that has the eviction's own reason, as format version 1 wrote it."""
    stored = workload.condition(ConditionType.REQUEUED)
    prefix = f"{ConditionReason.DEACTIVATED}DueTo"
    if stored is None or stored.is_true or not stored.reason.startswith(prefix):
        return None
    status = workload_writes.TIME_STARTS_AFRESH if stored.reason == ConditionReason.OUT_OF_TIME else {}
    repaired = workload_writes.requeued_after(stored)
    return workload_writes.set_conditions(Action.ALLOW_REACTIVATION, workload, [repaired], now, status)


def describe_caps(workload: Workload) -> str:
    """Return the words that a capped run's message ends with. For any other run they are empty."""
    counts = ((each.name, workload.granted.get(each.name, 0), each.count) for each in workload.spec.pod_sets)
    return "".join(f", with {given} of {asked} {name} pods" for name, given, asked in counts if given < asked)


def record_start(snapshot: Snapshot, job: Job, workload: Workload) -> Write | None:
    """Record the start of a running job that has no record, if a start by Usher could explain its spec."""
    paused = workload.has_been_ready and job.state == State.RUNNING
    if job.start or job.is_pod or not workload.admitted or (job.progress.suspended and not paused):
        return None
    if workload.reserved_for_earlier_spec or Action.RECORD_START in snapshot.refusals:
        return None
    for record in _candidates(snapshot, job, workload):
        if coverage.covers(job.with_record(record.model_dump_json()), workload):
            return workload_writes.record_start(workload, record, {})
    return None


def _candidates(snapshot: Snapshot, job: Job, workload: Workload) -> Iterator[StartRecord]:
    """Yield each start that this or an earlier release could have made under the Workload's admission."""
    # First with gated executors, then ungated, then without Usher's label and perhaps capped.
    gated = job.with_gated_executors
    elastic = [(gated, gated.next_elastic, True)] if gated.next_elastic else []
    for started, run, labelled in (*elastic, (job, None, True), (job, None, False)):
        annotations = started.executor_annotations if labelled else None
        with suppress(InvalidJob, placement.MissingFlavor, Forbidden):
            placements = placement.placements(
                snapshot, workload, {}, run, most=started.most_executors, labelled=labelled
            )
            for change in _changes(job, workload, placements):
                yield StartRecord(
                    **dict(change), reserved_at=workload.reserved_at, elastic=run, annotations=annotations
                )
    mark = job.marked_record
    of_version_1 = mark and mark.admission == workload.admission_key and workload.name != job.workload_name
    if mark and of_version_1 and _flavors_changed(snapshot, workload):
        # Nothing else can tell what such a flavor gave, and an upgrade must stop no job.
        yield StartRecord(**dict(mark), reserved_at=workload.reserved_at)


def _changes(job: Job, workload: Workload, placements: Mapping[str, Placement]) -> Iterator[PlacementRecord]:
    """Yield what these placements may have changed in the spec: by the job's mark, then by a probe."""
    if mark := job.marked_record:
        # The mark only suggests what the user wrote. What was placed follows from the admission.
        with suppress(InvalidJob):
            own = {**job.manifest, "spec": mark.undo(job.spec)}
            placed = job.kind.with_placement(own, placements)["spec"]
            for path, granted, _ in _caps(job.spec, workload):
                placed = with_value(placed, path, granted)
            yield PlacementRecord.of(workload.admission_key, own["spec"], placed)
    yield _located(job, workload, placements)


def _located(job: Job, workload: Workload, placements: Mapping[str, Placement]) -> PlacementRecord:
    """Find the fields that carry the placement, by placing a recognisable copy of it once more."""
    own = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets if pod_set.name in placements}
    probes = {name: _probe(placements[name], pod_set) for name, pod_set in own.items()}
    probed = PlacementRecord.of("", job.spec, job.kind.with_placement(job.manifest, probes)["spec"])
    placed = _values(probed.placed, job.spec)
    replaced: Manifest = {field: {} for field in placed}
    for path, granted, asked in _caps(job.spec, workload):
        placed, replaced = with_value(placed, path, granted), with_value(replaced, path, asked)
    return PlacementRecord(admission=workload.admission_key, placed=placed, replaced=replaced)


def _probe(given: Placement, own: WorkloadPodSet) -> Placement:
    """Return the placement with each value tagged, less what the user asked for too, as `own` shows."""
    selector = {k: v for k, v in given.node_selector.items() if own.pod.node_selector.get(k) != v}
    tolerations = (t for t in given.tolerations if Toleration.model_validate(t) not in own.pod.tolerations)
    return replace(
        given,
        labels={key: _PROBE + value for key, value in given.labels.items()},
        annotations={key: _PROBE + value for key, value in given.annotations.items()},
        node_selector={key: _PROBE + value for key, value in selector.items()},
        tolerations=tuple({**toleration, _PROBE: True} for toleration in tolerations),
        scheduling_gates=tuple({**gate, _PROBE: True} for gate in given.scheduling_gates),
        guaranteed_count=None,
    )


def _values(probed: Any, live: Any) -> Any:
    """Return the probed fields without their tags. An untagged field gets its value from `live`."""
    if isinstance(probed, dict):
        return {key: _values(value, dig(live, key)) for key, value in probed.items()}
    if isinstance(probed, list):
        return [{key: value for key, value in item.items() if key != _PROBE} for item in probed]
    if isinstance(probed, str) and probed.startswith(_PROBE):
        return probed.removeprefix(_PROBE)
    return live


def _caps(spec: Manifest, workload: Workload) -> Iterator[tuple[FieldPath, int | str, int | str]]:
    """Yield each capped field, its value, and the Workload's count as the best guess at its old value."""
    for pod_set in workload.spec.pod_sets:
        granted = workload.granted.get(pod_set.name, pod_set.count)
        for path in _COUNT_FIELDS if granted < pod_set.count else ():
            if (value := dig(spec, *path)) in (granted, str(granted)):
                yield path, value, str(pod_set.count) if isinstance(value, str) else pod_set.count


def _flavors_changed(reads: Reads, workload: Workload) -> bool:
    """Whether an assigned flavor may no longer be what it was at the start."""
    assigned = {name for assignment in workload.assignments for name in assignment.flavors.values()}
    flavors = (reads.get(placement.flavor_read(name)) for name in sorted(assigned))
    return any(isinstance(flavor, Absent) or _is_changed(flavor, workload) for flavor in flavors)


def _is_changed(flavor: ResourceFlavor, workload: Workload) -> bool:
    created, reserved = flavor.metadata.creation_timestamp, workload.reserved_at
    return flavor.metadata.generation > 1 or bool(created and reserved and created > reserved)
