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
    job.rig.first.notify(job.arrive(1))
    return job.workload()


def run(job):
    queue(job)
    job.rig.first.notify(job.admit())
    job.rig.first.notify(job.launch())


EDITS = {"counts": lambda job: job.resize(3), "queue": lambda job: job.move_to("other")}


@pytest.mark.parametrize("edit", EDITS.values(), ids=list(EDITS))
def test_an_admission_from_kueues_stale_cache_is_given_up(rig, job, edit):
    cached = queue(job)
    rig.first.notify(edit(job))
    rig.first.notify(job.admit(cached))
    assert (job.suspended(), job.has_quota(), uid(job.workload()) == uid(cached)) == (True, False, False)
    rig.first.notify(job.admit())
    assert not job.suspended()


def test_a_stale_starter_loses_against_a_release(rig, job):
    queue(job)
    release = stall(lambda: rig.second.notify(job.evict()))
    rig.first.notify(job.admit(), sabotage=first(patches(rig.ns.kind.resource.plural), release))
    assert (job.suspended(), job.has_quota(), rig.tally["release"]) == (True, False, 1)


def test_a_stale_starter_loses_even_if_the_job_already_shows_the_same_stop(rig, job):
    """Without a fresh fence the second stop would be an identical write, and keep the resource version."""
    queue(job)
    job.admit()
    rig.first.notify(job.evict(), sabotage=first(patches("workloads"), crash))
    assert (job.state(), job.has_quota()) == ("Stopping", False)

    def release():
        rig.second.notify(job.evict(), sabotage=first(patches("workloads"), crash))

    rig.first.notify(job.admit(), sabotage=first(patches(rig.ns.kind.resource.plural), stall(release)))
    assert (job.suspended(), job.has_quota(), rig.tally["release"]) == (True, False, 2)


def test_a_starter_that_comes_after_the_fence_finds_the_workload_barred(rig, job):
    def undo_the_edit_and_start():
        rig.second.notify(job.resize(1))

    def releases(call):
        return call.method == "DELETE"

    queue(job)
    job.admit(pool="on-demand")
    rig.first.notify(job.resize(3), sabotage=first(releases, stall(undo_the_edit_and_start)))
    assert (job.suspended(), rig.tally["start"], rig.tally["release"]) == (True, 0, 1)


def test_a_stale_view_of_the_job_does_not_end_a_run_in_its_new_shape(rig, job):
    def reshape_and_start():
        rig.second.notify(job.resize(3))
        rig.second.notify(job.admit())

    queue(job)
    fault = first(lambda call: call.plural == "workloads", stall(reshape_and_start))
    rig.first.notify(job.manifest(), mode="ref", sabotage=fault)
    rig.settle()
    assert (job.suspended(), rig.tally["start"], rig.tally["stop"]) == (False, 1, 0)


def test_a_released_workload_cannot_be_readmitted_before_its_frozen_fields_are_patched(rig, job):
    verdicts = []

    def watch(*_):
        verdict = condition(job.workload(), "QuotaReserved")[1], job.workload()["spec"]["queueName"]
        verdicts.append(verdict)

    queue(job)
    job.admit()
    job.evict()
    rig.first.notify(job.move_to("other"), sabotage=watch)
    assert list(dict.fromkeys(verdicts)) == [
        ("QuotaReserved", "team"),
        ("OnHold", "team"),
        ("OnHold", "other"),
        ("PendingEvaluation", "other"),
    ]


def test_readiness_that_a_racing_preemption_reverts_is_derived_again(rig, job):
    run(job)
    rig.kueue.write(job.name, [("PodsReady", False, "WaitForStart")])
    rig.first.notify(job.workload())
    assert condition(job.workload(), "PodsReady") == ("True", "Started")


def test_readiness_does_not_outlive_a_release(rig, job):
    if rig.ns.kind.suspend_effect is SuspendEffect.NOTHING:
        pytest.skip("once started, this kind is never released")
    run(job)
    rig.first.notify(job.evict())
    job.wind_down()
    job.reap()
    rig.settle()
    assert condition(job.workload(), "PodsReady") == ("False", "WaitForStart")
    rig.kueue.write(job.name, [("PodsReady", True, "Started")])
    rig.first.notify(job.workload())
    assert condition(job.workload(), "PodsReady") == ("False", "WaitForStart")


def test_a_quantity_that_kueue_spells_differently_is_the_same_shape(rig, job):
    pod_sets = deepcopy(queue(job)["spec"]["podSets"])
    rig.settle()
    for pod_set in pod_sets:
        for container in pod_set["template"]["spec"]["containers"]:
            requests = dig(container, "resources", "requests") or {}
            requests |= {name: f"{parse_quantity(amount) * 1000}m" for name, amount in requests.items()}
    assert pod_sets != job.workload()["spec"]["podSets"]
    rig.ns.edit_workload({"spec": {"podSets": pod_sets}}, job.name)
    rig.second.sweep()
    assert rig.second.writes == []
    job.admit()
    job.granted.size = rig.sizes[1]
    rig.settle()
    assert not job.suspended()


def test_a_deleted_jobs_workload_is_deleted_and_then_outlasts_its_pods(rig, job):
    run(job)
    departed = job.depart()
    assert rig.first.notify(departed, "delete") == 204
    assert [(deleting(w), has_quota(w)) for w in rig.workloads()] == [(True, True)]
    assert rig.first.notify(job.reap(), "delete") == 204
    assert rig.workloads() == []


@pytest.mark.parametrize("shared_rig", JOBS[:1], ids=str, indirect=True)
def test_a_field_that_the_crd_lacks_is_refused_and_not_pruned(rig, job):
    def add_unknown_field(_, call):
        if call.method == "POST" and call.plural == "workloads":
            call.body["fromANewerRelease"] = True

    rig.first.notify(job.arrive(), sabotage=add_unknown_field)
    assert (rig.workloads(), job.state()) == ([], "SchedulingFailure")
    assert 'unknown field "fromANewerRelease"' in job.message()


def resume(job):
    job.suspend()
    job.wind_down()
    job.reap()
    job.rig.first.notify(job.manifest())


def restart(job):
    job.report("restarting")
    job.reap()
    job.rig.settle()


@pytest.mark.parametrize("end", ["evict", "depart"])
@pytest.mark.parametrize("interruption", [resume, restart])
def test_quota_outlasts_a_later_submission_of_the_same_run(rig, job, interruption, end):
    run(job)
    interruption(job)
    job.begin_submit()
    event = getattr(job, end)()
    rig.first.notify(event, rig.action_for(event))
    assert [has_quota(workload) for workload in rig.workloads()] == [True]


def test_a_resume_that_is_only_recorded_hides_no_submission_of_the_first_start(rig, job):
    queue(job)
    rig.first.notify(job.admit())
    job.begin_submit()
    rig.first.notify(job.suspend(), sabotage=first(patches("workloads"), crash))
    rig.first.notify(job.evict())
    assert (job.suspended(), job.has_quota()) == (True, True)
