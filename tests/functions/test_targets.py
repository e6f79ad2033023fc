"""Each target under plain functions-framework, reached over HTTP."""

import json
import os

import pytest
import urllib3
from cloudevents.conversion import to_binary
from cloudevents.http import from_dict

from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.odd import nested
from tests.harness.usher import SERVICE_ACCOUNT, Usher, credentials, event_about, event_of_type
from usher_cli.sandbox import SandboxError
from usher_cli.sandbox.functions import run_functions
from usher_core.model.resources import RUNTIME_CLASSES
from usher_functions.events import CONTINUE, MAX_BYTES, PING

STRUCTURED = {"Content-Type": "application/cloudevents+json"}


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


def environment(sandbox, **settings):
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return {**inherited, "KUBECONFIG": str(credentials(sandbox, SERVICE_ACCOUNT)), **settings}


@pytest.fixture(scope="module")
def router(sandbox):
    with run_functions(environment(sandbox)) as functions:
        yield functions


def post(functions, event, binary=False):
    headers, body = to_binary(from_dict(event)) if binary else (STRUCTURED, json.dumps(event))
    return urllib3.request("POST", functions.url, body=body, headers=headers, timeout=30)


def new_application(steps):
    return event_about(steps.ns.submit(), "add"), "Pending"


def admission(steps):
    steps.queued()
    steps.kueue.admit()
    return event_about(steps.ns.workload()), "Running"


def last_pod(steps):
    steps.running()
    steps.operator.report("succeeded")
    *_, last = (steps.operator.set_phase(pod, "Succeeded") for pod in steps.operator.pods())
    return event_about(last), "Finished"


def new_class(steps):
    steps.ns.submit(priority="late")
    return event_about(steps.ns.workload_priority_class("late", 1), "add"), "Pending"


def new_runtime_class(steps):
    steps.usher.notify(steps.ns.submit(spec=steps.ns.jobs.worker_pods(runtimeClassName="late")))
    return event_about(steps.ns.create(RUNTIME_CLASSES, "late", handler="kata"), "add"), "Pending"


def ping(steps):
    steps.ns.submit()
    return event_of_type(PING), "Pending"


TARGETS = {
    "on_application": new_application,
    "on_workload": admission,
    "on_pod": last_pod,
    "on_priority_class": new_class,
    "on_pod_defaults": new_runtime_class,
    "on_resync": ping,
}


@pytest.mark.parametrize(("target", "arrange"), TARGETS.items(), ids=list(TARGETS))
def test_each_target_takes_its_own_events_and_no_others(ns, steps, target, arrange):
    event, state = arrange(steps)
    with run_functions(environment(ns.sandbox, USHER_NAMESPACES=ns.name), target) as functions:
        response = post(functions, event, binary=True)
        foreign = post(functions, event_about(ns.job()) if target == "on_resync" else event_of_type(PING))
    assert (response.status, response.data, ns.state()) == (204, b"", state)
    assert foreign.status == 400


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "structured"])
@pytest.mark.parametrize("mode", ["resource", "ref"])
def test_the_router_takes_every_form(ns, kueue, router, mode, binary):
    assert post(router, event_about(ns.submit(), "add", mode), binary).status == 204
    kueue.admit()
    assert post(router, event_about(ns.workload(), "update", mode), binary).status == 204
    assert ns.state() == "Running"


def test_a_reference_to_a_workload_that_is_gone_still_finds_its_application(ns, usher, steps):
    workload = steps.queued()
    ns.edit_workload({"metadata": {"finalizers": None}})
    ns.admin.delete(ns.workload_ref(), None)
    usher.notify(workload, "delete", "ref")
    assert ns.workload() is not None


def test_each_event_is_one_json_line(ns, router):
    event = event_about(ns.submit(), "add")
    router.new_log_entries()
    post(router, event)
    [line] = router.new_log_entries()
    assert line.pop("duration_ms") > 0
    assert {key: line[key] for key in ("event_id", "object", "step", "outcome")} == {
        "event_id": event["id"],
        "object": f"SparkApplication {ns.name}/job",
        "step": "create-workload,mark",
        "outcome": "done",
    }


BAD_EVENTS = {
    "an unknown type": {"type": "com.example.other"},
    "an unknown kind": {"kind": "Secret"},
    "another group's kind of the same name": {"apiversion": "example.com/v1"},
    "a name that is a path": {"name": "../../secrets"},
    "no namespace": {"namespace": ""},
    "data that is no object": {"data": ["hunter2"]},
    "a selector in place of a class": {"type": CONTINUE, "data": {"name": "a,b!=hunter2"}},
    "too many bytes": {"data": {"padding": "x" * MAX_BYTES}},
}


@pytest.mark.parametrize("change", BAD_EVENTS.values(), ids=list(BAD_EVENTS))
def test_an_event_that_can_never_be_handled_is_400_and_costs_nothing(ns, usher, change, caplog):
    event, statuses = event_about(ns.submit()) | change, []
    assert usher.requests_during(lambda: statuses.append(usher.deliver(event))) == []
    assert statuses == [400]
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("body", [b"", b"{hunter2", b"\xff\xfe\xfd", b'["hunter2"]', b'{"specversion": []}'])
def test_what_is_no_event_is_400_and_is_not_quoted(router, body):
    response = urllib3.request("POST", router.url, body=body, headers=STRUCTURED, timeout=30)
    assert response.status == 400
    assert "hunter2" not in response.data.decode() + str(router.new_log_entries())


@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
def test_a_body_over_the_limit_is_400(router, chunked):
    body = json.dumps(event_of_type(PING) | {"data": "x" * (5 * 2**20)}).encode()
    response = urllib3.request(
        "POST", router.url, body=[body] if chunked else body, headers=STRUCTURED, timeout=60
    )
    assert (response.status, b"over the limit" in response.data) == (400, True)


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "structured"])
def test_a_payload_that_is_too_deep_is_left_to_a_live_read(ns, router, binary):
    event = event_about(ns.submit() | {"status": "DEEP"})
    headers, body = to_binary(from_dict(event)) if binary else (STRUCTURED, json.dumps(event).encode())
    deep = body.replace(b'"DEEP"', nested(9000).encode())
    assert urllib3.request("POST", router.url, body=deep, headers=headers, timeout=60).status == 204
    assert ns.state() == "Pending"


def test_a_malformed_payload_is_only_a_hint(ns, usher, steps):
    steps.queued()
    ns.edit(ns.jobs.resized(4))
    job = ns.job()
    assert usher.notify({**job, "metadata": {**job["metadata"], "annotations": 7}}) == 204
    assert ns.counts() == [1, 4]


def test_a_fault_that_may_pass_is_503(ns):
    assert Usher.forbidden(ns, "workloads").notify(ns.submit()) == 503


def test_bad_settings_stop_the_start_with_their_name(sandbox):
    with (
        pytest.raises(SandboxError, match="USHER_WORK_SECONDS"),
        run_functions(environment(sandbox, USHER_WORK_SECONDS="soon")),
    ):
        pass
