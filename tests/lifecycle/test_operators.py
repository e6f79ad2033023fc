"""Beside an operator that takes its time, and policies that rewrite.

The tests play Kueue and the operator.
"""

import pytest

from tests.deploy.policies import GROUP, bound
from tests.harness.jobs import KubeflowApplications
from tests.harness.scripted import condition
from tests.harness.wire import TappedCluster, time_out
from tests.harness.world import World
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.manifest import dig

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


@pytest.fixture
def kubeflow(any_sandbox):
    with World(any_sandbox, KubeflowApplications()) as world:
        yield world


def test_nothing_is_written_on_a_job_while_its_operator_submits_it(kubeflow):
    world = kubeflow
    world.running()
    world.operator.stop(phase="restarting")
    world.operator.begin_submit()
    assert (world.reconcile(), world.usher.sweep()) == (204, 204)
    assert condition(world.workload(), "PodsReady") == ("False", "WaitForRecovery")
    assert world.operator.finish_submit()
    world.reconcile()
    assert world.state() == "Running"


def test_a_hold_by_another_during_a_submission_is_lifted_only_once_it_is_answered(kubeflow):
    world = kubeflow
    world.started()
    world.operator.begin_submit()
    world.usher.notify(world.set_suspend(True))
    assert (world.suspended(), world.operator.finish_submit()) == (True, False)
    world.operator.stop()
    world.reconcile()
    assert (world.suspended(), world.state()) == (False, "Running")


def test_quota_waits_for_an_operator_that_has_said_nothing_since_the_start(world):
    world.started()
    world.kueue.evict()
    assert (world.reconcile(), world.suspended(), world.has_quota()) == (503, True, True)
    assert world.usher.writes_during(world.reconcile) == []
    world.operator.report("stopped")
    assert (world.reconcile(), world.has_quota()) == (204, False)


@pytest.mark.parametrize("at_once", [False, True], ids=["readmitted later", "readmitted at once"])
def test_a_start_after_an_eviction_changes_the_spec_so_that_it_costs_no_retry(kubeflow, at_once):
    world = kubeflow
    world.running()
    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    stopped = world.job()["metadata"]["generation"]
    if at_once:
        world.kueue.write("job", [("PodsReady", False, "WaitForStart")])
    else:
        world.reconcile()
    world.kueue.admit(ago=-5)
    world.reconcile()
    # One edit restored the spec, so the other changed more than spec.suspend.
    assert (world.suspended(), world.job()["metadata"]["generation"]) == (False, stopped + 2)


def test_after_the_end_only_the_pods_that_live_hold_quota(kubeflow):
    world = kubeflow
    world.running(workers=3)
    world.operator.report("succeeded")
    first, *_ = world.operator.pods(role="executor")
    world.operator.set_phase(first, "Succeeded")
    world.reconcile()
    assert world.workload()["status"]["reclaimablePods"] == [{"name": "executor", "count": 1}]

    world.operator.remove_pods(role="executor")
    world.reconcile()
    assert world.workload()["status"]["reclaimablePods"] == [{"name": "executor", "count": 3}]
    assert world.has_quota()
    assert world.usher.writes_during(world.usher.sweep) == []

    world.operator.remove_pods()
    world.reconcile()
    assert (world.state(), world.has_quota()) == ("Finished", False)


def test_pods_beyond_the_reservation_run_on_with_a_lasting_warning(world):
    world.started()
    world.operator.run(requests={"cpu": "1"})
    world.usher.sweep()
    assert world.warnings() == []
    world.operator.remove_pods(role="executor")
    world.operator.add_pods("job", "executor", 6, requests={"cpu": "4"})
    world.usher.sweep()
    world.usher.notify(world.annotate(names.MESSAGE_ANNOTATION, None))
    assert (world.suspended(), world.warnings()) == (False, ["PodsExceedReservation"])
    assert world.reasons() == ["PodsExceedReservation"]
    assert world.usher.writes_during(world.usher.sweep) == []


