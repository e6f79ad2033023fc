"""Tells whether the deployed Usher can still act. If it can, it stops every job whose Workload is deleted."""

from collections.abc import Iterable, Sequence

from usher_cli.installation.deployed import NAME, NAMESPACE, SERVICES, may, settings_of, why_not_rolled_out
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.errors import NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL


def is_authorized(cluster: Cluster, kinds: Sequence[Kind], namespaces: Iterable[str]) -> bool:
    """Return whether the functions may still write. Counting pods is no test: a Service scales to zero."""
    writes = [("create", WORKLOADS), *(("patch", kind.resource) for kind in kinds)]
    return any(may(cluster, NAMESPACE, *write, namespace=each) for each in namespaces for write in writes)


def ignores(cluster: Cluster, namespace: str) -> bool:
    """Return whether Usher has stopped managing the namespace.

    Its Service or Deployment must be rolled out, and neither that nor any live pod set to manage it.
    """
    try:
        deployment, service = (_get(cluster, each) for each in (DEPLOYMENTS, SERVICES))
        if (deployment and why_not_rolled_out(deployment)) or (service and not _is_rolled_out(service)):
            return False
        templates = [each["spec"]["template"] for each in (deployment, service) if each]
        pods = cluster.list(PODS, NAMESPACE, fields=ALL.equals("spec.serviceAccountName", NAME))
        live = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
        return bool(templates) and not any(
            settings_of(each["spec"]["containers"][0], NAMESPACE, cluster.get).manages(namespace)
            for each in (*templates, *live)
        )
    except NotFound:
        return False


def _get(cluster: Cluster, resource: Resource) -> Manifest | None:
    try:
        return cluster.get(Ref(resource, NAMESPACE, NAME))
    except NotFound:
        return None


def _is_rolled_out(service: Manifest) -> bool:
    status = service.get("status") or {}
    routed = {target.get("revisionName") for target in status.get("traffic", ()) if target.get("percent")}
    seen = status.get("observedGeneration") == service["metadata"]["generation"]
    return seen and routed == {status.get("latestCreatedRevisionName")}
