"""Which job each pod of a capture belongs to, and which pods were extras."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from usher_cli.commands.replay.capture import Captured
from usher_cli.inspection.spark_pods import in_client_mode, is_a_job
from usher_core.model import names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource
from usher_core.model.workload import workload_names


@dataclass(frozen=True)
class Ownership:
    """Every UID is the captured one."""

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


def is_a(resource: Resource, manifest: Manifest) -> bool:
    return (manifest["apiVersion"], manifest["kind"]) == (resource.api_version, resource.kind)


def owner_uids(manifest: Manifest) -> list[str]:
    return [reference["uid"] for reference in dig(manifest, "metadata", "ownerReferences") or ()]
