"""A job of a described kind that its user calls off."""

from tests.harness.jobs import RenderJobs
from tests.rules.decisions.decision import bars_start, decided, marks, rows, writes
from tests.rules.decisions.situation import a_job
from usher_core.model.names import Action, State
from usher_core.rules.lifecycle.cause import Ending

JOB = a_job(RenderJobs(cancel={"path": "spec.shutdown", "values": ["Terminate"]}))
CANCEL = {"shutdown": "Terminate"}
STARTED_JOB = JOB.queued().admitted().started().running()

CASES = {
    "a cancelled job gets no Workload": (JOB.edited(CANCEL), marks(State.FINISHED, spec=None)),
    "a queued one leaves the queue": (JOB.queued().edited(CANCEL), writes(Action.DELETE_WORKLOAD)),
    "an admitted one gives its quota back": (
        JOB.queued().admitted().edited(CANCEL),
        bars_start(Ending.REPLACED),
    ),
    "a running one keeps its quota until its operator ends it": (
        STARTED_JOB.edited(CANCEL),
        writes(Action.ACCEPT_SPEC),
    ),
    "one that was suspended too does not resume": (
        STARTED_JOB.suspended().edited(CANCEL),
        bars_start(Ending.REPLACED),
    ),
    "another value cancels nothing": (
        JOB.edited({"shutdown": "Later"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "one whose cancel is taken back is queued": (
        JOB.edited(CANCEL).marked().edited({"shutdown": None}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
