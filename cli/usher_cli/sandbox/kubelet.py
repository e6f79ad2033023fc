"""The writes of a scheduler and a kubelet, for a sandbox that has neither."""

from usher_core.client.cluster import Cluster
from usher_core.model.resources import Ref


def bind(cluster: Cluster, pod: Ref, node: str) -> None:
    """Only a pod on a node has a grace period. Any other is gone as soon as it is deleted."""
    binding = {"metadata": {"name": pod.name}, "target": {"kind": "Node", "name": node}}
    cluster.request("POST", f"{_path(pod)}/binding", body=binding)


def remove(cluster: Cluster, pod: Ref) -> None:
    """Ends its grace period."""
    cluster.request("DELETE", _path(pod), body={"gracePeriodSeconds": 0})


def _path(pod: Ref) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
