"""Who may send events once USHER_SENDERS is set. The tokens and their reviews are the API server's."""

import json
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from flask import Request

from tests.functions.test_targets import environment
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.tokens import ACCOUNTS, token_for
from tests.harness.usher import Usher, event_about
from tests.harness.wire import TappedCluster, answer, time_out
from usher_cli.commands.install.authentication import authenticated
from usher_cli.installation.deployed import NAMESPACE, may
from usher_cli.sandbox.functions import run_functions
from usher_cli.sandbox.process import poll
from usher_core.model.settings import InvalidSettings, Settings
from usher_functions import authentication
from usher_functions.authentication import AUDIENCE, REMEMBERED_SECONDS, TOKEN_REVIEWS
from usher_functions.handler import handle_any


@pytest.fixture(scope="module", autouse=True)
def _rights_that_the_install_adds(sandbox):
    rights = [each for each in authenticated([]) if each["kind"].startswith("ClusterRole")]
    sandbox.apply(rights)
    assert poll(lambda: may(sandbox.cluster, NAMESPACE, "create", TOKEN_REVIEWS), 30)
    yield
    sandbox.kubectl("delete", "--filename=-", input="".join(map(json.dumps, rights)))


@pytest.fixture
def ns(sandbox):
    """Its namespace stands for Usher's own, and `trigger` is the one sender."""
    with Namespace(sandbox, ApacheApplications()) as ns:
        for name in ("trigger", "other"):
            ns.create(ACCOUNTS, name)
        yield ns


@pytest.fixture
def usher(ns):
    return Usher.of(ns, cluster_class=TappedCluster, system_namespace=ns.name, senders="trigger")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(authentication, "time", clock)
    return clock


def bearer(ns, account="trigger", audience=AUDIENCE):
    return f"Bearer {token_for(ns.sandbox, ns.name, account, audience)}"


def send(ns, usher, authorization):
    request = Request.from_values(
        method="POST",
        data=json.dumps(event_about(ns.job())),
        content_type="application/cloudevents+json",
        headers={"Authorization": authorization} if authorization else {},
    )
    return handle_any(usher.context, request)


def namesake(ns):
    with Namespace(ns.sandbox, ns.jobs) as elsewhere:
        elsewhere.create(ACCOUNTS, "trigger")
        return bearer(elsewhere)


def borrowed_signature(ns):
    return f"{bearer(ns).rpartition('.')[0]}.{bearer(ns, 'other').rpartition('.')[2]}"


STRANGERS = {
    "no token": lambda _: None,
    "an empty token": lambda _: "Bearer",
    "not a token": lambda _: "Bearer made-up",
    "another scheme": lambda ns: bearer(ns).replace("Bearer", "Token"),
    "another ServiceAccount": lambda ns: bearer(ns, "other"),
    "the same name in another namespace": namesake,
    "the sender's token for the API server": lambda ns: bearer(ns, audience=None),
    "the sender's token for another service": lambda ns: bearer(ns, audience="another"),
    "the signature of another token": borrowed_signature,
}


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=list(STRANGERS))
def test_a_stranger_gets_401_and_moves_nothing(ns, usher, stranger):
    ns.submit()
    response = send(ns, usher, stranger(ns))
    assert (response.status_code, response.headers["WWW-Authenticate"], response.data) == (401, "Bearer", b"")
    assert ns.state() is None


def test_a_senders_event_is_handled_and_its_token_reviewed_once_a_minute(ns, usher, clock):
    ns.submit()
    token, reviews = bearer(ns), []
    for seconds in (0, REMEMBERED_SECONDS - 1, REMEMBERED_SECONDS):
        clock.now = seconds
        reviews.append(usher.requests_during(lambda: send(ns, usher, token)).count("create tokenreviews"))
    assert (ns.state(), reviews) == ("Pending", [1, 0, 1])


@pytest.mark.parametrize("fault", [time_out, answer(500), answer(403)], ids=["timeout", "500", "403"])
def test_a_review_that_fails_is_a_503_and_the_redelivery_works(ns, usher, fault):
    ns.submit()
    token = bearer(ns)
    usher.cluster.tap = lambda call, go: fault(go) if call.plural == "tokenreviews" else go()
    assert (send(ns, usher, token).status_code, ns.state()) == (503, None)
    usher.cluster.tap = lambda _, go: go()
    assert (send(ns, usher, token).status_code, ns.state()) == (204, "Pending")


def test_the_server_refuses_without_waiting_for_the_body_and_logs_no_token(ns):
    settings = {"USHER_SYSTEM_NAMESPACE": ns.name, "USHER_SENDERS": "trigger"}
    tokens = [bearer(ns, "other"), bearer(ns, audience="another")]
    with run_functions(environment(ns.sandbox, **settings)) as functions:
        for token in tokens:
            with closing(HTTPConnection(urlsplit(functions.url).netloc, timeout=30)) as client:
                client.request("POST", "/", headers={"Authorization": token, "Content-Length": "1000"})
                assert client.getresponse().status == 401
        lines = list(functions.new_log_lines())
    assert sum('"outcome": "unauthorized"' in line for line in lines) == 2
    assert [line for line in lines for token in tokens if token[-20:] in line] == []


@pytest.mark.parametrize("value", [",", "system:serviceaccount:usher-system:trigger"])
def test_a_setting_that_names_no_sender_is_refused_and_does_not_open_the_functions(value):
    with pytest.raises(InvalidSettings, match="USHER_SENDERS"):
        Settings.from_environment({"USHER_SENDERS": value})
