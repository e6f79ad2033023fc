"""Properties of a block's grade that must hold however the grades are tuned."""

from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from usher_core.rules.executors.shares import Holding, Scale
from usher_core.rules.records.block import Rank

QUICK = settings(max_examples=60)
PRIORITIES = st.integers(-60, 120) | st.integers(-(10**9), 10**9)
CLASSES = st.frozensets(PRIORITIES, max_size=5)
SHARES = st.floats(0, 2, allow_subnormal=False)
SIZES = st.fixed_dictionaries({name: st.integers(0, 8).map(Fraction) for name in ("cpu", "gpu")})
TOTALS = {"cpu": Fraction(1000), "gpu": Fraction(64)}


def scale_among(classes):
    """A grade depends only on the queue's totals, and so the queue itself is left out."""
    return Scale(queue=None, quota=None, totals=TOTALS, class_values=frozenset(classes))


@QUICK
@given(CLASSES, PRIORITIES, st.lists(SHARES, min_size=2, max_size=20))
def test_a_larger_share_never_ranks_higher(classes, priority, shares):
    grades = [scale_among(classes).grade(priority, share) for share in sorted(shares)]
    assert grades == sorted(grades)


@QUICK
@given(CLASSES, PRIORITIES, SHARES)
def test_a_block_ranks_below_its_job_and_above_the_next_lower_class_if_there_is_room(
    classes, priority, share
):
    ranked = priority - scale_among(classes).grade(priority, share)
    # A job with no class has priority 0.
    lower = {value for value in (0, *classes) if value < priority}
    if priority - 1 in lower:
        assert ranked == priority - 1
    else:
        assert max(lower, default=ranked - 1) < ranked < priority


@QUICK
@given(st.floats(1 / 50, 1 / 2))
def test_twice_the_share_ranks_lower_where_classes_are_100_apart(share):
    scale = scale_among([100, 200])
    assert scale.grade(200, 2 * share) > scale.grade(200, share)


@QUICK
@given(SIZES)
def test_a_share_is_that_of_the_resource_of_which_the_job_holds_the_largest_part(amounts):
    parts = [float(amounts[name] / total) for name, total in TOTALS.items()]
    assert scale_among([]).share(amounts | {"uncovered": Fraction(10**6)}) == max(parts)


@QUICK
@given(CLASSES, PRIORITIES, st.lists(st.tuples(SIZES, st.integers(1, 50), st.booleans()), max_size=12))
def test_a_later_block_never_outranks_an_earlier_one_even_if_the_queue_cannot_always_be_read(
    classes, priority, blocks
):
    holding, ranked = Holding.of(None), []
    for size, count, is_readable in blocks:
        scale = scale_among(classes) if is_readable else None
        rank = holding.rank_of_next(scale, Rank(priority, 1), size, count)
        holding = holding.with_block(rank, size, count)
        ranked.append(rank.priority)
    assert [priority, *ranked] == sorted([priority, *ranked], reverse=True)
