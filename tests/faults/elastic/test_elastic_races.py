"""Races over slots and blocks, each at the one request where it bites. The job has one slot."""

from itertools import count

import pytest

from tests.faults.elastic.facts import is_gated, name, number
from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.scenarios import Stage, extra, guaranteed, queued, standing
from tests.faults.promises import has_quota, is_true, uid
from tests.faults.replica import first
from tests.harness.wire import ERRORS, answer, crash, stall

# An executor's decision never reads its application, so no kind can change it.
pytestmark = pytest.mark.parametrize("shared_rig", ELASTIC_JOBS[:1], ids=str, indirect=True)


@pytest.fixture
def rig(shared_rig):
    return shared_rig


@pytest.fixture
def stage(rig):
    return Stage(rig)


def on_pod(method, executor=None):
    suffix = f"-{executor}" if executor else ""
    return lambda call: (call.method, call.plural) == (method, "pods") and call.name.endswith(suffix)


def on_block(method):
    return lambda call: (call.method, call.plural) == (method, "workloads") and not on_guarantee(method)(call)


def on_guarantee(method):
    return lambda call: call.method == method and call.name.startswith("sparkapplication-")


def race(stage, before, fault, replica=None):
    """Has a replica take the events that wait, with a fault at the first request that matches."""
    reached = []

    def noted(send):
        reached.append(True)
        return fault(send)

    (replica or stage.rig.first).drain(sabotage=first(before, noted))
    assert reached, "the request was never made"


def visit(stage, executor, before, fault, replica=None, pod=None):
    """Is like `race`, but with one event about this executor in place of those that wait."""
    # As a deletion, the event is never screened out. It says only where to look.
    stage.rig.store.events[:] = [(pod or stage.pod(executor), "delete")]
    race(stage, before, fault, replica)


def after(stage, *acts):
    """Return the fault that stalls a request until the other replica has swept, and played these acts."""

    def meanwhile():
        stage.rig.second.sweep()
        stage.play(*acts)

    return stall(meanwhile)


def just_ahead_of(stage, before, *acts):
    """Return the fault that lets a request land after the other replica has read, and before it writes."""

    def fault(send):
        answers = []
        for act in acts:
            stage.do(*act)
        race(stage, before, stall(lambda: answers.append(send())), stage.rig.second)
        return answers[0]

    return fault


def admitted(stage, numbers):
    """Admit one block for these executors, beside the guaranteed one. Its event is yet to be delivered."""
    stage.play(*guaranteed(1), *queued(numbers))
    stage.do("admit", numbers[0])


def settled(stage):
    stage.rig.settle()
    return stage.summary()


def test_two_claims_for_the_last_slot(stage):
    stage.do("request", 1)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("request", 2))))
    assert stage.summary() == {1: "queued", 2: "guaranteed"}


STOP = (("job.evict",), ("job.wind_down",), ("job.reap",))


@pytest.mark.parametrize("before", [on_guarantee("PATCH"), on_pod("PATCH")], ids=["claim", "ungating"])
def test_a_slot_against_the_release_of_the_jobs_quota(stage, before):
    stage.do("request", 1)
    visit(stage, 1, before, stall(lambda: stage.play(*STOP)))
    assert (settled(stage), stage.job.has_quota()) == ({}, False)


def test_a_release_waits_for_a_gated_pod_that_has_claimed_a_slot(rig, stage):
    def stop_without_visiting_executors():
        for act in STOP:
            stage.do(*act)
            rig.second.notify(stage.job.manifest(), mode="ref")

    stage.do("request", 1)
    visit(stage, 1, on_pod("PATCH"), stall(stop_without_visiting_executors))
    assert (stage.summary(), stage.job.has_quota()) == ({1: "guaranteed"}, True)


def test_a_job_is_queued_again_without_waiting_for_extras_or_gated_pods(rig, stage):
    stage.play(*guaranteed(1), *extra(2), ("request", 3))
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
    stage.play(*guaranteed(1), *extra(2), ("remove", 1), *STOP)
    assert (settled(stage), stage.job.has_quota()) == ({2: "guaranteed"}, True)


