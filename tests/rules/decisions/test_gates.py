"""A job with Kueue's annotation for admission gates waits outside the queue."""

from tests.rules.decisions.decision import bars_start, decided, marks, rows, writes
from tests.rules.decisions.situation import ADMITTED, NEW, QUEUED, RUNNING
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.rules.lifecycle.cause import Ending


def gated(situation, by="example.com/budget"):
    return situation.annotated({names.ADMISSION_GATES_ANNOTATION: by})


WAITS = marks(State.WAITING, Reason.ADMISSION_GATED)

CASES = {
    "a gated job gets no Workload, and no Event": (gated(NEW), WAITS),
    "a blank annotation is no gate": (gated(NEW, " "), writes(Action.CREATE_WORKLOAD, State.PENDING)),
    "a queued job leaves the queue": (
        gated(QUEUED),
        writes(Action.DEQUEUE, status={"conditions": {"QuotaReserved": (False, "OnHold")}}),
    ),
    "and keeps its Workload": (gated(QUEUED).dequeued(), WAITS),
    "which is queued again once the gate is lifted": (
        gated(gated(QUEUED).dequeued().marked(), None),
        writes(Action.REQUEUE),
    ),
    "a deactivated one is out of the queue already": (gated(QUEUED).deactivated(), WAITS),
    "an admitted job gives its quota back": (gated(ADMITTED), bars_start(Ending.REPLACED)),
    "a running job runs on": (gated(RUNNING), marks(State.RUNNING)),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
