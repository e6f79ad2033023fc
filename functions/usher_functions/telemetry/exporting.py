"""Records spans and sets up the OpenTelemetry SDK. The SDK's threads export, so no event waits for that."""

import atexit
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import AbstractContextManager
from threading import Thread

from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Meter, NoOpMeter
from opentelemetry.sdk import resources as sdk_resources
from opentelemetry.sdk.metrics import Counter, MeterProvider
from opentelemetry.sdk.metrics.export import CardinalityLimits, MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer, SpanKind, StatusCode, Tracer, get_current_span
from prometheus_client import start_http_server

from usher_core import __version__
from usher_core.client.cluster import ApiRequest
from usher_core.model.resources import Resource, is_object_name
from usher_core.model.text import clean
from usher_functions.events import CONTINUE, PING, Event
from usher_functions.logs import log
from usher_functions.telemetry import PROMETHEUS_HOST, PROMETHEUS_PORT, Signal
from usher_functions.telemetry.metrics import Metrics
from usher_functions.telemetry.observer import Handled, Observer

FLUSH_SECONDS = 3

_NAME = "usher"
_MAX_ID = 100
# The SDK would merge all series beyond 2,000, which the usage of 250 namespaces on two flavors has.
_LIMITS: CardinalityLimits = {Counter: 100_000}


class _Exporting(Observer):
    """Records the metrics and a span for each event and each API request.

    A span may name a job. It holds no spec, no URL and no error's text, which could quote a spec.
    """

    def __init__(self, metrics: Metrics, tracer: Tracer, resources: Iterable[Resource]) -> None:
        self._metrics, self._tracer, self._resources = metrics, tracer, tuple(resources)

    def handling(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        parent = propagate.extract({name.lower(): value for name, value in headers.items()})
        return self._tracer.start_as_current_span(
            "event", parent, SpanKind.SERVER, record_exception=False, set_status_on_exception=False
        )

    def requested(self, request: ApiRequest) -> None:
        self._metrics.requested(request)
        span = self._tracer.start_span(
            f"{request.method} {request.resource}",
            kind=SpanKind.CLIENT,
            attributes={"http.request.method": request.method},
            start_time=time.time_ns() - int(request.seconds * 1e9),
        )
        if request.status:
            span.set_attribute("http.response.status_code", request.status)
        # 404 and 409 are no errors: Usher asks for objects that may not exist, and expects to lose races.
        if request.status is None or (request.status >= 400 and request.status not in (404, 409)):
            span.set_status(StatusCode.ERROR)
        span.end()

    def handled(self, handled: Handled) -> None:
        kind = self._kind(handled.event)
        self._metrics.handled(kind, handled)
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

    def _kind(self, event: Event) -> str:
        """Return the event's kind from a fixed set, never its own text, since any pod can send an event."""
        known = (resource.qualified_name for resource in self._resources if event.is_about(resource))
        return {PING: "ping", CONTINUE: "continue"}.get(event.type) or next(known, "other")


def start_exporting(signals: Set[Signal], resources: Iterable[Resource]) -> Observer:
    """Start the exporters, and return the observer that feeds them.

    This is safe before the server forks: the SDK gives each worker its own threads and `service.instance.id`.
    """
    # The SDK's warning about a malformed OTEL_EXPORTER_OTLP_HEADERS would quote the token.
    logging.getLogger("opentelemetry.util.re").setLevel(logging.ERROR)
    identity = _identity()
    meter: Meter = NoOpMeter(_NAME)
    tracer: Tracer = NoOpTracer()
    shutdowns: list[Callable[[], object]] = []
    readers: list[MetricReader] = []
    if Signal.METRICS in signals:
        readers.append(PeriodicExportingMetricReader(OTLPMetricExporter(), cardinality_limits=_LIMITS))
    if is_scraped := Signal.SCRAPED_METRICS in signals:
        readers.append(_serve_in_worker())
    if readers:
        meters = MeterProvider(readers, identity, shutdown_on_exit=False)
        meter = meters.get_meter(_NAME)
        shutdowns.append(meters.shutdown)
    if Signal.TRACES in signals:
        tracers = TracerProvider(resource=identity, shutdown_on_exit=False)
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        tracer = tracers.get_tracer(_NAME)
        shutdowns.append(tracers.shutdown)
    atexit.register(_flush, shutdowns)
    return _Exporting(Metrics(meter, is_scraped=is_scraped), tracer, resources)


def _serve_in_worker() -> MetricReader:
    """Return a reader whose metrics are served at `/metrics`, by the worker that the server will fork."""
    host = os.environ.get(PROMETHEUS_HOST, "").strip() or "localhost"
    port = int(os.environ.get("OTEL_EXPORTER_PROMETHEUS_PORT", "").strip() or PROMETHEUS_PORT)

    def serve() -> None:
        try:
            start_http_server(port, host)
        except (OSError, OverflowError) as fault:
            log.error("Cannot serve metrics on %s, port %d: %s", host, port, fault)

    os.register_at_fork(after_in_child=serve)
    # Each process has series of its own, as with OTLP, so that the same queries work for both.
    return PrometheusMetricReader(
        scope_info_enabled=False,
        cardinality_limits=_LIMITS,
        resource_attribute_filter=lambda key: key == sdk_resources.SERVICE_INSTANCE_ID,
    )


def _identity() -> sdk_resources.Resource:
    named = sdk_resources.SERVICE_NAME in sdk_resources.OTELResourceDetector().detect().attributes
    name = {} if named else {sdk_resources.SERVICE_NAME: _NAME}
    return sdk_resources.Resource.create({**name, sdk_resources.SERVICE_VERSION: __version__})


def _flush(shutdowns: Iterable[Callable[[], object]]) -> None:
    """Send what is still unsent at exit, as when a pod scales to zero, for at most `FLUSH_SECONDS`.

    The SDK's own exit would wait up to 30 s for each signal.
    """
    deadline = time.monotonic() + FLUSH_SECONDS
    threads = [Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
