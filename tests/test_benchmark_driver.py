"""The scripted driver, on which the figures for elastic executors rest."""

import pytest

from benchmarks.elastic.driver import Driver, Stage


def play(driver, seconds, *, pods_run=True, since=0):
    """The number of executors after each second."""
    counts = []
    for now in range(since, since + seconds):
        wanted, _ = driver.step(now)
        for pod in wanted if pods_run else ():
            driver.registers(pod, now)
        counts.append(len(driver.executors))
    return counts


def test_it_doubles_its_requests_up_to_the_maximum():
    driver = Driver("job", [Stage(20, 60)], least=1, most=20, most_pending=50)
    assert play(driver, 7) == [1, 2, 4, 8, 16, 20, 20]


def test_it_stops_asking_at_the_most_pending_pods():
    driver = Driver("job", [Stage(100, 2)], least=1, most=20, most_pending=5)
    assert play(driver, 6, pods_run=False) == [1, 2, 4, 5, 5, 5]


def test_an_executor_with_shuffle_data_stays_and_one_without_leaves_after_a_minute():
    # Five executors are asked for, but the tasks are done before the last two run.
    driver = Driver("job", [Stage(5, 4), Stage(1, 300)], least=1, most=5, most_pending=50)
    play(driver, 2)
    play(driver, 3, pods_run=False, since=2)
    counts = play(driver, 100, since=5)
    assert (counts[50], counts[-1]) == (5, 2)


@pytest.mark.parametrize(
    ("stages", "preempted_at", "lost"),
    [
        ([Stage(50, 10)], 15, 0),
        # It is killed 25 s later, 39 s into its task.
        ([Stage(50, 60)], 15, 39),
        # It has the data of 40 tasks, and time to hand on 25.
        ([Stage(200, 1), Stage(1, 1)], 41, 15),
    ],
)
def test_a_preempted_executor_loses_what_it_cannot_finish_or_hand_on(stages, preempted_at, lost):
    driver = Driver("job", stages, least=2, most=2, most_pending=2)
    play(driver, preempted_at)
    driver.decommissions("job-exec-1", preempted_at)
    play(driver, 30, since=preempted_at)
    assert (driver.lost_seconds, list(driver.executors)) == (lost, ["job-exec-2", "job-exec-3"])
