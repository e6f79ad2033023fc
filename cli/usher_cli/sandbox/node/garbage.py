"""Deletes what has lost all its owners, which in a cluster is the work of kube-controller-manager.

Spark counts on it: a driver owns its executors, its ConfigMaps and its Service.
"""

from contextlib import suppress
from functools import cache

from usher_cli.sandbox.apply import discover
from usher_core.cluster import Cluster
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref, Resource

_COLLECTED = (PODS, CONFIG_MAPS, Resource("", "v1", "Service", "services"), WORKLOADS)


def collect(cluster: Cluster) -> None:
    @cache
    def is_gone(namespace: str, api_version: str, kind: str, name: str, uid: str) -> bool:
        served = discover(cluster, api_version, kind)
        if served is None:
            return False
        group, _, version = api_version.rpartition("/")
        resource = Resource(group, version, kind, served["name"], served["namespaced"])
        try:
            return bool(cluster.get(Ref(resource, namespace, name))["metadata"]["uid"] != uid)
        except NotFound:
            return True

    listed = [(resource, each["metadata"]) for resource in _COLLECTED for each in cluster.list(resource)]
    # This spares a read for each extra executor, which owns a Workload.
    present = {metadata["uid"] for _, metadata in listed}
    for resource, metadata in listed:
        namespace, owners = metadata["namespace"], metadata.get("ownerReferences")
        if not owners or "deletionTimestamp" in metadata or any(o["uid"] in present for o in owners):
            continue
        if all(is_gone(namespace, o["apiVersion"], o["kind"], o["name"], o["uid"]) for o in owners):
            with suppress(Conflict, NotFound):
                cluster.delete(Ref(resource, namespace, metadata["name"]), metadata["resourceVersion"])