def test_a_claim_loses_against_the_blocks_eviction_and_release(stage):
    admitted(stage, (2, 3))
    race(stage, on_block("PATCH"), stall(lambda: stage.play(("evict", 2))))
    assert (settled(stage), has_quota(stage.block(2))) == (standing(guaranteed=1, queued=(2, 3)), False)


def test_ungating_loses_against_the_blocks_eviction(stage):
    stage.play(*guaranteed(1), ("request", 2))
    # Twice, since the second eviction finds a fence on the pod already, and a block of the same name.
    for _ in range(2):
        stage.do("admit", 2)
        race(stage, on_pod("PATCH"), stall(lambda: stage.play(("evict", 2))))
        assert (is_gated(stage.pod(2)), has_quota(stage.block(2))) == (True, False)


def test_an_eviction_in_the_middle_of_a_batch_deletes_only_the_ungated(stage):
    admitted(stage, (2, 3))
    race(stage, on_pod("PATCH", 3), stall(lambda: stage.play(("evict", 2))))
    assert (settled(stage), stage.rig.tally["loss"] > 0) == (standing(guaranteed=1, queued=3), True)


def test_an_eviction_deletes_a_pod_that_was_ungated_just_ahead_of_its_fence(stage):
    admitted(stage, (2,))
    race(stage, on_pod("PATCH"), just_ahead_of(stage, on_pod("PATCH"), ("evict", 2)))
    assert (settled(stage), stage.blocks()) == ({1: "guaranteed"}, [])


@pytest.mark.parametrize("before", [on_block("PATCH"), on_pod("PATCH", 3)], ids=["claim", "ungating"])
def test_two_replicas_fill_one_block(stage, before):
    admitted(stage, (2, 3))
    race(stage, before, after(stage, ("request", 4)))
    assert (stage.summary(), stage.blocks()) == (
        standing(guaranteed=1, extra=(2, 3), queued=4),
        [(2, [2, 3]), (1, [])],
    )


def test_two_replicas_create_one_block(stage):
    stage.play(*guaranteed(1))
    stage.do("request", 2)
    race(stage, on_block("POST"), stall(lambda: stage.play(("request", 3))))
    assert stage.blocks() == [(1, [])]


def test_a_block_that_is_created_late_under_another_number_is_deleted(stage):
    stage.play(*guaranteed(1), *extra(2))
    stage.do("request", 3)
    race(stage, on_block("POST"), stall(lambda: stage.play(("remove", (2, 3)), ("request", 4))))
    assert list(map(number, stage.rig.executors.blocks())) == [1, 2]
    assert (settled(stage), stage.blocks()) == (standing(guaranteed=1, queued=4), [(1, [])])


def test_a_crash_after_a_claim_keeps_the_slots_for_the_batch_however_long_it_takes(stage):
    admitted(stage, (2, 3))
    race(stage, on_block("PATCH"), crash)
    stage.play(("pass_time",))
    assert (settled(stage), stage.blocks()) == (standing(guaranteed=1, extra=(2, 3)), [(2, [2, 3])])


def test_a_crash_after_a_claim_leaves_a_large_block_an_eighth_and_a_block_for_the_rest(stage):
    stage.play(*guaranteed(1), *queued(tuple(range(11, 26))))
    stage.do("admit", 11, "spot", None)
    race(stage, on_block("PATCH"), crash)
    stage.rig.settle()
    assert stage.blocks() == [(2, [11, 12]), (13, [])]


def test_a_pod_that_is_deleted_after_a_crash_frees_its_claim_without_a_sweep(stage):
    admitted(stage, (2, 3))
    race(stage, on_block("PATCH"), crash)
    stage.play(("remove", 2), ("pass_time",))
    assert stage.blocks() == [(1, [3])]


def test_a_pod_that_is_deleted_in_the_middle_of_a_batch_stops_no_other(stage):
    admitted(stage, (2, 3, 4))
    race(stage, on_pod("PATCH", 3), stall(lambda: stage.do("remove", 3)))
    assert (stage.summary(), stage.blocks()) == (standing(guaranteed=1, extra=(2, 4)), [(3, [2, 4])])


