"""The rules that depend on how a kind is read and written, for each kind."""

from tests.harness.jobs import JOBS
from tests.rules.decisions.decision import bars_start, decided, looks_again, marks, rests, rows, writes
from tests.rules.decisions.situation import a_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.rules.lifecycle.cause import Ending


def cases(jobs):
    new, workers = a_job(jobs), jobs.workers
    admitted = new.queued().admitted(flavor="spot")
    running = admitted.started().running()
    moved = running.edited(jobs.worker_pods(nodeSelector={"pool": "on-demand"}))
    no_record = {names.PLACEMENT_ANNOTATION: None}
    requeued, stops = bars_start(Ending.REPLACED), writes(Action.STOP, State.STOPPING)
    return {
        "one without a queue label is left alone": (new.unlabelled().unsuspended(), rests()),
        "one that already runs is never killed": (
            new.unsuspended().running().marked(),
            rests(State.RUNNING, Reason.RUNNING_OUTSIDE_QUOTA),
        ),
        "nor is one that only has pods": (
            new.unsuspended().with_pods().marked(),
            rests(State.RUNNING, Reason.RUNNING_OUTSIDE_QUOTA),
        ),
        "a queued one that is unsuspended is stopped": (new.queued().unsuspended().running(), stops),
        "a new size changes its Workload": (
            new.queued().resized(5),
            writes(Action.UPDATE_WORKLOAD, spec={"podSets": {jobs.leader: 1, workers: 5}}),
        ),
        "or gives its reservation back": (admitted.resized(5), requeued),
        "or ends its run": (running.resized(5), requeued),
        "a harmless edit does not": (running.edited(jobs.harmless_edit()), writes(Action.ACCEPT_SPEC)),
        "nor does the loss of its marks": (running.without_marks(), marks(State.RUNNING, spec=None)),
        "a move to another pool does": (moved.without_marks(), requeued),
        "even with no record": (moved.without_marks().workload_annotated(no_record), requeued),
        "so does the loss of its tolerations": (running.edited(jobs.worker_pods(tolerations=[])), requeued),
        "a flavor that contradicts it fails its start": (
            a_job(jobs, spec=jobs.worker_pods(nodeSelector={"pool": "mine"}))
            .queued()
            .admitted(flavor="spot"),
            bars_start(Ending.FAILED_TO_START),
        ),
        "its operator's own restart keeps its admission": (
            running.reporting("restarting").without_pods(),
            writes(Action.PODS_READY),
        ),
        "quota waits for an operator that has said nothing": (
            admitted.started().evicted().suspension_noted(1).blocking_no_admission().stopping().marked(),
            looks_again(State.STOPPING),
        ),
        "and for its pods": (
            running.evicted().stopped().with_pods(leaders=0).marked(),
            looks_again(State.STOPPING),
        ),
        "also after its deletion": (running.workload_deleted().deleted(), looks_again()),
        "without its Workload it is stopped": (running.workload_gone(), stops),
        "a failure finishes its Workload": (
            running.reporting("failed").suspended().without_pods(),
            writes(Action.FINISH),
        ),
        "and it gets no other": (
            running.reporting("failed").suspended().workload_gone().marked(),
            rests(State.FINISHED),
        ),
    }


CASES = {f"{jobs}: {sentence}": row for jobs in JOBS for sentence, row in cases(jobs).items()}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
