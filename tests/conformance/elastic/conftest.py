"""Elastic jobs under a real Kueue."""

import pytest

from tests.conformance.elastic.contest import Contest


@pytest.fixture
def contest(ns, spark, judge):
    yield (contest := Contest(ns, spark, judge))
    contest.end()
    # A job is stopped only if Kueue has preempted its guarantee, which no contest calls for.
    assert len(started := judge.started_in_order()) == len(set(started)), started
