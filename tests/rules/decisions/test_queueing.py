"""A job whose Workload has no quota."""

import json
from unittest.mock import ANY

from tests.harness.jobs import KubeflowApplications
from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import APACHE, QUEUED, RUNNING, UNSIZABLE, a_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import LIMIT_RANGES

TIGHT = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
RELEASED = RUNNING.evicted().stopped().released()
SHRINKING_MARK = json.dumps({"admission": "", "placed": APACHE.resized(2), "replaced": APACHE.resized(1)})
SUBMITTING = a_job(KubeflowApplications()).in_state(State.PENDING).unlabelled().unsuspended()

CASES = {
    "a queued job is marked": (QUEUED, marks(State.PENDING, spec=None)),
    "and then waits": (QUEUED.marked(), rests(State.PENDING)),
    "marks that the API server refuses are given up": (QUEUED.refusing(Action.MARK), rests(State.PENDING)),
    "a forged state starts nothing": (QUEUED.in_state(State.RUNNING), marks(State.PENDING, spec=None)),
    "a forged placement mark edits nothing": (
        QUEUED.annotated({names.PLACEMENT_ANNOTATION: SHRINKING_MARK}),
        marks(State.PENDING, spec=None),
    ),
    "a new size changes the Workload in place": (
        QUEUED.resized(5),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 5}}),
    ),
    "so does a new queue": (
        QUEUED.labelled({names.QUEUE_LABEL: "other"}),
        writes(Action.UPDATE_WORKLOAD, spec={"queueName": "other"}),
    ),
    "so does a time limit": (
        QUEUED.labelled({names.MAX_EXEC_TIME_LABEL: "60"}),
        writes(Action.UPDATE_WORKLOAD, spec={"maximumExecutionTimeSeconds": 60}),
    ),
    "a change that the API server refuses takes it out of the queue": (
        QUEUED.resized(5).refusing(Action.UPDATE_WORKLOAD),
        writes(Action.DEQUEUE),
    ),
    "an edit that cannot be sized costs it its Workload": (
        QUEUED.edited(UNSIZABLE),
        writes(Action.DELETE_WORKLOAD),
    ),
    "unless the job has changed again meanwhile": (
        QUEUED.edited(UNSIZABLE).changed_meanwhile(),
        looks_again(),
    ),
    "a LimitRange that would reject its pods takes it out of the queue": (
        QUEUED.having(LIMIT_RANGES, "rules", spec=TIGHT),
        writes(Action.DEQUEUE, status={"conditions": {"QuotaReserved": (False, "OnHold")}}),
    ),
    "where it waits": (
        QUEUED.having(LIMIT_RANGES, "rules", spec=TIGHT).dequeued(),
        warns(State.WAITING, Reason.LIMIT_RANGE_VIOLATED),
    ),
    "until the obstacle is gone": (
        QUEUED.dequeued(),
        writes(Action.REQUEUE, status={"conditions": {"QuotaReserved": (False, "PendingEvaluation")}}),
    ),
    "readiness that a racing preemption brought back is reset": (
        QUEUED.with_condition("PodsReady", True, "Started"),
        writes(Action.PODS_READY, status={"conditions": {"PodsReady": (False, "WaitForStart")}}),
    ),
    "one that someone else unsuspends is stopped": (
        QUEUED.unsuspended(),
        writes(Action.STOP, State.STOPPING, spec={"suspend": True}, event=Reason.STOPPED),
    ),
    "and is Stopping while its pods live": (
        QUEUED.unsuspended().running().stopping().marked(),
        looks_again(State.STOPPING),
    ),
    "and then Pending": (QUEUED.unsuspended().running().stopped(), marks(State.PENDING)),
    "a released job gets its own spec back": (
        RELEASED,
        writes(Action.RESTORE, spec={"driverSpec": None, "executorSpec": None, "sparkConf": ANY}),
    ),
    "then its Workload forgets the run": (
        RELEASED.restored(),
        writes(Action.FORGET_RUN, metadata={"annotations": {names.PLACEMENT_ANNOTATION: None}}),
    ),
    "then it waits again": (RELEASED.restored().run_forgotten(), marks(State.PENDING)),
    "the record stays if the spec cannot be restored": (
        RELEASED.refusing(Action.RESTORE),
        marks(State.PENDING),
    ),
    "a deleted Workload loses its finalizer": (
        QUEUED.workload_deleted(),
        writes(Action.REMOVE_FINALIZER, metadata={"finalizers": []}),
    ),
    "another's finalizer is waited for": (
        QUEUED.with_finalizers("example.com/other").workload_deleted(),
        rests(),
    ),
    "without the queue label it loses its Workload": (QUEUED.unlabelled(), writes(Action.DELETE_WORKLOAD)),
    "and then its marks, and stays suspended": (
        QUEUED.workload_gone().unlabelled(),
        writes(Action.LET_GO, spec=None, metadata={"labels": {names.STATE_LABEL: None}}),
    ),
    "but not while its operator submits it": (SUBMITTING, looks_again()),
    "unlabelled and unsuspended before its admission, it is not stopped": (
        QUEUED.reserved().unlabelled().unsuspended(),
        writes(Action.DELETE_WORKLOAD),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
