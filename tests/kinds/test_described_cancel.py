"""A job that its user calls off, in a field of its own or, as in Tekton, in the hold field."""

import pytest
from pydantic import ValidationError

from tests.harness.jobs import RenderJobs
from tests.harness.namespace import Namespace

BESIDE = RenderJobs(cancel={"path": "spec.shutdown", "values": ["Now"]}).kind
SAME_FIELD = {"hold": {"held": "Pending"}, "cancel": {"path": "spec.paused", "values": ["Cancelled", 0]}}
THROUGH = RenderJobs(**SAME_FIELD).kind


def a_job(**spec):
    return {"metadata": {"name": "job"}, "spec": spec}


CASES = {
    "a held job is cancelled": (BESIDE, a_job(paused=True, shutdown="Now"), True),
    "a released one is left to its operator": (BESIDE, a_job(shutdown="Now"), False),
    "another value is no cancel": (BESIDE, a_job(paused=True, shutdown="Later"), False),
    "in the hold field": (THROUGH, a_job(paused="Cancelled"), True),
    "false is not 0": (THROUGH, a_job(paused=False), False),
}


@pytest.mark.parametrize(("kind", "job", "want"), CASES.values(), ids=list(CASES))
def test_cancelled(kind, job, want):
    assert kind.observe(job).cancelled is want


@pytest.mark.parametrize("suspended", [True, False])
def test_neither_a_hold_nor_a_release_overwrites_a_cancel(suspended):
    assert THROUGH.with_suspend(a_job(paused="Cancelled"), suspended) == a_job(paused="Cancelled")


class Runs(RenderJobs):
    """Held, released and cancelled through one field. The CRD's own has room for only two values."""

    def __init__(self):
        field = {"path": "spec.scene"}
        super().__init__(hold=field | {"held": "Pending"}, cancel=field | {"values": ["Cancelled"]})

    def spec(self, workers):
        return super().spec(workers) | {"scene": "Pending"}


@pytest.fixture
def ns(sandbox):
    """The tests play Kueue and the operator, and no admission policy is on."""
    with Namespace(sandbox, Runs()) as ns:
        yield ns


@pytest.mark.parametrize("admitted", [False, True])
def test_a_cancel_in_the_hold_field_leaves_the_queue_and_undoing_it_starts_nothing(
    ns, usher, kueue, steps, admitted
):
    steps.queued()
    if admitted:
        kueue.admit()
    usher.notify(ns.edit({"scene": "Cancelled"}))
    assert (ns.job()["spec"]["scene"], ns.state(), ns.workloads()) == ("Cancelled", "Finished", [])

    usher.notify(ns.edit({"scene": None}))
    assert (ns.job()["spec"]["scene"], ns.state(), ns.has_quota()) == ("Pending", "Pending", False)


def test_a_cancelled_run_keeps_its_cancel_and_its_quota_through_an_eviction_until_it_ends(
    ns, usher, kueue, operator, steps
):
    steps.running()
    usher.notify(ns.edit({"scene": "Cancelled"}))
    kueue.evict()
    steps.reconcile()
    assert (ns.job()["spec"]["scene"], ns.has_quota()) == ("Cancelled", True)

    operator.remove_pods()
    ns.admin.patch(ns.ref(), {"status": ns.jobs.status("failed")}, None, "status")
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("Finished", False)


def test_a_cancel_must_differ_from_the_hold():
    with pytest.raises(ValidationError, match="must differ from held and released"):
        RenderJobs(cancel={"path": "spec.paused", "values": [True]})
