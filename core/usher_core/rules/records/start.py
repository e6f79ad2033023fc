"""The record of what a start changed in a spec, so that no adapter needs code to restore it."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Self

from pydantic import ValidationError

from usher_core.model import names
from usher_core.model.kind import Mode
from usher_core.model.manifest import Manifest, canonical_json, dig, without_empties
from usher_core.model.view import View
from usher_core.model.workload import Workload

RECENT = timedelta(minutes=10)
EXECUTOR_POD_SET = "executor"


class PlacementRecord(View):
    admission: str
    placed: Manifest
    """The fields that the start set; of a list, the items that it appended. Null where it removed one."""
    replaced: Manifest
    """What was there before. A field of `placed` that is not here did not exist."""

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
        """The spec as its user wrote it. What the user has edited since the start stays."""
        return _undo(spec, self.placed, self.replaced)

    def intact_in(self, spec: Manifest) -> bool:
        return _contains(spec, self.placed)

    def same_change_as(self, other: "PlacementRecord") -> bool:
        return (self.admission, self.placed, self.replaced) == (other.admission, other.placed, other.replaced)


class ElasticRun(View):
    pod_set: str
    """The one whose count is the number of places."""
    pod_label: str
    """The label by which the job's pods name it."""


class StartRecord(PlacementRecord):
    """Written on the Workload just before a start, where the job's owner cannot edit it."""

    job_generation: int = 0
    job_status: str = ""
    """The job's generation, and a fingerprint of its status, before the start."""
    reserved_at: datetime | None = None
    """Tells apart two admissions that place the pods alike."""
    started_at: datetime | None = None
    resumed: bool = False
    """It was started before under this admission, so the Workload's readiness may be that of old pods."""
    repeats: int = 0
    """How many starts under this admission came just before, each undone by someone else."""
    elastic: ElasticRun | None = None
    """None for a run whose pods are not gated."""
    annotations: dict[str, str] | None = None
    """The job's two about its executors, as they were at the start. An earlier Usher kept none."""

    @property
    def is_reserved(self) -> bool:
        """Whether its Workload holds all the pods that the spec asks for, be they gated or not."""
        return self.elastic is None or dig(self.annotations, names.EXECUTORS_ANNOTATION) == Mode.GATED

    def is_for(self, workload: Workload) -> bool:
        """Whether it is of a start under the admission that the Workload has now."""
        return (self.admission, self.reserved_at) == (workload.admission_key, workload.reserved_at)

    def is_recent(self, now: datetime) -> bool:
        return self.started_at is not None and now - self.started_at < RECENT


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
        # What Usher created goes whole, with any empty fields that a webhook has put into it.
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
