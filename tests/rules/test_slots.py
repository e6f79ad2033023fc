"""The record of which executors have a slot."""

from hypothesis import given
from hypothesis import strategies as st

from usher_core.rules.records.slots import Slots

POD_NAMES = st.builds(
    "{}{}".format,
    st.sampled_from(["a", "a-0", "a-1-", "7", "b.c-"]),
    st.text("0129x", min_size=1, max_size=11),
)


@given(st.frozensets(POD_NAMES), st.sampled_from(["", "uid"]))
def test_it_reads_back_as_it_was_written(holders, last_claim):
    read = Slots.parse(str(Slots.of(holders, last_claim)))
    assert (read.holders, len(read), read.last_claim) == (holders, len(holders), last_claim)


def test_it_does_not_grow_with_the_guarantee():
    holders = frozenset(f"report-exec-{number}" for number in range(1, 5001) if number != 41)
    assert str(Slots.of(holders, "uid")) == "uid report-exec-[1-40,42-5000]"


def test_a_forged_range_is_counted_without_its_names():
    assert len(Slots.parse("uid a[1-999999999]")) == 999_999_999
