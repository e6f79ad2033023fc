"""Races over places and extras, each at the one request where it bites. The job has one place."""

from itertools import count

import pytest

from tests.faults.elastic.facts import is_gated, priority
from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.scenarios import Stage, extra, placed
from tests.faults.promises import has_quota, is_true
from tests.faults.replica import first
from tests.harness.wire import crash, stall

# An executor's decision never reads its application, so no kind can change it.
pytestmark = pytest.mark.parametrize("shared_rig", ELASTIC_JOBS[:1], ids=str, indirect=True)


@pytest.fixture
def rig(shared_rig):
    return shared_rig


@pytest.fixture
def stage(rig):
    return Stage(rig)


def on_pod(method):
    return lambda call: (call.method, call.plural) == (method, "pods")


def on_extra(method):
    return lambda call: (call.method, call.plural) == (method, "workloads") and not on_guarantee(method)(call)


def on_guarantee(method):
    return lambda call: call.method == method and call.name.startswith("sparkapplication-")


def visit(stage, number, before, fault, replica=None, pod=None):
    """Has a replica decide for this executor, with a fault at the first request that matches."""
    reached = []

    def noted(send):
        reached.append(True)
        return fault(send)

    stage.rig.store.events.clear()
    # As a deletion, the event is never screened out. It says only where to look.
    (replica or stage.rig.first).notify(pod or stage.pod(number), "delete", sabotage=first(before, noted))
    assert reached, "the request was never made"


def settled(stage):
    stage.rig.settle()
    return stage.summary()


def test_two_claims_for_the_last_place(stage):
    stage.do("request", 1)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("request", 2))))
    assert stage.summary() == {1: "queued", 2: "placed"}


STOP = (("job.evict",), ("job.wind_down",), ("job.reap",))


@pytest.mark.parametrize("before", [on_guarantee("PATCH"), on_pod("PATCH")], ids=["claim", "ungating"])
def test_a_place_against_the_release_of_the_jobs_quota(stage, before):
    stage.do("request", 1)
    visit(stage, 1, before, stall(lambda: stage.play(*STOP)))
    assert (settled(stage), stage.job.has_quota()) == ({}, False)


def test_a_release_waits_for_a_gated_pod_that_has_claimed_a_place(rig, stage):
    def stop_without_visiting_executors():
        for act in STOP:
            stage.do(*act)
            rig.second.notify(stage.job.manifest(), mode="ref")

    stage.do("request", 1)
    visit(stage, 1, on_pod("PATCH"), stall(stop_without_visiting_executors))
    assert (stage.summary(), stage.job.has_quota()) == ({1: "placed"}, True)


def test_a_job_is_queued_again_without_waiting_for_extras_or_gated_pods(rig, stage):
    stage.play(*placed(1), *extra(2), ("request", 3))
    for act in (*STOP, ("remove", 1)):
        stage.do(*act)
        rig.first.notify(stage.job.manifest(), mode="ref")
    assert (stage.job.state(), stage.summary()) == ("Pending", {2: "extra", 3: "queued"})


def test_a_sweep_finds_the_gated_pods_of_a_run_that_is_forgotten(rig, stage):
    stage.do("request", 1)
    for act in STOP:
        stage.do(*act)
        rig.first.notify(stage.job.manifest(), mode="ref")
    assert (stage.job.state(), stage.summary()) == ("Pending", {1: "gated"})
    assert settled(stage) == {}


def test_a_release_waits_for_an_extra_that_has_moved(stage):
    stage.play(*placed(1), *extra(2), ("remove", 1), *STOP)
    assert (settled(stage), stage.job.has_quota()) == ({2: "placed"}, True)


def test_ungating_against_an_extras_eviction_and_release(stage):
    stage.play(*placed(1), ("request", 2))
    # Twice, since the second release finds a fence on the pod already.
    for _ in range(2):
        stage.do("admit", 2)
        visit(stage, 2, on_pod("PATCH"), stall(lambda: stage.play(("evict", 2))))
        assert (is_gated(stage.pod(2)), has_quota(stage.extra(2))) == (True, False)


