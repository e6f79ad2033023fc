"""The tokens of Usher's sources, on the shipped manifests as kustomize applies them. No Knative runs."""

import json
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from cloudevents.conversion import to_binary
from cloudevents.http import CloudEvent
from flask import Request

from tests.conftest import grant_shipped_rbac
from tests.deploy.manifests import container, everything, of_kind, only, render
from tests.deploy.policies import refusal
from tests.deploy.test_installing import loose_crd, thing
from tests.functions.test_targets import environment
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.usher import Usher, at_most, event_about, event_of_type
from tests.harness.wire import TappedCluster, answer
from usher_cli.installation.deployed import NAMESPACE, may, settings_of
from usher_cli.installation.installed import ref_of, remove
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.functions import run_functions
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import with_value
from usher_core.model.resources import Ref, Resource
from usher_functions import source_tokens
from usher_functions.events import PING
from usher_functions.handler import handle_any
from usher_functions.source_tokens import (
    API_SERVER_SOURCES,
    ATTRIBUTE,
    HEADER,
    PING_SOURCES,
    REMEMBERED_SECONDS,
    REREAD_SECONDS,
    TOKEN_FIELD,
    token_of,
)

CHANNELS = Resource("messaging.knative.dev", "v1", "InMemoryChannel", "inmemorychannels")
SWEEP = Ref(PING_SOURCES, NAMESPACE, "sweep")


def shipped_sources():
    return of_kind(everything(), "ApiServerSource", "PingSource")


@pytest.fixture(scope="module")
def box():
    with Sandbox(audit=True) as box:
        box.apply(map(loose_crd, (API_SERVER_SOURCES, PING_SOURCES, CHANNELS)))
        grant_shipped_rbac(box)
        assert poll(lambda: may(box.cluster, NAMESPACE, "patch", PING_SOURCES, namespace=NAMESPACE), 30)
        yield box


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(source_tokens, "time", clock)
    return clock


@pytest.fixture
def ns(box, clock):
    box.apply(shipped_sources())
    with Namespace(box, ApacheApplications()) as ns:
        yield ns
    remove(box.cluster, map(ref_of, shipped_sources()), lambda _: None)


@pytest.fixture
def usher(ns):
    return Usher.of(ns, cluster_class=TappedCluster, source_tokens=True, work_seconds=0)


def send(usher, event, token=None):
    """In binary mode, as Knative delivers."""
    attributes = {key: value for key, value in event.items() if key != "data"}
    attributes |= {"datacontenttype": "application/json"} | ({} if token is None else {ATTRIBUTE: token})
    headers, body = to_binary(CloudEvent(attributes, event.get("data")), json.dumps)
    request = Request.from_values(method="POST", data=body, headers=headers)
    return handle_any(usher.context, request)


def tokens(ns):
    return [token_of(ns.admin.get(ref_of(each))) for each in shipped_sources()]


def issued(ns, usher):
    assert send(usher, event_of_type(PING)).status_code == 401
    return tokens(ns)


def test_the_shipped_service_asks_for_tokens():
    assert settings_of(container(render()), NAMESPACE, lambda _: None).source_tokens


def test_each_source_gets_a_token_that_is_accepted_and_outlasts_another_apply(ns, usher, clock):
    ns.submit()
    first = issued(ns, usher)
    assert len(set(filter(None, first))) == len(shipped_sources())
    assert {send(usher, event_about(ns.job()), token).status_code for token in first} == {204}
    assert ns.state() == "Pending"

    ns.sandbox.apply(shipped_sources())
    clock.now = REMEMBERED_SECONDS
    assert issued(ns, usher) == first


STRANGERS = {
    "no token": lambda _: None,
    "an empty token": lambda _: "",
    "another token": lambda token: token[::-1],
    "the start of a token": lambda token: token[:-1],
    "more than a token": lambda token: token + "0",
    "a token that is not ASCII": lambda token: token[:-1] + "é",
}


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=list(STRANGERS))
def test_a_stranger_gets_401_and_moves_nothing(ns, usher, stranger):
    ns.submit()
    response = send(usher, event_about(ns.job()), stranger(issued(ns, usher)[0]))
    assert (response.status_code, response.data, ns.state()) == (401, b"", None)


@pytest.mark.parametrize(
    ("address", "status"), [("127.0.0.1", 400), ("::1", 400), ("::ffff:127.0.0.1", 400), ("192.0.2.1", 401)]
)
def test_with_no_setting_only_this_machine_may_send(ns, address, status):
    request = Request.from_values(method="POST", environ_base={"REMOTE_ADDR": address})
    assert handle_any(Usher.of(ns).context, request).status_code == status


