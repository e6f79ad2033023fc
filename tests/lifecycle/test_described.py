"""What a description can say that no built-in kind does. The tests play Kueue and the operator."""

from contextlib import ExitStack

import pytest

from tests.harness.jobs import RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.harness.steps import Steps

UNLESS_LIVE = {"applies": "!has(object.spec.scene) || object.spec.scene != 'live'"}
# It fails on a job whose scene is not a number.
FRAGILE = "int(object.spec.?scene.orValue('1')) < 0"


@pytest.fixture
def described(sandbox):
    """Makes a namespace of RenderJobs, with changes to their description."""
    with ExitStack() as namespaces:
        yield lambda **changes: namespaces.enter_context(Namespace(sandbox, RenderJobs(**changes)))


def test_a_release_can_be_the_absence_of_the_field(described):
    ns = described()
    steps = Steps.of(ns)
    steps.started()
    assert "paused" not in ns.job()["spec"]


def test_one_that_drains_keeps_its_quota_until_its_pods_end_and_then_resumes(described):
    ns = described(hold={"effect": "drains"})
    steps = Steps.of(ns)
    steps.running()
    steps.kueue.evict()
    *early, last = steps.operator.pods()
    for pod in early:
        steps.operator.set_phase(pod, "Succeeded")
    assert (steps.reconcile(), ns.suspended(), ns.has_quota()) == (204, True, True)

    steps.operator.set_phase(last, "Succeeded")
    assert (steps.reconcile(), ns.state(), ns.has_quota()) == (204, "Pending", False)
    assert ns.job()["status"] == ns.jobs.status("running")
    steps.kueue.admit()
    steps.reconcile()
    assert (ns.suspended(), ns.state()) == (False, "Running")


def test_one_that_cannot_be_stopped_keeps_its_spec_and_its_quota_to_the_end(described):
    ns = described(hold={"effect": "nothing"})
    steps = Steps.of(ns)
    steps.running()
    spec = ns.job()["spec"]
    steps.kueue.evict()
    assert (steps.reconcile(), ns.job()["spec"], ns.has_quota()) == (204, spec, True)
    assert ns.state() == "Stopping"
    assert steps.usher.writes_during(steps.usher.sweep) == []

    steps.operator.stop(phase="succeeded")
    steps.reconcile()
    assert (ns.job()["spec"], condition(ns.workload(), "Finished")) == (spec, ("True", "Succeeded"))


@pytest.mark.parametrize("paused", [None, True], ids=["without the field", "with a field that does nothing"])
def test_one_that_the_hold_does_not_apply_to_is_neither_written_nor_queued(described, paused):
    ns = described(hold=UNLESS_LIVE)
    steps = Steps.of(ns)
    ns.submit()
    spec = ns.edit({"scene": "live", "paused": paused})["spec"]
    assert steps.reconcile() == 204
    assert (ns.job()["spec"], ns.state(), ns.workloads()) == (spec, "SchedulingFailure", [])
    assert ns.reasons() == ["SchedulingFailure"]
    steps.queued("other", suspended=False)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"refuse": [{"when": FRAGILE, "message": "No."}]}, "refuse[0].when"),
        ({"status": {"failed": FRAGILE}}, "status.failed"),
    ],
    ids=["in sizing", "in the status"],
)
def test_an_expression_that_fails_on_one_job_is_that_jobs_failure(described, changes, field):
    ns = described(**changes)
    steps = Steps.of(ns)
    ns.submit("odd", spec={"scene": "hunter2"})
    ns.submit("fine")
    assert steps.usher.sweep() == 204
    assert (ns.state("odd"), ns.workload("odd")) == ("SchedulingFailure", None)
    assert (ns.state("fine"), ns.warnings("fine")) == ("Pending", [])
    assert field in ns.message("odd")
    assert "hunter2" not in ns.message("odd")

    steps.usher.notify(ns.edit({"scene": "7"}, "odd"))
    assert ns.state("odd") == "Pending"


@pytest.mark.parametrize("test", ["failed", "ready"])
def test_a_status_that_cannot_be_read_stops_no_run_and_blocks_no_eviction(described, test):
    ns = described(status={test: "object.?status.hasValue() && object.status.absent"})
    steps = Steps.of(ns)
    steps.running()
    steps.usher.sweep()
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (False, "Running", True)
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")
    assert ns.warnings() == (["SchedulingFailure"] if test == "failed" else [])

    steps.kueue.evict()
    assert (steps.reconcile(), ns.suspended(), ns.has_quota()) == (204, True, True)
    steps.operator.stop()
    assert (steps.reconcile(), ns.has_quota()) == (204, False)
