from concurrent.futures import ThreadPoolExecutor
from queue import Queue

from usher_core.model.resources import WORKLOADS, Ref
from usher_functions.context import KeyedLock


def test_one_application_has_one_turn_at_a_time_and_nobody_waits_for_ever():
    locks, one, other = (
        KeyedLock(patience_seconds=0),
        Ref(WORKLOADS, "team", "one"),
        Ref(WORKLOADS, "team", "other"),
    )
    with locks.lock(one) as first, locks.lock(one) as second, locks.lock(other) as unrelated:
        assert (first, second, unrelated) == (True, False, True)
    with locks.lock(one) as later:
        assert later


def test_of_the_events_that_arrive_during_a_turn_only_one_waits_for_the_next():
    locks, job, needed = KeyedLock(patience_seconds=30), Ref(WORKLOADS, "team", "one"), Queue()

    def arrive():
        with locks.coalesce(job, "workload") as is_needed:
            needed.put(is_needed)

    with ThreadPoolExecutor(3) as pool, locks.coalesce(job, "workload") as first:
        for _ in range(3):
            pool.submit(arrive)
        assert (first, needed.get(timeout=30), needed.get(timeout=30)) == (True, False, False)
    assert needed.get(timeout=30)
