"""Today's Usher takes over what the released versions left. The tests play Kueue and the operator."""

import pytest

from tests.faults.promises import uid
from tests.harness.jobs import JOBS, KubeflowApplications
from tests.harness.namespace import Namespace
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
    "waiting for a class": lambda ns: ns.workload_priority_class("old-class", 5),
    "on hold": lambda ns: ns.create(RUNTIME_CLASSES, "old-runtime", handler="runc"),
    "invalid": lambda ns: ns.label(names.MAX_EXEC_TIME_LABEL, None),
    "failed to start": lambda ns: ns.admin.delete(ns.workload_ref(), None),
    "deactivated": lambda ns: ns.edit_workload({"spec": {"active": True}}),
}
# A Workload whose reservation ends for another cause than an eviction gives way to a new one.
REPLACED = ("failed to start", "resized and barred", "resized and held", "workload deleted")
LIVE_RUNS = ("running with topology and a check", "running capped")
PARTIAL_GRANTS = ("admitted partially", "paused capped")


def recorded(*states, kinds=JOBS, sampled=False):
    return cases_of(RECORDED, states, kinds, sampled)


@pytest.fixture
def ns(sandbox, jobs):
    with Namespace(sandbox, jobs) as ns:
        ns.flavor(
            "old-spot", nodeLabels={"pool": "spot"}, tolerations=[{"key": "spot", "operator": "Exists"}]
        )
        yield ns


def name_of(workload):
    return dig(workload, "metadata", "name")


def evict(steps):
    steps.kueue.evict()
    steps.reconcile()
    assert steps.ns.suspended()


def assert_requeued_as_written(steps, written):
    """It waits for what a fresh copy waits for, and starts on another flavor with nothing of the old one."""
    steps.operator.stop()
    steps.usher.sweep()
    assert (steps.ns.state(), steps.ns.has_quota(), len(steps.ns.workloads())) == ("Pending", False, 1)
    assert steps.ns.job()["spec"] == written

    annotations = steps.ns.job()["metadata"]["annotations"]
    own = {key: value for key, value in annotations.items() if key not in names.MARK_ANNOTATIONS}
    metadata = {"labels": {names.QUEUE_LABEL: "team"}, "annotations": own}
    steps.usher.notify(steps.ns.create(steps.ns.kind.resource, "copy", metadata, spec=written))
    assert steps.ns.workload()["spec"]["podSets"] == steps.ns.workload("copy")["spec"]["podSets"]

    steps.kueue.admit()
    steps.reconcile()
    assert (steps.ns.suspended(), "spot" in str(steps.ns.job()["spec"])) == (False, False), steps.ns.message()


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
def test_it_goes_on_where_it_was_and_is_later_requeued_as_written(ns, usher, operator, steps, state):
    written = load(ns, operator, state)
    job, workload, runs = ns.job(), ns.workload(), not ns.suspended()
    usher.sweep()
    assert (ns.state(), ns.suspended()) == (STATE_OF[state], STATE_OF[state] != "Running"), ns.message()
    assert [uid(w) for w in ns.workloads()] == ([uid(workload)] if workload else [])
    if runs and not ns.suspended():
        assert ns.job()["spec"] == job["spec"], "an edit makes some operators run the job again"
    assert ns.has_quota() or not operator.pods()
    assert usher.writes_during(usher.sweep) == []

    if state in ("suspended by its user", "paused with its maximum"):
        # It was resumed just now, and a status that says only "stopped" again is no answer to the next hold.
        usher.restart(hold_answer_seconds=0)
    if state in REMEDIES:
        REMEDIES[state](ns)
    elif ns.has_quota() and ns.state() != "Stopping":
        evict(steps)
    assert_requeued_as_written(steps, written)
    if workload and state not in REPLACED:
        assert (name_of(ns.workload()), uid(ns.workload())) == (name_of(workload), uid(workload))


