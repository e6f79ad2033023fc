"""Plays the controller of an admission check."""

from tests.conformance.live import granted
from usher_core.model.resources import ADMISSION_CHECKS, Ref


def queue_with_check(ns, quota, cpus, **spec):
    name = ns.own("capacity")
    ns.create(ADMISSION_CHECKS, name, spec={"controllerName": "example.com/tests"})
    active = {"type": "Active", "status": "True", "reason": "Active", "message": ""}
    status = {"conditions": [active | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}
    ns.admin.patch(Ref(ADMISSION_CHECKS, "", name), {"status": status}, None, "status")
    quota.queue(cpus, admissionChecksStrategy={"admissionChecks": [{"name": name}]}, **spec)


def answer_check(ns, wait, state, workers=2, **fields):
    """Once sure that the job has quota and is waiting for the check."""
    wait.until(lambda: granted(ns.workload()).get(ns.jobs.workers) == workers)
    wait.settles()
    (check,) = ns.workload()["status"]["admissionChecks"]
    assert (check["state"], ns.suspended(), ns.state()) == ("Pending", True, "Pending")
    status = {"admissionChecks": [check | {"state": state, **fields}]}
    ns.admin.patch(ns.workload_ref(), {"status": status}, None, "status")
