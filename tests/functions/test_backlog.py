"""A new job whose event was long under way does not wait for the event of its admission."""

from datetime import timedelta

import pytest

from tests.harness.usher import event_about
from tests.harness.wire import TappedCluster
from usher_core.model import names
from usher_core.model.manifest import utc_now
from usher_functions import backlog

LONG_AGO = "2020-01-01T00:00:00.123456789Z"


@pytest.fixture
def arrive(world, monkeypatch):
    """The test plays Kueue, which admits a job just after Usher has marked it. Gives the job's state."""
    monkeypatch.setattr(backlog, "PAUSES", (0, 0))
    usher = world.replica(cluster_class=TappedCluster, warm=True)

    def arrive(name, time=LONG_AGO, queue="team", admitted=True):
        def admit_after_the_mark(call, send):
            response = send()
            if admitted and str(call) == "PATCH sparkapplications" and not world.has_quota(name):
                world.kueue.admit(name)
            return response

        usher.cluster.tap = admit_after_the_mark
        job = world.submit(name, labels={names.QUEUE_LABEL: queue})
        assert usher.deliver(event_about(job, "add") | {"time": time}) == 204
        usher.cluster.tap = lambda _, send: send()
        return world.state(name)

    arrive.usher = usher
    return arrive


def test_only_the_first_late_job_of_each_queue_is_started_by_its_own_event(arrive):
    assert [arrive("a"), arrive("b"), arrive("c", queue="urgent")] == ["Running", None, "Running"]


def test_the_others_are_marked_or_started_by_the_event_of_their_workload(world, arrive):
    for name in "abc":
        arrive(name)
    added = [world.workload(name) for name in "bc"]
    world.kueue.admit("c")
    for workload in added:
        arrive.usher.notify(workload, "add")
    assert (world.state("b"), world.state("c")) == ("Pending", "Running")


def test_one_that_cannot_be_queued_is_told_at_once(world, arrive):
    arrive("a")
    job = world.submit("b", priority="absent")
    arrive.usher.deliver(event_about(job, "add") | {"time": LONG_AGO})
    assert world.reasons("b") == ["WorkloadPriorityClassNotFound"]


def test_a_queue_that_has_been_quiet_gets_another_turn(arrive, monkeypatch):
    monkeypatch.setattr(backlog, "QUIET_SECONDS", 0)
    assert [arrive(name) for name in "abc"] == ["Running"] * 3


@pytest.mark.parametrize(
    "time", [(utc_now() + timedelta(days=1)).isoformat(), "2020-01-01", "soon"], ids=["now", "no zone", "odd"]
)
def test_an_event_that_is_not_known_to_be_late_does_not_wait(arrive, time):
    assert arrive("a", time) == "Pending"


def test_the_wait_ends_if_kueue_says_nothing(arrive):
    assert arrive("a", admitted=False) == "Pending"


def test_most_threads_never_wait(monkeypatch):
    monkeypatch.setattr(backlog, "PAUSES", (0,))
    shared, waiting = backlog.Backlog(), []

    def wait_within():
        waiting.append(True)
        shared.wait_for(wait_within)

    shared.wait_for(wait_within)
    assert len(waiting) == backlog.MAX_WAITING
