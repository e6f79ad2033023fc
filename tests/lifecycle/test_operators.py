"""Beside an operator that takes its time, and policies that rewrite.

The tests play Kueue and the operator.
"""

import pytest

from tests.deploy.policies import GROUP, bound
from tests.harness.jobs import KubeflowApplications
from tests.harness.scripted import condition
from tests.harness.usher import Usher
from tests.harness.wire import TappedCluster, time_out
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.manifest import dig

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
ON_KUBEFLOW = pytest.mark.parametrize("jobs", [KubeflowApplications()], ids=str)


@ON_KUBEFLOW
def test_nothing_is_written_on_a_job_while_its_operator_submits_it(ns, usher, operator, steps):
    steps.running()
    operator.stop(phase="restarting")
    operator.begin_submit()
    assert (steps.reconcile(), usher.sweep()) == (204, 204)
    assert condition(ns.workload(), "PodsReady") == ("False", "WaitForRecovery")
    assert operator.finish_submit()
    steps.reconcile()
    assert ns.state() == "Running"


@ON_KUBEFLOW
def test_a_hold_by_another_during_a_submission_is_lifted_only_once_it_is_answered(ns, usher, operator, steps):
    steps.started()
    operator.begin_submit()
    usher.notify(ns.set_suspend(True))
    assert (ns.suspended(), operator.finish_submit()) == (True, False)
    operator.stop()
    steps.reconcile()
    assert (ns.suspended(), ns.state()) == (False, "Running")


def test_quota_waits_for_an_operator_that_has_said_nothing_since_the_start(ns, usher, kueue, operator, steps):
    steps.started()
    kueue.evict()
    assert (steps.reconcile(), ns.suspended(), ns.has_quota()) == (503, True, True)
    assert usher.writes_during(steps.reconcile) == []
    operator.report("stopped")
    assert (steps.reconcile(), ns.has_quota()) == (204, False)


@pytest.mark.parametrize("at_once", [False, True], ids=["readmitted later", "readmitted at once"])
@ON_KUBEFLOW
def test_a_start_after_an_eviction_changes_the_spec_so_that_it_costs_no_retry(
    ns, kueue, operator, steps, at_once
):
    steps.running()
    kueue.evict()
    steps.reconcile()
    operator.stop()
    stopped = ns.job()["metadata"]["generation"]
    if at_once:
        kueue.write("job", [("PodsReady", False, "WaitForStart")])
    else:
        steps.reconcile()
    kueue.admit(ago=-5)
    steps.reconcile()
    # One edit restored the spec, so the other changed more than spec.suspend.
    assert (ns.suspended(), ns.job()["metadata"]["generation"]) == (False, stopped + 2)


@ON_KUBEFLOW
def test_after_the_end_only_the_pods_that_live_hold_quota(ns, usher, operator, steps):
    steps.running(workers=3)
    operator.report("succeeded")
    first, *_ = operator.pods(role="executor")
    operator.set_phase(first, "Succeeded")
    steps.reconcile()
    assert ns.workload()["status"]["reclaimablePods"] == [{"name": "executor", "count": 1}]

    operator.remove_pods(role="executor")
    steps.reconcile()
    assert ns.workload()["status"]["reclaimablePods"] == [{"name": "executor", "count": 3}]
    assert ns.has_quota()
    assert usher.writes_during(usher.sweep) == []

    operator.remove_pods()
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("Finished", False)


def test_pods_beyond_the_reservation_run_on_with_a_lasting_warning(ns, usher, operator, steps):
    steps.started()
    operator.run(requests={"cpu": "1"})
    usher.sweep()
    assert ns.warnings() == []
    operator.remove_pods(role="executor")
    operator.add_pods("job", "executor", 6, requests={"cpu": "4"})
    usher.sweep()
    usher.notify(ns.annotate(names.MESSAGE_ANNOTATION, None))
    assert (ns.suspended(), ns.warnings()) == (False, ["PodsExceedReservation"])
    assert ns.reasons() == ["PodsExceedReservation"]
    assert usher.writes_during(usher.sweep) == []


def rewriting(ns, path, value):
    """A policy that sets a field of the spec on each write."""
    resource, version = ns.kind.resource, f"{GROUP}/v1beta1"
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
        ns,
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
@ON_KUBEFLOW
def test_a_start_that_a_policy_rewrites_fails_once(ns, usher, kueue, operator, steps, path, value):
    ns.flavor("spot", tolerations=[SPOT])
    ns.submit()
    with rewriting(ns, f"/spec/{'/'.join(path)}", value):
        undone = {"suspend": False} if path == ("suspend",) else {"executor": {"tolerations": None}}
        assert poll(lambda: dig(ns.edit(undone), "spec", *path), 20)
        steps.reconcile()
        kueue.admit(flavors={"executor": "spot"})
        steps.reconcile()
        usher.notify(operator.report("stopped"))
        assert (ns.suspended(), ns.state(), ns.has_quota()) == (True, "SchedulingFailure", False)
        assert ns.warnings() == ns.reasons() == ["SchedulingFailure"]
        assert usher.writes_during(usher.sweep) == []


def test_a_placement_that_is_reverted_after_each_start_fails_the_third_time(
    ns, usher, kueue, operator, steps
):
    steps.queued()
    states = []
    for _ in range(3):
        kueue.admit()
        steps.reconcile()
        operator.run()
        usher.notify(ns.edit({"executorSpec": None}))
        operator.stop()
        steps.reconcile()
        states.append(ns.state())
    assert states == ["Pending", "Pending", "SchedulingFailure"]


def test_a_job_that_is_suspended_again_after_each_start_fails_after_five(ns, usher, operator, steps):
    steps.running()
    for _ in range(5):
        assert not ns.suspended()
        usher.notify(ns.set_suspend(True))
    operator.stop()
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("SchedulingFailure", False)


@ON_KUBEFLOW
def test_an_eviction_deletes_the_pods_that_outlive_a_job(ns, usher, kueue, operator, steps):
    steps.running()
    usher.notify(operator.report("succeeded"))
    kueue.evict()
    steps.reconcile()
    assert (operator.pods(), ns.state(), ns.has_quota()) == ([], "Finished", False)


def test_an_edit_after_a_failed_start_stays_even_if_it_equals_the_placement(ns, operator, steps):
    ns.flavor("spot", nodeLabels={"pool": "spot"})
    steps.running(admission={"flavors": {"executor": "spot"}})
    ns.edit_workload({"metadata": {"annotations": {names.RELEASING_ANNOTATION: "FailedToStart: no"}}})
    ns.set_suspend(True)
    operator.stop()
    steps.reconcile()
    assert ns.state() == "SchedulingFailure"
    edited = ns.edit(ns.jobs.worker_pods(nodeSelector={"pool": "spot"}))
    steps.reconcile()
    assert (ns.state(), ns.job()["spec"]) == ("Pending", edited["spec"])


def test_an_unsuspend_in_place_of_a_start_that_was_only_recorded_blames_no_policy(
    ns, usher, kueue, operator, steps
):
    steps.queued()
    kueue.admit()
    crashing = Usher.of(ns, cluster_class=TappedCluster)
    crashing.cluster.tap = lambda call, send: (
        time_out(send) if str(call) == "PATCH sparkapplications" else send()
    )
    assert crashing.notify(ns.workload()) == 503
    usher.notify(ns.set_suspend(False))
    usher.notify(operator.report("stopped"))
    assert (ns.state(), ns.warnings()) == ("Pending", [])
