"""What Knative's controllers make of the installed objects."""

from tests.conformance.knative.events import knative_namespace
from tests.conformance.knative.installation import BROKERS, TRIGGERS
from tests.conformance.live import Quota
from tests.conformance.waiting import LiveSteps, Wait
from tests.harness.scripted import ScriptedOperator
from usher_cli.installation.deployed import NAMESPACE
from usher_core.model.resources import NAMESPACES
from usher_functions.source_tokens import API_SERVER_SOURCES, PING_SOURCES

CONTROLLER = "system:serviceaccount:knative-eventing:eventing-controller"


def test_everything_is_ready_and_doctor_agrees_once_the_ping_source_has_fired(knative):
    knative.until_the_ping_source_fires()

    def all_ready():
        found = [
            list(knative.sandbox.cluster.list(r, NAMESPACE))
            for r in (BROKERS, TRIGGERS, API_SERVER_SOURCES, PING_SOURCES)
        ]
        return all(found) and all(is_ready(each) for objects in found for each in objects)

    knative.until(all_ready)
    verdict = knative.usher("doctor")
    print(verdict.stdout)
    assert verdict.returncode == 0
    assert len(list(knative.sandbox.cluster.list(API_SERVER_SOURCES, NAMESPACE))) <= 3


def is_ready(manifest):
    conditions = manifest.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def test_new_namespaces_cost_no_access_reviews(knative):
    sandbox, pods = knative.sandbox, knative.started()
    mark = sandbox.audit_mark()
    for number in range(20):
        sandbox.cluster.create(NAMESPACES, {"metadata": {"name": f"churn-{number}"}})
    with knative_namespace(knative) as ns:
        quota = Quota(ns)
        wait = Wait(ns, knative)
        operator = ScriptedOperator(ns)
        steps = LiveSteps(ns, wait, operator)
        quota.queue(cpus=3)
        ns.submit()
        steps.runs()
        wait.settles()
    reviews = [r for r in sandbox.requests(CONTROLLER, mark) if r.resource == "subjectaccessreviews"]
    replaced = {name for name in knative.started() - pods if not name.startswith("usher-0")}
    print(f"21 new namespaces: {len(reviews)} access reviews, {len(replaced)} adapters replaced")
    assert reviews == []
    # Knative writes the namespaces into each adapter's Deployment, even if it is to watch them all.
    assert all(name.startswith("apiserversource-") for name in replaced)
