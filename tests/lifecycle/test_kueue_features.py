"""Deactivation, and Workloads that cannot be read or made. The tests play Kueue and the operator."""

from contextlib import suppress

import pytest

from tests.harness.scripted import condition
from usher_cli.sandbox.process import poll
from usher_core.model.errors import Refused
from usher_core.model.resources import LIMIT_RANGES, NAMESPACES, Ref


def deactivate(ns, kueue, reason="Deactivated"):
    ns.edit_workload({"spec": {"active": False}})
    kueue.evict(reason=reason)


@pytest.mark.parametrize(
    ("cause", "seconds"),
    [("RequeuingLimitExceeded", 100), ("MaximumExecutionTimeExceeded", 0)],
)
def test_a_workload_that_kueue_deactivated_is_released_so_that_it_can_be_resumed(
    ns, kueue, operator, steps, cause, seconds
):
    steps.running(admission={"ago": 100})
    deactivate(ns, kueue, f"DeactivatedDueTo{cause}")
    kueue.write("job", [("DeactivationTarget", True, cause)])
    steps.reconcile()
    operator.stop()
    steps.reconcile()
    workload = ns.workload()
    assert condition(workload, "Requeued") == ("False", "Deactivated")
    assert condition(workload, "DeactivationTarget") is None
    assert seconds <= workload["status"].get("accumulatedPastExecutionTimeSeconds", 0) <= 2 * seconds


def test_a_workload_whose_pod_sets_cannot_be_read_is_still_cleaned_up(ns, usher, steps):
    [driver, _] = steps.queued()["spec"]["podSets"]
    driver["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "-1"
    ns.edit_workload({"spec": {"podSets": [driver]}})
    assert (usher.notify(ns.delete(), "delete"), ns.workloads()) == (204, [])


def test_a_job_in_a_terminating_namespace_is_not_retried(ns, usher):
    job = ns.submit()
    ns.admin.delete(Ref(NAMESPACES, "", ns.name), None)
    probe = {"metadata": {"namespace": ns.name, "name": "probe"}}

    def refuses():
        with suppress(Refused):
            return not ns.admin.create(LIMIT_RANGES, probe, dry_run=True)
        return True

    assert poll(refuses, 10)
    assert (usher.notify(job), ns.workloads()) == (204, [])
