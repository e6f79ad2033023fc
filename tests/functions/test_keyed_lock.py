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


def test_of_the_events_that_arrive_during_a_turn_only_one_waits_for_the_next_and_gets_all_their_items():
    locks, job, turns = KeyedLock(patience_seconds=30), Ref(WORKLOADS, "team", "one"), Queue()

    def arrive(item):
        with locks.coalesce(job, "workload", item) as items:
            turns.put(sorted(items))

    with ThreadPoolExecutor(3) as pool, locks.coalesce(job, "workload", "first") as first:
        for item in "abc":
            pool.submit(arrive, item)
        assert (first, turns.get(timeout=30), turns.get(timeout=30)) == (["first"], [], [])
    assert turns.get(timeout=30) == ["a", "b", "c"]
