"""Builds the manifests that make the API server call a controller-runtime program's webhooks on loopback.

The program adds its own certificate authority to each configuration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import Manifest
from usher_core.model.resources import Resource


@dataclass(frozen=True)
class WebhookServer:
    namespace: str
    service: str
    port: int

    def manifests(self) -> Iterator[Manifest]:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}
        # The certificate names this Service and no address, so a webhook with a URL would not verify.
        yield {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": self.namespace, "name": self.service},
            "spec": {"type": "ExternalName", "externalName": LOOPBACK},
        }

    def client(self, path: str) -> Manifest:
        return {
            "service": {"namespace": self.namespace, "name": self.service, "path": path, "port": self.port}
        }

    def webhook(
        self, verb: str, resource: Resource, *, on_update: bool, subresources: Sequence[str] = ()
    ) -> Manifest:
        """Return one webhook of a configuration. `verb` is `mutate` or `validate`."""
        rule = {
            "apiGroups": [resource.group],
            "apiVersions": [resource.version],
            "resources": [resource.plural, *(f"{resource.plural}/{name}" for name in subresources)],
            "operations": ["CREATE", *(["UPDATE"] if on_update else [])],
        }
        path = f"/{verb}-{resource.group.replace('.', '-')}-{resource.version}-{resource.kind.lower()}"
        return {
            "name": f"{verb}.{resource.qualified_name}.sandbox",
            "clientConfig": self.client(path),
            "rules": [rule],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        }


def configuration(type_: str, name: str, webhooks: Sequence[Manifest]) -> Manifest:
    """Return a webhook configuration. `type_` is `Mutating` or `Validating`."""
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{type_}WebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": list(webhooks),
    }
