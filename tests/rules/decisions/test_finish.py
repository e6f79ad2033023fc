"""A job that has ended."""

from unittest.mock import ANY

from tests.harness.jobs import KubeflowApplications
from tests.rules.decisions.decision import bars_start, decided, looks_again, marks, rests, rows, writes
from tests.rules.decisions.situation import RUNNING, a_running_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.rules.lifecycle.cause import Ending

SUCCEEDED = RUNNING.reporting("succeeded")
OVER = SUCCEEDED.without_pods().workload_finished("Succeeded").retired()
RETIRES = writes(
    Action.REMOVE_FINALIZER, metadata={"finalizers": [], "labels": {names.FINISHED_LABEL: "true"}}
)
RERUNNABLE = a_running_job(KubeflowApplications()).reporting("succeeded")
RETAINED = {"currentStateSummary": "TerminatedWithoutReleaseResources"}
TIMED_OUT = {
    "currentState": RETAINED,
    "stateTransitionHistory": {"1": {"currentStateSummary": "ExecutorsStartTimedOut"}, "2": RETAINED},
}
REPLICA_SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "driver", "uid": "set"}


def finishes(reason):
    conditions = {
        **dict.fromkeys(("QuotaReserved", "Admitted", "PodsReady"), ANY),
        "Finished": (True, reason),
    }
    return writes(Action.FINISH, status={"conditions": conditions})


def reclaimed(situation, executors):
    return situation.with_workload(status={"reclaimablePods": [{"name": "executor", "count": executors}]})


CASES = {
    "an ended job keeps its quota while its pods live": (SUCCEEDED.marked(), looks_again(State.STOPPING)),
    "but only that of the pods that live": (
        SUCCEEDED.with_pods(workers=0),
        writes(Action.RECLAIM, status={"reclaimablePods": [{"name": "executor", "count": 2}]}),
    ),
    "which is said once": (reclaimed(SUCCEEDED.with_pods(workers=0), 2), marks(State.STOPPING)),
    "a retained driver that may still run keeps the executors' quota": (
        RUNNING.with_job(status=TIMED_OUT).with_pods(workers=0),
        marks(State.STOPPING),
    ),
    "an eviction deletes the pods that outlive it": (SUCCEEDED.evicted(), writes(Action.DELETE_POD)),
    "but none that would be made again": (
        SUCCEEDED.evicted().with_pods(ownerReferences=[REPLICA_SET]),
        marks(State.STOPPING),
    ),
    "once the pods are over, its Workload succeeds": (
        SUCCEEDED.with_pods(phase="Succeeded"),
        finishes("Succeeded"),
    ),
    "or fails": (RUNNING.reporting("failed").without_pods(), finishes("Failed")),
    "then it loses its finalizer, and is labelled for the sweep": (
        SUCCEEDED.without_pods().workload_finished("Succeeded"),
        RETIRES,
    ),
    "so is one that an earlier release finished": (
        OVER.marked().with_workload(metadata={"labels": {names.FINISHED_LABEL: None}}),
        RETIRES,
    ),
    "the mark comes last": (OVER, marks(State.FINISHED, spec=None, event=Reason.FINISHED)),
    "and nothing follows it": (OVER.marked(), rests(State.FINISHED)),
    "not even a new Workload": (OVER.marked().workload_gone(), rests(State.FINISHED)),
    "one that lost its queue label while it ran finishes too": (
        SUCCEEDED.unlabelled().without_pods(),
        finishes("Succeeded"),
    ),
    "one that is let go after its end keeps its spec": (
        OVER.workload_gone().unlabelled(),
        writes(Action.LET_GO, spec=None),
    ),
    "one that an edit would run again is held first": (
        RERUNNABLE,
        writes(Action.SUSPEND_FINISHED, spec={"suspend": True}),
    ),
    "and finishes even if that is refused": (
        RERUNNABLE.without_pods().refusing(Action.SUSPEND_FINISHED),
        finishes("Succeeded"),
    ),
    "a rerun gets a new Workload": (
        RERUNNABLE.workload_finished("Succeeded").with_finalizers().stopped().restored(),
        writes(Action.DELETE_WORKLOAD),
    ),
    "and never starts on quota that was partly given back": (
        reclaimed(RERUNNABLE, 2).suspended().reporting("stopped").without_pods(),
        bars_start(Ending.REPLACED),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
