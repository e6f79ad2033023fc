"""Each scenario with a crash, an error or a second replica in it, compared with one clean run."""

from collections import defaultdict
from functools import cache

import pytest

from tests.faults.rig import EXHAUSTIVE
from tests.faults.scenarios import (
    SCENARIOS,
    act_out,
    arrange,
    check,
    clean_run,
    compare,
    every_scenario,
    share,
)
from tests.harness.wire import ERRORS, crash, stall

_clean_run_once = cache(clean_run)


@pytest.fixture
def clean(rig, scenario):
    return _clean_run_once(rig, scenario)


@every_scenario
def test_a_crash_after_any_write_changes_nothing(rig, scenario, clean):
    trials = [(request, "a crash", crash) for request in clean.requests if request[2].writes]
    check(rig, scenario, clean, share(rig, trials, first=3, further=23))


@every_scenario
def test_an_error_on_any_request_changes_nothing(rig, scenario, clean):
    trials = [(request, *error) for request in clean.requests for error in ERRORS.items()]
    # Strides that share no factor with the six errors rotate through them.
    check(rig, scenario, clean, share(rig, trials, first=131, further=None))

    arrange(rig, scenario)
    for act in scenario.acts:
        rig.event = act(rig.subject) or rig.event
        _redeliver_through_errors(rig, scenario)
    rig.settle()
    compare(rig, clean, forbidden=True)


def _redeliver_through_errors(rig, scenario):
    """Fails each request with one error, in rotation, or with every error in turn if exhaustive."""
    errors, struck = list(ERRORS.values()), [True]
    first = list(SCENARIOS.values()).index(scenario)
    to_come = defaultdict(lambda: [*errors] if EXHAUSTIVE else [errors[(first + len(to_come)) % len(errors)]])

    def sabotage(_, call):
        left = to_come[call.method, call.plural, call.writes and rig.tally["write"]]
        struck.extend(left[:1])
        return left.pop(0) if left else None

    while struck:
        struck.clear()
        assert rig.tally["write"] < 30, "the writes do not settle"
        status = rig.first.notify(rig.event, rig.action_for(rig.event), sabotage=sabotage)
        assert status in (204, 503)


@every_scenario
def test_a_replica_overtaken_at_any_request_changes_nothing(rig, scenario, clean):
    def same_event():
        rig.second.notify(rig.event, rig.action_for(rig.event))

    def all_the_rest():
        same_event()
        while rig.acts:
            act_out(rig, rig.second)

    trials = [(request, "a second reconcile", stall(same_event)) for request in clean.requests]
    trials += [
        (request, "a stall until the end", stall(all_the_rest))
        for request in clean.requests
        if request[0] < len(scenario.acts) - 1
    ]
    check(rig, scenario, clean, share(rig, trials, first=17, further=53))
