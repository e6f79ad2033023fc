"""A held job whose Workload has quota."""

from dataclasses import replace
from unittest.mock import ANY

from tests.harness.jobs import KubeflowApplications
from tests.rules.decisions.decision import bars_start, decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import (
    ADMITTED,
    APACHE,
    ON_SPOT,
    QUEUED,
    RUNNING,
    SPOT,
    UNSIZABLE,
    a_job,
    merged,
)
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import LIMIT_RANGES, RESOURCE_FLAVORS
from usher_core.rules.lifecycle.cause import Ending

REQUEUED, FAILED_TO_START = bars_start(Ending.REPLACED), bars_start(Ending.FAILED_TO_START)
CHECKING = [{"name": "capacity", "state": "Pending"}]
RECORDED = ADMITTED.start_recorded()
TIGHT = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
KUBEFLOW_STARTED = a_job(KubeflowApplications()).queued().admitted().started()
FAILED = ADMITTED.workload_finished("FailedToStart")


def placed(role, **pod_spec):
    labels = {names.POD_SET_LABEL: role, names.LOCAL_QUEUE_LABEL: "team", names.CLUSTER_QUEUE_LABEL: "shared"}
    labels[names.MANAGED_LABEL] = "true"
    annotations = {names.WORKLOAD_ANNOTATION: QUEUED.workload["metadata"]["name"]}
    if role == "executor":
        labels[names.GUARANTEE_LABEL] = QUEUED.workload["metadata"]["name"]
        pod_spec["schedulingGates"] = [{"name": names.QUOTA_GATE}]
    return {"podTemplateSpec": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod_spec}}


def with_shrunk_workload(situation):
    tiny = {"name": "main", "resources": {"requests": {"cpu": "1m"}}}
    driver, executor = situation.workload["spec"]["podSets"]
    return situation.with_workload(
        spec={"podSets": [driver, merged(executor, {"template": {"spec": {"containers": [tiny]}}})]}
    )


CASES = {
    "a reservation starts nothing": (QUEUED.reserved(checks=CHECKING), marks(State.PENDING, spec=None)),
    "on admission the Workload learns of the start first": (ADMITTED, writes(Action.RECORD_START)),
    "then one patch places and unsuspends the job": (
        QUEUED.admitted(flavor="spot").start_recorded(),
        writes(
            Action.START,
            State.RUNNING,
            spec={
                "suspend": False,
                "sparkConf": ANY,
                "driverSpec": placed("driver"),
                "executorSpec": placed("executor", nodeSelector={"pool": "spot"}, tolerations=[SPOT]),
            },
            event=Reason.STARTED,
        ),
    ),
    "a warning gets its Event before the start": (
        RECORDED.annotated({names.QUEUE_LABEL: "other"}),
        warns(State.PENDING, Reason.INCONSISTENT_METADATA),
    ),
    "an edit since the record is recorded again": (
        RECORDED.edited(APACHE.harmless_edit()),
        writes(Action.RECORD_START),
    ),
    "a record that is newer than the job shows an old read": (
        replace(ADMITTED.edited(APACHE.harmless_edit()).start_recorded(), job=ADMITTED.job),
        looks_again(),
    ),
    "it waits for its operator to stop the last run": (
        ADMITTED.reporting("running"),
        marks(State.PENDING, spec=None),
    ),
    "it waits for a missing flavor": (
        QUEUED.admitted(flavor="absent"),
        warns(State.PENDING, Reason.RESOURCE_FLAVOR_NOT_FOUND),
    ),
    "readmitted at once, it first gets its own spec back": (
        RUNNING.evicted().stopped().released().admitted(seconds_ago=0),
        writes(Action.RESTORE),
    ),
    "and loses the readiness of its last run": (
        ADMITTED.with_condition("PodsReady", True, "Started"),
        writes(Action.PODS_READY),
    ),
    "a new size after the reservation gives the quota back": (ADMITTED.resized(5), REQUEUED),
    "so does a new queue": (ADMITTED.labelled({names.QUEUE_LABEL: "other"}), REQUEUED),
    "so does the loss of the queue label": (ADMITTED.unlabelled(), REQUEUED),
    "so does an edit that cannot be sized": (ADMITTED.edited(UNSIZABLE), REQUEUED),
    "so does a LimitRange that would reject its pods": (
        ADMITTED.having(LIMIT_RANGES, "rules", spec=TIGHT),
        REQUEUED,
    ),
    "so does a Workload that was shrunk by hand": (with_shrunk_workload(QUEUED).admitted(), REQUEUED),
    "so does a grant of fewer pods than it needs": (QUEUED.admitted(workers=1), REQUEUED),
    "or of fewer than its guarantee": (
        a_job(workers=8, min_workers=3).queued().admitted(workers=2),
        REQUEUED,
    ),
    "so does an admission of an earlier generation": (
        QUEUED.workload_annotated({names.SHAPE_GENERATION_ANNOTATION: "2"}).admitted(generation=1),
        REQUEUED,
    ),
    "so does an unsuspend before the admission": (QUEUED.reserved(checks=CHECKING).unsuspended(), REQUEUED),
    "an admission on another cluster fails it": (
        ADMITTED.with_workload(status={"clusterName": "worker-1"}),
        FAILED_TO_START,
    ),
    "so does a flavor that contradicts its own node selector": (
        a_job(spec=APACHE.worker_pods(nodeSelector={"pool": "mine"})).queued().admitted(flavor="spot"),
        FAILED_TO_START,
    ),
    "so does a start that the API server refuses": (RECORDED.refusing(Action.START), FAILED_TO_START),
    "or a record that it refuses": (ADMITTED.refusing(Action.RECORD_START), FAILED_TO_START),
    "a failure to start stands": (FAILED, warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE)),
    "until the job is edited": (FAILED.edited(APACHE.harmless_edit()), writes(Action.REMOVE_FINALIZER)),
    "or moved to another queue": (
        FAILED.with_finalizers().labelled({names.QUEUE_LABEL: "other"}),
        writes(Action.DELETE_WORKLOAD),
    ),
    "one that someone else suspends resumes under its admission, still ready": (
        RUNNING.suspended(),
        writes(Action.RECORD_START),
    ),
    "by a patch of the hold field alone": (
        RUNNING.suspended().start_recorded(resumed=True),
        writes(Action.START, State.RUNNING, spec={"suspend": False}),
    ),
    "one whose flavor has changed meanwhile is restored first": (
        ON_SPOT.suspended().having(RESOURCE_FLAVORS, "spot", spec={"nodeLabels": {"pool": "new"}}),
        writes(Action.RESTORE),
    ),
    "one that was also resized does not resume": (RUNNING.suspended().resized(5), REQUEUED),
    "a hold during a submission is lifted only once it is answered": (
        KUBEFLOW_STARTED.reporting("PENDING_RERUN").suspended(),
        rests(),
    ),
    "suspended soon after four starts, it gets a fifth": (
        ADMITTED.started(seconds_ago=5, repeats=3).suspended(),
        writes(Action.RECORD_START),
    ),
    "and then fails": (ADMITTED.started(seconds_ago=5, repeats=4).suspended(), FAILED_TO_START),
    "unless the last start is long ago": (
        ADMITTED.started(repeats=4).suspended(),
        writes(Action.RECORD_START),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
