"""Random histories of elastic jobs and their executors. They are half as many as USHER_TEST_HISTORIES."""

import pytest

from tests.faults.elastic.history import ElasticHistory
from tests.faults.elastic.jobs import ELASTIC_JOBS
from tests.faults.history import HISTORIES
from tests.faults.rest import check_convergence
from usher_core.rules.executors import growth

STEPS = 60


@pytest.mark.parametrize("number", range(-(-HISTORIES // (2 * len(ELASTIC_JOBS)))))
def test_the_promises_hold_for_executors_in_any_history(rig, number, monkeypatch):
    # A handful of executors then get blocks of several slots, as those of a large job do.
    monkeypatch.setattr(growth, "PARTS", 2)
    history = ElasticHistory(rig, f"{rig.ns.jobs} {number}")
    for steps in range(1, 10 * STEPS):
        history.step()
        if steps >= STEPS and rig.tally["ungated in a guarantee"] and rig.tally["batch in a block"]:
            break
    else:
        pytest.fail("the history never got an executor into its guarantee, and a batch into a block")
    print(dict(rig.tally))
    check_convergence(rig)
    assert (rig.executors.pods(), rig.executors.blocks()) == ([], []), "6: something is left"
