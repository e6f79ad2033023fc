"""Orders a capture for playing. Events keep their order, except that a pod waits for its quota.

Each kind has a watch of its own, and a capture begins with what exists, so a pod can come before the
admission of its job. Also, Usher gives a free slot to any executor that waits. An executor is therefore
played only when the capture shows it ungated, so that each slot goes to the pod that had it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from usher_cli.commands.replay.capture import Captured, is_a, is_a_block, owner_uids
from usher_cli.commands.replay.recorded_pods import is_gated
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
    grants: dict[str, Manifest] = field(default_factory=dict)
    """Each extra's block, as it was when Kueue had admitted it."""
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
        return cls(job_of_pod, _grants(capture, pods), standalone)


def _grants(capture: Sequence[Captured], pods: Sequence[Manifest]) -> dict[str, Manifest]:
    """Return the admitted block of each pod that was ungated for one, or that an unused one was made for."""
    blocks = [(each.verb, each.manifest) for each in capture if each.manifest and is_a_block(each.manifest)]
    admitted = [block for _, block in reversed(blocks) if is_true(block, ConditionType.ADMITTED)]
    by_uid = {block["metadata"]["uid"]: block for block in admitted}
    by_name = {_named(block, block["metadata"]["name"]): block for block in admitted}
    grants: dict[str, Manifest] = {}
    for pod in pods:
        # The pods of the earliest releases have only the name, which then was never used again.
        uid = _annotation(pod, names.WORKLOAD_UID_ANNOTATION).partition(" ")[0]
        name = _named(pod, _annotation(pod, names.WORKLOAD_ANNOTATION))
        if block := by_uid.get(uid) if uid else by_name.get(name):
            grants[pod["metadata"]["uid"]] = block
    spent = [*grants.values(), *(block for verb, block in blocks if verb == "delete")]
    pod_uids = {_named(pod, pod["metadata"]["name"]): pod["metadata"]["uid"] for pod in pods}
    for uid in sorted(by_uid.keys() - {block["metadata"]["uid"] for block in spent}):
        if first := pod_uids.get(_named(by_uid[uid], _annotation(by_uid[uid], names.POD_ANNOTATION))):
            grants.setdefault(first, by_uid[uid])
    return grants


def _named(neighbour: Manifest, name: str) -> tuple[str, str]:
    return neighbour["metadata"].get("namespace", ""), name


def _annotation(manifest: Manifest, key: str) -> str:
    return str(dig(manifest, "metadata", "annotations", key) or "")


def in_playing_order(capture: Sequence[Captured], ownership: Ownership) -> Iterator[Captured]:
    waiting: dict[str, dict[str, list[Captured]]] = defaultdict(lambda: defaultdict(list))
    admitted: set[str] = set()
    played: set[str] = set()

    def release(job: str, pod: str) -> list[Captured]:
        played.add(pod)
        return waiting[job].pop(pod)

    def rank(job: str, pod: str) -> tuple[bool, bool]:
        """Return the sort key that puts a driver first, then the pods that it owns, and the extras last."""
        owners = dig(waiting[job][pod][0].manifest, "metadata", "ownerReferences") or ()
        return pod in ownership.grants, any(each["kind"] == PODS.kind for each in owners)

    for captured in _executors_once_ungated([*_owners_first(capture, ownership)], ownership):
        manifest = captured.manifest
        pod = manifest["metadata"]["uid"] if manifest and is_a(PODS, manifest) else ""
        if pod in ownership.job_of_pod and pod not in played:
            job = ownership.job_of_pod[pod]
            waiting[job][pod].append(captured)
            # A pod that came and went between two runs of its job must not turn up in the next run.
            if job in admitted or captured.verb == "delete":
                yield from release(job, pod)
            continue
        yield captured
        owners = _jobs_owning(manifest)
        if manifest and _allows_pods(manifest):
            admitted.update(owners)
            for job in owners:
                for uid in sorted(waiting[job], key=partial(rank, job)):
                    yield from release(job, uid)
        else:
            admitted.difference_update(owners)
    yield from (event for pods in waiting.values() for events in pods.values() for event in events)


def _executors_once_ungated(capture: Sequence[Captured], ownership: Ownership) -> Iterator[Captured]:
    """Yield the events, with an executor's delayed until it waits no longer, or else until the end.

    Of the executors that ran before the capture began, the extras come after the guaranteed ones.
    """
    firsts = {uid: each for each in reversed(capture) if (uid := _executor_uid(each))}
    ran_before = {uid for uid, first in firsts.items() if not _waits(first)}
    guaranteed = ran_before - ownership.grants.keys()
    delayed: dict[str, list[Captured]] = {uid: [] for uid in sorted(firsts, key=lambda uid: firsts[uid].line)}
    extras: list[Captured] = []
    for captured in capture:
        uid = _executor_uid(captured)
        guaranteed.discard(uid)
        if guaranteed and uid in ran_before and uid in ownership.grants:
            extras.append(captured)
            continue
        if uid in delayed and _waits(captured):
            delayed[uid].append(captured)
            continue
        yield from (*delayed.pop(uid, ()), captured)
        if not guaranteed:
            yield from extras
            extras.clear()
    yield from (event for events in delayed.values() for event in events)


def _executor_uid(captured: Captured) -> str:
    pod = captured.manifest
    is_elastic = pod and is_a(PODS, pod) and dig(pod, "metadata", "labels", names.GUARANTEE_LABEL)
    return pod["metadata"]["uid"] if pod and is_elastic else ""


def _waits(executor: Captured) -> bool:
    is_going = executor.verb == "delete" or dig(executor.manifest, "metadata", "deletionTimestamp")
    return not is_going and is_gated(executor.manifest or {})


def _jobs_owning(manifest: Manifest | None) -> list[str]:
    return owner_uids(manifest) if manifest and is_a(WORKLOADS, manifest) and not is_a_block(manifest) else []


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
            uids = [manifest["metadata"]["uid"], *_jobs_owning(manifest)]
            yield from (creations.pop(uid) for uid in uids if uid in creations)
        if captured.line not in early:
            yield captured


def _allows_pods(workload: Manifest) -> bool:
    return is_true(workload, ConditionType.ADMITTED) and not is_true(workload, ConditionType.EVICTED)
