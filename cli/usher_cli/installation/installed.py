"""Finds and removes the objects of an installation, whether `usher install` or kustomize made them."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from usher_cli.installation.deployed import (
    ADMISSION_BINDINGS,
    ADMISSION_POLICIES,
    INSTALLED_LABEL,
    KIND_LABEL,
    NAME,
    NAMESPACE,
    SERVICES,
)
from usher_cli.installation.pod_policies import BUILT_IN_SUFFIXES, POD_POLICIES, PRIORITIES_POLICY
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import DEPLOYMENTS, POLICIES, POLICY
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CONFIG_MAPS, CRDS, NAMESPACES, Ref, Resource
from usher_core.model.selector import ALL
from usher_core.model.text import clean
from usher_functions.source_tokens import API_SERVER_SOURCES, PING_SOURCES

MUTATING_VERSIONS = ("v1", "v1beta1", "v1alpha1")
RBAC = "rbac.authorization.k8s.io"

_OPERATORS = "(apache|kubeflow)-spark"
_CLUSTER_ROLES = f"usher(-sources|-view)?(-{_OPERATORS}|-fair-sharing|-spark-submit)?|usher-view-queues"
# An administrator binds the roles for viewing, under any name.
_CLUSTER_BINDINGS = f"usher(-sources)?(-{_OPERATORS}|-fair-sharing|-spark-submit)?"
_ROLES = "usher-(sweep|fair-sharing|sources-tokens)"
_KINDS = f"({'|'.join(BUILT_IN_SUFFIXES.values())})"
_POLICIES = (
    f"usher-((hold|required|charged)-{_KINDS}|required-pods|version-apache-spark|keep-kinds|channel|format)"
    f"|{'|'.join(POD_POLICIES)}|{PRIORITIES_POLICY}"
)
_MUTATING_POLICIES = (
    f"usher-(suspend-{_OPERATORS}|(default-queue|reapply)-{_KINDS}"
    "|kueue-claims-(pods|apps)|spark-pods(-default-queue)?)"
)
_EVENTS = f"kueue|pods|priority-classes|limit-ranges|runtime-classes|fair-sharing|{_OPERATORS}"


def _mutating(kind: str, plural: str) -> dict[Resource, str]:
    versions = (Resource(ADMISSION_POLICIES.group, each, kind, plural, False) for each in MUTATING_VERSIONS)
    return dict.fromkeys(versions, _MUTATING_POLICIES)


# The resources of an installation, in the order of writing: permissions, policies, the functions, then their
# events. Kustomize sets no label, so each has a pattern for the names that deploy/knative gives, or once
# gave.
_PARTS = {
    NAMESPACES: "",
    CRDS: re.escape(POLICIES.qualified_name),
    Resource("", "v1", "ServiceAccount", "serviceaccounts"): "usher(-sources)?",
    Resource(RBAC, "v1", "ClusterRole", "clusterroles", False): _CLUSTER_ROLES,
    Resource(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings", False): _CLUSTER_BINDINGS,
    Resource(RBAC, "v1", "Role", "roles"): _ROLES,
    Resource(RBAC, "v1", "RoleBinding", "rolebindings"): _ROLES,
    ADMISSION_POLICIES: _POLICIES,
    ADMISSION_BINDINGS: _POLICIES,
    **_mutating("MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
    **_mutating("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
    CONFIG_MAPS: "usher-(kinds|settings(-[a-z0-9]{10})?)",
    Resource("eventing.knative.dev", "v1alpha1", "EventPolicy", "eventpolicies"): "",
    SERVICES: "usher",
    DEPLOYMENTS: "",
    Resource("eventing.knative.dev", "v1", "Broker", "brokers"): "usher",
    Resource("eventing.knative.dev", "v1", "Trigger", "triggers"): f"usher|{_EVENTS}|sweep|continue",
    API_SERVER_SOURCES: _EVENTS,
    PING_SOURCES: "sweep",
}
_BY_TYPE = {(resource.api_version, resource.kind): resource for resource in _PARTS}

Installed = dict[Ref, Manifest]


def ref_of(manifest: Manifest) -> Ref:
    metadata = manifest["metadata"]
    resource = _BY_TYPE[manifest["apiVersion"], manifest["kind"]]
    return Ref(resource, metadata.get("namespace", ""), metadata["name"])


def in_writing_order(refs: Iterable[Ref]) -> list[Ref]:
    return sorted(refs, key=lambda ref: list(_PARTS).index(ref.resource))


def find_installed(cluster: Cluster) -> Installed:
    """Return the installation's objects, except the namespace, which the user's objects may share."""
    found: Installed = {}
    kinds_seen = {(NAMESPACES.group, NAMESPACES.kind)}
    for resource in _PARTS:
        # A list in the newest served version includes the objects of all versions.
        if (resource.group, resource.kind) not in kinds_seen:
            with suppress(NotFound):
                found |= dict(_ours(cluster, resource))
                kinds_seen.add((resource.group, resource.kind))
    return found


def namespace_of(installed: Installed) -> str:
    """Return the namespace of Usher's ServiceAccount, which an overlay may have moved."""
    binding = installed.get(Ref(_BY_TYPE[f"{RBAC}/v1", "ClusterRoleBinding"], "", NAME), {})
    ours = (each for each in binding.get("subjects", ()) if each["name"] == NAME)
    return next((each.get("namespace", NAMESPACE) for each in ours), NAMESPACE)


def helm_release_of(installed: Installed) -> str:
    """Return the Helm release that the functions belong to, if any, as the arguments `NAME -n NAMESPACE`."""
    for ref, manifest in installed.items():
        annotations = dig(manifest, "metadata", "annotations") or {}
        if ref.resource in (SERVICES, DEPLOYMENTS) and (name := annotations.get("meta.helm.sh/release-name")):
            return clean(f"{name} -n {annotations.get('meta.helm.sh/release-namespace')}")
    return ""


def remove(cluster: Cluster, refs: Iterable[Ref], report: Callable[[str], None]) -> None:
    """Delete the objects in reverse order of writing, so that events stop first and permissions go last."""
    for ref in reversed(in_writing_order(refs)):
        with suppress(NotFound):
            cluster.delete(ref, None)
            report(f"{ref} is deleted.")


def why_fair_sharing_must_stay(cluster: Cluster) -> str:
    try:
        cluster.get(POLICY)
    except NotFound:
        return ""
    return f"{POLICY} is in use. Delete it first, while Usher can still restore Kueue's configuration."


def _ours(cluster: Cluster, resource: Resource) -> Iterator[tuple[Ref, Manifest]]:
    # Fair sharing has a Role in Kueue's namespace.
    namespace = "" if resource.group == RBAC else NAMESPACE
    # Only Usher's own CRD is listed, since others can be megabytes each.
    fields = ALL.equals("metadata.name", POLICIES.qualified_name) if resource == CRDS else ALL
    for each in cluster.list(resource, namespace, fields=fields):
        if _is_ours(resource, each["metadata"]):
            manifest = {"apiVersion": resource.api_version, "kind": resource.kind, **each}
            yield ref_of(manifest), manifest


def _is_ours(resource: Resource, metadata: Manifest) -> bool:
    # Knative copies labels to the objects that it derives from ours.
    if any(owner.get("controller") for owner in metadata.get("ownerReferences", ())):
        return False
    labelled = {INSTALLED_LABEL, KIND_LABEL} & set(metadata.get("labels") or ())
    return bool(labelled or re.fullmatch(_PARTS[resource], metadata["name"]))
