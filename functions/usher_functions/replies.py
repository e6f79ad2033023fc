"""Turns the result of an event into the function's HTTP reply."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Self

from cloudevents.conversion import to_binary
from cloudevents.http import CloudEvent
from flask import Response

from usher_core.rules.steps import Done
from usher_core.sweep.scope import Scope, Tally
from usher_functions.events import CONTINUE
from usher_functions.source_tokens import ATTRIBUTE

_OUTCOMES = {
    HTTPStatus.NO_CONTENT: "done",
    HTTPStatus.OK: "continue",
    HTTPStatus.SERVICE_UNAVAILABLE: "retry",
    HTTPStatus.BAD_REQUEST: "rejected",
    HTTPStatus.UNAUTHORIZED: "unauthorized",
}


@dataclass(frozen=True)
class Reply:
    status: HTTPStatus = HTTPStatus.NO_CONTENT
    detail: str = ""
    rest: Scope | None = field(default=None, kw_only=True)
    """The part of a sweep that is left for the next request."""

    @classmethod
    def retry(cls, detail: str) -> Self:
        # A source that is wired straight to the function retries 503, but not 500.
        return cls(HTTPStatus.SERVICE_UNAVAILABLE, detail)

    @classmethod
    def to_reconcile(cls, done: Done) -> Self:
        detail = done.detail or (f"{done.report.state}: {done.report.message}" if done.report else "")
        return cls.retry(detail) if done.look_again else cls(detail=detail)

    @classmethod
    def worst_of(cls, replies: Iterable[Self]) -> Self:
        return max(replies, key=lambda reply: reply.status, default=cls())

    @classmethod
    def to_sweep(cls, tally: Tally) -> Self:
        detail = tally.detail or f"{tally.seen} seen, {tally.reconciled} reconciled, {tally.failed} failed"
        if tally.rest is not None:
            return cls(HTTPStatus.OK, detail, rest=tally.rest)
        if tally.unlisted:
            return cls.retry(f"{detail}; not listed: {'; '.join(tally.unlisted)}")
        return cls(detail=detail)

    @property
    def outcome(self) -> str:
        return _OUTCOMES[self.status]

    def response(self, token: str = "") -> Response:
        """Return the HTTP response. An event in it carries `token`, the token of the event being answered."""
        if self.rest is not None:
            attributes = {"type": CONTINUE, "source": "usher", "datacontenttype": "application/json"}
            attributes |= {ATTRIBUTE: token} if token else {}
            headers, body = to_binary(CloudEvent(attributes, self.rest.model_dump(by_alias=True)), json.dumps)
            return Response(body, self.status, headers)
        if self.status is HTTPStatus.UNAUTHORIZED:
            return Response("", self.status, {"WWW-Authenticate": "Bearer"}, mimetype="text/plain")
        # The Broker counts a 2xx whose body is not an event as a failure. Only a bad request is told why:
        # the other details are about objects that the caller may not be allowed to read.
        text = f"{self.detail}\n" if self.status is HTTPStatus.BAD_REQUEST else ""
        return Response(text, self.status, mimetype="text/plain")
