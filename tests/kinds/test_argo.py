"""Argo Workflows on their real CRD. The tests play Kueue and the workflow controller."""

import pytest

from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.kinds.refusals import refusing_test
from tests.kinds.shipped import SPOT, described, install, sample, spot_flavor
from usher_core.model.names import WORKLOAD_ANNOTATION
from usher_core.model.resources import PODS, Ref

ARGO = described("argo-workflow")
SAMPLE = sample("argo-workflow")
BUDGET = SAMPLE["metadata"]["annotations"]


class Workflows:
    kind = ARGO

    def spec(self, workers):
        return SAMPLE["spec"]

    def pod_labels(self, name, role):
        return {"workflows.argoproj.io/workflow": name}


@pytest.fixture(scope="module")
def installed(shared, sandbox):
    install(sandbox, shared / "upstream/other-kinds/workflows.crd.yaml", ARGO)
    return sandbox


@pytest.fixture
def ns(installed):
    with Namespace(installed, Workflows()) as ns:
        yield ns


def report(ns, steps, phase, *phases):
    """The CRD has no status subresource."""
    nodes = {f"step-{n}": {"type": "Pod", "phase": step} for n, step in enumerate(phases)}
    ns.admin.patch(ns.ref(), {"status": {"phase": phase, "nodes": nodes or None}}, None)
    steps.reconcile()


def add_steps(ns, operator, count):
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "job"}
    return operator.add_pods(
        "job", "step", count, ownerReferences=[owner | {"uid": ns.job()["metadata"]["uid"]}]
    )


def run(steps, **options):
    steps.started(annotations=BUDGET, **options)
    (pod,) = add_steps(steps.ns, steps.operator, 1)
    report(steps.ns, steps, "Running", "Running")
    return pod


def test_it_waits_in_phase_running_and_starts_on_its_flavor(ns, kueue, steps):
    (pod_set,) = steps.queued(annotations=BUDGET)["spec"]["podSets"]
    requests = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
    assert (pod_set["count"], requests) == (1, {"cpu": "2500m", "memory": "3Gi"})
    report(ns, steps, "Running")
    assert ns.state() == "Pending"

    kueue.admit(flavors={"budget": spot_flavor(ns)})
    steps.reconcile()
    spec = ns.job()["spec"]
    assert "suspend" not in spec
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"pool": "spot"}, [SPOT])
    assert spec["podMetadata"]["annotations"] == {WORKLOAD_ANNOTATION: ns.workload_ref().name}


def test_it_is_ready_from_its_first_step_on_even_between_steps(ns, usher, steps):
    steps.started(annotations=BUDGET)
    report(ns, steps, "Running", "Pending")
    assert condition(ns.workload(), "PodsReady") is None
    for phases in (["Running"], ["Succeeded"], ["Succeeded", "Pending"]):
        report(ns, steps, "Running", *phases)
        usher.sweep()
        assert condition(ns.workload(), "PodsReady") == ("True", "Started")


def test_the_empty_fields_that_the_controller_writes_back_stop_nothing(ns, steps):
    run(steps)
    templates = [{**t, "inputs": {}, "outputs": {}, "metadata": {}} for t in SAMPLE["spec"]["templates"]]
    templates[1]["container"] = {**templates[1]["container"], "name": ""}
    ns.edit({"arguments": {}, "templates": templates})
    steps.reconcile()
    assert (ns.suspended(), ns.state()) == (False, "Running")


def test_an_eviction_keeps_its_quota_until_its_pods_end(ns, kueue, operator, steps):
    pod = run(steps, admission={"flavors": {"budget": spot_flavor(ns)}})
    kueue.evict()
    steps.reconcile()
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (True, "Stopping", True)
    operator.set_phase(pod, "Succeeded")
    report(ns, steps, "Running", "Succeeded")
    assert (ns.state(), ns.has_quota()) == ("Pending", False)

    kueue.admit()
    steps.reconcile()
    assert (ns.suspended(), ns.state()) == (False, "Running")
    assert "nodeSelector" not in ns.job()["spec"]


