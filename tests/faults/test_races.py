"""Races between replicas, with Kueue and with the API server, each at the one request where it bites."""

from copy import deepcopy

import pytest

from tests.faults.promises import deleting, has_quota, uid
from tests.faults.replica import first
from tests.harness.jobs import JOBS
from tests.harness.scripted import condition
from tests.harness.wire import crash, stall
from usher_core.model.kind import SuspendEffect
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_quantity


def patches(plural):
    return lambda call: (call.method, call.plural) == ("PATCH", plural)


def queue(job):
    job.world.first.notify(job.arrive(1))
    return job.workload()


def run(job):
    queue(job)
    job.world.first.notify(job.admit())
    job.world.first.notify(job.launch())


EDITS = {"counts": lambda job: job.resize(3), "queue": lambda job: job.move_to("other")}


@pytest.mark.parametrize("edit", EDITS.values(), ids=list(EDITS))
def test_an_admission_from_kueues_stale_cache_is_given_up(world, job, edit):
    cached = queue(job)
    world.first.notify(edit(job))
    world.first.notify(job.admit(cached))
    assert (job.suspended(), job.has_quota(), uid(job.workload()) == uid(cached)) == (True, False, False)
    world.first.notify(job.admit())
    assert not job.suspended()


def test_a_stale_starter_loses_against_a_release(world, job):
    queue(job)
    release = stall(lambda: world.second.notify(job.evict()))
    world.first.notify(job.admit(), sabotage=first(patches(world.kind.resource.plural), release))
    assert (job.suspended(), job.has_quota(), world.tally["release"]) == (True, False, 1)


def test_a_stale_starter_loses_even_if_the_job_already_shows_the_same_stop(world, job):
    """Without a fresh fence the second stop would be an identical write, and keep the resource version."""
    queue(job)
    job.admit()
    world.first.notify(job.evict(), sabotage=first(patches("workloads"), crash))
    assert (job.state(), job.has_quota()) == ("Stopping", False)

    def release():
        world.second.notify(job.evict(), sabotage=first(patches("workloads"), crash))

    world.first.notify(job.admit(), sabotage=first(patches(world.kind.resource.plural), stall(release)))
    assert (job.suspended(), job.has_quota(), world.tally["release"]) == (True, False, 2)


def test_a_starter_that_comes_after_the_fence_finds_the_workload_barred(world, job):
    def undo_the_edit_and_start():
        world.second.notify(job.resize(1))

    def releases(call):
        return call.method == "DELETE"

    queue(job)
    job.admit()
    world.first.notify(job.resize(3), sabotage=first(releases, stall(undo_the_edit_and_start)))
    assert (job.suspended(), world.tally["start"], world.tally["release"]) == (True, 0, 1)


def test_a_stale_view_of_the_job_does_not_end_a_run_in_its_new_shape(world, job):
    def reshape_and_start():
        world.second.notify(job.resize(3))
        world.second.notify(job.admit())

    queue(job)
    fault = first(lambda call: call.plural == "workloads", stall(reshape_and_start))
    world.first.notify(job.manifest(), mode="ref", sabotage=fault)
    world.settle()
    assert (job.suspended(), world.tally["start"], world.tally["stop"]) == (False, 1, 0)


def test_a_released_workload_cannot_be_readmitted_before_its_frozen_fields_are_patched(world, job):
    verdicts = []

    def watch(*_):
        verdict = condition(job.workload(), "QuotaReserved")[1], job.workload()["spec"]["queueName"]
        verdicts.append(verdict)

    queue(job)
    job.admit()
    job.evict()
    world.first.notify(job.move_to("other"), sabotage=watch)
    assert list(dict.fromkeys(verdicts)) == [
        ("QuotaReserved", "team"),
        ("OnHold", "team"),
        ("OnHold", "other"),
        ("PendingEvaluation", "other"),
    ]


def test_readiness_that_a_racing_preemption_reverts_is_derived_again(world, job):
    run(job)
    world.kueue.write(job.name, [("PodsReady", False, "WaitForStart")])
    world.first.notify(job.workload())
    assert condition(job.workload(), "PodsReady") == ("True", "Started")


def test_readiness_does_not_outlive_a_release(world, job):
    if world.kind.suspend_effect is SuspendEffect.NOTHING:
        pytest.skip("once started, this kind is never released")
    run(job)
    world.first.notify(job.evict())
    job.wind_down()
    job.reap()
    world.settle()
    assert condition(job.workload(), "PodsReady") == ("False", "WaitForStart")
    world.kueue.write(job.name, [("PodsReady", True, "Started")])
    world.first.notify(job.workload())
    assert condition(job.workload(), "PodsReady") == ("False", "WaitForStart")


def test_a_quantity_that_kueue_spells_differently_is_the_same_shape(world, job):
    pod_sets = deepcopy(queue(job)["spec"]["podSets"])
    for pod_set in pod_sets:
        for container in pod_set["template"]["spec"]["containers"]:
            requests = dig(container, "resources", "requests") or {}
            requests |= {name: f"{parse_quantity(amount) * 1000}m" for name, amount in requests.items()}
    assert pod_sets != job.workload()["spec"]["podSets"]
    world.edit_workload({"spec": {"podSets": pod_sets}}, job.name)
    world.second.sweep()
    assert world.second.writes == []
    job.admit()
    job.granted.size = world.sizes[1]
    world.settle()
    assert not job.suspended()


def test_a_deleted_jobs_workload_is_deleted_and_then_outlasts_its_pods(world, job):
    run(job)
    departed = job.depart()
    assert world.first.notify(departed, "delete") == 204
    assert [(deleting(w), has_quota(w)) for w in world.workloads()] == [(True, True)]
    assert world.first.notify(job.reap(), "delete") == 204
    assert world.workloads() == []


@pytest.mark.parametrize("shared_world", JOBS[:1], ids=str, indirect=True)
def test_a_field_that_the_crd_lacks_is_refused_and_not_pruned(world, job):
    def add_unknown_field(_, call):
        if call.method == "POST" and call.plural == "workloads":
            call.body["fromANewerRelease"] = True

    world.first.notify(job.arrive(), sabotage=add_unknown_field)
    assert (world.workloads(), job.state()) == ([], "SchedulingFailure")
    assert 'unknown field "fromANewerRelease"' in job.message()


def resume(job):
    job.suspend()
    job.wind_down()
    job.reap()
    job.world.first.notify(job.manifest())


def restart(job):
    job.report("restarting")
    job.reap()
    job.world.settle()


@pytest.mark.parametrize("end", ["evict", "depart"])
@pytest.mark.parametrize("interruption", [resume, restart])
def test_quota_outlasts_a_later_submission_of_the_same_run(world, job, interruption, end):
    run(job)
    interruption(job)
    job.begin_submit()
    event = getattr(job, end)()
    world.first.notify(event, world.action_for(event))
    assert [has_quota(workload) for workload in world.workloads()] == [True]


def test_a_resume_that_is_only_recorded_hides_no_submission_of_the_first_start(world, job):
    queue(job)
    world.first.notify(job.admit())
    job.begin_submit()
    world.first.notify(job.suspend(), sabotage=first(patches("workloads"), crash))
    world.first.notify(job.evict())
    assert (job.suspended(), job.has_quota()) == (True, True)
