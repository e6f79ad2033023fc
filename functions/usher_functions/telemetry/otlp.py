"""Sets up the SDK, whose own threads export. An event only writes to memory."""

import atexit
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import AbstractContextManager
from threading import Thread

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Meter, NoOpMeter
from opentelemetry.sdk import resources as sdk_resources
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer, Tracer

from usher_core.client.cluster import ApiRequest
from usher_core.model.resources import Resource
from usher_functions.events import CONTINUE, PING, Event
from usher_functions.telemetry.metrics import Metrics
from usher_functions.telemetry.observer import Handled, Observer
from usher_functions.telemetry.signals import Signal
from usher_functions.telemetry.spans import Spans

FLUSH_SECONDS = 3

_NAME = "usher"


class _Exporting(Observer):
    def __init__(self, meter: Meter, tracer: Tracer, resources: Iterable[Resource]) -> None:
        self._metrics, self._spans, self._resources = Metrics(meter), Spans(tracer), tuple(resources)

    def handling(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        return self._spans.handling(headers)

    def requested(self, request: ApiRequest) -> None:
        self._metrics.requested(request)
        self._spans.requested(request)

    def handled(self, handled: Handled) -> None:
        kind = self._kind(handled.event)
        self._metrics.handled(kind, handled)
        self._spans.handled(kind, handled)

    def _kind(self, event: Event) -> str:
        """Never the event's own words, since any pod can send one."""
        known = (resource.qualified_name for resource in self._resources if event.is_about(resource))
        return {PING: "ping", CONTINUE: "continue"}.get(event.type) or next(known, "other")


def start_exporting(signals: Set[Signal], resources: Iterable[Resource]) -> Observer:
    """Safe before the server forks: the SDK gives each worker its own threads and `service.instance.id`."""
    # Its warning about a malformed OTEL_EXPORTER_OTLP_HEADERS would quote the token.
    logging.getLogger("opentelemetry.util.re").setLevel(logging.ERROR)
    identity = _identity()
    meter: Meter = NoOpMeter(_NAME)
    tracer: Tracer = NoOpTracer()
    shutdowns: list[Callable[[], object]] = []
    if Signal.METRICS in signals:
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        meters = MeterProvider([reader], identity, shutdown_on_exit=False)
        meter = meters.get_meter(_NAME)
        shutdowns.append(meters.shutdown)
    if Signal.TRACES in signals:
        tracers = TracerProvider(resource=identity, shutdown_on_exit=False)
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        tracer = tracers.get_tracer(_NAME)
        shutdowns.append(tracers.shutdown)
    atexit.register(_flush, shutdowns)
    return _Exporting(meter, tracer, resources)


def _identity() -> sdk_resources.Resource:
    named = sdk_resources.SERVICE_NAME in sdk_resources.OTELResourceDetector().detect().attributes
    return sdk_resources.Resource.create({} if named else {sdk_resources.SERVICE_NAME: _NAME})


def _flush(shutdowns: Iterable[Callable[[], object]]) -> None:
    """A pod that scales to zero has unsent data. The SDK's own exit would wait up to 30 s for each signal."""
    deadline = time.monotonic() + FLUSH_SECONDS
    threads = [Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
