"""Argo Workflows on their real CRD. The tests play Kueue and the workflow controller."""

import pytest

from tests.harness.scripted import condition
from tests.harness.world import World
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
def argo(installed):
    with World(installed, Workflows()) as world:
        yield world


def report(world, phase, *steps):
    """The CRD has no status subresource."""
    nodes = {f"step-{n}": {"type": "Pod", "phase": step} for n, step in enumerate(steps)}
    world.admin.patch(world.ref(), {"status": {"phase": phase, "nodes": nodes or None}}, None)
    world.reconcile()


def add_steps(world, count):
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "job"}
    return world.operator.add_pods(
        "job", "step", count, ownerReferences=[owner | {"uid": world.job()["metadata"]["uid"]}]
    )


def run(world, **options):
    world.started(annotations=BUDGET, **options)
    (pod,) = add_steps(world, 1)
    report(world, "Running", "Running")
    return pod


def test_it_waits_in_phase_running_and_starts_on_its_flavor(argo):
    (pod_set,) = argo.queued(annotations=BUDGET)["spec"]["podSets"]
    requests = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
    assert (pod_set["count"], requests) == (1, {"cpu": "2500m", "memory": "3Gi"})
    report(argo, "Running")
    assert argo.state() == "Pending"

    argo.kueue.admit(flavors={"budget": spot_flavor(argo)})
    argo.reconcile()
    spec = argo.job()["spec"]
    assert "suspend" not in spec
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"pool": "spot"}, [SPOT])
    assert spec["podMetadata"]["annotations"] == {WORKLOAD_ANNOTATION: argo.workload_ref().name}


def test_it_is_ready_from_its_first_step_on_even_between_steps(argo):
    argo.started(annotations=BUDGET)
    report(argo, "Running", "Pending")
    assert condition(argo.workload(), "PodsReady") is None
    for steps in (["Running"], ["Succeeded"], ["Succeeded", "Pending"]):
        report(argo, "Running", *steps)
        argo.usher.sweep()
        assert condition(argo.workload(), "PodsReady") == ("True", "Started")


def test_the_empty_fields_that_the_controller_writes_back_stop_nothing(argo):
    run(argo)
    templates = [{**t, "inputs": {}, "outputs": {}, "metadata": {}} for t in SAMPLE["spec"]["templates"]]
    templates[1]["container"] = {**templates[1]["container"], "name": ""}
    argo.edit({"arguments": {}, "templates": templates})
    argo.reconcile()
    assert (argo.suspended(), argo.state()) == (False, "Running")


def test_an_eviction_keeps_its_quota_until_its_pods_end(argo):
    pod = run(argo, admission={"flavors": {"budget": spot_flavor(argo)}})
    argo.kueue.evict()
    argo.reconcile()
    assert (argo.suspended(), argo.state(), argo.has_quota()) == (True, "Stopping", True)
    argo.operator.set_phase(pod, "Succeeded")
    report(argo, "Running", "Succeeded")
    assert (argo.state(), argo.has_quota()) == ("Pending", False)

    argo.kueue.admit()
    argo.reconcile()
    assert (argo.suspended(), argo.state()) == (False, "Running")
    assert "nodeSelector" not in argo.job()["spec"]


@pytest.mark.parametrize(("phase", "outcome"), [("Succeeded",) * 2, ("Failed",) * 2, ("Error", "Failed")])
def test_it_ends_held_so_that_a_retry_is_queued(argo, phase, outcome):
    argo.operator.set_phase(run(argo), outcome)
    report(argo, phase, outcome)
    assert (argo.suspended(), argo.state()) == (True, "Finished")
    assert condition(argo.workload(), "Finished") == ("True", outcome)

    report(argo, "Running", "Succeeded")
    assert (argo.suspended(), argo.state()) == (True, "Pending")
    argo.kueue.admit()
    argo.reconcile()
    assert (argo.suspended(), argo.has_quota()) == (False, True)


@pytest.mark.parametrize("admitted", [False, True])
def test_a_waiting_workflow_that_is_terminated_leaves_the_queue_until_that_is_taken_back(argo, admitted):
    argo.queued(annotations=BUDGET)
    if admitted:
        argo.kueue.admit()
    argo.usher.notify(argo.edit({"shutdown": "Terminate"}))
    assert (argo.suspended(), argo.state(), argo.workloads()) == (True, "Finished", [])

    argo.usher.notify(argo.edit({"shutdown": None}))
    assert (argo.suspended(), argo.state(), len(argo.workloads())) == (True, "Pending", 1)


def test_a_running_workflow_that_is_stopped_keeps_its_quota_for_its_exit_handler(argo):
    run(argo)
    argo.usher.notify(argo.edit({"shutdown": "Stop"}))
    assert (argo.suspended(), argo.state(), argo.has_quota()) == (False, "Running", True)


def test_an_eviction_deletes_the_pods_that_have_not_started_and_waits_for_the_others(argo):
    running = run(argo)
    with_wrong_image, *_ = (argo.operator.set_phase(pod, "Pending") for pod in add_steps(argo, 8))
    scheduled = {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}}
    argo.admin.patch(
        Ref(PODS, argo.namespace, with_wrong_image["metadata"]["name"]), scheduled, None, "status"
    )
    argo.kueue.evict()
    argo.reconcile()
    assert [pod["metadata"]["name"] for pod in argo.operator.pods()] == [running["metadata"]["name"]]
    assert argo.has_quota()
    argo.operator.set_phase(running, "Succeeded")
    argo.reconcile()
    assert (argo.state(), argo.has_quota()) == ("Pending", False)


def test_without_a_budget_it_stays_held_and_says_why(argo):
    argo.submit()
    argo.reconcile()
    assert (argo.suspended(), argo.state(), argo.workload()) == (True, "SchedulingFailure", None)
    assert "kueue-usher.dev/budget" in argo.message()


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
