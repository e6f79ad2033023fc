"""The way from an HTTP request to its reply: authenticate, parse, do the work, log."""

import logging
import time
from collections.abc import Collection, Sequence
from http import HTTPStatus

from flask import Request, Response

from usher_core.engine.journal import Journal
from usher_core.model.resources import Resource
from usher_functions import loop
from usher_functions.authentication import UnknownSender, authenticate
from usher_functions.context import Context
from usher_functions.events import CONTINUE, PING, BadEvent, Event, parse
from usher_functions.logs import describe, log
from usher_functions.replies import Reply
from usher_functions.source_tokens import HEADER
from usher_functions.subscriptions import resources_for
from usher_functions.telemetry.observer import Handled


def handle_any(context: Context, request: Request) -> Response:
    """Answer an event of any kind."""
    return handle(context, request, resources_for(context.kinds), types=(PING, CONTINUE))


def handle(
    context: Context, request: Request, resources: Sequence[Resource], types: Collection[str] = ()
) -> Response:
    """Answer an event that is about one of these resources, or that has one of these other types."""
    began, journal, event = time.perf_counter(), Journal(), Event("", "")
    level, error = logging.INFO, ""
    with context.observer.handling(dict(request.headers)):
        try:
            authenticate(context.cluster, context.settings, context.source_tokens, request)
            event = parse(request)
            if event.type not in types and not resources:
                raise BadEvent(
                    f"This function takes events of type {' and '.join(types)}. Check the Trigger."
                )
            subject = None if event.type in types else event.ref(*resources)
            reply = loop.work_on(context, event, subject, journal)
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
