"""Which `OTEL_*` variables turn telemetry on."""

import pytest

from usher_functions import telemetry
from usher_functions.telemetry import Signal, wanted_signals
from usher_functions.telemetry.observer import Observer

URL = "http://127.0.0.1:4318"
ON = {"OTEL_EXPORTER_OTLP_ENDPOINT": URL}
PUSHED = {Signal.METRICS, Signal.TRACES}
SERVED = {"OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1"}

CASES = {
    "nothing is set": ({}, set()),
    "a name alone": ({"OTEL_SERVICE_NAME": "usher"}, set()),
    "an empty endpoint": ({"OTEL_EXPORTER_OTLP_ENDPOINT": " "}, set()),
    "an endpoint": (ON, PUSHED),
    "one signal's endpoint": ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": URL}, {Signal.TRACES}),
    "an exporter, at its default endpoint": ({"OTEL_METRICS_EXPORTER": "otlp"}, {Signal.METRICS}),
    "one signal is turned off": (ON | {"OTEL_TRACES_EXPORTER": "none"}, {Signal.METRICS}),
    "an address to serve at": (SERVED, {Signal.SCRAPED_METRICS}),
    "that and an endpoint": (SERVED | ON, set(Signal)),
    "that, turned off": (SERVED | {"OTEL_METRICS_EXPORTER": "none"}, set()),
    "two exporters": (
        {"OTEL_METRICS_EXPORTER": "otlp, prometheus"},
        {Signal.METRICS, Signal.SCRAPED_METRICS},
    ),
    "the SDK is turned off": (ON | {"OTEL_SDK_DISABLED": "TRUE"}, set()),
    "the protocol is named": (ON | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}, PUSHED),
    "another protocol, and nowhere to send": ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, set()),
}


@pytest.mark.parametrize(("environment", "want"), CASES.values(), ids=list(CASES))
def test_the_signals_that_are_sent(environment, want):
    assert wanted_signals(environment) == want


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "OTEL_EXPORTER_OTLP_PROTOCOL"),
        ("OTEL_METRICS_EXPORTER", "console", "OTEL_METRICS_EXPORTER"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "me:hunter2@127.0.0.1:4318", "OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "-1", "OTEL_*"),
    ],
)
def test_a_bad_setting_is_logged_and_stops_only_telemetry(monkeypatch, caplog, name, value, named):
    for variable in (ON | {name: value}).items():
        monkeypatch.setenv(*variable)
    assert type(telemetry.start([])) is Observer
    assert named in caplog.text
    assert "hunter2" not in caplog.text
