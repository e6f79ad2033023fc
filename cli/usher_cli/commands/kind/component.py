"""The objects that a kind of job needs in a cluster, whether it is built in or described."""

from collections.abc import Iterable, Mapping, Sequence

from usher_cli.commands.kind.mutations import default_queue, reapply, suspend_on_create
from usher_cli.commands.kind.policy import shipped, validating_policies
from usher_cli.installation.deployed import KIND_LABEL, KINDS, NAME, NAMESPACE
from usher_cli.installation.installed import RBAC
from usher_cli.installation.pod_policies import policy_suffix
from usher_cli.installation.references import watched_as
from usher_core.kinds import BUILT_IN
from usher_core.kinds.described import DescribedKind
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import Resource

_COMPONENTS = {"spark.apache.org": "apache-spark", "sparkoperator.k8s.io": "kubeflow-spark"}
"""The name of each built-in operator's component, by its API group."""
_SOURCES = f"{NAME}-sources"
_SKIP_PERMISSIONS_CHECK = "features.knative.dev/apiserversource-skip-permissions-check"


def manifests(texts: Mapping[DescribedKind, str], mutating_version: str | None) -> list[Manifest]:
    """Return all objects that the described kinds need. `texts` has the YAML of each kind's description."""
    data = {f"{kind.resource.qualified_name}.yaml": text for kind, text in texts.items()}
    config_map = _object("v1", "ConfigMap", KINDS, NAMESPACE, data=data)
    components = (each for kind in texts for each in _component(kind, mutating_version))
    return [*shipped("keep-kinds.yaml"), config_map, *components]


def built_in_components(kinds: Iterable[Kind] = BUILT_IN) -> dict[str, list[Kind]]:
    """Return the built-in kinds among `kinds`, grouped by the name of their operator's component."""
    built_in = {kind.resource for kind in BUILT_IN}
    grouped: dict[str, list[Kind]] = {}
    for kind in kinds:
        if kind.resource in built_in:
            grouped.setdefault(_COMPONENTS[kind.resource.group], []).append(kind)
    return grouped


def parts(name: str, kinds: Sequence[Kind]) -> dict[str, list[Manifest]]:
    """Return the RBAC, source and validating policies of one component, by file name."""
    resources = [kind.resource for kind in kinds]
    return {
        "rbac.yaml": _rbac(name, resources),
        "events.yaml": [source(name, resources)],
        "policy.yaml": validating_policies(kinds),
    }


def mutating_parts(name: str, kinds: Sequence[Kind], version: str) -> dict[str, list[Manifest]]:
    """Return the mutating policies of one component, by their folder in deploy/knative/components."""
    reapplying = (each for kind in kinds for each in reapply(kind, version))
    return {
        "suspend-on-create": [*suspend_on_create(name, kinds, version), *reapplying],
        "default-queue": [each for kind in kinds for each in default_queue(kind, version)],
    }


def _component(kind: DescribedKind, mutating_version: str | None) -> list[Manifest]:
    name = policy_suffix(kind.resource)
    found = parts(name, [kind]) | (mutating_parts(name, [kind], mutating_version) if mutating_version else {})
    label = ("metadata", "labels", KIND_LABEL)
    return [with_value(each, label, name) for part in found.values() for each in part]


def _rbac(name: str, resources: Sequence[Resource]) -> list[Manifest]:
    def rule(*verbs: str, of: str = "") -> Manifest:
        plurals = [resource.plural + of for resource in resources]
        return {"apiGroups": [resources[0].group], "resources": plurals, "verbs": list(verbs)}

    finalizers = rule("update", of="/finalizers")
    # The policies on pods take this permission as the sign that a kind is installed. They guess the resource
    # by adding an s to an owner's kind.
    guessed = (f"{resource.kind.lower()}s/finalizers" for resource in resources)
    finalizers["resources"] = list(dict.fromkeys([*finalizers["resources"], *guessed]))
    reading = rule("get", "list", "watch")
    for_tenants = _object(f"{RBAC}/v1", "ClusterRole", f"{NAME}-view-{name}", rules=[reading])
    return [
        # Usher may not write a job's status, which belongs to the operator. A Workload's owner reference sets
        # blockOwnerDeletion, which OwnerReferencesPermissionEnforcement, as on OpenShift, allows only with
        # the second rule.
        *_grant(NAME, name, [rule("get", "list", "patch"), finalizers]),
        *_grant(_SOURCES, name, [reading]),
        with_value(for_tenants, ("metadata", "labels", f"{RBAC}/aggregate-to-view"), "true"),
    ]


def _grant(account: str, suffix: str, rules: list[Manifest]) -> list[Manifest]:
    name = f"{account}-{suffix}"
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}
    return [
        _object(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
        _object(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[subject]),
    ]


def source(name: str, resources: Sequence[Resource]) -> Manifest:
    """Return one component's own ApiServerSource, since one absent CRD stops all of a source's watches."""
    queued = {"matchExpressions": [{"key": QUEUE_LABEL, "operator": "Exists"}]}
    spec = {
        "serviceAccountName": _SOURCES,
        "mode": "Resource",
        "namespaceSelector": {},
        "resources": [
            {"apiVersion": each.api_version, "kind": watched_as(each) or each.kind, "selector": queued}
            for each in resources
        ],
        "sink": {"ref": {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": NAME}},
    }
    manifest = _object("sources.knative.dev/v1", "ApiServerSource", name, NAMESPACE, spec=spec)
    return with_value(manifest, ("metadata", "annotations", _SKIP_PERMISSIONS_CHECK), "true")


def _object(api_version: str, kind: str, name: str, namespace: str = "", /, **body: object) -> Manifest:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
