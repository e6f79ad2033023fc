"""Crashes and races, at every request that a reconcile makes."""

from itertools import count

import pytest

from tests.fair_sharing.installation import PLAIN, Installation
from tests.harness.usher import Usher
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Unavailable


def interrupted(kueue, after, interruption):
    """A replica that calls `interruption` once it has made that many requests, and whether it has."""
    requests, reached = count(1), []

    class Interrupted(Cluster):
        def request(self, *args, **options):
            try:
                return super().request(*args, **options)
            finally:
                if next(requests) == after:
                    reached.append(True)
                    interruption()

    return Usher(kueue.sandbox, [], cluster_class=Interrupted), reached


def crash():
    raise Unavailable("The process died.")


def at_every_request(sandbox, arrange, interruption):
    for after in count(1):
        kueue = Installation(sandbox)
        arrange(kueue)
        replica, reached = interrupted(kueue, after, lambda kueue=kueue: interruption(kueue))
        kueue.notify(replica)
        if not reached:
            assert after > 10
            return
        yield kueue


def withdraw(kueue):
    kueue.declare()
    kueue.notify()
    kueue.withdraw()


@pytest.mark.parametrize(
    ("arrange", "restarts", "interruption"),
    [
        pytest.param(Installation.declare, 1, lambda _: crash(), id="crash", marks=pytest.mark.exhaustive),
        pytest.param(Installation.declare, 1, Installation.notify, id="rival"),
        pytest.param(withdraw, 2, lambda _: crash(), id="withdrawn, crash"),
        pytest.param(withdraw, 2, Installation.notify, id="withdrawn, rival", marks=pytest.mark.exhaustive),
    ],
)
def test_no_restart_is_lost_or_repeated(with_component, arrange, restarts, interruption):
    for kueue in at_every_request(with_component, arrange, interruption):
        kueue.notify()
        assert (kueue.restarts, kueue.text == PLAIN) == (restarts, arrange is withdraw)


def test_a_replica_that_falls_behind_an_edit_neither_undoes_it_nor_restarts_again(with_component):
    settled = []

    def edit(kueue):
        kueue.declare(7200)
        kueue.notify()
        settled.append((kueue.text, kueue.restarts))

    for kueue in at_every_request(with_component, Installation.declare, edit):
        assert (kueue.text, kueue.restarts, kueue.ready["reason"]) == (*settled[-1], "Applied")
        assert "usageHalfLifeTime: 2h\n" in kueue.text


def test_a_fault_here_does_not_fail_the_sweep(kueue):
    class Failing(Cluster):
        def get(self, ref):
            return crash() if ref.namespace == "kueue-system" else super().get(ref)

    kueue.declare()
    replica = Usher(kueue.sandbox, [], cluster_class=Failing)
    assert (replica.sweep(), kueue.notify(replica), kueue.text) == (204, 503, PLAIN)
