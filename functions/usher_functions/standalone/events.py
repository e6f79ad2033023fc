"""Builds the CloudEvents that Knative's sources would send, and sends them to a function over HTTP."""

import json
import string
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeAlias
from urllib.parse import quote

import urllib3

from usher_core.model.manifest import Manifest
from usher_core.model.resources import Resource

Event: TypeAlias = dict[str, Any]
Verb: TypeAlias = Literal["add", "update", "delete"]

RESOURCE_PREFIX = "dev.knative.apiserver.resource."
REFERENCE_PREFIX = "dev.knative.apiserver.ref."
PING = "dev.knative.sources.ping"
# A watch reports a lost label as a deletion. `usher record` adds this attribute if the object still exists.
UNLABELLED = "usherunlabelled"


def change_event(source: str, verb: Verb, resource: Resource, manifest: Manifest) -> Event:
    """Return the event that an ApiServerSource in Resource mode sends for this change."""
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


NO_ANSWER = 0
# The read timeout is Knative Serving's default limit on a request.
_TIMEOUT = urllib3.Timeout(connect=5, read=300)
_SAFE_IN_HEADERS = "".join(set(string.punctuation) - set('"%'))


@dataclass(frozen=True, slots=True)
class Message:
    """An event as an HTTP request in binary mode, which is how Knative delivers it."""

    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, event: Event) -> Self:
        headers = {
            f"ce-{name}": quote(str(value), _SAFE_IN_HEADERS, errors="replace")
            for name, value in event.items()
            if name not in ("data", "data_base64", "datacontenttype")
        }
        if event.get("data") is None:
            return cls(headers, b"")
        body = json.dumps(event["data"], separators=(",", ":")).encode()
        return cls({**headers, "content-type": "application/json"}, body)

    def __str__(self) -> str:
        return f"{self.headers.get('ce-type')} {self.headers.get('ce-subject', '')}".strip()


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    reply: Message | None = None
    """An event that the function wants delivered next."""

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def worth_retrying(self) -> bool:
        """Whether Knative's Broker would retry after this answer."""
        return self.status in (NO_ANSWER, 404, 408, 409, 429) or self.status >= 500

    def __str__(self) -> str:
        return "no answer" if self.status == NO_ANSWER else f"HTTP {self.status}"


class Sink:
    """Sends messages to one function over kept-alive connections. Threads may share it."""

    def __init__(self, url: str, connections: int = 1) -> None:
        self._pool = urllib3.connection_from_url(url, maxsize=connections, timeout=_TIMEOUT, retries=False)

    def send(self, message: Message) -> Answer:
        try:
            response = self._pool.urlopen("POST", "/", message.body, message.headers, redirect=False)
        except urllib3.exceptions.HTTPError:
            return Answer(NO_ANSWER)
        if response.status != 200 or "ce-id" not in response.headers:
            return Answer(response.status)
        headers = {name.lower(): value for name, value in response.headers.items()}
        kept = {name: value for name, value in headers.items() if name.startswith(("ce-", "content-type"))}
        return Answer(response.status, Message(kept, response.data))

    def close(self) -> None:
        self._pool.close()
