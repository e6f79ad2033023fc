"""What an installation gains where Knative's `authentication-oidc` is on."""

import hashlib
from collections.abc import Iterator, Sequence

from usher_cli.installation.deployed import NAME, NAMESPACE, SERVICES
from usher_cli.installation.installed import RBAC
from usher_core.model.manifest import Manifest, with_value
from usher_functions.authentication import AUDIENCE, TOKEN_REVIEWS

_REVIEWER = f"{NAME}-authentication"
_TRIGGER_SUFFIX = "-oidc-eventing.knative.dev-Trigger"
_LONGEST_NAME = 63


def authenticated(manifests: Sequence[Manifest]) -> list[Manifest]:
    """The Trigger sends a token, and the functions take events from it alone."""
    senders = sorted(account_of(each["metadata"]["name"]) for each in manifests if each["kind"] == "Trigger")
    return [*(_changed(each, senders) for each in manifests), *_right_to_review_tokens(), _event_policy()]


def _changed(manifest: Manifest, senders: Sequence[str]) -> Manifest:
    if manifest["kind"] == "Trigger":
        return with_value(manifest, ("spec", "subscriber", "audience"), AUDIENCE)
    if (manifest["apiVersion"], manifest["kind"]) == (SERVICES.api_version, SERVICES.kind):
        (container,) = manifest["spec"]["template"]["spec"]["containers"]
        env = [*container["env"], {"name": "USHER_SENDERS", "value": ",".join(senders)}]
        return with_value(manifest, ("spec", "template", "spec", "containers"), [container | {"env": env}])
    return manifest


def account_of(trigger: str) -> str:
    """The ServiceAccount that Knative makes for a Trigger. A name that would be too long ends in a hash."""
    name = trigger + _TRIGGER_SUFFIX
    if len(name) > _LONGEST_NAME:
        digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
        name = (trigger[: _LONGEST_NAME - len(digest)] + digest + _TRIGGER_SUFFIX)[:_LONGEST_NAME].rstrip("-")
    return name.lower()


def _right_to_review_tokens() -> Iterator[Manifest]:
    yield {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": _REVIEWER},
        "rules": [
            {"apiGroups": [TOKEN_REVIEWS.group], "resources": [TOKEN_REVIEWS.plural], "verbs": ["create"]}
        ],
    }
    yield {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": _REVIEWER},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": _REVIEWER},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
    }


def _event_policy() -> Manifest:
    """Who may send to the Broker, whatever the cluster's `default-authorization-mode`.

    A reply reaches the Broker under its Trigger's identity, so naming only the sources would end every
    sweep after its first request.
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
