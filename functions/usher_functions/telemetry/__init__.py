"""Starts metrics and traces if the environment asks for them. Only then is OpenTelemetry imported."""

import os
from collections.abc import Iterable, Mapping
from enum import StrEnum

from usher_core.model.resources import Resource
from usher_functions.logs import log
from usher_functions.telemetry.observer import Observer

PROMETHEUS_HOST = "OTEL_EXPORTER_PROMETHEUS_HOST"
PROMETHEUS_PORT = 9464

_PROTOCOL = "http/protobuf"
_PROMETHEUS = "prometheus"


class InvalidTelemetry(Exception):
    pass


class Signal(StrEnum):
    METRICS = "METRICS"
    TRACES = "TRACES"
    SCRAPED_METRICS = "SCRAPED_METRICS"
    """The metrics, served for Prometheus to scrape. The other two are sent by OTLP."""


def start(resources: Iterable[Resource]) -> Observer:
    """Return the observer that the environment asks for. `resources` are those that events can be about.

    A bad setting is only logged, since jobs matter more than telemetry.
    """
    try:
        if signals := wanted_signals(os.environ):
            from usher_functions.telemetry.exporting import start_exporting

            return start_exporting(signals, resources)
    except InvalidTelemetry as fault:
        log.error("Telemetry is off. %s", fault)
    except Exception:
        # The SDK's errors share no narrower base.
        log.exception("Telemetry is off. OpenTelemetry refused its settings: check the OTEL_* variables.")
    return Observer()


def wanted_signals(environment: Mapping[str, str]) -> set[Signal]:
    """Return the signals that the `OTEL_*` variables ask for. The SDK reads the other variables itself."""
    given = {name: value.strip().lower() for name, value in environment.items() if value.strip()}
    if given.get("OTEL_SDK_DISABLED") == "true":
        return set()
    pushed = {signal for signal in (Signal.METRICS, Signal.TRACES) if _is_wanted(signal, given)}
    named = given.get("OTEL_METRICS_EXPORTER")
    is_scraped = _PROMETHEUS in _names(named) if named else PROMETHEUS_HOST in given
    return pushed | {Signal.SCRAPED_METRICS} if is_scraped else pushed


def _names(exporters: str) -> set[str]:
    return set(exporters.replace(",", " ").split())


def _is_wanted(signal: Signal, given: Mapping[str, str]) -> bool:
    def variable(option: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_{signal}_{option}"
        return own if own in given else f"OTEL_EXPORTER_OTLP_{option}"

    endpoint, protocol, exporter = variable("ENDPOINT"), variable("PROTOCOL"), f"OTEL_{signal}_EXPORTER"
    chosen = _names(given.get(exporter, "otlp" if endpoint in given else "none"))
    known = ["otlp", _PROMETHEUS, "none"] if signal is Signal.METRICS else ["otlp", "none"]
    if unknown := sorted(chosen.difference(known)):
        raise InvalidTelemetry(f"{exporter} has {unknown[0]!r}, which Usher lacks. Use {' or '.join(known)}.")
    if "otlp" not in chosen:
        return False
    if given.get(protocol, _PROTOCOL) != _PROTOCOL:
        raise InvalidTelemetry(
            f"{protocol} is {given[protocol]!r}, which Usher lacks. "
            f"Use {_PROTOCOL} and the collector's HTTP port, usually 4318."
        )
    if endpoint in given and not given[endpoint].startswith(("http://", "https://")):
        # The endpoint is not quoted, since it may hold a password.
        raise InvalidTelemetry(f"{endpoint} is not a URL. Begin it with http:// or https://.")
    return True
