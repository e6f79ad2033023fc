"""Lets an extra executor run on without its Workload. Usher would delete a pod that names a lost Workload."""

from contextlib import suppress

from usher_cli.inspection.spark_pods import CLIENT_MODE_EXECUTORS
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.selector import NOT_ENDED


def detach(cluster: Cluster, pod: Pod) -> None:
    """Remove the annotations that name the pod's own Workload. The UID protects a new pod of this name."""
    if pod.ungated_as_extra:
        removed = dict.fromkeys((names.WORKLOAD_ANNOTATION, names.WORKLOAD_UID_ANNOTATION))
        cluster.patch(pod.ref, {"metadata": {"uid": pod.metadata.uid, "annotations": removed}}, None)


def detach_survivors(cluster: Cluster) -> None:
    """Detach the executors in client mode whose Workloads the uninstall of an earlier release deleted."""
    for page in cluster.pages(PODS, selector=CLIENT_MODE_EXECUTORS, fields=NOT_ENDED, metadata_only=True):
        for pod in map(Pod.model_validate, page["items"] or ()):
            try:
                cluster.get(Ref(WORKLOADS, pod.ref.namespace, pod.extra_name))
            except NotFound:
                with suppress(NotFound):
                    detach(cluster, pod)
