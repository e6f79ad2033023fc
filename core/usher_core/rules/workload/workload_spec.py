"""Builds the Workloads that a job and its extra executors should have."""

from collections.abc import Mapping

from usher_core.model import names
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.workload import Workload, owner_key
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Queueing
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
    return ({"metadata": {"annotations": annotations}} if annotations else {}) | (
        {"spec": spec} if spec else {}
    )


def provisioning(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if key.startswith(names.PROVISIONING_PREFIX)}


def new_extra(pod: Pod, queueing: Queueing) -> Manifest:
    """Return the Workload for an extra executor, sized from the real pod. May raise InvalidJob.

    It has no finalizer, whose removal would be a write for every executor. The admission policy keeps it from
    being deleted before its pod. It names no class either, since Kueue would reset its priority.
    """
    if not pod.spec.containers:
        raise InvalidJob("Its requests cannot be read.", "Correct the executors' resources.")
    spec = pod.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    owner = {"apiVersion": PODS.api_version, "kind": PODS.kind, "name": pod.name, "uid": pod.metadata.uid}
    return {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "metadata": {
            "name": pod.extra_name,
            "namespace": pod.metadata.namespace,
            "labels": {
                names.MANAGED_LABEL: "true",
                names.OWNER_LABEL: owner_key(pod.ref),
                **names.FORMAT,
                names.GUARANTEE_LABEL: queueing.guarantee_name,
                # Kueue names a preemptor by this label, in the message of each Workload that it evicts.
                names.JOB_UID_LABEL: queueing.job_uid,
                **({names.SPARK_PROFILE_LABEL: pod.resource_profile} if pod.has_own_resource_profile else {}),
                **{key: value for key, value in queueing.priority_labels.items() if value},
            },
            "annotations": {
                **provisioning(queueing.annotations),
                names.POD_ANNOTATION: pod.name,
            },
            "ownerReferences": [{**owner, "controller": True}],
        },
        "spec": {
            "queueName": queueing.queue,
            "priority": queueing.priority,
            "podSets": [for_workload(PodSet(EXECUTOR_POD_SET, 1, {"spec": spec})).manifest],
        },
    }
