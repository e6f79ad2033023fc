"""A run is judged against its Workload, whatever its owner writes. The tests play Kueue and the operator."""

import pytest

from usher_core.model import names
from usher_core.model.resources import Ref
from usher_core.model.workload import workload_names

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
MINE = {"key": "mine", "operator": "Exists"}


def on_spot(world, count=4, **options):
    """Runs it, and returns the spec that its user wrote."""
    workers = world.jobs.workers
    world.flavor("spot", nodeLabels={"pool": "spot", "disk": "ssd"}, tolerations=[SPOT, MINE])
    own = world.jobs.worker_pods(nodeSelector={"disk": "ssd"}, tolerations=[MINE])
    written = world.submit("twin", workers=count, spec=own)["spec"]
    world.delete("twin")
    admission = {"flavors": dict.fromkeys((world.jobs.leader, workers), "spot")}
    world.running(workers=count, spec=own, admission=admission, **options)
    return written


def strip_marks(world):
    marks = {
        "labels": dict.fromkeys(names.MARK_LABELS),
        "annotations": dict.fromkeys(names.MARK_ANNOTATIONS),
    }
    return world.admin.patch(world.ref(), {"metadata": marks}, None)


def stopped_and_queued(world):
    suspended = world.suspended()
    world.operator.stop()
    world.reconcile()
    return suspended and world.state() == "Pending" and not world.has_quota()


def test_names_that_share_a_long_prefix_do_not_collide(world):
    jobs = [Ref(world.kind.resource, "team", f"{'nightly-report-' * 3}{n}") for n in range(5000)]
    new, old = zip(*(workload_names(job, f"uid-{n}") for n, job in enumerate(jobs)), strict=True)
    assert len(set(old)) < len(jobs) == len(set(new))
    assert max(map(len, new)) <= 63


@pytest.mark.parametrize("end", ["eviction", "deletion"])
def test_without_its_marks_it_runs_on_and_is_queued_again_as_written(world, end):
    written = on_spot(world, annotations={names.MIN_EXECUTORS_ANNOTATION: "2"})
    world.usher.notify(strip_marks(world))
    assert (world.suspended(), world.state()) == (False, "Running")
    if end == "eviction":
        world.kueue.evict()
    else:
        world.admin.delete(world.workload_ref(), None)
    world.usher.notify(strip_marks(world))
    strip_marks(world)
    assert stopped_and_queued(world)
    assert (world.job()["spec"], world.counts()) == (written, [1, 2])


def test_with_neither_record_the_placement_is_found_from_the_workload(any_kind):
    world = any_kind
    on_spot(world)
    before = world.workload()["spec"]["podSets"]
    world.edit_workload({"metadata": {"annotations": {names.PLACEMENT_ANNOTATION: None}}})
    world.usher.notify(strip_marks(world))
    assert (world.suspended(), world.state()) == (False, "Running")
    world.kueue.evict()
    world.reconcile()
    assert stopped_and_queued(world)
    assert world.workload()["spec"]["podSets"] == before
