"""Parses the CloudEvents that the functions accept, in binary or structured form."""

import re
from dataclasses import dataclass
from enum import StrEnum
from io import BytesIO
from typing import Any, TypeVar

from cloudevents.exceptions import GenericException
from cloudevents.http import from_http
from flask import Request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from usher_core.model.decoding import down_to, is_modest
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref, Resource, is_object_name
from usher_core.model.view import View

PING = "dev.knative.sources.ping"
CONTINUE = "dev.kueue-usher.continue"
# The API server stores objects of up to 1.5 MiB, and JSON escapes can more than double that.
MAX_BYTES = 4 * 2**20

_MAX_DRAINED_BYTES = 8 * MAX_BYTES
_CHANGE = re.compile(r"dev\.knative\.apiserver\.(?P<mode>ref|resource)\.(?P<action>add|update|delete)")

V = TypeVar("V", bound=View)


class BadEvent(Exception):
    """The request is not an event that the function handles, and no redelivery could change that."""


class Change(StrEnum):
    ADD = "add"
    UPDATE = "update"
    DELETE = "delete"
    """The object was deleted, or has merely stopped matching the source's selector."""


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    data: Any = None

    @property
    def subject(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}".strip()

    @property
    def change(self) -> Change:
        """What happened to the object. Only the event of an ApiServerSource has a change."""
        return Change(self.type.rpartition(".")[2])

    @property
    def manifest(self) -> Manifest | None:
        """The object as it was when the event was sent, if the event carries it."""
        named = dig(self.data, "metadata", "name") == self.name
        here = (dig(self.data, "metadata", "namespace") or "") == self.namespace
        return self.data if named and here else None

    def is_about(self, resource: Resource) -> bool:
        about = (self.api_version, self.kind) == (resource.api_version, resource.kind)
        return about and _CHANGE.fullmatch(self.type) is not None

    def ref(self, *resources: Resource) -> Ref:
        """Return the object that changed. Raise BadEvent unless it is of one of these resources."""
        resource = next(filter(self.is_about, resources), None)
        if resource is None:
            handled = ", ".join(f"{r.kind} ({r.api_version})" for r in resources)
            raise BadEvent(f"This function takes ApiServerSource events about {handled}. Check the Trigger.")
        if not is_object_name(self.name) or (resource.namespaced and not is_object_name(self.namespace)):
            raise BadEvent(f"The attributes `name` and `namespace` do not identify a {resource.kind}.")
        if self.data is not None and not isinstance(self.data, dict):
            raise BadEvent("The data is not a JSON object. Send the object, or a reference to it.")
        return Ref(resource, self.namespace if resource.namespaced else "", self.name)


def parsed(payload: Manifest | None, view: type[V]) -> V | None:
    """Return the payload as that view, or None if it is malformed: no API server has validated it."""
    try:
        return view.model_validate(payload)
    except ValidationError:
        return None


def parse(request: Request) -> Event:
    body = _body(request)
    if request.method != "POST":
        raise BadEvent("POST a CloudEvent.")
    try:
        # A payload is only a hint, so one that is too deep or too large to decode is left to a live read.
        event = from_http(dict(request.headers), body if is_modest(body) else down_to(body, 1))
    except (GenericException, ValueError, TypeError, AttributeError, RecursionError):
        # The library's own message would quote the body, which may hold secrets.
        raise BadEvent("This is not a CloudEvent. Give specversion, id, source and type.") from None
    attributes = (event.get(name) or "" for name in ("id", "type", "apiversion", "kind", "namespace", "name"))
    id_, type_, api_version, kind, namespace, name = map(str, attributes)
    return Event(id_, type_, api_version, kind, namespace, name, event.data)


def _body(request: Request) -> bytes:
    stream, body, length = request.stream, bytearray(), 0
    # After the reply, functions-framework would read whatever is left into memory.
    request.stream = BytesIO()
    try:
        # Some excess is read and dropped, since a sender that is cut off sees no status, and retries.
        if (request.content_length or 0) <= _MAX_DRAINED_BYTES:
            while length <= _MAX_DRAINED_BYTES and (chunk := stream.read(2**16)):
                body += chunk if length <= MAX_BYTES else b""
                length += len(chunk)
    except (HTTPException, OSError):
        raise BadEvent("The body is cut short.") from None
    if max(length, request.content_length or 0) > MAX_BYTES:
        raise BadEvent(f"The body is over the limit of {MAX_BYTES} bytes.")
    return bytes(body)
