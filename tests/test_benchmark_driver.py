"""The scripted driver, on which the figures for elastic executors rest."""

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


def test_it_doubles_its_requests_up_to_the_maximum_and_shrinks_for_the_last_task():
    driver = Driver("job", [Stage(20, 6), Stage(1, 30)], least=1, most=20, most_pending=50)
    counts = play(driver, 20)
    assert (counts[:7], counts[-1], driver.done) == ([1, 2, 4, 8, 16, 20, 20], 1, False)


def test_it_stops_asking_at_the_most_pending_pods():
    driver = Driver("job", [Stage(100, 2)], least=1, most=20, most_pending=5)
    assert play(driver, 6, pods_run=False) == [1, 2, 4, 5, 5, 5]


def test_the_task_of_a_deleted_executor_starts_over():
    driver = Driver("job", [Stage(1, 10)], least=1, most=1, most_pending=1)
    play(driver, 6)
    driver.loses("job-exec-1", 6)
    play(driver, 11, since=6)
    assert (driver.lost_seconds, driver.done) == (5, False)
    play(driver, 1, since=17)
    assert driver.done
