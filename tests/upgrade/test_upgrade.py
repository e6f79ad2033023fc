"""Today's Usher takes over what the released versions left. The tests play Kueue and the operator."""

import pytest

from tests.faults.promises import uid
from tests.harness.jobs import JOBS, KubeflowApplications
from tests.harness.world import World
from tests.upgrade.released import RECORDED, cases_of, load
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import RESOURCE_FLAVORS, RUNTIME_CLASSES, Ref

# Where a sweep leaves each recorded state, while Kueue and the operator do nothing.
AFTER_A_SWEEP = {
    "Waiting": ["waiting for a class", "on hold"],
    "SchedulingFailure": ["invalid", "failed to start"],
    "Pending": [
        "pending",
        "pending after a resize",
        "deactivated",
        "reserved",
        "evicted, with no pods left",
        "evicted and released",
        "evicted and pending",
        "capped, evicted and pending",
        "resized and released",
        "resized and edited",
        "rerun and pending",
        "pending with minCount",
    ],
    "Running": [
        "admitted",
        "just started",
        "running",
        "running with topology and a check",
        "running with a moved selector",
        "running a second time",
        "running capped",
        "rerun and running",
        "suspended by its user",
        "running capped, with a record",
        "running with its maximum",
        "paused with its maximum",
    ],
    "Stopping": [
        "evicted",
        "evicted and held",
        "evicted, with pods left",
        "resized and barred",
        "resized and held",
        "workload deleted",
    ],
}
STATE_OF = {recorded: state for state, all_recorded in AFTER_A_SWEEP.items() for recorded in all_recorded}
REMEDIES = {
    "waiting for a class": lambda world: world.workload_priority_class("old-class", 5),
    "on hold": lambda world: world.create(RUNTIME_CLASSES, "old-runtime", handler="runc"),
    "invalid": lambda world: world.label(names.MAX_EXEC_TIME_LABEL, None),
    "failed to start": lambda world: world.admin.delete(world.workload_ref(), None),
    "deactivated": lambda world: world.edit_workload({"spec": {"active": True}}),
}
# A Workload whose reservation ends for another cause than an eviction gives way to a new one.
REPLACED = ("failed to start", "resized and barred", "resized and held", "workload deleted")
LIVE_RUNS = ("running with topology and a check", "running capped")
PARTIAL_GRANTS = ("admitted partially", "paused capped")


def recorded(*states, kinds=JOBS, sampled=False):
    return cases_of(RECORDED, states, kinds, sampled)


@pytest.fixture
def world(sandbox, jobs):
    with World(sandbox, jobs) as world:
        world.flavor(
            "old-spot", nodeLabels={"pool": "spot"}, tolerations=[{"key": "spot", "operator": "Exists"}]
        )
        yield world


def name_of(workload):
    return dig(workload, "metadata", "name")


def evict(world):
    world.kueue.evict()
    world.reconcile()
    assert world.suspended()


def assert_requeued_as_written(world, written):
    """It waits for what a fresh copy waits for, and starts on another flavor with nothing of the old one."""
    world.operator.stop()
    world.usher.sweep()
    assert (world.state(), world.has_quota(), len(world.workloads())) == ("Pending", False, 1)
    assert world.job()["spec"] == written

    annotations = world.job()["metadata"]["annotations"]
    own = {key: value for key, value in annotations.items() if key not in names.MARK_ANNOTATIONS}
    metadata = {"labels": {names.QUEUE_LABEL: "team"}, "annotations": own}
    world.usher.notify(world.create(world.kind.resource, "copy", metadata, spec=written))
    assert world.workload()["spec"]["podSets"] == world.workload("copy")["spec"]["podSets"]

    world.kueue.admit()
    world.reconcile()
    assert (world.suspended(), "spot" in str(world.job()["spec"])) == (False, False), world.message()


def test_every_recorded_state_is_tested():
    others = {
        "running outside quota",
        "finished",
        "finished, with pods left",
        "deleted",
        "deleted, with its workload",
        *PARTIAL_GRANTS,
    }
    assert {state for states in RECORDED.values() for state in states} == STATE_OF.keys() | others


@recorded(*STATE_OF, sampled=True)
def test_it_goes_on_where_it_was_and_is_later_requeued_as_written(world, state):
    written = load(world, state)
    job, workload, runs = world.job(), world.workload(), not world.suspended()
    world.usher.sweep()
    assert (world.state(), world.suspended()) == (STATE_OF[state], STATE_OF[state] != "Running"), (
        world.message()
    )
    assert [uid(w) for w in world.workloads()] == ([uid(workload)] if workload else [])
    if runs and not world.suspended():
        assert world.job()["spec"] == job["spec"], "an edit makes some operators run the job again"
    assert world.has_quota() or not world.operator.pods()
    assert world.usher.writes_during(world.usher.sweep) == []

    if state in ("suspended by its user", "paused with its maximum"):
        # It was resumed just now, and a status that says only "stopped" again is no answer to the next hold.
        world.usher = world.replica(hold_answer_seconds=0)
    if state in REMEDIES:
        REMEDIES[state](world)
    elif world.has_quota() and world.state() != "Stopping":
        evict(world)
    assert_requeued_as_written(world, written)
    if workload and state not in REPLACED:
        assert (name_of(world.workload()), uid(world.workload())) == (name_of(workload), uid(workload))


