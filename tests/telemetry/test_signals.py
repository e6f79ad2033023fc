"""What the metrics and spans say. The replicas run in this process, and export to a receiver on loopback."""

import atexit
import json
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.harness.collector import attributes, points_of
from tests.harness.usher import Usher, event_of_type
from tests.harness.wire import TappedCluster, answer, time_out
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import ApiRequest
from usher_core.model import names
from usher_functions import telemetry
from usher_functions.events import CONTINUE, PING
from usher_functions.subscriptions import resources_for

APPLICATIONS, WORKLOADS = "sparkapplications.spark.apache.org", "workloads.kueue.x-k8s.io"


@pytest.fixture
def replica(ns, collector, monkeypatch):
    """Each lives for a `with` block, and then exits as a pod would."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setattr("usher_functions.telemetry.exporting.FLUSH_SECONDS", 60)

    @contextmanager
    def replica(name="only", **options):
        usher = Usher.of(ns, cluster_class=TappedCluster, **options)
        with ExitStack() as at_exit:
            with monkeypatch.context() as patch:
                patch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.instance.id={name}")
                patch.setattr(atexit, "register", at_exit.callback)
                usher.context = usher.context.observed_by(telemetry.start(resources_for([ns.kind])))
            yield usher

    return replica


def failing(usher, request, fault=None):
    usher.cluster.tap = lambda call, send: (fault or answer(500))(send) if str(call) == request else send()


def continuation(reply):
    return event_of_type(CONTINUE) | {"data": json.loads(reply.data)}


def test_events_are_counted_by_outcome(ns, collector, replica):
    with replica() as usher:
        usher.notify(ns.submit("a"))
        usher.deliver(event_of_type("com.example.other"))
        failing(usher, "POST workloads", time_out)
        usher.notify(ns.submit("b"))
    assert collector.totals("usher.events", "kind", "outcome", "error") == {
        (APPLICATIONS, "done", ""): 1,
        ("other", "rejected", ""): 1,
        (APPLICATIONS, "retry", "TimedOut"): 1,
    }
    [reconciles] = collector.points("usher.reconcile.duration")
    assert (reconciles.count, reconciles.min > 0) == (2, True)
    assert collector.totals("usher.api.requests", "method", "code")["POST", "none"] == 1
    failed = [span.name for span in collector.spans if span.status.code == Status.STATUS_CODE_ERROR]
    assert failed == [f"POST {WORKLOADS}", f"event {APPLICATIONS}"]


def test_api_requests_agree_with_the_audit_log(ns, collector, replica):
    job = ns.submit()
    with replica() as usher:
        audited = usher.requests_during(lambda: (usher.notify(job), usher.sweep()))
    counted = collector.totals("usher.api.requests", "resource")
    by_plural = Counter({resource.partition(".")[0]: count for (resource,), count in counted.items()})
    assert by_plural == Counter(request.split()[1] for request in audited)
    assert len(collector.spans) == len(audited) + 2


@pytest.mark.parametrize(
    ("path", "resource"),
    [
        ("/api/v1/namespaces/team/pods/secret", "pods"),
        ("/api/v1/namespaces/secret", "namespaces"),
        ("/apis/node.k8s.io/v1/runtimeclasses/secret", "runtimeclasses.node.k8s.io"),
        ("/apis/kueue.x-k8s.io/v1beta2/workloads", WORKLOADS),
        ("/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads/secret/status", f"{WORKLOADS}/status"),
        ("/openid/v1/jwks", "other"),
    ],
)
def test_a_requests_resource_names_no_object(path, resource):
    assert ApiRequest("GET", path, 200, 0).resource == resource


def test_a_start_is_timed_from_its_admission_and_a_resumption_is_not(ns, kueue, steps, collector, replica):
    steps.queued()
    kueue.admit(ago=1000)
    with replica() as usher:
        usher.notify(ns.workload())
        usher.notify(ns.set_suspend(True))
    assert not ns.suspended()
    [delay] = collector.points("usher.job.start.delay")
    assert (delay.count, 1000 <= delay.sum < 2000) == (1, True)


def test_jobs_are_counted_once_across_requests_replicas_and_redeliveries(ns, steps, collector, replica):
    steps.running("a")
    steps.queued("b")
    ns.submit("c")
    ns.submit("d", priority="absent")
    steps.queued("e")
    ns.label(names.QUEUE_LABEL, None, "e")
    steps.queued("f")
    ns.delete("f")
    with replica("first", work_seconds=0) as first, replica("second", work_seconds=0) as second:
        rest = continuation(first.post(event_of_type(PING)))
        assert [usher.post(rest).status_code for usher in (second, first)] == [200, 200]
        assert (second.deliver(rest), first.deliver(rest)) == (204, 204)
    assert collector.totals("usher.jobs", "state", "reason") == {
        ("Running", ""): 1,
        ("Pending", ""): 2,
        ("Waiting", "WorkloadPriorityClassNotFound"): 1,
    }
    assert collector.totals("usher.sweeps", "outcome") == {("sound",): 1}


def test_a_count_is_sent_once_and_zeroes_what_the_last_one_had(ns, collector, replica, monkeypatch):
    def counts():
        return [points for batch in collector.batches if (points := points_of(batch, "usher.jobs"))]

    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "20")
    ns.submit(priority="absent")
    with replica() as usher:
        usher.sweep()
        assert poll(counts, 60)
        ns.delete()
        usher.sweep()
    assert [sum(point.as_int for point in points) for points in counts()] == [1, 0]
    assert collector.totals("usher.jobs", "state") == {}


@pytest.mark.parametrize("state", ["Running", "Finished", "Forged"])
def test_forged_marks_are_not_counted_even_if_they_cannot_be_corrected(ns, steps, collector, replica, state):
    for name, reason in (("a", "Forged"), ("b", "ForeignWorkload")):
        steps.queued(name)
        ns.label(names.STATE_LABEL, state, name)
        ns.annotate(names.REASONS_ANNOTATION, json.dumps([{"reason": reason, "cause": "x"}]), name)
    with replica() as usher:
        failing(usher, "PATCH sparkapplications", answer(422))
        usher.sweep()
    assert collector.totals("usher.jobs", "state", "reason") == {("Pending", ""): 2}
    assert "Forged" not in str(collector.exports)


@pytest.mark.parametrize(
    ("request_", "counted"),
    [("POST workloads", {("Unknown",): 1}), ("GET sparkapplications", {}), ("GET workloads", {})],
)
def test_a_sweep_that_fails_says_so(ns, collector, replica, request_, counted):
    ns.submit()
    with replica() as usher:
        failing(usher, request_)
        usher.sweep()
    assert collector.totals("usher.sweeps", "outcome") == {("failed",): 1}
    assert collector.totals("usher.jobs", "state") == counted
    assert bool(collector.points("usher.jobs.counted")) == bool(counted)


def test_a_list_that_failed_in_an_earlier_request_voids_the_count(ns, collector, replica):
    unlistable = type(ns.kind)()
    unlistable.resource = replace(ns.kind.resource, kind="Other", plural="others")
    ns.submit("a")
    ns.submit("b")
    with replica(work_seconds=0) as usher:
        usher.context = replace(usher.context, kinds=[unlistable, ns.kind])
        failing(usher, "GET others")
        rest = continuation(usher.post(event_of_type(PING)))
        failing(usher, None)
        assert usher.deliver(rest) == 204
    assert collector.totals("usher.sweeps", "outcome") == {("failed",): 1}
    assert collector.points("usher.jobs") == []


def test_a_fan_out_is_no_sweep(ns, collector, replica):
    ns.submit(priority="late")
    with replica() as usher:
        usher.notify(ns.workload_priority_class("late", 1), "add")
    assert ns.state() == "Pending"
    assert collector.points("usher.sweeps") == collector.points("usher.jobs") == []


def test_no_spec_is_sent_and_no_metric_has_a_name(ns, collector, replica):
    spec = ns.jobs.worker_pods(runtimeClassName="hunter2") | {"sparkConf": {"password": "hunter2"}}
    with replica() as usher:
        usher.notify(ns.submit("payroll", spec=spec))
        usher.deliver(event_of_type("hunter2") | {"kind": "hunter2", "id": "\ud800" * 10_000})
        usher.deliver(event_of_type(PING) | {"kind": "hunter2", "name": "hunter2 hunter2"})
    assert "GET runtimeclasses.node.k8s.io" in [span.name for span in collector.spans]
    assert "payroll" in [attributes(span).get("usher.object.name") for span in collector.spans]
    assert "hunter2" not in str(collector.exports)
    assert [name for name in ("payroll", ns.name) if name in str(collector.batches)] == []