def rewriting(world, path, value):
    """A policy that sets a field of the spec on each write."""
    resource, version = world.kind.resource, f"{GROUP}/v1beta1"
    rule = {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": ["UPDATE"],
    }
    patch = f'[JSONPatch{{op: "add", path: "{path}", value: {value}}}]'
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
    kind, metadata = "MutatingAdmissionPolicy", {"name": "rewrite"}
    return bound(
        world,
        [
            {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec},
            {
                "apiVersion": version,
                "kind": f"{kind}Binding",
                "metadata": metadata,
                "spec": {"policyName": metadata["name"]},
            },
        ],
    )


REWRITES = {
    "tolerations": (("executor", "tolerations"), '[{"key": "house", "operator": "Exists"}]'),
    "suspend": (("suspend",), "true"),
}


@pytest.mark.parametrize(("path", "value"), REWRITES.values(), ids=list(REWRITES))
def test_a_start_that_a_policy_rewrites_fails_once(kubeflow, path, value):
    world = kubeflow
    world.flavor("spot", tolerations=[SPOT])
    world.submit()
    with rewriting(world, f"/spec/{'/'.join(path)}", value):
        undone = {"suspend": False} if path == ("suspend",) else {"executor": {"tolerations": None}}
        assert poll(lambda: dig(world.edit(undone), "spec", *path), 20)
        world.reconcile()
        world.kueue.admit(flavors={"executor": "spot"})
        world.reconcile()
        world.usher.notify(world.operator.report("stopped"))
        assert (world.suspended(), world.state(), world.has_quota()) == (True, "SchedulingFailure", False)
        assert world.warnings() == world.reasons() == ["SchedulingFailure"]
        assert world.usher.writes_during(world.usher.sweep) == []


def test_a_placement_that_is_reverted_after_each_start_fails_the_third_time(world):
    world.queued()
    states = []
    for _ in range(3):
        world.kueue.admit()
        world.reconcile()
        world.operator.run()
        world.usher.notify(world.edit({"executorSpec": None}))
        world.operator.stop()
        world.reconcile()
        states.append(world.state())
    assert states == ["Pending", "Pending", "SchedulingFailure"]


def test_a_job_that_is_suspended_again_after_each_start_fails_after_five(world):
    world.running()
    for _ in range(5):
        assert not world.suspended()
        world.usher.notify(world.set_suspend(True))
    world.operator.stop()
    world.reconcile()
    assert (world.state(), world.has_quota()) == ("SchedulingFailure", False)


def test_an_eviction_deletes_the_pods_that_outlive_a_job(kubeflow):
    world = kubeflow
    world.running()
    world.usher.notify(world.operator.report("succeeded"))
    world.kueue.evict()
    world.reconcile()
    assert (world.operator.pods(), world.state(), world.has_quota()) == ([], "Finished", False)


def test_an_edit_after_a_failed_start_stays_even_if_it_equals_the_placement(world):
    world.flavor("spot", nodeLabels={"pool": "spot"})
    world.running(admission={"flavors": {"executor": "spot"}})
    world.edit_workload({"metadata": {"annotations": {names.RELEASING_ANNOTATION: "FailedToStart: no"}}})
    world.set_suspend(True)
    world.operator.stop()
    world.reconcile()
    assert world.state() == "SchedulingFailure"
    edited = world.edit(world.jobs.worker_pods(nodeSelector={"pool": "spot"}))
    world.reconcile()
    assert (world.state(), world.job()["spec"]) == ("Pending", edited["spec"])


def test_an_unsuspend_in_place_of_a_start_that_was_only_recorded_blames_no_policy(world):
    world.queued()
    world.kueue.admit()
    crashing = world.replica(cluster_class=TappedCluster)
    crashing.cluster.tap = lambda call, send: (
        time_out(send) if str(call) == "PATCH sparkapplications" else send()
    )
    assert crashing.notify(world.workload()) == 503
    world.usher.notify(world.set_suspend(False))
    world.usher.notify(world.operator.report("stopped"))
    assert (world.state(), world.warnings()) == ("Pending", [])
