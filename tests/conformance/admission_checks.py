"""Plays the controller of an admission check."""

from tests.conformance.live_world import granted
from usher_core.model.resources import ADMISSION_CHECKS, Ref


def queue_with_check(world, cpus):
    name = world.own("capacity")
    world.create(ADMISSION_CHECKS, name, spec={"controllerName": "example.com/tests"})
    active = {"type": "Active", "status": "True", "reason": "Active", "message": ""}
    status = {"conditions": [active | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}
    world.admin.patch(Ref(ADMISSION_CHECKS, "", name), {"status": status}, None, "status")
    world.queue(cpus, admissionChecksStrategy={"admissionChecks": [{"name": name}]})


def answer_check(world, state, workers=2, **fields):
    """Once sure that the job has quota and is waiting for the check."""
    world.until(lambda: granted(world.workload()).get(world.jobs.workers) == workers)
    world.settles()
    (check,) = world.workload()["status"]["admissionChecks"]
    assert (check["state"], world.suspended(), world.state()) == ("Pending", True, "Pending")
    status = {"admissionChecks": [check | {"state": state, **fields}]}
    world.admin.patch(world.workload_ref(), {"status": status}, None, "status")
