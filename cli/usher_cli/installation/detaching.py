"""Lets an extra executor run on without its block. Usher would delete a pod that names a lost block."""

from contextlib import suppress
from functools import cache

from usher_cli.inspection.spark_pods import CLIENT_MODE_EXECUTORS
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.selector import NOT_ENDED
from usher_core.rules.records.block import Block


def _detach(cluster: Cluster, pod: Pod) -> None:
    """Remove the annotations that name the pod's block. The UID protects a new pod of this name."""
    removed = dict.fromkeys((names.WORKLOAD_ANNOTATION, names.WORKLOAD_UID_ANNOTATION))
    cluster.patch(pod.ref, {"metadata": {"uid": pod.metadata.uid, "annotations": removed}}, None)


def detach_holders(cluster: Cluster, block: Block) -> None:
    """Detach every pod that has a slot in the block. A pod of such a name may since be another block's."""
    for name in sorted(filter(None, {*block.slots.holders, block.first_pod})):
        with suppress(NotFound):
            pod = Pod.model_validate(cluster.get(Ref(PODS, block.group.namespace, name)))
            if pod.block_name == block.workload.name:
                _detach(cluster, pod)


def detach_survivors(cluster: Cluster) -> None:
    """Detach the executors in client mode whose Workloads the uninstall of an earlier release deleted."""

    @cache
    def is_gone(block: Ref) -> bool:
        with suppress(NotFound):
            cluster.get(block)
            return False
        return True

    for page in cluster.pages(PODS, selector=CLIENT_MODE_EXECUTORS, fields=NOT_ENDED, metadata_only=True):
        for pod in map(Pod.model_validate, page["items"] or ()):
            if pod.block_name and is_gone(Ref(WORKLOADS, pod.ref.namespace, pod.block_name)):
                with suppress(NotFound):
                    _detach(cluster, pod)