@recorded(*LIVE_RUNS, sampled=True)
@pytest.mark.parametrize("first_event", ["edited flavor", "edited arguments"])
def test_a_run_goes_on_whatever_the_new_version_sees_first(world, state, first_event):
    written = load(world, state)
    if first_event == "edited flavor":
        edited = {"nodeLabels": {"pool": "cheap", "arch": "arm64"}, "tolerations": []}
        world.admin.patch(Ref(RESOURCE_FLAVORS, "", "old-spot"), {"spec": edited}, None)
    else:
        world.edit(world.jobs.harmless_edit())
        written = written | world.jobs.harmless_edit()
    spec = world.job()["spec"]
    world.reconcile()
    world.usher.sweep()
    assert (world.state(), world.job()["spec"], world.has_quota()) == ("Running", spec, True), world.message()
    evict(world)
    assert_requeued_as_written(world, written)


@recorded(*LIVE_RUNS)
def test_a_resize_that_the_new_version_sees_first_stops_the_run(world, state):
    load(world, state)
    world.usher.notify(world.edit(world.jobs.resized(5)))
    assert (world.state(), world.suspended(), world.has_quota()) == ("Stopping", True, True)
    world.operator.stop()
    world.usher.sweep()
    workers = world.kind.pod_sets(world.job())[1]
    most = workers.elastic.most if workers.elastic else world.counts()[1]
    assert (world.state(), most, "spot" in str(world.job()["spec"])) == ("Pending", 5, False)


@recorded("running capped")
def test_a_capped_run_that_has_lost_its_only_record_runs_on_and_gets_its_own_numbers_back(world, state):
    written = load(world, state)
    spec = world.annotate(names.PLACEMENT_ANNOTATION, None)["spec"]
    world.usher.sweep()
    assert (world.state(), world.job()["spec"]) == ("Running", spec), world.message()
    evict(world)
    world.operator.stop()
    world.usher.sweep()
    assert world.kind.pod_sets(world.job()) == world.kind.pod_sets(world.job() | {"spec": written})


@recorded(*PARTIAL_GRANTS, sampled=True)
def test_nothing_starts_on_a_partial_grant(world, state):
    written = load(world, state)
    world.usher.sweep()
    assert (world.suspended(), world.has_quota()) == (True, False)
    assert_requeued_as_written(world, written)


@recorded("running with its maximum")
def test_a_run_with_its_maximum_reserved_is_stopped_for_a_higher_one_and_is_then_elastic(world, state):
    load(world, state)
    world.usher.notify(world.edit({"sparkConf": {"spark.dynamicAllocation.maxExecutors": "9"}}))
    assert (world.state(), world.counts(), world.has_quota()) == ("Stopping", [1, 8], True)
    world.operator.stop()
    world.usher.sweep()
    assert (world.state(), world.counts()) == ("Pending", [1, 4])


@recorded("running outside quota")
def test_a_run_outside_quota_is_left_alone(world, state):
    load(world, state)
    spec = world.job()["spec"]
    world.usher.sweep()
    assert (world.state(), world.job()["spec"], world.workloads()) == ("Running", spec, [])


@recorded("finished", "finished, with pods left")
def test_a_finished_job_stays_finished(world, state):
    load(world, state)
    spec, workload = world.job()["spec"], world.workload()
    world.usher.sweep()
    assert world.has_quota() == bool(world.operator.pods())
    world.operator.remove_pods()
    world.usher.sweep()
    assert (world.state(), world.job()["spec"], world.has_quota()) == ("Finished", spec, False)
    assert [(uid(w), w["metadata"].get("finalizers")) for w in world.workloads()] == [(uid(workload), None)]


@recorded("finished", kinds=[KubeflowApplications()])
def test_a_finished_job_that_is_edited_reruns_as_written(world, state):
    written = load(world, state)
    world.edit(world.jobs.harmless_edit())
    world.operator.report("INVALIDATING")
    world.reconcile()
    assert_requeued_as_written(world, written | world.jobs.harmless_edit())


@recorded("deleted", "deleted, with its workload")
def test_a_deleted_jobs_quota_outlasts_its_pods(world, state):
    load(world, state)
    world.usher.sweep()
    assert world.has_quota()
    world.operator.remove_pods()
    world.usher.sweep()
    assert world.workloads() == []
