"""Adds OIDC authentication to an installation, for a cluster where Knative's `authentication-oidc` is on."""

import hashlib
from collections.abc import Sequence

from usher_cli.installation.deployed import NAME, NAMESPACE, SERVICES
from usher_cli.installation.installed import RBAC
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.resources import Resource
from usher_functions.authentication import AUDIENCE, TOKEN_REVIEWS

_TRIGGER_SUFFIX = "-oidc-eventing.knative.dev-Trigger"
_LONGEST_NAME = 63


def authenticated(manifests: Sequence[Manifest]) -> list[Manifest]:
    """Return the manifests, changed so that the functions take only events with a Trigger's token."""
    senders = sorted(account_of(each["metadata"]["name"]) for each in manifests if each["kind"] == "Trigger")
    reviewer = bound_cluster_role(f"{NAME}-authentication", [TOKEN_REVIEWS], "create")
    return [*(_changed(each, senders) for each in manifests), *reviewer, _event_policy()]


def _changed(manifest: Manifest, senders: Sequence[str]) -> Manifest:
    if manifest["kind"] == "Trigger":
        return with_value(manifest, ("spec", "subscriber", "audience"), AUDIENCE)
    if (manifest["apiVersion"], manifest["kind"]) == (SERVICES.api_version, SERVICES.kind):
        (container,) = manifest["spec"]["template"]["spec"]["containers"]
        env = [*container["env"], {"name": "USHER_SENDERS", "value": ",".join(senders)}]
        return with_value(manifest, ("spec", "template", "spec", "containers"), [container | {"env": env}])
    return manifest


def account_of(trigger: str) -> str:
    """Return the name of the ServiceAccount that Knative makes for a Trigger. A long name ends in a hash."""
    name = trigger + _TRIGGER_SUFFIX
    if len(name) > _LONGEST_NAME:
        digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
        name = (trigger[: _LONGEST_NAME - len(digest)] + digest + _TRIGGER_SUFFIX)[:_LONGEST_NAME].rstrip("-")
    return name.lower()


def bound_cluster_role(name: str, resources: Sequence[Resource], *verbs: str) -> list[Manifest]:
    """Return a ClusterRole with those rights, and its binding to the functions' ServiceAccount."""
    rules = [{"apiGroups": [r.group], "resources": [r.plural], "verbs": list(verbs)} for r in resources]
    return [
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
        },
    ]


def _event_policy() -> Manifest:
    """Return the EventPolicy that lets Usher's namespace send to the Broker, whatever the cluster's default.

    A reply reaches the Broker under its Trigger's identity, so naming only the sources would end every sweep
    after its first request.
    """
    return {
        "apiVersion": "eventing.knative.dev/v1alpha1",
        "kind": "EventPolicy",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "spec": {
            "to": [{"ref": {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": NAME}}],
            "from": [{"sub": f"system:serviceaccount:{NAMESPACE}:*"}],
        },
    }
