"""A job that runs under its admission: its readiness, and what its pods use."""

from tests.harness.jobs import KubeflowApplications, RenderJobs
from tests.rules.decisions.decision import decided, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import RUNNING, STARTED, a_job, a_running_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import LIMIT_RANGES


def readiness(ready, reason):
    conditions = {
        "QuotaReserved": (True, "QuotaReserved"),
        "Admitted": (True, "Admitted"),
        "PodsReady": (ready, reason),
    }
    return writes(Action.PODS_READY, status={"conditions": conditions})


DYNAMIC = {
    f"spark.dynamicAllocation.{key}": value
    for key, value in {"enabled": "true", "minExecutors": "1", "maxExecutors": "10"}.items()
}
RECOVERING = RUNNING.with_condition("PodsReady", False, "WaitForRecovery")
EXCESS = {names.EXCESS_ANNOTATION: '{"cpu": "28"}'}
RETRYING = a_running_job(KubeflowApplications()).reporting("restarting").without_pods()
SUBMITTING = RETRYING.with_condition("PodsReady", False, "WaitForRecovery")

CASES = {
    "a running job is left to run": (RUNNING.marked(), rests(State.RUNNING)),
    "it is not ready without its executors": (
        STARTED.reporting("running").with_pods(workers=0),
        marks(State.RUNNING),
    ),
    "it is ready with them": (STARTED.reporting("running").with_pods(), readiness(True, "Started")),
    "a minimum that is raised in mid-run applies from the next start": (
        a_job(workers=4, min_workers=1)
        .queued()
        .admitted()
        .started()
        .annotated({names.MIN_EXECUTORS_ANNOTATION: "4"})
        .reporting("running")
        .with_pods(workers=1),
        readiness(True, "Started"),
    ),
    "readiness needs the minimum, never the reserved maximum": (
        a_job(workers=1, spec={"sparkConf": DYNAMIC})
        .queued()
        .admitted()
        .started()
        .reporting("running")
        .with_pods(workers=1),
        readiness(True, "Started"),
    ),
    "the loss of its pods is reported": (
        RUNNING.with_pods(phase="Pending"),
        readiness(False, "WaitForRecovery"),
    ),
    "and so is their return": (RECOVERING, readiness(True, "Recovered")),
    "a driver that works on without executors stays ready": (
        RUNNING.with_pods(workers=0),
        marks(State.RUNNING),
    ),
    "its operator's own restart stays inside the admission": (
        RECOVERING.reporting("restarting").without_pods(),
        marks(State.RUNNING, spec=None),
    ),
    "a retry is shown on the Workload": (RETRYING, readiness(False, "WaitForRecovery")),
    "but nothing is written on a job that its operator may be submitting": (SUBMITTING, rests(State.RUNNING)),
    "not even a lost mark": (SUBMITTING.in_state(None), rests(State.RUNNING)),
    "nor a warning": (
        SUBMITTING.labelled({names.PRIORITY_CLASS_LABEL: "absent"}),
        rests(State.RUNNING, Reason.PRIORITY_CLASS_FROZEN),
    ),
    "pods beyond the reservation are noted": (
        RUNNING.with_pods(workers=6, cpu="4"),
        writes(Action.NOTE_EXCESS, metadata={"annotations": EXCESS}),
    ),
    "and it runs on, with a warning that outlasts them": (
        RUNNING.workload_annotated(EXCESS),
        warns(State.RUNNING, Reason.PODS_EXCEED_RESERVATION),
    ),
    "a status that cannot be read stops no run": (
        a_job(RenderJobs(status={"failed": "object.?status.hasValue() && object.status.absent"}))
        .queued()
        .admitted()
        .started()
        .running(),
        warns(State.RUNNING, Reason.SCHEDULING_FAILURE),
    ),
    "a new LimitRange stops no run": (
        RUNNING.marked().having(
            LIMIT_RANGES, "rules", spec={"limits": [{"type": "Container", "max": {"cpu": "1m"}}]}
        ),
        rests(State.RUNNING),
    ),
    "nor does another queue label": (
        RUNNING.marked().labelled({names.QUEUE_LABEL: "other"}),
        rests(State.RUNNING),
    ),
    "nor does the loss of that label": (RUNNING.marked().unlabelled(), rests(State.RUNNING)),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
