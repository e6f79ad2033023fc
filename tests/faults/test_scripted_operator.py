"""The stand-in for Kubeflow's operator has to fail as the real one does, or the other tests prove little."""

import pytest

from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace


@pytest.fixture
def ns(any_sandbox):
    with Namespace(any_sandbox, KubeflowApplications()) as ns:
        ns.submit(suspended=False)
        yield ns


def test_a_write_during_a_submission_costs_it_the_status_until_the_spec_changes(ns, operator):
    operator.begin_submit()
    ns.annotate("note", "anything")
    assert not operator.finish_submit()
    assert (len(operator.pods()), "status" in ns.job(), operator.hangs()) == (1, False, True)
    ns.set_suspend(True)
    assert not operator.hangs()


def test_a_resume_counts_as_an_attempt_and_an_edit_resets_the_count(ns, operator):
    def run_again(**edit):
        ns.set_suspend(True)
        operator.stop()
        ns.edit({"suspend": False, **edit})
        operator.run()
        return ns.job()["status"]

    operator.run()
    resumed, edited = run_again(), run_again(arguments=["--verbose"])
    assert (resumed["executionAttempts"], edited["executionAttempts"]) == (2, 1)
    assert resumed["submissionID"] != edited["submissionID"]
