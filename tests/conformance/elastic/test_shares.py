"""Jobs of one class come to equal shares of a queue, and a higher class takes what it wants."""

import pytest

from tests.conformance.elastic.contest import GRACE_SECONDS
from tests.conformance.live import PREEMPTION

CPUS = 24
ALL = CPUS - 1
MOST_UNEQUAL = 1.5
# For all that Usher, Kueue and the players do before, between and after the two grace periods.
REACTION_SECONDS = 15


def assert_fair_in_time(contest, cpus):
    assert max(cpus) <= MOST_UNEQUAL * min(cpus), str(contest)
    assert 0 < contest.turns <= 2, str(contest)
    assert contest.seconds <= 2 * GRACE_SECONDS + REACTION_SECONDS, str(contest)


def test_two_equal_jobs_and_then_three_share_a_queue_after_two_grace_periods(quota, contest):
    quota.queue(CPUS, preemption=PREEMPTION)
    contest.fill("first", ALL)
    for job in ("second", "third"):
        contest.enter(job, ALL)
        contest.comes_to_rest()
        assert_fair_in_time(contest, [contest.running[each] for each in contest.wanted])
        assert contest.running.total() == CPUS - len(contest.wanted)
        assert job not in contest.losses


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1)])
def test_jobs_whose_executors_differ_in_size_share_by_cpus_and_not_by_pods(quota, contest, first, second):
    quota.queue(CPUS + 2, preemption=PREEMPTION)
    contest.fill("first", CPUS // first, cores=first)
    contest.enter("second", CPUS // second, cores=second)
    contest.comes_to_rest()
    assert_fair_in_time(contest, [contest.running["first"] * first, contest.running["second"] * second])


@pytest.mark.parametrize("low", [10, 95, 99], ids=["far apart", "a few grades apart", "adjacent"])
def test_a_higher_class_takes_even_the_first_extra_of_a_lower_one_for_its_own_last(quota, contest, low):
    quota.queue(12, preemption=PREEMPTION)
    classes = {"low": quota.priority("low", low), "high": quota.priority("high", 100)}
    contest.fill("low", 11, priority=classes["low"])
    contest.enter("high", 9, priority=classes["high"])
    contest.comes_to_rest()
    assert contest.running == {"high": 9, "low": 1}
    assert set(contest.losses) == {"low"}
    assert contest.turns <= 2, str(contest)