def test_a_parallel_batch_that_fails_in_part_is_completed(stage):
    admitted(stage, batch := tuple(range(2, 11)))
    race(stage, on_pod("PATCH", 5), ERRORS["500"])
    assert (settled(stage), stage.blocks()) == (standing(guaranteed=1, extra=batch), [(9, list(batch))])


def test_a_pod_whose_patch_is_always_refused_stops_no_other_in_its_batch_or_in_a_later_block(rig, stage):
    def refuse(_, call):
        return answer(422) if on_pod("PATCH", 2)(call) else None

    stage.play(*guaranteed(1), *queued((2, 3)))
    for act in (("admit", 2), ("request", 4), ("admit", 4)):
        stage.do(*act)
        rig.first.drain(sabotage=refuse)
    assert stage.summary() == standing(guaranteed=1, queued=2, extra=(3, 4))


def with_an_empty_slot(stage):
    stage.play(*guaranteed(1), *extra((2, 3)), ("remove", 3))


def test_a_claim_loses_against_giving_an_empty_slot_back(stage):
    def give_back():
        # This replica has not seen the new pod, so nothing but the time keeps it from the slot.
        stage.do("pass_time")
        stage.rig.second.notify(stage.pod(2))

    with_an_empty_slot(stage)
    stage.do("request", 4)
    race(stage, on_block("PATCH"), stall(give_back))
    assert (settled(stage)[4], stage.blocks()) == ("queued", [(1, [2]), (1, [])])


def test_giving_an_empty_slot_back_loses_against_a_claim(rig, stage):
    def time_passes_first(send):
        rig.store.events[:] = [(stage.pod(2), "update")]
        return just_ahead_of(stage, on_block("PATCH"), ("pass_time",))(send)

    with_an_empty_slot(stage)
    stage.do("request", 4)
    race(stage, on_block("PATCH"), time_passes_first)
    assert (settled(stage)[4], stage.blocks()) == ("extra", [(2, [2, 4])])


def test_deleting_a_block_with_its_last_pod_loses_against_a_claim(stage):
    with_an_empty_slot(stage)
    stage.do("remove", 2)
    race(stage, on_block("DELETE"), stall(lambda: stage.play(("request", 4))))
    assert (settled(stage), stage.blocks()) == (standing(guaranteed=1, extra=4), [(2, [4])])


def test_freeing_a_slot_in_a_block_against_a_new_pod_of_that_name(stage):
    stage.play(*guaranteed(1), *extra((2, 3)))
    stage.do("remove", 3)
    race(stage, on_block("PATCH"), stall(lambda: stage.play(("request", 3))))
    assert (stage.summary()[3], stage.blocks()) == ("extra", [(2, [2, 3])])


def test_a_slow_deletion_spares_a_new_block_of_the_same_name(stage):
    stage.play(*guaranteed(1), *extra(2))
    earlier = stage.block(2)
    stage.do("remove", 2)
    race(stage, on_block("DELETE"), after(stage, *extra(2)))
    assert (name(stage.block(2)), uid(stage.block(2)) == uid(earlier)) == (name(earlier), False)


def test_an_extra_that_lost_its_block_does_not_run_on_under_a_new_one_of_the_same_name(stage):
    stage.play(*guaranteed(1), *extra(2))
    lost = stage.block(2)
    stage.do("delete_block", 2)
    stage.rig.store.lose_events()
    stage.play(*extra(3))
    assert name(stage.block(3)) == name(lost)
    assert settled(stage) == standing(guaranteed=1, terminating=2, extra=3)


def test_an_extra_that_has_moved_is_spared_when_a_new_block_of_the_same_name_is_evicted(stage):
    stage.play(*guaranteed(1), *extra(2))
    earlier = stage.block(2)
    stage.play(("remove", 1), ("pass_time",), *extra(3))
    assert name(stage.block(3)) == name(earlier)
    stage.play(("evict", 3))
    assert settled(stage) == standing(guaranteed=2, terminating=3)


