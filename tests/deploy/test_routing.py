"""Knative's controllers do not run here, so these tests follow its references and filters themselves."""

import json

import pytest

from tests.deploy.manifests import DEFAULT, everything, of_kind, only, render
from usher_cli.commands.doctor.knative import passes
from usher_core.model.manifest import dig
from usher_core.model.names import MANAGED_LABEL, QUEUE_LABEL
from usher_functions.subscriptions import subscriptions


def triggers_for(event):
    return [
        each["metadata"]["name"] for each in of_kind(everything(), "Trigger") if passes(each["spec"], event)
    ]


def test_each_event_is_filtered_only_once():
    assert len(of_kind(everything(), "Trigger")) == 1


def watches(manifests):
    sources = of_kind(manifests, "ApiServerSource")
    return [(source, resource) for source in sources for resource in source["spec"]["resources"]]


def reference_to(manifest):
    return {"ref": {key: manifest[key] for key in ("apiVersion", "kind")} | {"name": "usher"}}


@pytest.mark.parametrize("change", ["add", "update", "delete"])
def test_each_sources_events_pass_one_trigger(change):
    for source, resource in watches(everything()):
        event = {
            "type": f"dev.knative.apiserver.{source['spec']['mode'].lower()}.{change}",
            "apiversion": resource["apiVersion"],
            "kind": resource["kind"],
        }
        assert len(triggers_for(event)) == 1


OTHER_EVENTS = {
    "a ping starts a sweep": ({"type": "dev.knative.sources.ping"}, ["usher"]),
    "remaining work comes back": ({"type": "dev.kueue-usher.continue"}, ["usher"]),
    "remaining work comes back once, whatever it is about": (
        {"type": "dev.kueue-usher.continue", "apiversion": "kueue.x-k8s.io/v1beta2"},
        ["usher"],
    ),
    "a stranger's event goes nowhere": ({"type": "com.example.order"}, []),
}


@pytest.mark.parametrize(("event", "want"), OTHER_EVENTS.values(), ids=list(OTHER_EVENTS))
def test_other_events(event, want):
    assert triggers_for(event) == want


@pytest.mark.parametrize("capture", ["applications-and-classes.jsonl", "applications-and-classes.ref.jsonl"])
def test_events_captured_from_knative_pass_one_trigger(shared, capture):
    lines = (shared / "events" / capture).read_text().splitlines()
    assert {len(triggers_for(json.loads(line))) for line in lines} == {1}


def test_sources_feed_the_broker_and_triggers_feed_the_service():
    broker, service = only(everything(), "Broker"), only(everything(), "Service")
    assert broker["metadata"]["name"] == service["metadata"]["name"] == "usher"
    for source in of_kind(everything(), "ApiServerSource", "PingSource"):
        assert source["spec"]["sink"] == reference_to(broker)
    for trigger in of_kind(everything(), "Trigger"):
        assert (trigger["spec"]["broker"], trigger["spec"]["subscriber"]) == ("usher", reference_to(service))


def test_sources_send_only_what_concerns_usher_from_every_namespace():
    watched = {
        (resource["apiVersion"], resource["kind"]): (
            source["spec"].get("namespaceSelector"),
            resource.get("selector"),
        )
        for source, resource in watches(everything())
    }
    queued = ({}, {"matchExpressions": [{"key": QUEUE_LABEL, "operator": "Exists"}]})
    assert watched == {
        ("spark.apache.org/v1", "SparkApplication"): queued,
        ("spark.apache.org/v1", "SparkCluster"): queued,
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication"): queued,
        ("kueue.x-k8s.io/v1beta2", "Workload"): ({}, {"matchLabels": {MANAGED_LABEL: "true"}}),
        ("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass"): ({}, None),
        ("scheduling.k8s.io/v1", "PriorityClass"): ({}, None),
        ("node.k8s.io/v1", "RuntimeClass"): ({}, None),
        ("v1", "LimitRange"): ({}, None),
        ("v1", "Pod"): ({}, {"matchLabels": {MANAGED_LABEL: "true"}}),
        ("kueue-usher.dev/v1alpha1", "FairSharingPolicy"): ({}, None),
    }


def test_the_sources_watch_what_the_functions_subscribe_to():
    watched = {(resource["apiVersion"], resource["kind"]) for _, resource in watches(everything())}
    wanted = subscriptions(with_fair_sharing=True)
    assert watched == {(each.resource.api_version, each.resource.kind) for each in wanted}


def test_three_sources_serve_everything_and_an_absent_operator_stops_only_its_own():
    sources = [source["spec"] for source in of_kind(everything(), "ApiServerSource")]
    assert sorted(sorted({each["apiVersion"] for each in source["resources"]}) for source in sources) == [
        [
            "kueue-usher.dev/v1alpha1",
            "kueue.x-k8s.io/v1beta2",
            "node.k8s.io/v1",
            "scheduling.k8s.io/v1",
            "v1",
        ],
        ["spark.apache.org/v1"],
        ["sparkoperator.k8s.io/v1beta2"],
    ]
    assert {source["mode"] for source in sources} == {"Resource"}


def test_a_new_namespace_costs_no_access_review():
    skip = {"features.knative.dev/apiserversource-skip-permissions-check": "true"}
    assert [each["metadata"]["annotations"] for each in of_kind(everything(), "ApiServerSource")] == [
        skip
    ] * 3


def needed_by(objects):
    """All of them as text. A policy needs only what it matches, whatever its expressions mention."""
    return json.dumps([dig(each, "spec", "matchConstraints", "resourceRules") or each for each in objects])


def test_the_base_needs_no_operator():
    assert "spark" not in needed_by(render(DEFAULT / "base")).lower()


def test_kubeflows_operator_is_not_needed_by_default():
    assert "sparkoperator" not in needed_by(render())


def test_fair_sharing_is_opt_in():
    assert "fair" not in json.dumps(render()).lower()


def test_retries_pause_and_hold_up_no_source():
    broker = only(everything(), "Broker")
    assert broker["metadata"]["annotations"]["messaging.knative.dev/async-handler"] == "true"
    # Without both a policy and a delay, Knative spends its retries at once.
    assert all(broker["spec"]["delivery"].get(key) for key in ("retry", "backoffPolicy", "backoffDelay"))
    assert [trigger for trigger in of_kind(everything(), "Trigger") if "delivery" in trigger["spec"]] == []
