"""A Workload whose job is gone, or has been replaced by another of the same name."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, looks_again, rests, rows, writes
from tests.rules.decisions.situation import ADMITTED, HOUR, NEW, QUEUED, RUNNING, ago, merged
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import workload_names

DELETES, FREES = writes(Action.DELETE_WORKLOAD), writes(Action.REMOVE_FINALIZER, metadata={"finalizers": []})
ORPHAN = RUNNING.workload_deleted().deleted()
SUCCESSOR = ORPHAN.created_again()
SUCCESSORS_WORKLOAD, _ = workload_names(NEW.snapshot.ref, "successor")
_, ITS_OLD_NAME = workload_names(NEW.snapshot.ref, "first")
TWIN = merged(QUEUED.workload, {"metadata": {"name": ITS_OLD_NAME}})


def restarting_until(seconds_ago):
    recovering = RUNNING.with_condition("PodsReady", False, "WaitForRecovery").without_pods()
    return recovering.workload_deleted(seconds_ago).blocking_no_admission().deleted()


CASES = {
    "a job that is gone and left nothing needs nothing": (NEW.deleted(), rests()),
    "a deleted job's Workload is deleted": (RUNNING.deleted(), DELETES),
    "a job that is being deleted does not start": (
        ADMITTED.with_job(metadata={"deletionTimestamp": ago(1)}),
        DELETES,
    ),
    "without quota it goes at once": (QUEUED.workload_deleted().deleted(), FREES),
    "with quota it stays while the pods live": (ORPHAN, looks_again()),
    "whatever Workload they name": (
        ORPHAN.with_pods(annotations={names.WORKLOAD_ANNOTATION: "old"}),
        looks_again(),
    ),
    "and then goes": (ORPHAN.without_pods(), FREES),
    "another's finalizer is left alone": (
        QUEUED.with_finalizers("example.com/other").workload_deleted().deleted(),
        rests(),
    ),
    "just after a start, it stays while the operator may be creating a pod": (
        ADMITTED.started(seconds_ago=89).workload_deleted(0).blocking_no_admission().deleted(),
        looks_again(),
    ),
    "but first stops blocking the admission of others": (
        ADMITTED.started(seconds_ago=89).workload_deleted(0).deleted(),
        writes(Action.PODS_READY),
    ),
    "but no longer": (ADMITTED.started(seconds_ago=90).workload_deleted(0).deleted(), FREES),
    "so it does during a restart": (restarting_until(89), looks_again()),
    "and no longer either": (restarting_until(90), FREES),
    "a Workload that is not Usher's is left alone": (
        QUEUED.with_workload(metadata={"labels": {names.MANAGED_LABEL: None}}).deleted(),
        rests(),
    ),
    "so is one whose job appears on a second read": (
        replace(QUEUED.deleted(), newer_job=QUEUED.job),
        rests(),
    ),
    "a second Workload of one job is deleted": (
        QUEUED.having(WORKLOADS, ITS_OLD_NAME, **TWIN).told_of(ITS_OLD_NAME),
        DELETES,
    ),
    "a successor of the same name inherits no admission": (ADMITTED.created_again(), DELETES),
    "it gets a Workload of its own while the old pods live": (
        SUCCESSOR,
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "the old one is looked at again, whatever the successor does": (SUCCESSOR.unlabelled(), looks_again()),
    "the successor's pods do not keep the old quota": (
        SUCCESSOR.with_pods(annotations={names.WORKLOAD_ANNOTATION: SUCCESSORS_WORKLOAD}),
        FREES,
    ),
    "nor do its executors, which name its Workload by a label": (
        SUCCESSOR.with_pods(
            labels={**NEW.jobs.pod_labels("job", "executor"), names.GUARANTEE_LABEL: SUCCESSORS_WORKLOAD}
        ),
        FREES,
    ),
    "an earlier job's pods do not keep this one's quota": (
        RUNNING.reporting("succeeded").with_pods(
            annotations={names.WORKLOAD_ANNOTATION: "earlier"}, creationTimestamp=ago(100 * HOUR)
        ),
        writes(Action.FINISH),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
