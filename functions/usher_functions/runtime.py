"""What every function shares: its context, and the way from an HTTP request to a reply and a log line."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Self, TypeAlias

from flask import Request, Response

from usher_core.client.cluster import Cluster
from usher_core.engine.cache import Memory
from usher_core.engine.journal import Journal
from usher_core.engine.reconcile import Reconciler
from usher_core.kinds import queued_kinds
from usher_core.model.kind import Kind
from usher_core.model.settings import Settings
from usher_functions.authentication import UnknownSender, authenticate
from usher_functions.backlog import Backlog
from usher_functions.events import BadEvent, Event, parse
from usher_functions.logs import describe, log
from usher_functions.replies import Reply
from usher_functions.source_tokens import HEADER, SourceTokens
from usher_functions.telemetry.observer import Handled, Observer
from usher_functions.turns import Turns


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    settings: Settings
    kinds: Sequence[Kind]
    turns: Turns = field(default_factory=Turns)
    backlog: Backlog = field(default_factory=Backlog)
    memory: Memory = field(default_factory=Memory)
    source_tokens: SourceTokens = field(default_factory=SourceTokens)
    observer: Observer = field(default_factory=Observer)

    @classmethod
    def from_environment(cls) -> Self:
        """Opens no connection, so it is safe before the server forks."""
        settings = Settings.from_environment(os.environ)
        return cls(Cluster.from_environment(settings.api_timeout_seconds), settings, queued_kinds())

    def reconciler(self, journal: Journal) -> Reconciler:
        return Reconciler(self.cluster, journal, self.memory)

    def observed_by(self, observer: Observer) -> Self:
        self.cluster.on_request = observer.requested
        return replace(self, observer=observer)


Handler: TypeAlias = Callable[[Context, Event, Journal], Reply]


def serve(context: Context, handler: Handler, request: Request) -> Response:
    with context.observer.handling(dict(request.headers)):
        return _answer(context, handler, request)


def _answer(context: Context, handler: Handler, request: Request) -> Response:
    error = ""
    began, journal, event, level = time.perf_counter(), Journal(), Event("", ""), logging.INFO
    try:
        authenticate(context.cluster, context.settings, context.source_tokens, request)
        event = parse(request)
        reply = handler(context, event, journal)
    except UnknownSender as unknown:
        reply, level = Reply(HTTPStatus.UNAUTHORIZED, str(unknown)), logging.WARNING
    except BadEvent as bad:
        reply, level = Reply(HTTPStatus.BAD_REQUEST, str(bad)), logging.WARNING
    except Exception as fault:
        reply, level, error = Reply.retry(describe(fault)), logging.ERROR, type(fault).__name__
    seconds = time.perf_counter() - began
    context.observer.handled(Handled(event, journal, reply.outcome, seconds, error))
    fields = {
        "event_id": event.id,
        "event_type": event.type,
        "object": event.subject,
        "step": ",".join(dict.fromkeys(journal.steps)) or "none",
        "outcome": reply.outcome,
        "duration_ms": round(seconds * 1000, 1),
    }
    log.log(level, "%s", reply.detail, extra={"fields": fields})
    return reply.response(request.headers.get(HEADER, ""))
