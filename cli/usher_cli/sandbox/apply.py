"""Applies any manifest, by strict server-side apply."""

from collections.abc import Iterable
from functools import partial
from urllib.parse import quote

from usher_cli.sandbox.process import SandboxError, poll
from usher_core.client.cluster import Cluster
from usher_core.model import errors
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CRDS, Ref

_OPTIONS = {"fieldManager": "usher-sandbox", "fieldValidation": "Strict", "force": "true"}
_SERVED_SECONDS = 60
_LONG_AGO = "2000-01-01T00:00:00Z"


def apply(cluster: Cluster, manifests: Iterable[Manifest]) -> None:
    """Apply the CRDs and wait until they are served, then apply the rest in the order given."""
    manifests = list(manifests)
    crds = [_apply_one(cluster, manifest) for manifest in manifests if manifest.get("kind") == CRDS.kind]
    for crd in crds:
        if not poll(partial(_is_served, cluster, crd), _SERVED_SECONDS):
            name = crd["metadata"]["name"]
            raise SandboxError(f"{CRDS.kind} {name} is not served. Check that no other CRD uses its names.")
        _skip_settling_time(cluster, crd)
    for manifest in manifests:
        if manifest.get("kind") != CRDS.kind:
            _apply_one(cluster, manifest)


def _apply_one(cluster: Cluster, manifest: Manifest) -> Manifest:
    api_version, kind, name = (
        manifest.get("apiVersion"),
        manifest.get("kind"),
        dig(manifest, "metadata", "name"),
    )
    if not (api_version and kind and name):
        raise errors.Refused(
            f"Cannot apply {name or kind or 'a manifest'}: give it apiVersion, kind and metadata.name."
        )
    resource = discover(cluster, api_version, kind)
    if resource is None:
        raise errors.NotFound(
            f"Cannot apply {kind} {name}: {api_version} has no such kind here. Load its CRD."
        )
    namespace = dig(manifest, "metadata", "namespace") or "default"
    scope = f"/namespaces/{quote(namespace, safe='')}" if resource["namespaced"] else ""
    path = f"{_root(api_version)}{scope}/{resource['name']}/{quote(name, safe='')}"
    try:
        return cluster.request("PATCH", path, _OPTIONS, manifest, content="application/apply-patch+yaml")
    except errors.ClusterError as fault:
        # The API server reports a field that the schema lacks as its own failure, with status 500.
        error = errors.Refused if "failed to create typed patch object" in str(fault) else type(fault)
        raise error(f"Cannot apply {kind} {name}: {fault}") from fault


def discover(cluster: Cluster, api_version: str, kind: str) -> Manifest | None:
    """Return a kind's discovery entry, whose `name` is its plural, or None if the kind is not served."""
    try:
        resources = cluster.request("GET", _root(api_version))["resources"]
    except errors.NotFound:
        return None
    return next((entry for entry in resources if entry["kind"] == kind and "/" not in entry["name"]), None)


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _is_served(cluster: Cluster, crd: Manifest) -> bool:
    spec = crd["spec"]
    served = (f"{spec['group']}/{version['name']}" for version in spec["versions"] if version["served"])
    found = (discover(cluster, api_version, spec["names"]["kind"]) for api_version in served)
    return all(dig(entry, "name") == spec["names"]["plural"] for entry in found)


def _skip_settling_time(cluster: Cluster, crd: Manifest) -> None:
    """Backdate the CRD's conditions, so that its objects can be created without delay.

    For five seconds after a CRD is established, each create stalls for two, to let other API servers catch
    up. There are no others here.
    """
    ref = Ref(CRDS, "", crd["metadata"]["name"])
    conditions = dig(cluster.get(ref), "status", "conditions") or []
    backdated = [{**condition, "lastTransitionTime": _LONG_AGO} for condition in conditions]
    cluster.patch(ref, {"status": {"conditions": backdated}}, version=None, subresource="status")
