"""What is particular to Kubeflow's operator. The tests play Kueue, that operator and its webhook."""

import pytest

from tests.harness.jobs import KubeflowApplications
from tests.harness.scripted import condition
from tests.harness.world import World
from usher_core.model import names


@pytest.fixture
def world(any_sandbox):
    with World(any_sandbox, KubeflowApplications()) as world:
        yield world


def report(world, *states):
    for state in states:
        world.operator.report(state)
        world.reconcile()


def finished(world):
    world.running()
    world.operator.stop(phase="COMPLETED")
    world.reconcile()
    assert (world.state(), world.suspended(), world.has_quota()) == ("Finished", True, False)


def test_a_first_start_passes_through_the_operators_rerun_states(world):
    world.queued()
    world.kueue.admit()
    report(world, "SUSPENDING")
    assert world.suspended()
    for state in ("SUSPENDED", "INVALIDATING", "PENDING_RERUN", "RESUMING", "SUBMITTED"):
        report(world, state)
        assert (world.state(), world.suspended(), world.has_quota()) == ("Running", False, True), state


def test_the_webhooks_defaults_and_empty_fields_are_no_edit(world):
    world.running(admission={"topology": True})
    template = world.job()["spec"]["executor"]["template"]
    template["spec"]["containers"][0]["resources"] = {}
    defaults = {"cores": 1, "memory": "1g"}
    executor = {**defaults, "template": {**template, "metadata": {}}}
    world.usher.notify(world.edit({"deps": {}, "driver": defaults, "executor": executor}))
    assert (world.state(), world.suspended()) == ("Running", False)

    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    world.reconcile()
    world.kueue.admit()
    world.reconcile()
    assert not world.suspended()
    gates = world.job()["spec"]["executor"]["template"]["spec"]["schedulingGates"]
    assert gates == [{"name": names.QUOTA_GATE}]


def test_removing_the_count_of_a_running_application_does_not_double_it(world):
    world.running(workers=1)
    world.usher.notify(world.edit({"executor": {"instances": None}}))
    assert world.suspended()
    world.operator.stop()
    world.reconcile()
    world.kueue.admit()
    world.reconcile()
    assert (world.suspended(), world.counts(), world.job()["spec"]["executor"]["instances"]) == (
        False,
        [1, 1],
        1,
    )


def test_a_moved_node_selector_comes_back(world):
    world.flavor("spot", nodeLabels={"pool": "spot"})
    world.running(spec={"nodeSelector": {"disk": "ssd"}}, admission={"flavors": {"executor": "spot"}})
    assert (world.state(), "nodeSelector" in world.job()["spec"]) == ("Running", False)
    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    world.usher.notify(world.label(names.QUEUE_LABEL, None), "delete")
    assert world.job()["spec"] == {**world.jobs.spec(2), "nodeSelector": {"disk": "ssd"}}


def test_an_eviction_never_reruns_work_that_is_succeeding(world):
    world.running()
    world.operator.stop(phase="SUCCEEDING")
    world.kueue.evict()
    world.reconcile()
    assert (world.suspended(), world.has_quota()) == (False, True)
    report(world, "COMPLETED")
    assert condition(world.workload(), "Finished") == ("True", "Succeeded")


@pytest.mark.parametrize("unsuspends", [False, True], ids=["edited", "re-applied unsuspended"])
def test_an_edit_after_the_end_reruns_through_the_queue(world, unsuspends):
    finished(world)
    first = world.workload()["metadata"]["uid"]
    world.edit({**world.jobs.resized(3), "suspend": not unsuspends})
    report(world, "INVALIDATING", "SUSPENDING", "SUSPENDED")
    assert (world.state(), world.suspended(), world.has_quota()) == ("Pending", True, False)
    assert (world.workload()["metadata"]["uid"] != first, world.counts()) == (True, [1, 3])
    world.kueue.admit()
    world.reconcile()
    assert (world.state(), world.suspended()) == ("Running", False)


def test_a_finished_applications_spec_is_never_restored(world):
    finished(world)
    spec = world.job()["spec"]
    assert names.POD_SET_LABEL in spec["executor"]["labels"]
    world.usher.sweep()
    world.usher.notify(world.label(names.QUEUE_LABEL, None), "delete")
    assert world.job()["spec"] == spec


@pytest.mark.parametrize(("workers", "want"), [(2, ("Running", True)), (3, ("Pending", False))])
def test_an_edit_that_lands_before_the_hold_never_runs_without_quota(world, workers, want):
    world.running()
    world.operator.stop(phase="COMPLETED")
    world.edit({**world.jobs.harmless_edit(), **world.jobs.resized(workers)})
    report(world, "INVALIDATING")
    report(world, "SUSPENDED" if world.suspended() else "PENDING_RERUN")
    assert (world.state(), world.has_quota()) == want
    assert (world.suspended(), world.counts()) == (not world.has_quota(), [1, workers])


def test_a_rerun_that_usher_meets_first_is_queued(world):
    world.submit(suspended=False)
    report(world, "INVALIDATING")
    assert (world.suspended(), world.state()) == (True, "Pending")
