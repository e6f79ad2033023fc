"""A deactivated Workload stays so until someone resumes it, and can then be resumed."""

from unittest.mock import ANY

from tests.rules.decisions.decision import decided, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import ADMITTED, HOUR, QUEUED, RUNNING, UNSIZABLE
from usher_core.model.names import Action, Reason, State
from usher_core.rules.lifecycle.cause import Ending

INACTIVE = QUEUED.deactivated()
OUT_OF_TIME = "DeactivatedDueToMaximumExecutionTimeExceeded"


def stopped_for(reason):
    return RUNNING.deactivated().evicted(reason).with_condition("DeactivationTarget", True, "Cause").stopped()


def released(reason, seconds):
    conditions = {
        **dict.fromkeys(("QuotaReserved", "Admitted", "PodsReady"), ANY),
        "Evicted": (True, reason),
        "Requeued": (False, "Deactivated"),
    }
    status = {"admission": None, "accumulatedPastExecutionTimeSeconds": seconds, "conditions": conditions}
    return writes(Action.RELEASE, status=status)


CASES = {
    "a deactivated job waits, with no Event": (INACTIVE, marks(State.PENDING, Reason.DEACTIVATED)),
    "it does not start, even before its eviction": (
        ADMITTED.deactivated(),
        marks(State.PENDING, Reason.DEACTIVATED, spec=None),
    ),
    **{
        f"{reason} is released under the plain reason, on which Kueue requeues": (
            stopped_for(reason),
            released(reason, HOUR),
        )
        for reason in (
            "Deactivated",
            "DeactivatedDueToRequeuingLimitExceeded",
            "DeactivatedDueToAdmissionCheck",
        )
    },
    "one that ran out of time gets its time afresh": (stopped_for(OUT_OF_TIME), released(OUT_OF_TIME, None)),
    "one that was released under the longer reason is repaired": (
        INACTIVE.with_condition("Requeued", False, OUT_OF_TIME),
        writes(
            Action.ALLOW_REACTIVATION,
            status={
                "accumulatedPastExecutionTimeSeconds": None,
                "conditions": {"Requeued": (False, "Deactivated")},
            },
        ),
    ),
    "a deactivation outlasts an invalid edit": (
        INACTIVE.edited(UNSIZABLE),
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE),
    ),
    "and a valid one": (
        INACTIVE.resized(5),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 5}}),
    ),
    "and one that lands before Kueue's eviction": (
        RUNNING.deactivated().resized(5).start_barred(Ending.REPLACED).stopped().restored(),
        rests(),
    ),
    "and the queue label": (INACTIVE.unlabelled(), writes(Action.LET_GO)),
    "for as long as the job is held": (INACTIVE.unlabelled().unsuspended(), writes(Action.DELETE_WORKLOAD)),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
