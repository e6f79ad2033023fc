"""Who may send events: under Knative's defaults, and then with `authentication-oidc` on and `deny-all`."""

import pytest

from tests.conformance.knative.events import knative_namespace
from tests.conformance.knative.installation import FUNCTIONS, TRIGGERS
from tests.conformance.knative.programs import EVENTING
from tests.conformance.live import Quota
from tests.conformance.waiting import LiveSteps, Wait
from tests.harness.scripted import ScriptedOperator
from tests.harness.tokens import ACCOUNTS, token_for
from usher_cli.commands.install.authentication import account_of
from usher_cli.installation.deployed import NAMESPACE
from usher_cli.installation.installed import find_installed
from usher_core.model.manifest import dig
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_functions.authentication import AUDIENCE
from usher_functions.source_tokens import API_SERVER_SOURCES, ATTRIBUTE, PING_SOURCES, token_of
from usher_functions.standalone.events import ping_event

FEATURES = Ref(CONFIG_MAPS, EVENTING, "config-features")


def test_by_default_a_strangers_event_is_refused_whichever_way_it_comes(knative):
    for event in (ping_event(), ping_event() | {ATTRIBUTE: "0" * 32}):
        mark = len(knative.log())
        assert knative.post(FUNCTIONS, "/", event) == 401
        assert knative.publish(event) == 202
        # Usher's own sources may send meanwhile, and their events are taken.
        knative.until(
            lambda mark=mark: [e["outcome"] for e in knative.log()[mark:]].count("unauthorized") >= 2
        )
        assert event["id"] not in {entry["event_id"] for entry in knative.log()}


def test_sources_without_a_token_as_kustomize_makes_them_get_one_from_the_functions(knative):
    cluster = knative.sandbox.cluster
    sources = [ref for ref in find_installed(cluster) if ref.resource in (API_SERVER_SOURCES, PING_SOURCES)]
    for ref in sources:
        cluster.patch(ref, {"spec": {"ceOverrides": None}}, None)
    knative.until_the_ping_source_fires()
    knative.until(lambda: all(token_of(cluster.get(ref)) for ref in sources))
    with knative_namespace(knative) as ns:
        quota = Quota(ns)
        wait = Wait(ns, knative)
        operator = ScriptedOperator(ns)
        steps = LiveSteps(ns, wait, operator)
        quota.queue(cpus=3)
        ns.submit()
        steps.runs()


@pytest.fixture(scope="module")
def _authentication(knative):
    """No flag asks for it: `usher install` follows the cluster, on the way in and on the way out."""

    def switch(state, mode, *flags):
        features = {"authentication-oidc": state, "default-authorization-mode": mode}
        knative.sandbox.cluster.patch(FEATURES, {"data": features}, None)
        knative.until(lambda: bool(knative.broker_audience()) == (state == "enabled"))
        knative.install(*flags)

    switch("enabled", "deny-all", "--set=USHER_WORK_SECONDS=0")
    yield
    switch("disabled", "allow-same-namespace", "--set=USHER_WORK_SECONDS=")
    with knative_namespace(knative):
        assert knative.sweep() == ["done"]


@pytest.mark.usefixtures("_authentication")
def test_jobs_run_and_a_sweep_continues(installation, ns, steps, quota, wait):
    quota.queue(cpus=3)
    ns.submit()
    steps.runs()
    ns.submit("second")
    wait.reaches("Pending", "second")
    *earlier, last = installation.sweep()
    assert (set(earlier), last) == ({"continue"}, "done")


@pytest.mark.usefixtures("_authentication")
def test_the_ping_source_gets_through_and_doctor_agrees(knative):
    knative.until_the_ping_source_fires()
    knative.until(lambda: knative.usher("doctor").returncode == 0)


@pytest.mark.usefixtures("_authentication")
def test_the_functions_and_the_broker_refuse_strangers(ns, knative):
    ns.create(ACCOUNTS, "tenant")

    def tenants(audience):
        return token_for(ns.sandbox, ns.name, "tenant", audience)

    sources = token_for(ns.sandbox, NAMESPACE, "usher-sources", AUDIENCE)
    direct = [
        knative.post(FUNCTIONS, "/", ping_event(), token) for token in (None, tenants(AUDIENCE), sources)
    ]
    assert direct == [401, 401, 401]
    assert knative.publish(ping_event()) == 401
    assert knative.publish(ping_event(), tenants(knative.broker_audience())) == 403


@pytest.mark.usefixtures("_authentication")
@pytest.mark.parametrize("length", [29, 30, 31, 63])
def test_the_install_knows_the_account_of_a_trigger_with_a_long_name(knative, length):
    cluster, ref = knative.sandbox.cluster, Ref(TRIGGERS, NAMESPACE, "n" * length)
    spec = cluster.get(Ref(TRIGGERS, NAMESPACE, "usher"))["spec"] | {"filters": [{"exact": {"type": "none"}}]}
    metadata = {"namespace": NAMESPACE, "name": ref.name}
    cluster.create(
        TRIGGERS,
        {"apiVersion": TRIGGERS.api_version, "kind": TRIGGERS.kind, "metadata": metadata, "spec": spec},
    )
    try:
        knative.until(lambda: dig(cluster.get(ref), "status", "auth"))
        assert cluster.get(ref)["status"]["auth"]["serviceAccountName"] == account_of(ref.name)
    finally:
        cluster.delete(ref, None)