@pytest.mark.parametrize("pool", ["spot", "on-demand"])
def test_ungating_as_an_extra_loses_against_a_claim(rig, stage, pool):
    def claim():
        stage.do("remove", 1)
        rig.settle()

    stage.play(*placed(1), ("request", 2))
    stage.do("admit", 2, pool)
    visit(stage, 2, on_pod("PATCH"), stall(claim))
    assert settled(stage) == {2: "placed"}


@pytest.mark.parametrize(("pool", "standing"), [("spot", "placed"), ("on-demand", "extra")])
def test_a_claim_loses_against_ungating_as_an_extra(rig, stage, pool, standing):
    def claim():
        stage.do("remove", 1)
        rig.second.notify(holder, "delete")
        visit(stage, 2, on_guarantee("PATCH"), crash, rig.second)

    stage.play(*placed(1), ("request", 2))
    holder = stage.pod(1)
    stage.do("admit", 2, pool)
    visit(stage, 2, on_pod("PATCH"), stall(claim))
    assert settled(stage) == {2: standing}


def free_the_slot(stage):
    holder = stage.pod(1)
    stage.do("remove", 1)
    stage.rig.second.notify(holder, "delete")


@pytest.mark.parametrize("before", [on_guarantee("PATCH"), on_extra("DELETE")], ids=["claim", "deletion"])
def test_a_move_against_the_extras_eviction_spares_the_executor(stage, before):
    stage.play(*placed(1), *extra(2))
    free_the_slot(stage)
    visit(stage, 2, before, stall(lambda: stage.play(("evict", 2))))
    assert settled(stage) == {2: "placed"}


@pytest.mark.parametrize("before", [on_guarantee("PATCH"), on_extra("DELETE")], ids=["claim", "deletion"])
def test_a_move_against_the_jobs_eviction(stage, before):
    stage.play(*placed(1), *extra(2))
    free_the_slot(stage)
    visit(stage, 2, before, stall(lambda: stage.play(*STOP)))
    assert (settled(stage)[2], stage.job.has_quota()) in [("extra", False), ("placed", True)]


@pytest.mark.parametrize("before", [on_guarantee("GET"), on_guarantee("PATCH")], ids=["read", "write"])
def test_freeing_a_place_against_a_new_pod_of_that_name(stage, before):
    stage.play(*placed(1))
    earlier = stage.pod(1)
    stage.do("remove", 1)
    visit(stage, 1, before, stall(lambda: stage.play(("request", 1))), pod=earlier)
    assert (stage.summary(), stage.slots()) == ({1: "placed"}, [1])


def test_an_extra_on_another_flavor_does_not_free_the_place_of_a_new_pod_of_its_name(stage):
    stage.play(*placed(1), *extra(2, "on-demand"), ("remove", 1))
    visit(stage, 2, on_guarantee("GET"), stall(lambda: stage.play(("remove", 2), ("request", 2))))
    assert (stage.summary(), stage.slots()) == ({2: "placed"}, [2])


def test_a_larger_pod_does_not_free_the_place_of_a_later_one_of_its_name(stage):
    stage.do("request", 1, True)
    visit(stage, 1, on_guarantee("GET"), stall(lambda: stage.play(("remove", 1), ("request", 1))))
    assert (stage.summary(), stage.slots()) == ({1: "placed"}, [1])


def test_a_larger_pod_is_not_charged_to_the_place_of_an_earlier_one_of_its_name(rig, stage):
    stage.play(*placed(1))
    stage.do("remove", 1)
    stage.do("request", 1, True)
    rig.first.sweep()
    assert rig.warned == []


def test_a_larger_pod_does_not_keep_the_place_of_an_earlier_one_of_its_name(stage):
    stage.play(*placed(1), ("request", 2))
    stage.do("remove", 1)
    stage.do("request", 1, True)
    assert (settled(stage), stage.slots()) == ({1: "promoted queued", 2: "queued"}, [])


@pytest.mark.parametrize("pool", [None, "spot", "on-demand"])
def test_a_workload_that_is_created_late_does_not_displace_an_extra_that_has_moved(rig, stage, pool):
    def create_late(send):
        rig.second.sweep()
        stage.play(("admit", 2), ("run", 2), ("remove", 1))
        return crash(send)

    stage.play(*placed(1))
    stage.do("request", 2)
    visit(stage, 2, on_extra("POST"), create_late)
    if pool:
        stage.do("admit", 2, pool)
    assert settled(stage) == {2: "placed"}


