"""Each scenario of an executor's life, with a crash, an error or a second replica at one request."""

from random import Random

import pytest

from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.scenarios import SCENARIOS, check
from tests.faults.judged_world import EXHAUSTIVE
from tests.harness.wire import ERRORS, crash, stall


@pytest.fixture
def world(shared_world):
    return shared_world


def overtaken(world, to_the_end):
    """The other replica finds the same work, and perhaps does all that follows, before this one goes on."""

    def fault(stage, acts):
        def meanwhile():
            world.second.sweep()
            world.second.drain()
            while to_the_end and acts:
                stage.play(acts.pop(0))

        return stall(meanwhile)

    return fault


# An executor's decision never reads its application. The histories play both operators' endings.
@pytest.mark.parametrize(
    "shared_world", ELASTIC_JOBS if EXHAUSTIVE else ELASTIC_JOBS[:1], ids=str, indirect=True
)
@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=list(SCENARIOS))
def test_no_crash_error_or_second_replica_changes_an_executors_life(world, scenario):
    def trials(requests):
        writes = [request for request in requests if request[2].writes]
        kinds = [
            [(request, "a crash", lambda *_: crash) for request in writes],
            [(request, what, lambda *_, f=f: f) for request in requests for what, f in ERRORS.items()],
            [
                (request, f"a second replica, {to_the_end=}", overtaken(world, to_the_end))
                for request in requests
                for to_the_end in (False, True)
            ],
        ]
        if EXHAUSTIVE:
            return [trial for kind in kinds for trial in kind]
        # Every write is followed by a crash anyway.
        position = list(SCENARIOS.values()).index(scenario)
        return [Random(position).choice(kinds[1 + position % 2])]

    check(world, scenario, trials)
