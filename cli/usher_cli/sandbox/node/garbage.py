"""Deletes what has lost all its owners, in a sandbox that runs no kube-controller-manager.

Spark counts on it: a driver owns its executors, its ConfigMaps and its Service. An object that
still has an owner only loses its references to those that are gone.
"""

from contextlib import suppress
from functools import cache
from itertools import compress

from usher_cli.sandbox.apply import discover
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, NotFound
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref, Resource

_COLLECTED = (PODS, CONFIG_MAPS, Resource("", "v1", "Service", "services"), WORKLOADS)


def collect(cluster: Cluster) -> None:
    @cache
    def exists(namespace: str, api_version: str, kind: str, name: str, uid: str) -> bool | None:
        """Whether this owner exists, or None if its kind is not served."""
        served = discover(cluster, api_version, kind)
        if served is None:
            return None
        group, _, version = api_version.rpartition("/")
        resource = Resource(group, version, kind, served["name"], served["namespaced"])
        try:
            return bool(cluster.get(Ref(resource, namespace, name))["metadata"]["uid"] == uid)
        except NotFound:
            return False

    listed = [(resource, each["metadata"]) for resource in _COLLECTED for each in cluster.list(resource)]
    # This spares a read for each extra executor, which owns a Workload.
    present = {metadata["uid"] for _, metadata in listed}
    for resource, metadata in listed:
        namespace, owners = metadata["namespace"], metadata.get("ownerReferences")
        if not owners or "deletionTimestamp" in metadata:
            continue
        found = [
            o["uid"] in present or exists(namespace, o["apiVersion"], o["kind"], o["name"], o["uid"])
            for o in owners
        ]
        if None in found or all(found):
            continue
        ref, version = Ref(resource, namespace, metadata["name"]), metadata["resourceVersion"]
        # A refused write is tried again at the next collection, and must not hold up the other objects.
        with suppress(ClusterError):
            if remaining := list(compress(owners, found)):
                cluster.patch(ref, {"metadata": {"ownerReferences": remaining}}, version)
            else:
                cluster.delete(ref, version)