def test_an_extra_that_lost_its_workload_does_not_run_on_under_a_later_one(rig, stage):
    def create_late(send):
        rig.second.sweep()
        stage.play(("admit", 2), ("run", 2))
        stage.do("delete_extra", 2)
        return crash(send)

    stage.play(*placed(1))
    stage.do("request", 2)
    visit(stage, 2, on_extra("POST"), create_late)
    stage.do("admit", 2, "on-demand")
    assert settled(stage) == {1: "placed", 2: "terminating"}


def test_an_executor_that_spark_deletes_as_it_is_placed_leaves_its_place_free(stage):
    stage.do("request", 1)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("delete", 1))))
    assert stage.slots() == []


def test_an_extra_is_not_ungated_before_its_checks_pass_or_while_it_is_deactivated(stage):
    stage.play(*placed(1), ("request", 2), ("admit", 2, "spot", "Pending"))
    stage.do("admit", 2, "spot", "Ready")
    stage.do("set_active", 2, False)
    assert settled(stage)[2] == "queued"
    stage.play(("evict", 2, "Deactivated"))
    assert (has_quota(stage.extra(2)), stage.extra(2)["spec"]["active"]) == (False, False)


def test_a_waiting_executor_whose_workload_was_finished_is_queued_again(stage):
    stage.play(*placed(1), ("request", 2), ("finish", 2))
    assert not is_true(stage.extra(2), "Finished")


def test_losing_a_guaranteed_executor_writes_nothing_on_the_application(rig):
    rig.clear()
    job = rig.subject
    rig.first.notify(job.arrive(2))
    rig.first.notify(job.admit())
    job.launch()
    pods = [rig.executors.request(job) for _ in range(2)]
    rig.first.drain()
    for pod in pods:
        rig.executors.run(pod)
    rig.settle()
    rig.executors.remove(pods[0])
    rig.first.drain()
    assert not is_true(job.workload(), "PodsReady")


def test_ungating_loses_against_yielding(rig, stage):
    stage.play(*placed(1), ("request", 2))
    stage.do("admit", 2)

    def yield_to_a_rival():
        stage.play(("rig.add_rival",))
        rig.second.sweep()

    visit(stage, 2, on_pod("PATCH"), stall(yield_to_a_rival))
    assert settled(stage) == {1: "placed", 2: "yielding"}


@pytest.mark.parametrize("before", [on_pod("PATCH"), on_extra("DELETE")], ids=["mark", "deletion"])
def test_yielding_takes_no_quota_from_a_pod_that_another_replica_ungates(rig, stage, before):
    def ungate():
        stage.play(("rival.depart",))
        rig.settle()
        if not has_quota(stage.extra(2)):
            stage.play(("admit", 2))

    stage.play(*placed(1), ("request", 2), ("rig.add_rival",))
    stage.do("admit", 2)
    visit(stage, 2, before, stall(ungate))
    assert settled(stage) == {1: "placed", 2: "extra"}


def test_giving_a_place_back_loses_against_a_claim(stage):
    stage.do("request", 1, True)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("request", 2))))
    assert settled(stage) == {1: "promoted queued", 2: "placed"}


def test_a_claim_loses_against_giving_the_place_back(stage):
    stage.do("request", 1)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("request", 2, True))))
    assert settled(stage) == {1: "queued", 2: "promoted queued"}


def test_two_replicas_raise_the_running_extras_before_a_waiting_one(rig, stage):
    """The judge of every write checks the order. One replica is overtaken at each of its writes in turn."""

    def overtake():
        # Like a fresh event of the waiting extra, which must not raise it early.
        rig.second.notify(stage.extra(4), "add")
        rig.second.sweep()

    stage.play(*placed(1), *extra(2), *extra(3), ("request", 4))
    for write in range(5):
        stage.do("job.prioritize", "faults-high")
        rig.first.drain(sabotage=at_write(write, stall(overtake)))
        assert sum(call.writes and call.plural == "workloads" for call in rig.first.calls) > write
        assert [priority(stage.extra(number)) for number in (2, 3, 4)] == [999] * 3
        stage.play(("job.prioritize", "faults-low"))


def at_write(position, fault):
    writes = count()
    return first(lambda call: call.writes and call.plural == "workloads" and next(writes) == position, fault)
