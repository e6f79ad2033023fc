"""Records what a start changed in a job's spec, so that no adapter needs code to restore the spec."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Self

from pydantic import ValidationError

from usher_core.model import names
from usher_core.model.kind import Mode
from usher_core.model.manifest import Manifest, canonical_json, dig, digest, without_empties
from usher_core.model.view import View
from usher_core.model.workload import Workload

RECENT = timedelta(minutes=10)
PROMPTLY = timedelta(seconds=30)
"""How soon a Workload has to be admitted, and its job then started, for a planned start to be used."""
EXECUTOR_POD_SET = "executor"


class PlacementRecord(View):
    admission: str
    placed: Manifest
    """The fields that the start set. A list has only the appended items, and a removed field is null."""
    replaced: Manifest
    """The values that those fields had before. A field of `placed` that is not here did not exist."""

    @classmethod
    def of(cls, admission: str, before: Manifest, after: Manifest) -> Self:
        placed, replaced = _difference(before, after)
        return cls(admission=admission, placed=placed, replaced=replaced)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None

    def undo(self, spec: Manifest) -> Manifest:
        """Return the spec as its user wrote it. What the user has edited since the start stays."""
        return _undo(spec, self.placed, self.replaced)

    def intact_in(self, spec: Manifest) -> bool:
        return _contains(spec, self.placed)

    def same_change_as(self, other: "PlacementRecord") -> bool:
        return (self.admission, self.placed, self.replaced) == (other.admission, other.placed, other.replaced)


class ElasticRun(View):
    pod_set: str
    """The name of the pod set whose count is the number of slots."""
    pod_label: str
    """The label by which the job's pods name their job."""


class StartRecord(PlacementRecord):
    """The record that is on the Workload before a start, where no user can edit it.

    A new Workload comes with a plan: the record for the admission that Usher expects. If Kueue gives just
    that admission, the plan counts as the record, which spares a write. Otherwise one is written.
    """

    job_generation: int = 0
    job_status: str = ""
    """The job's generation, and a fingerprint of its status, before the start."""
    reserved_at: datetime | None = None
    """When the quota was reserved, which tells apart two admissions with the same placement."""
    started_at: datetime | None = None
    resumed: bool = False
    """Whether this admission had an earlier start, so that PodsReady may be about old pods."""
    repeats: int = 0
    """How many starts under this admission came just before, each undone by someone else."""
    elastic: ElasticRun | None = None
    """How the run's gated executors are found, or None if its pods are not gated."""
    annotations: dict[str, str] | None = None
    """The job's two annotations about executors, as of the start. Earlier releases recorded none."""
    likely_executors: int = 0
    """The job's share of a large queue, as it was estimated for the start."""
    planned: bool = False
    """Whether it began as a plan. `started_at` is then the admission's time, which may be a little early."""

    @classmethod
    def on(cls, workload: Workload) -> Self | None:
        return cls.parse(text) if (text := cls.text_on(workload)) else None

    @classmethod
    def text_on(cls, workload: Workload) -> str:
        """Return the Workload's record as JSON, or else its plan if it has the expected admission."""
        if written := workload.annotation(names.PLACEMENT_ANNOTATION):
            return written
        text, reserved_at = workload.annotation(names.PLANNED_START_ANNOTATION), workload.reserved_at
        created_at = workload.metadata.creation_timestamp
        if not (text and reserved_at and created_at) or reserved_at - created_at > PROMPTLY:
            return ""
        return _as_record(text, expected_admission(workload), workload.admission_key, reserved_at)

    @property
    def is_reserved(self) -> bool:
        """Whether the Workload reserves quota for all the pods that the spec asks for, gated or not."""
        return self.elastic is None or dig(self.annotations, names.EXECUTORS_ANNOTATION) == Mode.GATED

    def is_for(self, workload: Workload) -> bool:
        """Whether this start was made under the admission that the Workload has now."""
        return (self.admission, self.reserved_at) == (workload.admission_key, workload.reserved_at)

    def stands_for(self, wanted: "StartRecord") -> bool:
        """Return whether a start can rely on this record, and need not write the `wanted` one."""
        ignored: Manifest = {"started_at": wanted.started_at}
        if (
            self.planned
            and self.started_at
            and wanted.started_at
            and wanted.started_at - self.started_at <= PROMPTLY
        ):
            ignored |= {"planned": False, "job_status": wanted.job_status}
        return self.model_copy(update=ignored) == wanted

    def is_recent(self, now: datetime) -> bool:
        return self.started_at is not None and now - self.started_at < RECENT


# Each step of a reconcile asks again.
@lru_cache(maxsize=16)
def _as_record(text: str, expected: str, admission_key: str, reserved_at: datetime) -> str:
    plan = StartRecord.parse(text)
    if plan is None or plan.admission != expected:
        return ""
    given = {"admission": admission_key, "reserved_at": reserved_at, "started_at": reserved_at}
    return plan.model_copy(update=given).model_dump_json()


def expected_admission(workload: Workload) -> str:
    """Return a fingerprint of the admission that a plan is for. It needs no UID.

    It leaves out the admission checks, since Kueue adds a queue's new ones to Workloads that already run.
    """
    pod_sets = {
        each.name: [
            workload.granted[each.name],
            sorted(set(each.flavors.values())),
            bool(each.topology_assignment),
        ]
        for each in workload.assignments
    }
    return digest([workload.spec.queue_name, workload.cluster_queue, pod_sets])


def _difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> tuple[Manifest, Manifest]:
    placed: Manifest = {}
    replaced: Manifest = {}
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        was: Any
        if isinstance(new, Mapping):
            placed[key], was = _difference(old or {}, new)
        elif isinstance(new, list):
            # The user's own items stay out of the record: a container's could contain secrets.
            own = set(map(canonical_json, old or ()))
            placed[key], was = [item for item in new if canonical_json(item) not in own], {}
        else:
            placed[key], was = new, old
        if old is not None:
            replaced[key] = was
    return placed, replaced


def _undo(live: Mapping[str, Any], placed: Mapping[str, Any], replaced: Any) -> Manifest:
    replaced = replaced if isinstance(replaced, Mapping) else {}
    result = dict(live)
    for key, ours in placed.items():
        value = live.get(key)
        if isinstance(ours, Mapping) and isinstance(value, Mapping):
            result[key] = _undo(value, ours, replaced.get(key))
        elif isinstance(ours, list) and isinstance(value, list):
            appended = _identities(ours)
            result[key] = [item for item in value if _identity(item) not in appended]
        elif value == ours:
            result[key] = replaced.get(key)
        else:
            continue
        # A field that Usher created is removed whole, with any empty fields that a webhook put into it.
        if key not in replaced and not without_empties(result[key]):
            del result[key]
    return result


def _contains(live: Any, placed: Any) -> bool:
    if isinstance(placed, Mapping):
        fields = live if isinstance(live, Mapping) else {}
        return all(_contains(fields.get(key), ours) for key, ours in placed.items())
    if isinstance(placed, list):
        return _identities(placed) <= _identities(live if isinstance(live, list) else ())
    return bool(live == placed)


def _identities(items: Iterable[Any]) -> set[str]:
    return set(map(_identity, items))


def _identity(item: Any) -> str:
    # An operator's webhook may add empty fields as it passes the object through its own types.
    return canonical_json(without_empties(item))
