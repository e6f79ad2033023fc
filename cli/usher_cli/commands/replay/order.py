"""Orders a capture for playing. Events keep their order, except that a pod waits for its job's admission.

Each kind has a watch of its own, and a capture begins with what exists, so a pod can come before the
admission of its job. Also, Usher gives a free slot to the first executor that it hears of. An extra
therefore waits until its Workload appears, by when the slots have gone to the pods that had them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from usher_cli.commands.replay.capture import Captured, is_a, owner_uids
from usher_cli.inspection.spark_pods import in_client_mode, is_a_job
from usher_cli.sandbox.job_status import is_true
from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.workload import workload_names


@dataclass(frozen=True)
class Ownership:
    """The job that each pod of a capture belongs to, and which pods were extras, all by captured UID."""

    job_of_pod: dict[str, str] = field(default_factory=dict)
    extras: frozenset[str] = frozenset()
    """The pods that had a Workload of their own at some time."""
    standalone: frozenset[str] = frozenset()
    """The pods that belong to no queued job: drivers that are jobs, and executors in client mode."""

    @classmethod
    def of(cls, capture: Sequence[Captured], kinds: Iterable[Kind]) -> Self:
        manifests = [each.manifest for each in capture if each.manifest]
        by_workload: dict[tuple[str, str], str] = {}
        by_label: dict[tuple[str, ...], str] = {}
        for kind in kinds:
            own = (each for each in manifests if is_a(kind.resource, each))
            for job in (each["metadata"] for each in own if not is_pod_kind(kind) or is_a_job(each)):
                ref = Ref(kind.resource, job.get("namespace", ""), job["name"])
                by_workload |= {(ref.namespace, name): job["uid"] for name in workload_names(ref, job["uid"])}
                by_label[ref.namespace, kind.pod_label, ref.name] = job["uid"]
        job_of_pod: dict[str, str] = {}
        pods = [each for each in manifests if is_a(PODS, each)]
        standalone = frozenset(
            each["metadata"]["uid"] for each in pods if is_a_job(each) or in_client_mode(each)
        )
        for pod in (each["metadata"] for each in pods if each["metadata"]["uid"] not in standalone):
            namespace, labels = pod.get("namespace", ""), pod.get("labels", {})
            # A Workload's name tells apart two jobs that had one name. Not every kind's pods can carry it.
            named = labels.get(names.GUARANTEE_LABEL) or dig(pod, "annotations", names.WORKLOAD_ANNOTATION)
            labelled = (by_label.get((namespace, *label)) for label in labels.items())
            if uid := by_workload.get((namespace, named)) if named else next(filter(None, labelled), None):
                job_of_pod.setdefault(pod["uid"], uid)
        owners = {uid for each in manifests if is_a(WORKLOADS, each) for uid in owner_uids(each)}
        return cls(job_of_pod, frozenset(owners & job_of_pod.keys()), standalone)


@dataclass
class _DelayedEvents:
    """The events about one pod and its own Workload, which are delayed until the pod can be played."""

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
        """The sort key that puts a driver first, then the pods that it owns, and the extras last."""
        pod = (self.creation and self.creation.manifest) or {"metadata": {}}
        return self.is_extra, any(
            each["kind"] == PODS.kind for each in pod["metadata"].get("ownerReferences", ())
        )

    @property
    def events(self) -> list[Captured]:
        return [self.creation, *self.others] if self.creation else self.others


def in_playing_order(capture: Sequence[Captured], ownership: Ownership) -> Iterator[Captured]:
    waiting: dict[str, dict[str, _DelayedEvents]] = defaultdict(dict)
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
            own = waiting[job].setdefault(pod, _DelayedEvents(pod in ownership.extras))
            own.add(captured, is_pod=is_pod)
            # A pod that came and went between two runs of its job must not turn up in the next run.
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
    """Yield the capture's events, with each standalone pod's first event moved ahead of its Workload's."""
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