@pytest.mark.parametrize(("phase", "outcome"), [("Succeeded",) * 2, ("Failed",) * 2, ("Error", "Failed")])
def test_it_ends_held_so_that_a_retry_is_queued(ns, kueue, operator, steps, phase, outcome):
    operator.set_phase(run(steps), outcome)
    report(ns, steps, phase, outcome)
    assert (ns.suspended(), ns.state()) == (True, "Finished")
    assert condition(ns.workload(), "Finished") == ("True", outcome)

    report(ns, steps, "Running", "Succeeded")
    assert (ns.suspended(), ns.state()) == (True, "Pending")
    kueue.admit()
    steps.reconcile()
    assert (ns.suspended(), ns.has_quota()) == (False, True)


@pytest.mark.parametrize("admitted", [False, True])
def test_a_waiting_workflow_that_is_terminated_leaves_the_queue_until_that_is_taken_back(
    ns, usher, kueue, steps, admitted
):
    steps.queued(annotations=BUDGET)
    if admitted:
        kueue.admit()
    usher.notify(ns.edit({"shutdown": "Terminate"}))
    assert (ns.suspended(), ns.state(), ns.workloads()) == (True, "Finished", [])

    usher.notify(ns.edit({"shutdown": None}))
    assert (ns.suspended(), ns.state(), len(ns.workloads())) == (True, "Pending", 1)


def test_a_running_workflow_that_is_stopped_keeps_its_quota_for_its_exit_handler(ns, usher, steps):
    run(steps)
    usher.notify(ns.edit({"shutdown": "Stop"}))
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (False, "Running", True)


def test_an_eviction_deletes_the_pods_that_have_not_started_and_waits_for_the_others(
    ns, kueue, operator, steps
):
    running = run(steps)
    with_wrong_image, *_ = (operator.set_phase(pod, "Pending") for pod in add_steps(ns, operator, 8))
    scheduled = {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}}
    ns.admin.patch(Ref(PODS, ns.name, with_wrong_image["metadata"]["name"]), scheduled, None, "status")
    kueue.evict()
    steps.reconcile()
    assert [pod["metadata"]["name"] for pod in operator.pods()] == [running["metadata"]["name"]]
    assert ns.has_quota()
    operator.set_phase(running, "Succeeded")
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("Pending", False)


def test_without_a_budget_it_stays_held_and_says_why(ns, steps):
    ns.submit()
    steps.reconcile()
    assert (ns.suspended(), ns.state(), ns.workload()) == (True, "SchedulingFailure", None)
    assert "kueue-usher.dev/budget" in ns.message()


def with_spec(**fields):
    return {**SAMPLE, "spec": SAMPLE["spec"] | fields}


@pytest.mark.parametrize(
    ("fields", "tested"),
    [
        ({"workflowTemplateRef": {"name": "a"}}, "templateRef"),
        ({"templates": [{"steps": [[{"templateRef": {"name": "a"}}]]}]}, "templateRef"),
        ({"templates": [{"nodeSelector": {"zone": "a"}}]}, "nodeSelector"),
        ({"templates": [{"dag": {"tasks": [{"inline": {"tolerations": [SPOT]}}]}}]}, "nodeSelector"),
        ({"templateDefaults": {"tolerations": [SPOT]}}, "nodeSelector"),
        ({"podSpecPatch": '{"nodeSelector": null}'}, "nodeSelector"),
        ({"templates": [{"daemon": True}]}, "daemon"),
        ({"templates": [{"http": {"url": "a"}}]}, "daemon"),
        ({"synchronization": {"mutexes": [{"name": "table"}]}}, "synchronization"),
        (
            {"templates": [{"synchronization": {"semaphores": [{"database": {"key": "a"}}]}}]},
            "synchronization",
        ),
        ({"templateDefaults": {"synchronization": {"mutex": {"name": "a"}}}}, "synchronization"),
    ],
)
def test_refusals(fields, tested):
    assert tested in refusing_test(ARGO, with_spec(**fields))


@pytest.mark.parametrize(
    "fields",
    [
        {"nodeSelector": {"zone": "a"}, "tolerations": [SPOT], "onExit": None},
        {
            "templates": [
                {"daemon": False, "nodeSelector": {}, "inputs": {"artifacts": [{"http": {"url": "a"}}]}}
            ]
        },
        {"templates": SAMPLE["spec"]["templates"] * 500},
    ],
    ids=["its own placement", "fields that only look alike", "a thousand templates"],
)
def test_what_is_not_refused(fields):
    assert [pod_set.name for pod_set in ARGO.pod_sets(with_spec(**fields))] == ["budget"]
