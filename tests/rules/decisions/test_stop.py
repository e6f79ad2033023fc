"""How quota goes back: the job is held, its operator and pods are awaited, the Workload is released."""

from unittest.mock import ANY

import pytest

from tests.harness.jobs import KubeflowApplications, RenderJobs
from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import (
    ADMITTED,
    APACHE,
    CAPPED,
    HOUR,
    RUNNING,
    STARTED,
    a_job,
    a_running_job,
    ago,
)
from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import PODS
from usher_core.rules.lifecycle.cause import Ending

STOPS = writes(Action.STOP, State.STOPPING, spec={"suspend": True}, event=Reason.STOPPED)
EVICTED = RUNNING.evicted()
UNANSWERED = STARTED.evicted()
RESIZED = RUNNING.resized(5).start_barred(Ending.REPLACED)
KUBEFLOW = a_running_job(KubeflowApplications())
DRAINING = (
    a_running_job(RenderJobs(hold={"effect": "drains", "deletesPendingPods": True})).evicted().stopping()
)
UNSTOPPABLE = a_job(RenderJobs(hold={"effect": "nothing"})).queued().admitted().started()
UNLESS_LIVE = RenderJobs(hold={"applies": "!has(object.spec.scene)"})


def released(reason="Preempted", *, requeued=True, reservation="PendingEvaluation", seconds=HOUR):
    conditions = {
        "QuotaReserved": (False, reservation),
        "Admitted": (False, "NoReservation"),
        "PodsReady": (False, "WaitForStart"),
        "Evicted": (True, reason),
        "Requeued": (requeued, reason),
    }
    status = {"admission": None, "accumulatedPastExecutionTimeSeconds": seconds, "conditions": conditions}
    return writes(Action.RELEASE, status=status)


