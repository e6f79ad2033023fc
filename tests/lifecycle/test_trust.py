"""A run is judged against its Workload, whatever its owner writes. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import JOBS
from usher_core.model import names
from usher_core.model.resources import Ref
from usher_core.model.workload import workload_names

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
MINE = {"key": "mine", "operator": "Exists"}


def on_spot(ns, steps, count=4, **options):
    """Runs it, and returns the spec that its user wrote."""
    workers = ns.jobs.workers
    ns.flavor("spot", nodeLabels={"pool": "spot", "disk": "ssd"}, tolerations=[SPOT, MINE])
    own = ns.jobs.worker_pods(nodeSelector={"disk": "ssd"}, tolerations=[MINE])
    written = ns.submit("twin", workers=count, spec=own)["spec"]
    ns.delete("twin")
    admission = {"flavors": dict.fromkeys((ns.jobs.leader, workers), "spot")}
    steps.running(workers=count, spec=own, admission=admission, **options)
    return written


def strip_marks(ns):
    marks = {
        "labels": dict.fromkeys(names.MARK_LABELS),
        "annotations": dict.fromkeys(names.MARK_ANNOTATIONS),
    }
    return ns.admin.patch(ns.ref(), {"metadata": marks}, None)


def stopped_and_queued(steps):
    suspended = steps.ns.suspended()
    steps.operator.stop()
    steps.reconcile()
    return suspended and steps.ns.state() == "Pending" and not steps.ns.has_quota()


def test_names_that_share_a_long_prefix_do_not_collide(ns):
    jobs = [Ref(ns.kind.resource, "team", f"{'nightly-report-' * 3}{n}") for n in range(5000)]
    new, old = zip(*(workload_names(job, f"uid-{n}") for n, job in enumerate(jobs)), strict=True)
    assert len(set(old)) < len(jobs) == len(set(new))
    assert max(map(len, new)) <= 63


@pytest.mark.parametrize("end", ["eviction", "deletion"])
def test_without_its_marks_it_runs_on_and_is_queued_again_as_written(ns, usher, kueue, steps, end):
    written = on_spot(ns, steps, annotations={names.MIN_EXECUTORS_ANNOTATION: "2"})
    usher.notify(strip_marks(ns))
    assert (ns.suspended(), ns.state()) == (False, "Running")
    if end == "eviction":
        kueue.evict()
    else:
        ns.admin.delete(ns.workload_ref(), None)
    usher.notify(strip_marks(ns))
    strip_marks(ns)
    assert stopped_and_queued(steps)
    assert (ns.job()["spec"], ns.counts()) == (written, [1, 2])


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_with_neither_record_the_placement_is_found_from_the_workload(ns, usher, kueue, steps):
    on_spot(ns, steps)
    before = ns.workload()["spec"]["podSets"]
    ns.edit_workload({"metadata": {"annotations": {names.PLACEMENT_ANNOTATION: None}}})
    usher.notify(strip_marks(ns))
    assert (ns.suspended(), ns.state()) == (False, "Running")
    kueue.evict()
    steps.reconcile()
    assert stopped_and_queued(steps)
    assert ns.workload()["spec"]["podSets"] == before
