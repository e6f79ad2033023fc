"""Telemetry under functions-framework, which imports the functions and then forks a worker."""

import json
import os
import signal
import socket
from contextlib import contextmanager

import urllib3

from tests.harness.collector import attributes
from tests.harness.usher import SERVICE_ACCOUNT, credentials, event_about, event_of_type
from usher_cli.sandbox.functions import run_functions
from usher_cli.sandbox.process import poll
from usher_functions.events import PING

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
AN_HOUR = "3600000"


@contextmanager
def serving(ns, **variables):
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    own = {
        "KUBECONFIG": str(credentials(ns.sandbox, SERVICE_ACCOUNT)),
        "USHER_NAMESPACES": ns.name,
    }
    with run_functions(inherited | own | variables) as functions:
        yield functions


def post(functions, event, **headers):
    # A connection that stayed open would always reach the same worker, and delay its exit.
    headers |= {"Content-Type": "application/cloudevents+json", "Connection": "close"}
    return urllib3.request("POST", functions.url, body=json.dumps(event), headers=headers, timeout=60).status


def scale_to_zero(functions):
    """The exit status, if it comes before gunicorn would kill its worker."""
    os.kill(functions.pid, signal.SIGTERM)
    poll(lambda: functions.server.process.poll() is not None, 25)
    return functions.server.process.poll()


def test_a_server_that_is_told_to_stop_sends_what_it_has(ns, collector):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20hunter2,malformed hunter2",
        "OTEL_METRIC_EXPORT_INTERVAL": AN_HOUR,
        "OTEL_BSP_SCHEDULE_DELAY": AN_HOUR,
    }
    with serving(ns, **variables) as functions:
        assert post(functions, event_about(ns.submit()), traceparent=f"00-{TRACE}-{PARENT}-01") == 204
        assert post(functions, event_of_type(PING)) == 204
        assert (collector.batches, collector.spans) == ([], [])
        assert "hunter2" not in "".join(functions.new_log_lines())
    [batch] = collector.batches
    assert attributes(batch.resource)["service.name"] == "usher"
    assert collector.authorizations == {"Bearer hunter2"}
    assert collector.totals("usher.events", "outcome") == {("done",): 2}
    assert collector.totals("usher.jobs", "state") == {("Pending",): 1}
    [event] = [span for span in collector.spans if span.parent_span_id.hex() == PARENT]
    requests = [span.name for span in collector.spans if span.parent_span_id == event.span_id]
    assert event.trace_id.hex() == TRACE
    assert "POST workloads.kueue.x-k8s.io" in requests


def test_workers_export_while_they_run_and_each_under_its_own_name(ns, collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_METRIC_EXPORT_INTERVAL": "50"}
    with serving(ns, **variables, OTEL_BSP_SCHEDULE_DELAY="50", WORKERS="2") as functions:

        def both_have_reported():
            post(functions, event_of_type("com.example.other"))
            return len(collector.points("usher.events")) == 2 and collector.spans

        assert poll(both_have_reported, 60)


def test_a_collector_that_hangs_holds_up_neither_events_nor_the_exit(ns, kueue):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": AN_HOUR,
            "OTEL_METRIC_EXPORT_INTERVAL": "1",
            "OTEL_BSP_MAX_QUEUE_SIZE": "2",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1",
        }
        silent.settimeout(60)
        with serving(ns, **variables) as functions:
            assert post(functions, event_about(ns.submit())) == 204
            with silent.accept()[0], silent.accept()[0]:
                kueue.admit()
                assert post(functions, event_about(ns.workload())) == 204
                assert ns.state() == "Running"
                assert scale_to_zero(functions) == 0


def test_when_it_is_off_nothing_of_it_is_imported(ns):
    with serving(ns, OTEL_SERVICE_NAME="usher", PYTHONPROFILEIMPORTTIME="1") as functions:
        assert post(functions, event_about(ns.submit())) == 204
        assert post(functions, event_of_type(PING)) == 204
        imported = [line.rpartition("|")[2].strip() for line in functions.new_log_lines() if "|" in line]
    assert "usher_core.client.cluster" in imported
    assert [name for name in imported if name.startswith(("opentelemetry", "google.protobuf"))] == []
