"""The stand-in for Kubeflow's operator has to fail as the real one does, or the other tests prove little."""

import pytest

from tests.harness.jobs import KubeflowApplications
from tests.harness.world import World


@pytest.fixture
def world(any_sandbox):
    with World(any_sandbox, KubeflowApplications()) as world:
        world.submit(suspended=False)
        yield world


def test_a_write_during_a_submission_costs_it_the_status_until_the_spec_changes(world):
    world.operator.begin_submit()
    world.annotate("note", "anything")
    assert not world.operator.finish_submit()
    assert (len(world.operator.pods()), "status" in world.job(), world.operator.hangs()) == (1, False, True)
    world.set_suspend(True)
    assert not world.operator.hangs()


def test_a_resume_counts_as_an_attempt_and_an_edit_resets_the_count(world):
    def run_again(**edit):
        world.set_suspend(True)
        world.operator.stop()
        world.edit({"suspend": False, **edit})
        world.operator.run()
        return world.job()["status"]

    world.operator.run()
    resumed, edited = run_again(), run_again(arguments=["--verbose"])
    assert (resumed["executionAttempts"], edited["executionAttempts"]) == (2, 1)
    assert resumed["submissionID"] != edited["submissionID"]
