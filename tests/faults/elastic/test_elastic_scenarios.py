"""Each scenario of an executor's life, with a crash, an error or a second replica at one request."""

from random import Random

import pytest

from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.elastic.scenarios import SCENARIOS, check, possible_trials
from tests.faults.rig import EXHAUSTIVE


@pytest.fixture
def rig(shared_rig):
    return shared_rig


# An executor's decision never reads its application. The histories play both operators' endings.
@pytest.mark.parametrize(
    "shared_rig", ELASTIC_JOBS if EXHAUSTIVE else ELASTIC_JOBS[:1], ids=str, indirect=True
)
@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=list(SCENARIOS))
def test_no_crash_error_or_second_replica_changes_an_executors_life(rig, scenario):
    number = list(SCENARIOS.values()).index(scenario)

    def trials(requests):
        kinds = possible_trials(rig, requests)
        if EXHAUSTIVE:
            return [trial for kind in kinds for trial in kind]
        turn, is_skipped = divmod(number, 4)
        return [] if is_skipped else [Random(turn).choice(kinds[1 + turn % 2])]

    # Every scenario gets a clean run. In the sample, every second also gets a crash after each write, and
    # every fourth one other fault.
    check(rig, scenario, trials, with_crashes=EXHAUSTIVE or number % 2 == 1)
