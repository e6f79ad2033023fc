"""Each scenario with a crash, an error or a second replica in it, compared with one clean run."""

from collections import defaultdict
from functools import cache

import pytest

from tests.faults.scenarios import act_out, arrange, check, clean_run, compare, every_scenario, share
from tests.harness.jobs import JOBS
from tests.harness.wire import ERRORS, crash, stall

_clean_run_once = cache(clean_run)


@pytest.fixture
def clean(world, scenario):
    return _clean_run_once(world, scenario)


@every_scenario
def test_a_crash_after_any_write_changes_nothing(world, scenario, clean):
    trials = [(request, "a crash", crash) for request in clean.requests if request[2].writes]
    check(world, scenario, clean, share(world, trials, first=1, further=11))


@every_scenario
def test_an_error_on_any_request_changes_nothing(world, scenario, clean):
    trials = [(request, *error) for request in clean.requests for error in ERRORS.items()]
    # Strides that share no factor with the six errors rotate through them.
    check(world, scenario, clean, share(world, trials, first=67, further=None))

    arrange(world, scenario)
    for act in scenario.acts:
        world.event = act(world.subject) or world.event
        _redeliver_through_every_error(world)
    world.settle()
    compare(world, clean, forbidden=True)


def _redeliver_through_every_error(world):
    """Fails each request with each error in turn. Further kinds get one error a request, in rotation."""
    errors, struck = list(ERRORS.values()), [True]
    to_come = defaultdict(
        lambda: [*errors] if world.jobs is JOBS[0] else [errors[len(to_come) % len(errors)]]
    )

    def sabotage(_, call):
        left = to_come[call.method, call.plural, call.writes and world.tally["write"]]
        struck.extend(left[:1])
        return left.pop(0) if left else None

    while struck:
        struck.clear()
        assert world.tally["write"] < 30, "the writes do not settle"
        status = world.first.notify(world.event, world.action_for(world.event), sabotage=sabotage)
        assert status in (204, 503)


@every_scenario
def test_a_replica_overtaken_at_any_request_changes_nothing(world, scenario, clean):
    def same_event():
        world.second.notify(world.event, world.action_for(world.event))

    def all_the_rest():
        same_event()
        while world.acts:
            act_out(world, world.second)

    trials = [(request, "a second reconcile", stall(same_event)) for request in clean.requests]
    trials += [
        (request, "a stall until the end", stall(all_the_rest))
        for request in clean.requests
        if request[0] < len(scenario.acts) - 1
    ]
    check(world, scenario, clean, share(world, trials, first=9, further=29))
