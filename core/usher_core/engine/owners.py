"""Finds the job or the executor that an object belongs to. Each is returned as a snapshot with no reads."""

from collections.abc import Sequence
from itertools import islice

from usher_core.model import names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref, is_object_name
from usher_core.model.settings import Settings
from usher_core.model.view import Object
from usher_core.model.workload import job_name_in
from usher_core.rules.records.block import Group
from usher_core.rules.snapshot import ExecutorSnapshot, Snapshot


def executor_from_pod(pod: Pod) -> ExecutorSnapshot:
    return ExecutorSnapshot(Group.of(pod), pod.ref, tuple(filter(None, [pod.block_name])), reported=pod)


def executor_in(block: Object, pod_name: str) -> ExecutorSnapshot:
    """Return the executor that has a slot in this block."""
    return ExecutorSnapshot(Group.of(block), Ref(PODS, block.metadata.namespace, pod_name), (block.name,))


def owner_of(workload: Manifest, kinds: Sequence[Kind], settings: Settings) -> Snapshot | None:
    """Return the job that owns a Workload of Usher's."""
    if dig(workload, "metadata", "labels", names.MANAGED_LABEL) != "true":
        return None
    namespace = str(dig(workload, "metadata", "namespace"))
    owners = dig(workload, "metadata", "ownerReferences")
    for owner in owners if isinstance(owners, list) else ():
        for kind in kinds:
            resource, name = kind.resource, str(dig(owner, "name"))
            matches = (dig(owner, "apiVersion"), dig(owner, "kind")) == (resource.api_version, resource.kind)
            if matches and is_object_name(name):
                return Snapshot(kind, Ref(resource, namespace, name), settings)
    return None


def jobs_of(pod: Pod, kinds: Sequence[Kind], settings: Settings) -> list[Snapshot]:
    """Return the jobs that would count this pod among theirs."""
    namespace = pod.metadata.namespace
    for kind in filter(is_pod_kind, kinds):
        # An operator's label on such a pod names an application that is not queued.
        if kind.job_filter.selects(pod.labels):
            return [Snapshot(kind, pod.ref, settings)]
        if kind.pod_label in pod.labels:
            owners = (o.name for o in pod.metadata.owner_references if o.kind == PODS.kind)
            return [Snapshot(kind, Ref(PODS, namespace, name), settings) for name in islice(owners, 1)]
    return [
        Snapshot(kind, Ref(kind.resource, namespace, name), settings)
        for kind in kinds
        if is_object_name(name := pod.labels.get(kind.pod_label, "")) and kind.pod_filter.selects(pod.labels)
    ]


def likely_owners(workload: Ref, kinds: Sequence[Kind], settings: Settings) -> list[Snapshot]:
    """Return the jobs that a deleted Workload may have belonged to, judging by its name."""
    return [
        Snapshot(kind, Ref(kind.resource, workload.namespace, name), settings)
        for kind in kinds
        if (name := job_name_in(workload.name, kind.resource))
    ]
