"""Every span. They may name a job, but hold no spec, no URL and no error's text, which could quote one."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager

from opentelemetry import propagate
from opentelemetry.trace import SpanKind, StatusCode, Tracer, get_current_span

from usher_core.client.cluster import ApiRequest
from usher_core.model.resources import is_object_name
from usher_core.model.text import clean
from usher_functions.telemetry.observer import Handled

_MAX_ID = 100


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def handling(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        parent = propagate.extract({name.lower(): value for name, value in headers.items()})
        return self._tracer.start_as_current_span(
            "event", parent, SpanKind.SERVER, record_exception=False, set_status_on_exception=False
        )

    def requested(self, request: ApiRequest) -> None:
        span = self._tracer.start_span(
            f"{request.method} {request.resource}",
            kind=SpanKind.CLIENT,
            attributes={"http.request.method": request.method},
            start_time=time.time_ns() - int(request.seconds * 1e9),
        )
        if request.status:
            span.set_attribute("http.response.status_code", request.status)
        # Usher asks for objects that may not exist, and expects to lose races.
        if request.status is None or (request.status >= 400 and request.status not in (404, 409)):
            span.set_status(StatusCode.ERROR)
        span.end()

    def handled(self, kind: str, handled: Handled) -> None:
        span, event, sweep = get_current_span(), handled.event, handled.journal.sweep
        span.update_name(f"event {kind}")
        attributes = {
            "cloudevents.event_id": clean(event.id, _MAX_ID),
            "k8s.namespace.name": event.namespace if is_object_name(event.namespace) else "",
            "usher.object.name": event.name if is_object_name(event.name) else "",
            "usher.step": ",".join(dict.fromkeys(handled.journal.steps)),
            "usher.outcome": handled.outcome,
            "error.type": handled.error,
        }
        span.set_attributes({key: value for key, value in attributes.items() if value})
        if handled.error or (sweep and sweep.failed):
            span.set_status(StatusCode.ERROR)
