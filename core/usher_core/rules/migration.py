"""Brings what earlier releases stored up to the present format."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from usher_core.model.errors import Forbidden
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import FieldPath, Manifest, dig, with_value
from usher_core.model.names import Action, State
from usher_core.model.pod_set import Toleration, WorkloadPodSet
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import coverage
from usher_core.rules.records.start import PlacementRecord, StartRecord
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Write
from usher_core.rules.workload import placement, workload_writes

_FIELDS = (
    ("sparkConf", "spark.executor.instances"),
    *(("sparkConf", f"spark.dynamicAllocation.{n}Executors") for n in ("min", "initial", "max")),
    *(("sparkConf", f"spark.streaming.dynamicAllocation.{n}Executors") for n in ("min", "max")),
    ("executor", "instances"),
    *(("dynamicAllocation", f"{n}Executors") for n in ("min", "initial", "max")),
    *(("applicationTolerations", "instanceConfig", f"{n}Executors") for n in ("min", "init", "max")),
    *(("clusterTolerations", "instanceConfig", f"{n}Workers") for n in ("min", "init", "max")),
)


@dataclass(frozen=True)
class Cap:
    path: FieldPath
    granted: int | str
    asked: int | str
    """The Workload's count, which is the best guess at what the field had."""


def found_in(spec: Manifest, workload: Workload) -> Iterator[Cap]:
    for pod_set in workload.spec.pod_sets:
        granted = workload.granted.get(pod_set.name, pod_set.count)
        for path in _FIELDS if granted < pod_set.count else ():
            if (value := dig(spec, *path)) in (granted, str(granted)):
                yield Cap(path, value, str(pod_set.count) if isinstance(value, str) else pod_set.count)


_PROBE = "\0"


def record_start(snapshot: Snapshot, job: Job, workload: Workload) -> Write | None:
    """None if there is a record, or if no start by Usher could have given the job the spec that it has."""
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
    # Gated, then ungated, then as an earlier Usher started it: without a label, and perhaps capped.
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
    if mark and of_version_1 and placement.flavors_changed(snapshot, workload):
        # Nothing else can tell what such a flavor gave, and an upgrade must stop no job.
        yield StartRecord(**dict(mark), reserved_at=workload.reserved_at)


def _changes(job: Job, workload: Workload, placements: Mapping[str, Placement]) -> Iterator[PlacementRecord]:
    if mark := job.marked_record:
        # The mark only suggests what the user wrote. What was placed follows from the admission.
        with suppress(InvalidJob):
            own = {**job.manifest, "spec": mark.undo(job.spec)}
            placed = job.kind.with_placement(own, placements)["spec"]
            for cap in found_in(job.spec, workload):
                placed = with_value(placed, cap.path, cap.granted)
            yield PlacementRecord.of(workload.admission_key, own["spec"], placed)
    yield _located(job, workload, placements)


def _located(job: Job, workload: Workload, placements: Mapping[str, Placement]) -> PlacementRecord:
    """Finds the fields that carry the placement, by placing a recognisable copy of it once more."""
    own = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets if pod_set.name in placements}
    probes = {name: _probe(placements[name], pod_set) for name, pod_set in own.items()}
    probed = PlacementRecord.of("", job.spec, job.kind.with_placement(job.manifest, probes)["spec"])
    placed = _values(probed.placed, job.spec)
    replaced: Manifest = {field: {} for field in placed}
    for cap in found_in(job.spec, workload):
        placed, replaced = (
            with_value(placed, cap.path, cap.granted),
            with_value(replaced, cap.path, cap.asked),
        )
    return PlacementRecord(admission=workload.admission_key, placed=placed, replaced=replaced)


def _probe(given: Placement, own: WorkloadPodSet) -> Placement:
    """Without what the user had asked for too, which the Workload's own pod set shows."""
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
    if isinstance(probed, dict):
        return {key: _values(value, dig(live, key)) for key, value in probed.items()}
    if isinstance(probed, list):
        return [{key: value for key, value in item.items() if key != _PROBE} for item in probed]
    if isinstance(probed, str) and probed.startswith(_PROBE):
        return probed.removeprefix(_PROBE)
    return live