def test_a_claim_in_a_block_is_freed_when_its_pod_was_ungated_in_the_guarantee_meanwhile(rig, stage):
    def ungate_in_the_guarantee():
        free_the_slot(stage)
        # It crashes before it can tell that the block is larger than is needed.
        visit(stage, 2, on_pod("PATCH", 2), crash, rig.second)

    admitted(stage, (2, 3))
    race(stage, on_block("PATCH"), stall(ungate_in_the_guarantee))
    assert (stage.summary(), stage.blocks()) == (standing(guaranteed=2, extra=3), [(2, [3])])


@pytest.mark.parametrize(("pool", "outcome"), [("spot", "guaranteed"), ("on-demand", "extra")])
def test_a_claim_in_the_guarantee_loses_against_ungating_in_a_block(rig, stage, pool, outcome):
    def claim():
        free_the_slot(stage)
        visit(stage, 2, on_guarantee("PATCH"), crash, rig.second)

    stage.play(*guaranteed(1), ("request", 2))
    stage.do("admit", 2, pool)
    race(stage, on_block("PATCH"), stall(claim))
    assert settled(stage) == {2: outcome}


def free_the_slot(stage):
    holder = stage.pod(1)
    stage.do("remove", 1)
    stage.rig.second.notify(holder, "delete")


each_write_of_a_move = pytest.mark.parametrize(
    "before", [on_guarantee("PATCH"), on_block("PATCH")], ids=["claim", "freeing"]
)


@each_write_of_a_move
def test_a_move_against_the_blocks_eviction_spares_the_executor(stage, before):
    stage.play(*guaranteed(1), *extra((2, 3)))
    free_the_slot(stage)
    visit(stage, 2, before, stall(lambda: stage.play(("evict", 2))))
    assert (settled(stage), stage.blocks()) == (standing(guaranteed=2, terminating=3), [(1, [3])])


def test_two_replicas_move_different_extras_into_the_last_slot(rig, stage):
    stage.play(*guaranteed(1), *extra((2, 3)))
    free_the_slot(stage)
    visit(stage, 2, on_guarantee("PATCH"), stall(lambda: rig.second.notify(stage.pod(3))))
    assert settled(stage) == standing(guaranteed=3, extra=2)


@each_write_of_a_move
def test_a_move_against_the_jobs_eviction(stage, before):
    stage.play(*guaranteed(1), *extra(2))
    free_the_slot(stage)
    visit(stage, 2, before, stall(lambda: stage.play(*STOP)))
    assert (settled(stage)[2], stage.job.has_quota()) in [("extra", False), ("guaranteed", True)]


@pytest.mark.parametrize("before", [on_guarantee("GET"), on_guarantee("PATCH")], ids=["read", "write"])
def test_freeing_a_slot_against_a_new_pod_of_that_name(stage, before):
    stage.play(*guaranteed(1))
    earlier = stage.pod(1)
    stage.do("remove", 1)
    visit(stage, 1, before, stall(lambda: stage.play(("request", 1))), pod=earlier)
    assert (stage.summary(), stage.slots()) == ({1: "guaranteed"}, [1])


def test_an_extra_on_another_flavor_does_not_free_the_slot_of_a_new_pod_of_its_name(stage):
    stage.play(*guaranteed(1), *extra(2, "on-demand"), ("remove", 1))
    visit(stage, 2, on_guarantee("GET"), stall(lambda: stage.play(("remove", 2), ("request", 2))))
    assert (stage.summary(), stage.slots()) == ({2: "guaranteed"}, [2])


def test_a_larger_pod_does_not_free_the_slot_of_a_later_one_of_its_name(stage):
    stage.do("request", 1, True)
    visit(stage, 1, on_guarantee("GET"), stall(lambda: stage.play(("remove", 1), ("request", 1))))
    assert (stage.summary(), stage.slots()) == ({1: "guaranteed"}, [1])


def test_a_larger_pod_is_not_charged_to_the_slot_of_an_earlier_one_of_its_name(rig, stage):
    stage.play(*guaranteed(1))
    stage.do("remove", 1)
    stage.do("request", 1, True)
    rig.first.sweep()
    assert rig.warned == []


def test_a_larger_pod_does_not_keep_the_slot_of_an_earlier_one_of_its_name(stage):
    stage.play(*guaranteed(1), ("request", 2))
    stage.do("remove", 1)
    stage.do("request", 1, True)
    assert (settled(stage), stage.slots()) == ({1: "promoted queued", 2: "guaranteed"}, [2])