CASES = {
    "an evicted job is held": (EVICTED, STOPS),
    "one that is held already is fenced against a late start": (
        ADMITTED.evicted(),
        writes(Action.STOP, State.STOPPING, spec=None, event=None),
    ),
    "with no room for annotations it is held without them": (
        EVICTED.refusing(Action.STOP),
        writes(Action.STOP_PLAINLY, State.STOPPING, spec={"suspend": True}),
    ),
    "with no room at all it gives up its marks": (
        EVICTED.refusing(Action.STOP, Action.STOP_PLAINLY),
        writes(Action.STOP_UNMARKED, State.STOPPING, spec={"suspend": True}),
    ),
    "if every hold is refused, it keeps its quota and says so": (
        EVICTED.refusing(Action.STOP, Action.STOP_PLAINLY, Action.STOP_UNMARKED),
        warns(State.STOPPING, Reason.SCHEDULING_FAILURE),
    ),
    "quota outlasts its pods": (EVICTED.stopped().with_pods(0, 1).marked(), looks_again(State.STOPPING)),
    **{
        f"also those that name the Workload {name}": (
            EVICTED.stopped().with_pods(annotations={names.WORKLOAD_ANNOTATION: name}).marked(),
            looks_again(State.STOPPING),
        )
        for name in ("old", "sparkapplication-other-12345")
    },
    "also those that terminate": (
        EVICTED.stopped().with_pods(deletionTimestamp=ago(60)).marked(),
        looks_again(State.STOPPING),
    ),
    "but not those that are stuck on a lost node": (
        EVICTED.stopped().with_pods(deletionTimestamp=ago(301)),
        released(),
    ),
    "nor those that have ended": (EVICTED.stopped().with_pods(phase="Failed"), released()),
    "quota outlasts an operator that has not stopped": (
        EVICTED.stopping().without_pods().marked(),
        rests(State.STOPPING),
    ),
    **{
        f"after {reason} Usher requeues it": (RUNNING.evicted(reason).stopped(), released(reason))
        for reason in ("Preempted", "NodeFailures")
    },
    **{
        f"after {reason} Kueue does": (RUNNING.evicted(reason).stopped(), released(reason, requeued=False))
        for reason in ("ClusterQueueStopped", "LocalQueueStopped", "AdmissionCheck", "PodsReadyTimeout")
    },
    "the time of earlier runs adds up": (
        EVICTED.with_workload(status={"accumulatedPastExecutionTimeSeconds": 7}).stopped(),
        released(seconds=HOUR + 7),
    ),
    "one that was resized stays out of the queue until its Workload is too": (
        EVICTED.stopped().resized(5),
        released(reservation="OnHold"),
    ),
    "so does one that has lost its queue label": (
        EVICTED.stopped().unlabelled(),
        released(reservation="OnHold"),
    ),
    "so does one with a new class": (
        EVICTED.stopped().labelled({names.PRIORITY_CLASS_LABEL: "high"}),
        released(reservation="OnHold"),
    ),
    "without its marks, it is queued again as its user wrote it": (
        CAPPED.evicted().stopped().released().without_marks(),
        writes(Action.RESTORE, spec={"driverSpec": None, "executorSpec": None, **APACHE.resized(4)}),
    ),
    "an operator that has said nothing since the start is given time": (
        UNANSWERED.stopping(),
        writes(Action.NOTE_SUSPENSION, metadata={"annotations": {names.SUSPENDED_AT_ANNOTATION: ago(0)}}),
    ),
    "which blocks no other job's admission": (
        UNANSWERED.suspension_noted(0).stopping(),
        writes(
            Action.PODS_READY,
            status={
                "conditions": {
                    **dict.fromkeys(("QuotaReserved", "Admitted", "Evicted"), ANY),
                    "PodsReady": (True, "StoppingBeforeStart"),
                }
            },
        ),
    ),
    "for 90 seconds": (
        UNANSWERED.suspension_noted(89).blocking_no_admission().stopping(),
        looks_again(State.STOPPING),
    ),
    "and no longer": (UNANSWERED.suspension_noted(90).stopping(), released()),
    "or until it answers": (UNANSWERED.suspension_noted(1).stopped(), released()),
    "or not at all, where that is configured": (
        UNANSWERED.stopping().configured(hold_answer_seconds=0),
        released(),
    ),
    "so is one that is about to restart the job": (
        EVICTED.stopping().reporting("restarting").without_pods(),
        writes(Action.NOTE_SUSPENSION),
    ),
    "so is one that has said nothing since a resume": (
        RUNNING.stopped().started(resumed=True).evicted().stopping(),
        writes(Action.NOTE_SUSPENSION),
    ),
    "work that is succeeding is not held, which would run it again": (
        KUBEFLOW.reporting("SUCCEEDING").evicted(),
        marks(State.STOPPING, spec=None),
    ),
    "a retry's backoff is not waited for": (
        a_running_job(KubeflowApplications(), spec={"restartPolicy": {"type": "Always"}})
        .reporting("FAILING")
        .evicted(),
        STOPS,
    ),
    "a kind that drains is released once its pods have ended": (
        DRAINING.with_pods(phase="Succeeded"),
        released(),
    ),
    "and loses the pods that have not started": (
        DRAINING.with_pods(phase="Pending"),
        writes(Action.DELETE_POD),
    ),
    "a kind that cannot be stopped runs on": (
        UNSTOPPABLE.running().evicted(),
        marks(State.STOPPING, spec=None),
    ),
    "but is held before its operator begins": (
        UNSTOPPABLE.evicted(),
        writes(Action.STOP, State.STOPPING, spec={"paused": True}),
    ),
    "a job that has lost its hold field runs on": (
        a_running_job(UNLESS_LIVE).edited({"scene": "live"}).evicted(),
        marks(State.STOPPING, spec=None),
    ),
    "a job that outgrew its admission is held once its start is barred": (RESIZED, STOPS),
    "then gets its own spec back": (RESIZED.stopped(), writes(Action.RESTORE)),
    "then loses its Workload, with all that Kueue granted it": (
        RESIZED.stopped().restored(),
        writes(Action.DELETE_WORKLOAD),
    ),
    "a bar that was set on an old read is withdrawn": (
        RUNNING.start_barred(Ending.REPLACED),
        writes(Action.ALLOW_START, metadata={"annotations": {names.RELEASING_ANNOTATION: None}}),
    ),
    "a Workload that failed to start is finished": (
        ADMITTED.start_barred(Ending.FAILED_TO_START).stopping(),
        writes(
            Action.FINISH,
            status={
                "conditions": {"QuotaReserved": ANY, "Admitted": ANY, "Finished": (True, "FailedToStart")}
            },
        ),
    ),
    "a job whose Workload is deleted is held": (RUNNING.workload_deleted(), STOPS),
    "and the finalizer goes last": (
        RUNNING.workload_deleted().stopped().restored(),
        writes(Action.REMOVE_FINALIZER),
    ),
    "unless it is another's": (
        RUNNING.with_finalizers("example.com/other").workload_deleted().stopped().restored(),
        rests(),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want


def test_no_quota_goes_back_while_the_pods_cannot_be_read():
    with pytest.raises(Forbidden):
        decided(EVICTED.stopped().forbidding(PODS))
