"""What a description can say that no built-in kind does. The tests play Kueue and the operator."""

from contextlib import ExitStack

import pytest

from tests.harness.jobs import RenderJobs
from tests.harness.scripted import condition
from tests.harness.world import World

UNLESS_LIVE = {"applies": "!has(object.spec.scene) || object.spec.scene != 'live'"}
# It fails on a job whose scene is not a number.
FRAGILE = "int(object.spec.?scene.orValue('1')) < 0"


@pytest.fixture
def described(sandbox):
    """Makes a world of RenderJobs, with changes to their description."""
    with ExitStack() as worlds:
        yield lambda **changes: worlds.enter_context(World(sandbox, RenderJobs(**changes)))


def test_a_release_can_be_the_absence_of_the_field(described):
    world = described()
    world.started()
    assert "paused" not in world.job()["spec"]


def test_one_that_drains_keeps_its_quota_until_its_pods_end_and_then_resumes(described):
    world = described(hold={"effect": "drains"})
    world.running()
    world.kueue.evict()
    *early, last = world.operator.pods()
    for pod in early:
        world.operator.set_phase(pod, "Succeeded")
    assert (world.reconcile(), world.suspended(), world.has_quota()) == (204, True, True)

    world.operator.set_phase(last, "Succeeded")
    assert (world.reconcile(), world.state(), world.has_quota()) == (204, "Pending", False)
    assert world.job()["status"] == world.jobs.status("running")
    world.kueue.admit()
    world.reconcile()
    assert (world.suspended(), world.state()) == (False, "Running")


def test_one_that_cannot_be_stopped_keeps_its_spec_and_its_quota_to_the_end(described):
    world = described(hold={"effect": "nothing"})
    world.running()
    spec = world.job()["spec"]
    world.kueue.evict()
    assert (world.reconcile(), world.job()["spec"], world.has_quota()) == (204, spec, True)
    assert world.state() == "Stopping"
    assert world.usher.writes_during(world.usher.sweep) == []

    world.operator.stop(phase="succeeded")
    world.reconcile()
    assert (world.job()["spec"], condition(world.workload(), "Finished")) == (spec, ("True", "Succeeded"))


@pytest.mark.parametrize("paused", [None, True], ids=["without the field", "with a field that does nothing"])
def test_one_that_the_hold_does_not_apply_to_is_neither_written_nor_queued(described, paused):
    world = described(hold=UNLESS_LIVE)
    world.submit()
    spec = world.edit({"scene": "live", "paused": paused})["spec"]
    assert world.reconcile() == 204
    assert (world.job()["spec"], world.state(), world.workloads()) == (spec, "SchedulingFailure", [])
    assert world.reasons() == ["SchedulingFailure"]
    world.queued("other", suspended=False)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"refuse": [{"when": FRAGILE, "message": "No."}]}, "refuse[0].when"),
        ({"status": {"failed": FRAGILE}}, "status.failed"),
    ],
    ids=["in sizing", "in the status"],
)
def test_an_expression_that_fails_on_one_job_is_that_jobs_failure(described, changes, field):
    world = described(**changes)
    world.submit("odd", spec={"scene": "hunter2"})
    world.submit("fine")
    assert world.usher.sweep() == 204
    assert (world.state("odd"), world.workload("odd")) == ("SchedulingFailure", None)
    assert (world.state("fine"), world.warnings("fine")) == ("Pending", [])
    assert field in world.message("odd")
    assert "hunter2" not in world.message("odd")

    world.usher.notify(world.edit({"scene": "7"}, "odd"))
    assert world.state("odd") == "Pending"


@pytest.mark.parametrize("test", ["failed", "ready"])
def test_a_status_that_cannot_be_read_stops_no_run_and_blocks_no_eviction(described, test):
    world = described(status={test: "object.?status.hasValue() && object.status.absent"})
    world.running()
    world.usher.sweep()
    assert (world.suspended(), world.state(), world.has_quota()) == (False, "Running", True)
    assert condition(world.workload(), "PodsReady") == ("True", "Started")
    assert world.warnings() == (["SchedulingFailure"] if test == "failed" else [])

    world.kueue.evict()
    assert (world.reconcile(), world.suspended(), world.has_quota()) == (204, True, True)
    world.operator.stop()
    assert (world.reconcile(), world.has_quota()) == (204, False)
