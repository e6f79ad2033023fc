"""Driver pods and client-mode executors, under crashes, errors, a second replica and random histories."""

from random import Random

import pytest

from tests.faults.drivers.history import DriverHistory, duties
from tests.faults.drivers.scenarios import GONE, QUEUED, RUNNING, SCENARIOS, DriverStage
from tests.faults.elastic import moves
from tests.faults.elastic.scenarios import check, play_crashing, possible_trials
from tests.faults.history import HISTORIES
from tests.faults.replica import first
from tests.faults.rig import EXHAUSTIVE
from tests.harness.wire import stall

STEPS = 60 if EXHAUSTIVE else 20


@pytest.fixture
def stage(shared_rig):
    return DriverStage(shared_rig)


def scenarios(*sample):
    chosen = list(SCENARIOS if EXHAUSTIVE else sample)
    return pytest.mark.parametrize("scenario", [SCENARIOS[name] for name in chosen], ids=chosen)


@scenarios("start", "eviction", "client mode, and a lost block")
def test_a_crash_after_every_write_changes_nothing(shared_rig, scenario):
    play_crashing(shared_rig, scenario)


@scenarios("a late ConfigMap")
def test_no_crash_error_or_second_replica_changes_a_drivers_life(shared_rig, scenario):
    def trials(requests):
        kinds = possible_trials(shared_rig, requests)
        return [trial for kind in kinds for trial in (kind if EXHAUSTIVE else [Random(0).choice(kind)])]

    check(shared_rig, scenario, trials)


def race(stage, before, meanwhile):
    """One replica takes the events that wait, and is stalled at the first request that matches."""
    reached = []
    stage.rig.first.drain(sabotage=first(before, stall(lambda: reached.append(meanwhile()))))
    assert reached, "the request was never made"
    stage.rig.settle()
    return stage.summary()


def is_start(call):
    return (call.method, call.plural) == ("PATCH", "pods") and "spec" in call.body


def is_deletion(call):
    return (call.method, call.plural) == ("DELETE", "pods")


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [
        ([("job.evict",)], "Pending"),
        ([("job.evict",), ("job.admit", None, "on-demand")], "Running"),
        ([("job.depart",), ("job.arrive",)], "Pending"),
    ],
    ids=["an eviction", "an admission on another flavor", "a new driver of its name"],
)
def test_a_start_loses_against(stage, meanwhile, state):
    stage.play(*QUEUED)
    stage.do("job.admit")
    assert race(stage, is_start, lambda: stage.play(*meanwhile)) == {"driver": state}


def test_a_start_that_wins_against_an_eviction_ends_in_a_deletion(stage):
    stage.play(*QUEUED)
    stage.do("job.admit")
    assert (race(stage, is_start, stage.job.evict), stage.rig.workloads()) == ({}, [])


def test_a_slow_eviction_spares_a_new_driver_of_the_same_name(stage):
    stage.play(*RUNNING)
    stage.do("job.evict")
    assert race(stage, is_deletion, lambda: stage.play(*GONE, ("remove", 1), *RUNNING)) == {
        "driver": "Running",
        1: "guaranteed",
    }


@pytest.mark.parametrize("finalized", [True, False] if EXHAUSTIVE else [True])
def test_an_executor_that_no_garbage_collector_takes_does_not_outlive_its_driver(stage, finalized):
    stage.play(*RUNNING)
    workload = stage.job.workload()
    for act in GONE:
        stage.do(*act)
    if finalized:
        stage.job.finalize(workload)
    stage.play(*RUNNING[:3], ("request", 2))
    stage.rig.settle()
    assert stage.summary() == {"driver": "Running", 1: "terminating", 2: "guaranteed"}


@pytest.mark.parametrize("number", range(-(-HISTORIES // 4)))
def test_the_promises_hold_for_drivers_in_any_history(rig, number):
    history = DriverHistory(rig, f"driver {number}")
    for steps in range(1, 600):
        history.step()
        if steps >= STEPS and rig.tally["ungated in a guarantee"]:
            break
    else:
        pytest.fail("the history never got an executor into its guarantee")
    print(dict(rig.tally))
    come_to_rest(rig)
    for job in (rig.subject, rig.rival):
        if job.pod:
            job.depart()
    for pod in rig.executors.pods():
        rig.executors.delete(pod)
    come_to_rest(rig)
    assert rig.workloads() == [], "6: something is left"
    rig.check_store()


def come_to_rest(rig):
    for _ in range(40):
        rig.settle()
        due = [*duties(rig.subject).values(), *(move for _, move in moves.duties(rig))]
        if not due:
            return
        due[0]()
    raise AssertionError("6: it never comes to rest")
