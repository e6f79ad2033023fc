"""Makes the writes of a scheduler and a kubelet, which a sandbox does not run."""

from usher_core.client.cluster import Cluster
from usher_core.model.resources import Ref


def bind(cluster: Cluster, pod: Ref, node: str, uid: str = "") -> None:
    """Bind the pod to a node, as the scheduler does. With `uid`, a later pod of that name is left alone.

    Only a bound pod has a grace period. Any other is gone as soon as it is deleted.
    """
    binding = {"metadata": {"name": pod.name, "uid": uid}, "target": {"kind": "Node", "name": node}}
    cluster.request("POST", f"{_path(pod)}/binding", body=binding)


def remove(cluster: Cluster, pod: Ref, uid: str = "") -> None:
    """Delete the pod with no grace period, as the kubelet does once its containers have stopped."""
    preconditions = {"uid": uid} if uid else {}
    cluster.request("DELETE", _path(pod), body={"gracePeriodSeconds": 0, "preconditions": preconditions})


def _path(pod: Ref) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