@recorded(*LIVE_RUNS, sampled=True)
@pytest.mark.parametrize("first_event", ["edited flavor", "edited arguments"])
def test_a_run_goes_on_whatever_the_new_version_sees_first(ns, usher, operator, steps, state, first_event):
    written = load(ns, operator, state)
    if first_event == "edited flavor":
        edited = {"nodeLabels": {"pool": "cheap", "arch": "arm64"}, "tolerations": []}
        ns.admin.patch(Ref(RESOURCE_FLAVORS, "", "old-spot"), {"spec": edited}, None)
    else:
        ns.edit(ns.jobs.harmless_edit())
        written = written | ns.jobs.harmless_edit()
    spec = ns.job()["spec"]
    steps.reconcile()
    usher.sweep()
    assert (ns.state(), ns.job()["spec"], ns.has_quota()) == ("Running", spec, True), ns.message()
    evict(steps)
    assert_requeued_as_written(steps, written)


@recorded(*LIVE_RUNS)
def test_a_resize_that_the_new_version_sees_first_stops_the_run(ns, usher, operator, state):
    load(ns, operator, state)
    usher.notify(ns.edit(ns.jobs.resized(5)))
    assert (ns.state(), ns.suspended(), ns.has_quota()) == ("Stopping", True, True)
    operator.stop()
    usher.sweep()
    workers = ns.kind.pod_sets(ns.job())[1]
    most = workers.elastic.most if workers.elastic else ns.counts()[1]
    assert (ns.state(), most, "spot" in str(ns.job()["spec"])) == ("Pending", 5, False)


@recorded("running capped")
def test_a_capped_run_that_has_lost_its_only_record_runs_on_and_gets_its_own_numbers_back(
    ns, usher, operator, steps, state
):
    written = load(ns, operator, state)
    spec = ns.annotate(names.PLACEMENT_ANNOTATION, None)["spec"]
    usher.sweep()
    assert (ns.state(), ns.job()["spec"]) == ("Running", spec), ns.message()
    evict(steps)
    operator.stop()
    usher.sweep()
    assert ns.kind.pod_sets(ns.job()) == ns.kind.pod_sets(ns.job() | {"spec": written})


@recorded(*PARTIAL_GRANTS, sampled=True)
def test_nothing_starts_on_a_partial_grant(ns, usher, operator, steps, state):
    written = load(ns, operator, state)
    usher.sweep()
    assert (ns.suspended(), ns.has_quota()) == (True, False)
    assert_requeued_as_written(steps, written)


@recorded("running with its maximum")
def test_a_run_with_its_maximum_reserved_is_stopped_for_a_higher_one_and_is_then_elastic(
    ns, usher, operator, state
):
    load(ns, operator, state)
    usher.notify(ns.edit({"sparkConf": {"spark.dynamicAllocation.maxExecutors": "9"}}))
    assert (ns.state(), ns.counts(), ns.has_quota()) == ("Stopping", [1, 8], True)
    operator.stop()
    usher.sweep()
    assert (ns.state(), ns.counts()) == ("Pending", [1, 4])


@recorded("running outside quota")
def test_a_run_outside_quota_is_left_alone(ns, usher, operator, state):
    load(ns, operator, state)
    spec = ns.job()["spec"]
    usher.sweep()
    assert (ns.state(), ns.job()["spec"], ns.workloads()) == ("Running", spec, [])


@recorded("finished", "finished, with pods left")
def test_a_finished_job_stays_finished(ns, usher, operator, state):
    load(ns, operator, state)
    spec, workload = ns.job()["spec"], ns.workload()
    usher.sweep()
    assert ns.has_quota() == bool(operator.pods())
    operator.remove_pods()
    usher.sweep()
    assert (ns.state(), ns.job()["spec"], ns.has_quota()) == ("Finished", spec, False)
    assert [(uid(w), w["metadata"].get("finalizers")) for w in ns.workloads()] == [(uid(workload), None)]


@recorded("finished", kinds=[KubeflowApplications()])
def test_a_finished_job_that_is_edited_reruns_as_written(ns, operator, steps, state):
    written = load(ns, operator, state)
    ns.edit(ns.jobs.harmless_edit())
    operator.report("INVALIDATING")
    steps.reconcile()
    assert_requeued_as_written(steps, written | ns.jobs.harmless_edit())


@recorded("deleted", "deleted, with its workload")
def test_a_deleted_jobs_quota_outlasts_its_pods(ns, usher, operator, state):
    load(ns, operator, state)
    usher.sweep()
    assert ns.has_quota()
    operator.remove_pods()
    usher.sweep()
    assert ns.workloads() == []