def test_a_request_that_a_local_proxy_passes_on_is_not_this_machines(ns):
    headers, proxy = {"X-Forwarded-For": "192.0.2.1"}, {"REMOTE_ADDR": "127.0.0.1"}
    request = Request.from_values(method="POST", headers=headers, environ_base=proxy)
    assert handle_any(Usher.of(ns).context, request).status_code == 401


def test_a_reply_event_carries_the_token_on(ns, usher):
    for name in "abc":
        ns.submit(name)
    token = issued(ns, usher)[-1]
    response = send(usher, event_of_type(PING), token)
    assert (response.status_code, response.headers[HEADER]) == (200, token)


def test_strangers_cause_one_reading_a_second(ns, usher, clock):
    issued(ns, usher)
    clock.now = REREAD_SECONDS
    requests = usher.requests_during(lambda: [send(usher, event_of_type(PING), "x") for _ in range(9)])
    assert at_most(requests, "list apiserversources", "list pingsources")


@pytest.mark.parametrize("replacement", [None, "short"])
def test_a_token_that_is_removed_is_replaced_and_expires(ns, usher, clock, replacement):
    issued(ns, usher)
    old = token_of(ns.admin.get(SWEEP))
    ns.admin.patch(SWEEP, with_value({}, TOKEN_FIELD[:-1], {ATTRIBUTE: replacement}), None)
    clock.now = REMEMBERED_SECONDS
    statuses = [send(usher, event_of_type(PING), each).status_code for each in (old, replacement)]
    assert (statuses, token_of(ns.admin.get(SWEEP)) in ("", old)) == ([401, 401], False)


@pytest.mark.parametrize("sink", [{"name": "audit"}, {"name": "usher", "namespace": "default"}], ids=str)
def test_a_source_that_sends_elsewhere_gets_no_token(ns, usher, sink):
    ns.admin.patch(SWEEP, {"spec": {"sink": {"ref": sink}}}, None)
    issued(ns, usher)
    assert token_of(ns.admin.get(SWEEP)) == ""


def test_a_failed_reading_is_a_503_and_one_failed_write_holds_up_no_other_source(ns, usher):
    def failing(plural, method):
        return lambda call, go: answer(500)(go) if (call.plural, call.method) == (plural, method) else go()

    usher.cluster.tap = failing("pingsources", "GET")
    assert send(usher, event_of_type(PING), "x").status_code == 503
    usher.cluster.tap = failing("pingsources", "PATCH")
    ns.submit()
    assert send(usher, event_about(ns.job()), tokens(ns)[0]).status_code == 204
    assert send(usher, event_of_type(PING), "").status_code == 401


def test_the_server_issues_tokens_as_it_starts_reads_no_strangers_body_and_logs_no_token(ns):
    with run_functions(environment(ns.sandbox, USHER_SOURCE_TOKENS="true")) as functions:
        given = tokens(ns)
        assert all(given)
        statuses = []
        for token, length in ((given[0] + "0", "1000"), (given[0], "0")):
            with closing(HTTPConnection(urlsplit(functions.url).netloc, timeout=30)) as client:
                client.request("POST", "/", headers={HEADER: token, "Content-Length": length})
                statuses.append(client.getresponse().status)
        lines = list(functions.new_log_lines())
    assert statuses == [401, 400]
    assert [line for line in lines if given[0] in line] == []


def test_no_channel_elsewhere_may_take_the_address_of_ushers(box):
    box.apply(each for each in render() if each["metadata"]["name"] == "usher-channel")
    box.apply(thing(CHANNELS.api_version, CHANNELS.kind, "a", each) for each in ("default", NAMESPACE))
    name = only(render(), "Broker")["metadata"]["name"]

    def refused(namespace, address_in):
        url = f"http://{name}-kne-trigger-kn-channel.{address_in}.svc.cluster.local"
        ref, status = Ref(CHANNELS, namespace, "a"), {"status": {"address": {"url": url}}}
        return refusal(lambda: box.cluster.patch(ref, status, None, "status", dry_run=True))

    assert poll(lambda: "would receive Usher's events" in refused("default", NAMESPACE), 30)
    assert (refused("default", "default"), refused(NAMESPACE, NAMESPACE)) == ("", "")