def test_a_larger_pod_does_not_keep_the_slot_that_an_earlier_one_of_its_name_had_in_a_block(stage):
    stage.play(*guaranteed(1), *extra((2, 3)))
    stage.do("remove", 3)
    stage.do("request", 3, True)
    assert (settled(stage)[3], stage.blocks()) == ("promoted queued", [(2, [2]), (1, [])])


def test_a_block_that_is_created_late_does_not_displace_an_extra_that_has_moved(rig, stage):
    def create_late(send):
        rig.second.sweep()
        stage.play(("admit", 2), ("run", 2), ("remove", 1), ("pass_time",))
        return crash(send)

    stage.play(*guaranteed(1))
    stage.do("request", 2)
    visit(stage, 2, on_block("POST"), create_late)
    rig.executors.admit(*rig.executors.blocks())
    assert (settled(stage), stage.blocks()) == ({2: "guaranteed"}, [])


def test_an_executor_that_spark_deletes_as_it_is_ungated_leaves_its_slot_free(stage):
    stage.do("request", 1)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("delete", 1))))
    assert stage.slots() == []


def test_an_extra_is_not_ungated_before_its_checks_pass_or_while_it_is_deactivated(stage):
    stage.play(*guaranteed(1), ("request", 2), ("admit", 2, "spot", "Pending"))
    stage.do("admit", 2, "spot", "Ready")
    stage.do("set_active", 2, False)
    assert settled(stage)[2] == "queued"
    stage.play(("evict", 2, "Deactivated"))
    assert (has_quota(stage.block(2)), stage.block(2)["spec"]["active"]) == (False, False)


def test_a_waiting_executor_whose_block_was_finished_is_queued_again(stage):
    stage.play(*guaranteed(1), ("request", 2), ("finish", 2))
    assert not is_true(stage.block(2), "Finished")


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


def test_a_claim_loses_against_yielding(stage):
    admitted(stage, (2,))
    race(stage, on_block("PATCH"), stall(lambda: (stage.play(("rig.add_rival",)), stage.rig.second.sweep())))
    assert settled(stage) == standing(guaranteed=1, yielding=2)


def test_yielding_loses_against_a_claim(rig, stage):
    stage.play(*guaranteed(1), ("request", 2), ("rig.add_rival",))
    stage.do("admit", 2)
    race(stage, on_block("PATCH"), stall(lambda: (stage.play(("rival.depart",)), rig.second.sweep())))
    assert settled(stage) == standing(guaranteed=1, extra=2)


def test_giving_a_slot_back_loses_against_a_claim(stage):
    stage.do("request", 1, True)
    visit(stage, 1, on_guarantee("PATCH"), stall(lambda: stage.play(("request", 2))))
    assert settled(stage) == {1: "promoted queued", 2: "guaranteed"}


def test_a_claim_loses_against_giving_the_slot_back(stage):
    stage.do("request", 1, True)
    race(stage, on_guarantee("PATCH"), just_ahead_of(stage, on_guarantee("PATCH"), ("request", 2)))
    assert (sorted(settled(stage).values()), stage.slots()) == (["promoted queued", "queued"], [])


def test_two_replicas_raise_the_running_blocks_before_a_waiting_one(rig, stage):
    """The judge of every write checks the order. One replica is overtaken at each of its writes in turn."""

    def overtake():
        # Like a fresh event of the waiting block, which must not raise it early.
        rig.second.notify(stage.block(4), "add")
        rig.second.sweep()

    stage.play(*guaranteed(1), *extra(2), *extra(3), ("request", 4))
    low = stage.priorities()
    for write in range(5):
        stage.do("job.prioritize", "faults-high")
        rig.first.drain(sabotage=at_write(write, stall(overtake)))
        assert sum(call.writes and call.plural == "workloads" for call in rig.first.calls) > write
        assert min(stage.priorities()) > max(low)
        stage.play(("job.prioritize", "faults-low"))
        assert stage.priorities() == low


def at_write(position, fault):
    writes = count()
    return first(lambda call: call.writes and call.plural == "workloads" and next(writes) == position, fault)
