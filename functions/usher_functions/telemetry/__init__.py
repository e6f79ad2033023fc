"""Starts metrics and traces if the environment asks for them. Only then is OpenTelemetry imported."""

import os
from collections.abc import Iterable, Mapping
from enum import StrEnum

from usher_core.model.resources import Resource
from usher_functions.logs import log
from usher_functions.telemetry.observer import Observer

_PROTOCOL = "http/protobuf"


class InvalidTelemetry(Exception):
    pass


class Signal(StrEnum):
    METRICS = "METRICS"
    TRACES = "TRACES"


def start(resources: Iterable[Resource]) -> Observer:
    """Return the observer that the environment asks for. `resources` are those that events can be about.

    A bad setting is only logged, since jobs matter more than telemetry.
    """
    try:
        if signals := wanted_signals(os.environ):
            from usher_functions.telemetry.otlp import start_exporting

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
    return {signal for signal in Signal if _is_wanted(signal, given)}


def _is_wanted(signal: Signal, given: Mapping[str, str]) -> bool:
    def variable(option: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_{signal}_{option}"
        return own if own in given else f"OTEL_EXPORTER_OTLP_{option}"

    endpoint, protocol, exporter = variable("ENDPOINT"), variable("PROTOCOL"), f"OTEL_{signal}_EXPORTER"
    chosen = given.get(exporter, "otlp" if endpoint in given else "none")
    if chosen == "none":
        return False
    if chosen != "otlp":
        raise InvalidTelemetry(f"{exporter} is {chosen!r}, which Usher lacks. Use otlp or none.")
    if given.get(protocol, _PROTOCOL) != _PROTOCOL:
        raise InvalidTelemetry(
            f"{protocol} is {given[protocol]!r}, which Usher lacks. "
            f"Use {_PROTOCOL} and the collector's HTTP port, usually 4318."
        )
    if endpoint in given and not given[endpoint].startswith(("http://", "https://")):
        # The endpoint is not quoted, since it may hold a password.
        raise InvalidTelemetry(f"{endpoint} is not a URL. Begin it with http:// or https://.")
    return True
