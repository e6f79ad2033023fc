"""What an event's reconcile leaves unread, beside a sweep, which leaves nothing."""

from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import NEW, QUEUED, RUNNING, STARTED
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import LIMIT_RANGES, WORKLOAD_PRIORITY_CLASSES

TIGHT = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
SETTLED = QUEUED.marked()
LIMITED = SETTLED.having(LIMIT_RANGES, "rules", spec=TIGHT)
CLASS_CREATED = (
    QUEUED.labelled({names.PRIORITY_CLASS_LABEL: "late"})
    .marked()
    .having(WORKLOAD_PRIORITY_CLASSES, "late", value=3)
)
BLIND = QUEUED.forbidding(LIMIT_RANGES).marked().forbidding()
PODS_LOST = RUNNING.marked().with_pods(phase="Pending")
PREDECESSOR = QUEUED.created_again()
COPY = NEW.with_job(metadata={"uid": "copy", "annotations": SETTLED.job["metadata"]["annotations"]})

CASES = {
    "an event for a settled job reads only its Workload": (SETTLED.quick(), rests(State.PENDING, reads=[])),
    "a sweep also reads the LimitRanges": (SETTLED, rests(State.PENDING, reads=["limitranges"])),
    "an event does not seek a job's predecessors": (
        PREDECESSOR.quick(),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "a sweep does": (PREDECESSOR, writes(Action.DELETE_WORKLOAD)),
    "an event believes the charge that is shown": (LIMITED.quick(), rests(State.PENDING, reads=[])),
    "a sweep does not": (LIMITED, writes(Action.DEQUEUE)),
    "nor does an event after a resize": (LIMITED.resized(5).quick(), writes(Action.DEQUEUE)),
    "nor one for marks that were copied with a manifest": (
        COPY.having(LIMIT_RANGES, "rules", spec=TIGHT).quick(),
        warns(State.WAITING, Reason.LIMIT_RANGE_VIOLATED),
    ),
    "an event believes the charge of a reservation": (
        QUEUED.reserved().marked().quick(),
        rests(State.PENDING, reads=[]),
    ),
    "an event believes that LimitRanges are unreadable": (
        BLIND.quick(),
        rests(State.PENDING, Reason.POD_DEFAULTS_UNREADABLE, reads=[]),
    ),
    "a sweep tries them again": (BLIND, marks(State.PENDING)),
    "an event believes that a class is missing": (
        CLASS_CREATED.quick(),
        rests(State.PENDING, Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND, reads=[]),
    ),
    "a sweep looks for it": (CLASS_CREATED, writes(Action.UPDATE_PRIORITY)),
    "so does an event after the label names another": (
        CLASS_CREATED.labelled({names.PRIORITY_CLASS_LABEL: "high"}).quick(),
        writes(Action.UPDATE_PRIORITY),
    ),
    "an event lists no pods while the operator agrees that it is ready": (
        PODS_LOST.quick(),
        rests(State.RUNNING, reads=[]),
    ),
    "or that it has not begun": (STARTED.marked().quick(), rests(State.RUNNING, reads=[])),
    "it lists them when the operator reports some missing": (
        PODS_LOST.reporting("degraded").quick(),
        writes(Action.PODS_READY, reads=["pods"]),
    ),
    "or reports the start": (
        STARTED.reporting("running").with_pods().quick(),
        writes(Action.PODS_READY, reads=["pods"]),
    ),
    "a sweep always lists them": (PODS_LOST, writes(Action.PODS_READY, reads=["pods"])),
    "no shortcut gives quota back": (
        RUNNING.evicted().stopped().with_pods().marked().quick(),
        looks_again(State.STOPPING),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
