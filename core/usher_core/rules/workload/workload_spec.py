"""Builds the Workloads that a job and its blocks of extras should have."""

from collections.abc import Mapping

from usher_core.model import names
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.pod_set import WorkloadPodSet
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import Workload, owner_key
from usher_core.rules.job import Job
from usher_core.rules.records.block import Group, Rank
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.sizing.demand import Demand, for_workload, max_execution_seconds
from usher_core.rules.workload.priority import Priority


def new_workload(job: Job, demand: Demand, priority: Priority) -> Manifest:
    resource = job.kind.resource
    owner = {"apiVersion": resource.api_version, "kind": resource.kind, "name": job.metadata.name}
    spec = {
        "queueName": job.queue,
        "podSets": [pod_set.manifest for pod_set in demand.pod_sets],
        "maximumExecutionTimeSeconds": max_execution_seconds(job.manifest),
        **priority.spec,
    }
    return {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "metadata": {
            "name": job.workload_name,
            "namespace": job.metadata.namespace,
            "labels": {
                names.JOB_UID_LABEL: job.metadata.uid,
                names.MANAGED_LABEL: "true",
                names.OWNER_LABEL: owner_key(job.ref),
                **names.FORMAT,
            },
            "annotations": {
                **provisioning(job.metadata.annotations),
                names.PRIORITY_SOURCE_ANNOTATION: priority.source,
                **job.sized_from,
            },
            "ownerReferences": [
                {**owner, "uid": job.metadata.uid, "controller": True, "blockOwnerDeletion": True}
            ],
            "finalizers": [names.FINALIZER],
        },
        "spec": {field: value for field, value in spec.items() if value is not None},
    }


def update(job: Job, demand: Demand, workload: Workload) -> Manifest:
    """Return the patch that updates a Workload without quota to match its job, except for the priority."""
    spec: Manifest = {}
    stored = workload.spec.pod_sets
    if len(stored) != len(demand.pod_sets) or not all(
        a.same_as(b) for a, b in zip(stored, demand.pod_sets, strict=True)
    ):
        spec["podSets"] = [pod_set.manifest for pod_set in demand.pod_sets]
    if workload.spec.queue_name != job.queue:
        spec["queueName"] = job.queue
    wanted: dict[str, str | None] = {
        **dict.fromkeys(provisioning(workload.metadata.annotations)),
        **provisioning(job.metadata.annotations),
        **job.sized_from,
    }
    if spec:
        # Record the generation that this patch produces. An admission of an earlier one is not for this spec.
        wanted[names.SHAPE_GENERATION_ANNOTATION] = str(workload.metadata.generation + 1)
    if workload.spec.maximum_execution_time_seconds != (seconds := max_execution_seconds(job.manifest)):
        spec["maximumExecutionTimeSeconds"] = seconds
    annotations = {
        key: value for key, value in wanted.items() if workload.metadata.annotations.get(key) != value
    }
    if (annotations or spec) and workload.annotation(names.PLANNED_START_ANNOTATION):
        annotations[names.PLANNED_START_ANNOTATION] = None
    return ({"metadata": {"annotations": annotations}} if annotations else {}) | (
        {"spec": spec} if spec else {}
    )


def provisioning(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if key.startswith(names.PROVISIONING_PREFIX)}


def new_block(name: str, pod: Pod, queue: str, rank: Rank, size: int, job: Workload | None) -> Manifest:
    """Return a block for `size` executors like this real pod. May raise InvalidJob.

    `job` is the Workload of the pod's job, if it has one. A block has no finalizer, since the admission
    policy keeps it from being deleted before its pods. It names no class, as Kueue would reset its priority.
    """
    if not pod.spec.containers:
        raise InvalidJob("Its requests cannot be read.", "Correct the executors' resources.")
    spec, group = pod.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True), Group.of(pod)
    metadata: Manifest = {
        "name": name,
        "namespace": group.namespace,
        "labels": {
            names.MANAGED_LABEL: "true",
            names.OWNER_LABEL: group.key,
            **names.FORMAT,
            **group.labels,
            **({names.SPARK_PROFILE_LABEL: pod.resource_profile} if pod.has_own_resource_profile else {}),
            **{key: value for key, value in rank.labels.items() if value},
        },
        "annotations": {
            **provisioning((job or pod).metadata.annotations),
            names.POD_ANNOTATION: pod.name,
            names.SHAPE_ANNOTATION: pod.shape,
        },
    }
    if job:
        # Kueue names a preemptor by this label, and would finish a Workload that has it and no owner.
        metadata["labels"][names.JOB_UID_LABEL] = job.job_uid
        owner = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind, "name": job.name}
        metadata["ownerReferences"] = [{**owner, "uid": job.metadata.uid}]
    pod_set = for_workload(PodSet(EXECUTOR_POD_SET, size, {"spec": spec}))
    return {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "metadata": metadata,
        "spec": {"queueName": queue, "priority": rank.priority, "podSets": block_pod_sets(pod_set, size)},
    }


def block_pod_sets(pod_set: WorkloadPodSet, size: int) -> list[Manifest]:
    """Return a block's pod sets. Kueue may grant fewer pods, so that no quota stays unused for its size."""
    return [pod_set.manifest | {"count": size, "minCount": 1}]
