"""What the API server says of a resource, which any user may ask."""

from usher_core.cluster import Cluster
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Resource


def is_served(cluster: Cluster, resource: Resource) -> bool:
    """RBAC answers before routing does, so a tenant gets a 403 even for a kind that is not installed."""
    return _entry(cluster, resource) is not None


def short_names(cluster: Cluster, resource: Resource) -> list[str]:
    try:
        return list((_entry(cluster, resource) or {}).get("shortNames", ()))
    except Forbidden:
        return []


def _entry(cluster: Cluster, resource: Resource) -> Manifest | None:
    if resource == PODS:
        return {"shortNames": ["po"]}
    try:
        served = cluster.request("GET", f"/apis/{resource.api_version}")["resources"]
    except NotFound:
        return None
    return next((each for each in served if each["name"] == resource.plural), None)
