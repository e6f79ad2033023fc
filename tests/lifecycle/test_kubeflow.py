"""What is particular to Kubeflow's operator. The tests play Kueue, that operator and its webhook."""

import pytest

from tests.harness.jobs import KubeflowApplications
from tests.harness.scripted import condition
from usher_core.model import names


@pytest.fixture
def jobs():
    return KubeflowApplications()


def report(operator, steps, *states):
    for state in states:
        operator.report(state)
        steps.reconcile()


def finished(steps):
    steps.running()
    steps.operator.stop(phase="COMPLETED")
    steps.reconcile()
    assert (steps.ns.state(), steps.ns.suspended(), steps.ns.has_quota()) == ("Finished", True, False)


def test_a_first_start_passes_through_the_operators_rerun_states(ns, kueue, operator, steps):
    steps.queued()
    kueue.admit()
    report(operator, steps, "SUSPENDING")
    assert ns.suspended()
    for state in ("SUSPENDED", "INVALIDATING", "PENDING_RERUN", "RESUMING", "SUBMITTED"):
        report(operator, steps, state)
        assert (ns.state(), ns.suspended(), ns.has_quota()) == ("Running", False, True), state


def test_the_webhooks_defaults_and_empty_fields_are_no_edit(ns, usher, kueue, operator, steps):
    steps.running(admission={"topology": True})
    template = ns.job()["spec"]["executor"]["template"]
    template["spec"]["containers"][0]["resources"] = {}
    defaults = {"cores": 1, "memory": "1g"}
    executor = {**defaults, "template": {**template, "metadata": {}}}
    usher.notify(ns.edit({"deps": {}, "driver": defaults, "executor": executor}))
    assert (ns.state(), ns.suspended()) == ("Running", False)

    kueue.evict()
    steps.reconcile()
    operator.stop()
    steps.reconcile()
    kueue.admit()
    steps.reconcile()
    assert not ns.suspended()
    gates = ns.job()["spec"]["executor"]["template"]["spec"]["schedulingGates"]
    assert gates == [{"name": names.QUOTA_GATE}]


def test_removing_the_count_of_a_running_application_does_not_double_it(ns, usher, kueue, operator, steps):
    steps.running(workers=1)
    usher.notify(ns.edit({"executor": {"instances": None}}))
    assert ns.suspended()
    operator.stop()
    steps.reconcile()
    kueue.admit()
    steps.reconcile()
    assert (ns.suspended(), ns.counts(), ns.job()["spec"]["executor"]["instances"]) == (
        False,
        [1, 1],
        1,
    )


def test_a_moved_node_selector_comes_back(ns, usher, kueue, operator, steps):
    ns.flavor("spot", nodeLabels={"pool": "spot"})
    steps.running(spec={"nodeSelector": {"disk": "ssd"}}, admission={"flavors": {"executor": "spot"}})
    assert (ns.state(), "nodeSelector" in ns.job()["spec"]) == ("Running", False)
    kueue.evict()
    steps.reconcile()
    operator.stop()
    usher.notify(ns.label(names.QUEUE_LABEL, None), "delete")
    assert ns.job()["spec"] == {**ns.jobs.spec(2), "nodeSelector": {"disk": "ssd"}}


def test_an_eviction_never_reruns_work_that_is_succeeding(ns, kueue, operator, steps):
    steps.running()
    operator.stop(phase="SUCCEEDING")
    kueue.evict()
    steps.reconcile()
    assert (ns.suspended(), ns.has_quota()) == (False, True)
    report(operator, steps, "COMPLETED")
    assert condition(ns.workload(), "Finished") == ("True", "Succeeded")


@pytest.mark.parametrize("unsuspends", [False, True], ids=["edited", "re-applied unsuspended"])
def test_an_edit_after_the_end_reruns_through_the_queue(ns, kueue, operator, steps, unsuspends):
    finished(steps)
    first = ns.workload()["metadata"]["uid"]
    ns.edit({**ns.jobs.resized(3), "suspend": not unsuspends})
    report(operator, steps, "INVALIDATING", "SUSPENDING", "SUSPENDED")
    assert (ns.state(), ns.suspended(), ns.has_quota()) == ("Pending", True, False)
    assert (ns.workload()["metadata"]["uid"] != first, ns.counts()) == (True, [1, 3])
    kueue.admit()
    steps.reconcile()
    assert (ns.state(), ns.suspended()) == ("Running", False)


def test_a_finished_applications_spec_is_never_restored(ns, usher, steps):
    finished(steps)
    spec = ns.job()["spec"]
    assert names.POD_SET_LABEL in spec["executor"]["labels"]
    usher.sweep()
    usher.notify(ns.label(names.QUEUE_LABEL, None), "delete")
    assert ns.job()["spec"] == spec


@pytest.mark.parametrize(("workers", "want"), [(2, ("Running", True)), (3, ("Pending", False))])
def test_an_edit_that_lands_before_the_hold_never_runs_without_quota(ns, operator, steps, workers, want):
    steps.running()
    operator.stop(phase="COMPLETED")
    ns.edit({**ns.jobs.harmless_edit(), **ns.jobs.resized(workers)})
    report(operator, steps, "INVALIDATING")
    report(operator, steps, "SUSPENDED" if ns.suspended() else "PENDING_RERUN")
    assert (ns.state(), ns.has_quota()) == want
    assert (ns.suspended(), ns.counts()) == (not ns.has_quota(), [1, workers])


def test_a_rerun_that_usher_meets_first_is_queued(ns, operator, steps):
    ns.submit(suspended=False)
    report(operator, steps, "INVALIDATING")
    assert (ns.suspended(), ns.state()) == (True, "Pending")
