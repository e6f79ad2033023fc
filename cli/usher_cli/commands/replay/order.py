"""The order in which a capture is played: its own, but that a pod waits for what led to it.

Each kind has a watch of its own, and a capture begins with what exists, so a pod can come before the
admission of its job. Also, Usher gives a free place to the first executor that it hears of. An extra
therefore waits until its Workload appears, by when the places have gone to the pods that had them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from usher_cli.commands.replay.capture import Captured
from usher_cli.commands.replay.ownership import Ownership, is_a, owner_uids
from usher_cli.sandbox.job_status import is_true
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS


@dataclass
class _Waiting:
    """The events about one pod and its own Workload."""

    is_extra: bool
    creation: Captured | None = None
    others: list[Captured] = field(default_factory=list)
    has_workload: bool = False

    def add(self, captured: Captured, *, is_pod: bool) -> None:
        self.has_workload |= not is_pod
        if is_pod and self.creation is None:
            self.creation = captured
        else:
            self.others.append(captured)

    @property
    def is_complete(self) -> bool:
        return self.creation is not None and self.has_workload == self.is_extra

    @property
    def rank(self) -> tuple[bool, bool]:
        """A driver, then the pods that it owns, and the extras last."""
        pod = (self.creation and self.creation.manifest) or {"metadata": {}}
        return self.is_extra, any(
            each["kind"] == PODS.kind for each in pod["metadata"].get("ownerReferences", ())
        )

    @property
    def events(self) -> list[Captured]:
        return [self.creation, *self.others] if self.creation else self.others


def in_playing_order(capture: Sequence[Captured], ownership: Ownership) -> Iterator[Captured]:
    waiting: dict[str, dict[str, _Waiting]] = defaultdict(dict)
    admitted: set[str] = set()
    played: set[str] = set()

    def release(job: str, pod: str) -> list[Captured]:
        played.add(pod)
        return waiting[job].pop(pod).events

    for captured in _owners_first(capture, ownership):
        manifest = captured.manifest
        is_pod = manifest is not None and is_a(PODS, manifest)
        owners = owner_uids(manifest) if manifest and is_a(WORKLOADS, manifest) else []
        uids = [manifest["metadata"]["uid"]] if manifest and is_pod else owners
        pod = next((uid for uid in uids if uid in ownership.job_of_pod), "")
        if pod and pod not in played:
            job = ownership.job_of_pod[pod]
            own = waiting[job].setdefault(pod, _Waiting(pod in ownership.extras))
            own.add(captured, is_pod=is_pod)
            # One that came and went between two runs must not turn up in the next.
            if own.is_complete and (job in admitted or (is_pod and captured.verb == "delete")):
                yield from release(job, pod)
            continue
        yield captured
        if manifest and _allows_pods(manifest):
            admitted.update(owners)
            for job in owners:
                for uid, own in sorted(waiting[job].items(), key=lambda entry: entry[1].rank):
                    if own.is_complete:
                        yield from release(job, uid)
        else:
            admitted.difference_update(owners)
    yield from (event for pods in waiting.values() for own in pods.values() for event in own.events)


def _owners_first(capture: Sequence[Captured], ownership: Ownership) -> Iterator[Captured]:
    """A pod that belongs to no job comes before its own Workload, as any job does."""
    creations = {
        each.manifest["metadata"]["uid"]: each
        for each in reversed(capture)
        if each.manifest and each.manifest["metadata"]["uid"] in ownership.standalone
    }
    early = {each.line for each in creations.values()}
    for captured in capture:
        if manifest := captured.manifest:
            uids = [manifest["metadata"]["uid"], *(owner_uids(manifest) if is_a(WORKLOADS, manifest) else ())]
            yield from (creations.pop(uid) for uid in uids if uid in creations)
        if captured.line not in early:
            yield captured


def _allows_pods(workload: Manifest) -> bool:
    return is_true(workload, ConditionType.ADMITTED) and not is_true(workload, ConditionType.EVICTED)
