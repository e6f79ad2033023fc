"""The CloudEvents that Knative's sources send, in their structured JSON form."""

import uuid
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from usher_core.model.manifest import Manifest
from usher_core.model.resources import Resource

Event: TypeAlias = dict[str, Any]
Verb: TypeAlias = Literal["add", "update", "delete"]

RESOURCE_PREFIX = "dev.knative.apiserver.resource."
REFERENCE_PREFIX = "dev.knative.apiserver.ref."
PING = "dev.knative.sources.ping"
# A watch reports a lost label as a deletion. `usher record` looks, and adds this attribute if it was one.
UNLABELLED = "usherunlabelled"


def change_event(source: str, verb: Verb, resource: Resource, manifest: Manifest) -> Event:
    """What an ApiServerSource in Resource mode sends."""
    name, namespace = manifest["metadata"]["name"], manifest["metadata"].get("namespace", "")
    return {
        **_envelope(RESOURCE_PREFIX + verb, source),
        "subject": f"/apis/{resource.api_version}/namespaces/{namespace}/{resource.plural}/{name}",
        "apiversion": resource.api_version,
        "kind": resource.kind,
        "namespace": namespace,
        "name": name,
        "datacontenttype": "application/json",
        # The items of a list of built-in objects carry no type of their own.
        "data": {"apiVersion": resource.api_version, "kind": resource.kind, **manifest},
    }


def ping_event() -> Event:
    return _envelope(PING, "/apis/v1/namespaces/usher-system/pingsources/usher")


def _envelope(event_type: str, source: str) -> Event:
    now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    return {"specversion": "1.0", "id": str(uuid.uuid4()), "type": event_type, "source": source, "time": now}
