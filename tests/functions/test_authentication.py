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
from tests.harness.tokens import ACCOUNTS, token_for
from tests.harness.usher import event_about
from tests.harness.wire import TappedCluster, answer, time_out
from tests.harness.world import World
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
def world(sandbox):
    """Its namespace stands for Usher's own, and `trigger` is the one sender."""
    with World(sandbox, ApacheApplications()) as world:
        for name in ("trigger", "other"):
            world.create(ACCOUNTS, name)
        world.usher = world.replica(
            cluster_class=TappedCluster, system_namespace=world.namespace, senders="trigger"
        )
        yield world


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(authentication, "time", clock)
    return clock


def bearer(world, account="trigger", audience=AUDIENCE):
    return f"Bearer {token_for(world.sandbox, world.namespace, account, audience)}"


def send(world, authorization):
    request = Request.from_values(
        method="POST",
        data=json.dumps(event_about(world.job())),
        content_type="application/cloudevents+json",
        headers={"Authorization": authorization} if authorization else {},
    )
    return handle_any(world.usher.context, request)


def namesake(world):
    with World(world.sandbox, world.jobs) as elsewhere:
        elsewhere.create(ACCOUNTS, "trigger")
        return bearer(elsewhere)


def borrowed_signature(world):
    return f"{bearer(world).rpartition('.')[0]}.{bearer(world, 'other').rpartition('.')[2]}"


STRANGERS = {
    "no token": lambda _: None,
    "an empty token": lambda _: "Bearer",
    "not a token": lambda _: "Bearer made-up",
    "another scheme": lambda world: bearer(world).replace("Bearer", "Token"),
    "another ServiceAccount": lambda world: bearer(world, "other"),
    "the same name in another namespace": namesake,
    "the sender's token for the API server": lambda world: bearer(world, audience=None),
    "the sender's token for another service": lambda world: bearer(world, audience="another"),
    "the signature of another token": borrowed_signature,
}


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=list(STRANGERS))
def test_a_stranger_gets_401_and_moves_nothing(world, stranger):
    world.submit()
    response = send(world, stranger(world))
    assert (response.status_code, response.headers["WWW-Authenticate"], response.data) == (401, "Bearer", b"")
    assert world.state() is None


def test_a_senders_event_is_handled_and_its_token_reviewed_once_a_minute(world, clock):
    world.submit()
    token, reviews = bearer(world), []
    for seconds in (0, REMEMBERED_SECONDS - 1, REMEMBERED_SECONDS):
        clock.now = seconds
        reviews.append(world.usher.requests_during(lambda: send(world, token)).count("create tokenreviews"))
    assert (world.state(), reviews) == ("Pending", [1, 0, 1])


@pytest.mark.parametrize("fault", [time_out, answer(500), answer(403)], ids=["timeout", "500", "403"])
def test_a_review_that_fails_is_a_503_and_the_redelivery_works(world, fault):
    world.submit()
    token = bearer(world)
    world.usher.cluster.tap = lambda call, go: fault(go) if call.plural == "tokenreviews" else go()
    assert (send(world, token).status_code, world.state()) == (503, None)
    world.usher.cluster.tap = lambda _, go: go()
    assert (send(world, token).status_code, world.state()) == (204, "Pending")


def test_the_server_refuses_without_waiting_for_the_body_and_logs_no_token(world):
    settings = {"USHER_SYSTEM_NAMESPACE": world.namespace, "USHER_SENDERS": "trigger"}
    tokens = [bearer(world, "other"), bearer(world, audience="another")]
    with run_functions(environment(world.sandbox, **settings)) as functions:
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
