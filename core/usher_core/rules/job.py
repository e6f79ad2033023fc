"""Wraps a job of any kind, and derives what the rules ask about it: its demand, its start and its marks."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from usher_core.model import names
from usher_core.model.kind import InvalidJob, Kind, Mode, Progress, SuspendEffect, is_pod_kind
from usher_core.model.manifest import Manifest, canonical_json, dig, digest, with_value, without_empties
from usher_core.model.notice import Notice, from_annotation
from usher_core.model.quantity import Amounts
from usher_core.model.resources import Ref
from usher_core.model.view import Metadata
from usher_core.model.workload import Workload, amounts_in, as_annotation, workload_name, workload_names
from usher_core.rules.records.start import EXECUTOR_POD_SET, ElasticRun, PlacementRecord, StartRecord
from usher_core.rules.sizing.demand import Demand, demand_of

_ANNOTATIONS = ("metadata", "annotations")
_EXECUTOR_ANNOTATIONS = (names.EXECUTORS_ANNOTATION, names.MIN_EXECUTORS_ANNOTATION)


@dataclass(frozen=True)
class Job:
    kind: Kind
    manifest: Manifest
    recorded: str | None = None
    """The start record on its Workload, as JSON. While this is None, the job's own copy is used."""
    guaranteed_count: int | None = None
    """How many executors the job is guaranteed, once its Workload or its queue is known."""
    _variants: dict[tuple[str | None, int | None], "Job"] = field(
        default_factory=dict, compare=False, repr=False
    )

    def under(self, workload: Workload | None) -> "Job":
        """Return the job with its Workload's start record and executor count, which no user can edit."""
        if workload is None:
            return self
        text, executors = StartRecord.text_on(workload), workload.pod_set(EXECUTOR_POD_SET)
        # The job has the only record in format version 1, and if a plan's admission was taken away.
        has_lost_its_plan = workload.annotation(names.PLANNED_START_ANNOTATION) and self.marked_record
        is_on_the_job = workload.name != self.workload_name or has_lost_its_plan
        recorded = self.recorded if is_on_the_job and not text else text
        return self._variant(recorded, executors.count if executors else None)

    def with_record(self, text: str) -> "Job":
        return self._variant(text, self.guaranteed_count)

    def with_guaranteed_count(self, count: int) -> "Job":
        return self._variant(self.recorded, count)

    def _variant(self, recorded: str | None, guaranteed_count: int | None) -> "Job":
        if (recorded, guaranteed_count) == (self.recorded, self.guaranteed_count):
            return self
        # Variants are cached, because every step of a reconcile asks again and sizing is slow.
        if (recorded, guaranteed_count) not in self._variants:
            self._variants[recorded, guaranteed_count] = Job(
                self.kind, self.manifest, recorded, guaranteed_count
            )
        return self._variants[recorded, guaranteed_count]

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata.model_validate(self.manifest["metadata"])

    @cached_property
    def progress(self) -> Progress:
        progress = self.kind.observe(self.manifest)
        return replace(progress, suspended=True) if progress.cancelled and not progress.started else progress

    @property
    def ref(self) -> Ref:
        return Ref(self.kind.resource, self.metadata.namespace, self.metadata.name)

    @property
    def is_pod(self) -> bool:
        return is_pod_kind(self.kind)

    @property
    def spec(self) -> Manifest:
        return self.manifest.get("spec") or {}

    @cached_property
    def workload_name(self) -> str:
        """The name that a new Workload for this job gets."""
        return workload_name(self.ref, self.metadata.uid)

    @cached_property
    def workload_names(self) -> tuple[str, ...]:
        return workload_names(self.ref, self.metadata.uid)

    def owns(self, workload: Workload) -> bool:
        return workload.is_ushers and workload.job_uid == self.metadata.uid

    @property
    def queue(self) -> str:
        return self.metadata.labels.get(names.QUEUE_LABEL, "")

    @property
    def state(self) -> str:
        return self.metadata.labels.get(names.STATE_LABEL, "")

    @property
    def message(self) -> str:
        return self.metadata.annotations.get(names.MESSAGE_ANNOTATION, "")

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """The notices that applied when Usher last marked the job."""
        return from_annotation(self.metadata.annotations.get(names.REASONS_ANNOTATION, ""))

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @cached_property
    def status_digest(self) -> str:
        return digest(self.manifest.get("status"))

    @cached_property
    def marked_record(self) -> PlacementRecord | None:
        """The job's own copy of the placement record. It outlives the Workload, but users can edit it."""
        text = self.metadata.annotations.get(names.PLACEMENT_ANNOTATION)
        record = PlacementRecord.parse(text) if text else None
        # A record that was copied from another job, or outlived its placement, would undo the user's values.
        is_stray = record and _names_a_workload(record.placed) and not _names_a_workload(self.spec)
        return None if is_stray else record

    @cached_property
    def start(self) -> StartRecord | None:
        """The Workload's record of the last start, which may not have been carried out."""
        return StartRecord.parse(self.recorded) if self.recorded else None

    @property
    def was_started(self) -> bool:
        """Whether the recorded start may have been carried out, which would have changed the spec."""
        if self.start is None:
            return False
        # A job that was started and suspended again has two new generations. After a plan, which is older
        # than the admission, one alone is therefore a user's edit.
        least = 2 if self.start.planned and self.progress.suspended else 1
        return self.metadata.generation >= self.start.job_generation + least

    @property
    def started_at(self) -> datetime | None:
        """When the job was started. A record alone does not count, since its start may never follow."""
        has_started = self.was_started or not self.progress.suspended
        return self.start.started_at if self.start and has_started else None

    @property
    def record(self) -> PlacementRecord | None:
        return self.marked_record if self.recorded is None else self.start

    @cached_property
    def own_spec(self) -> Manifest:
        return self.record.undo(self.spec) if self.record else self.spec

    @cached_property
    def placed(self) -> bool:
        """Whether the spec still has something that a start put into it."""
        return self.record is not None and self.own_spec != self.spec

    @cached_property
    def original(self) -> Manifest:
        """The job as its user wrote it: suspended, and without what its last start put into it."""
        return self.kind.with_suspend({**self.manifest, "spec": self.own_spec}, True)

    @property
    def operator_has_stopped(self) -> bool:
        """Whether a suspended job's operator creates no more pods. A job that drains stays active."""
        return self.kind.suspend_effect is SuspendEffect.DRAINS or not self.progress.active

    @property
    def has_suspend_field(self) -> bool:
        return self.progress.suspended or self.kind.observe(self.original).suspended

    @cached_property
    def demand(self) -> Demand | InvalidJob:
        return self._size(self.original)

    @property
    def most_executors(self) -> int | None:
        """The most executors that an elastic run may have, or None if it has no maximum."""
        pod_set = self.run_demand.elastic if isinstance(self.run_demand, Demand) else None
        return pod_set.elastic.most if pod_set and pod_set.elastic else None

    @property
    def executor_annotations(self) -> dict[str, str]:
        return {k: v for k, v in self.metadata.annotations.items() if k in _EXECUTOR_ANNOTATIONS}

    @property
    def next_elastic(self) -> ElasticRun | None:
        """The elastic run that a new start would record, or None if its executors would not be gated."""
        if self.is_pod:
            # The admission policy gates all executors of a driver pod, even those that are reserved.
            return ElasticRun(pod_set=EXECUTOR_POD_SET, pod_label=self.kind.pod_label)
        pod_set = self.demand.elastic if isinstance(self.demand, Demand) else None
        return ElasticRun(pod_set=pod_set.name, pod_label=self.kind.pod_label) if pod_set else None

    @cached_property
    def with_gated_executors(self) -> "Job":
        """The job as a start runs it. Reserved executors are gated too, since Spark may ask for more."""
        if self.next_elastic:
            return self
        annotation = (*_ANNOTATIONS, names.EXECUTORS_ANNOTATION)
        gated = Job(self.kind, with_value(self.original, annotation, Mode.GATED.value), "")
        return gated if gated.next_elastic else self

    @property
    def elastic(self) -> ElasticRun | None:
        """The elastic run that was started, or else the next one. A run never changes its mode."""
        return self.start.elastic if self.start else self.next_elastic

    @cached_property
    def run_manifest(self) -> Manifest:
        """The job with the annotations that its run started with. An edit applies from the next start."""
        return self._as_started(self.manifest)

    @cached_property
    def run_demand(self) -> Demand | InvalidJob:
        """The demand of the job's present run, in the mode that the run started in."""
        stays_reserved = not self.elastic and isinstance(self.demand, Demand) and not self.demand.elastic
        return self.demand if self.start is None or stays_reserved else self._size_as_started(self.original)

    @cached_property
    def placed_demand(self) -> Demand | InvalidJob:
        """The demand of the spec as it stands, including all that the start put into it."""
        return self._size_as_started(self.manifest)

    @cached_property
    def spec_digest(self) -> str:
        return self._digest(self.original)

    @cached_property
    def sizing_digest(self) -> str:
        """A fingerprint of the spec without the fields that no sizing rule, old or new, reads."""
        job = self.original
        for path in self.kind.inert_fields:
            job = with_value(job, path, None)
        return self._digest(job)

    @cached_property
    def sized_from(self) -> dict[str, str]:
        """The annotations by which a Workload tells an edit of the job from a change in sizing rules."""
        shape = self.run_demand.shape if isinstance(self.run_demand, Demand) else "unsizable"
        return {
            names.SIZED_FROM_ANNOTATION: f"{self.spec_digest}:{shape}",
            names.SIZING_INPUTS_ANNOTATION: self.sizing_digest,
        }

    def is_sized_as(self, workload: Workload) -> bool:
        key = names.SIZED_FROM_ANNOTATION
        return workload.annotation(key) == self.sized_from[key]

    def mark_for_measured_size(self, size: Amounts) -> dict[str, str]:
        """Return the mark that gives the job's next Workloads executors of `size`, until it is edited."""
        return {names.MEASURED_SIZE_ANNOTATION: f"{self._measured_for} {as_annotation(size)}"}

    @cached_property
    def _measured_size(self) -> Amounts:
        basis, _, size = self.metadata.annotations.get(names.MEASURED_SIZE_ANNOTATION, "").partition(" ")
        return amounts_in(size) if size and basis == self._measured_for else {}

    @property
    def _measured_for(self) -> str:
        return digest([self.metadata.uid, without_empties(dig(self.original, "spec"))])

    def _digest(self, job: Manifest) -> str:
        # The digest includes the mode, so that a Workload for a guarantee never covers a reserved run.
        spec = without_empties(dig(job, "spec"))
        is_reserved = self.start.is_reserved if self.start and not self.is_pod else not self.elastic
        return digest(spec if is_reserved else [spec, Mode.ELASTIC])

    def _as_started(self, job: Manifest) -> Manifest:
        if self.start is None:
            return job
        kept = self.executor_annotations if self.start.annotations is None else self.start.annotations
        if not self.start.elastic:
            kept = {**kept, names.EXECUTORS_ANNOTATION: Mode.RESERVED.value}
        others = {k: v for k, v in self.metadata.annotations.items() if k not in _EXECUTOR_ANNOTATIONS}
        return with_value(job, _ANNOTATIONS, others | kept)

    def _size_as_started(self, job: Manifest) -> Demand | InvalidJob:
        job = self._as_started(job)
        # The minimum of executors plays no part in the size of a reserved run.
        unread = (*_ANNOTATIONS, names.MIN_EXECUTORS_ANNOTATION)
        return self._size(job if self.elastic else with_value(job, unread, None))

    def _size(self, job: Manifest) -> Demand | InvalidJob:
        try:
            return (
                demand_of(self.kind, job)
                .with_guaranteed_count(self.guaranteed_count)
                .with_size(self._measured_size)
            )
        except InvalidJob as invalid:
            return invalid


def _names_a_workload(spec: Manifest) -> bool:
    return names.WORKLOAD_ANNOTATION in canonical_json(spec)
