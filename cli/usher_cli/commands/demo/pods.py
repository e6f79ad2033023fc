"""The scripted writes that play Spark and the kubelet."""

from usher_cli.sandbox import kubelet
from usher_core.client.cluster import Cluster
from usher_core.kinds.apache.application import ApacheApplication
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, Ref

_KIND = ApacheApplication()


def create(cluster: Cluster, job: Manifest, role: str, suffix: str) -> Manifest:
    """From the template in the job's spec as it is now, and so with whatever the start put there."""
    template = next(pod_set.template for pod_set in _KIND.pod_sets(job) if pod_set.name == role)
    name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
    labels = {**(dig(template, "metadata", "labels") or {}), _KIND.pod_label: name, _KIND.role_label: role}
    metadata = {**template["metadata"], "name": f"{name}-{suffix}", "namespace": namespace, "labels": labels}
    containers = [{**container, "image": "spark"} for container in template["spec"]["containers"]]
    return cluster.create(
        PODS, {"metadata": metadata, "spec": {**template["spec"], "containers": containers}}
    )


def run(cluster: Cluster, pod: Ref) -> Manifest:
    kubelet.bind(cluster, pod, "demo")
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return cluster.patch(pod, {"status": status}, None, "status")
