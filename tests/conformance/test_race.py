"""A real Kueue admits from its cache, so it can grant a spec that has since been edited.

The window is a few milliseconds wide, so a slow webhook holds it open. The operator is scripted.
"""

from tests.conformance.live import asked, granted
from tests.conformance.slow_webhook import delayed_reservations
from usher_core.model.resources import WORKLOADS

RACES = 10


def test_an_edit_that_races_the_admission_never_starts_on_the_old_quota(ns, quota, wait, judge, capsys):
    racers = [f"job-{n}" for n in range(RACES)]
    quota.queue(cpus=100)
    with delayed_reservations(ns) as gate:
        wait.settles()
        for name in racers:
            race(ns, wait, gate, name)
        wait.settles()

    stale = {w["metadata"]["name"] for w in judge.versions(WORKLOADS) if granted(w) not in ({}, asked(w))}
    with capsys.disabled():
        print(f"\nKueue admitted a stale spec in {len(stale)} of {RACES} races")
    assert stale, "Kueue admitted no stale spec, so this run shows nothing."
    assert judge.starts_on_the_wrong_quota() == []
    assert judge.started_in_order() == racers


def race(ns, wait, gate, name):
    """Resizes the job between Kueue's decision and its write."""
    gate.close()
    ns.submit(name, workers=1)
    wait.until(gate.reached.is_set, name)
    ns.edit(ns.jobs.resized(5), name)
    wait.until(lambda: ns.counts(name) == [1, 5], name)
    gate.opened.set()
    wait.reaches("Running", name)
