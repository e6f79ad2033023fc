"""The Workload that an extra executor should have."""

from usher_core.model import names
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.workload import owner_key
from usher_core.rules.guarantee import Queueing
from usher_core.rules.placement_record import EXECUTOR_POD_SET
from usher_core.rules.sizing.demand import for_workload
from usher_core.rules.workload.workload_spec import provisioning


def new_extra(pod: Pod, queueing: Queueing) -> Manifest:
    """Sized from the real pod. May raise InvalidJob.

    It has no finalizer, whose removal would be a write for every executor. The admission policy keeps it
    from being deleted before its pod. It names no class either, since Kueue would reset its priority.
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
                names.GUARANTEE_LABEL: queueing.guarantee,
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
