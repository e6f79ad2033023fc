"""An elastic start, and a run that keeps the mode that it started in."""

import json
from dataclasses import replace
from unittest.mock import ANY

import pytest

from tests.harness.jobs import KubeflowApplications
from tests.kinds.apache import a_pod
from tests.rules.decisions.decision import bars_start, decided, marks, rows, writes
from tests.rules.decisions.situation import APACHE, CAPPED, NOW, a_job, a_running_job, merged
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.workload import Workload
from usher_core.rules.decide import decide_with
from usher_core.rules.job import Job
from usher_core.rules.lifecycle.cause import Ending

RUNS_ON, ACCEPTED = marks(State.RUNNING, spec=None), writes(Action.ACCEPT_SPEC)
REQUEUED, FAILED_TO_START = bars_start(Ending.REPLACED), bars_start(Ending.FAILED_TO_START)
RECORDS, RESUMES = writes(Action.RECORD_START), writes(Action.START, State.RUNNING, spec={"suspend": False})
MODE, FEWEST = names.EXECUTORS_ANNOTATION, names.MIN_EXECUTORS_ANNOTATION
GATE, TOPOLOGY_GATE = {"name": names.QUOTA_GATE}, {"name": names.TOPOLOGY_GATE}


def scaling(**counts):
    settings = {f"spark.dynamicAllocation.{name}Executors": count for name, count in counts.items()}
    return {"sparkConf": {"spark.dynamicAllocation.enabled": "true", **settings}}


def executor_template(**template):
    return {"executorSpec": {"podTemplateSpec": template}}


def on_topology(admitted):
    assignments = admitted.workload["status"]["admission"]["podSetAssignments"]
    assigned = [each | {"topologyAssignment": {"levels": ["host"]}} for each in assignments]
    return admitted.with_workload(status={"admission": {"podSetAssignments": assigned}})


def unrecorded(situation):
    return situation.workload_annotated({names.PLACEMENT_ANNOTATION: None})


def after(situation, *actions):
    """Once Usher has made these writes to the Workload."""
    for action in actions:
        _, step = decide_with(situation.snapshot, situation.read, lambda: NOW)
        assert step.action is action
        situation = situation.with_workload(**step.change.patch)
    return situation


def starts_gated(*gates):
    labels = {names.MANAGED_LABEL: "true", names.GUARANTEE_LABEL: ELASTIC.workload["metadata"]["name"]}
    spec = {
        "suspend": False,
        "driverSpec": ANY,
        "sparkConf": ANY,
        **executor_template(metadata={"labels": labels}, spec={"schedulingGates": list(gates)}),
    }
    return writes(Action.START, State.RUNNING, spec=spec)


DYNAMIC = a_job(spec=scaling(min="2", max="9"))
ADMITTED = DYNAMIC.queued().admitted(flavor="spot")
ELASTIC = ADMITTED.started().running()
RESERVED = DYNAMIC.annotated({MODE: "reserved"}).queued().admitted().started().running()
EARLIER = DYNAMIC.queued_before_elastic().admitted().started(caps={}).running()
LEFTOVERS = {
    "metadata": {"labels": {names.MANAGED_LABEL: "true", names.GUARANTEE_LABEL: "of-another-job"}},
    "spec": {"schedulingGates": [GATE]},
}
COPIED = DYNAMIC.edited(executor_template(**LEFTOVERS)).queued().admitted().started().running()
KUBEFLOW = a_running_job(KubeflowApplications(), spec=scaling(min="2", max="9"))
# Its owner writes what a start of reserved executors would, and unsuspends it.
UNGATED_BY_HAND = unrecorded(ADMITTED.started(caps={}))

CASES = {
    "the Workload holds the guarantee": (
        DYNAMIC,
        writes(
            Action.CREATE_WORKLOAD,
            State.PENDING,
            spec={"queueName": "team", "priority": 0, "podSets": {"driver": 1, "executor": 4}},
        ),
    ),
    "the executors get a gate and no placement": (after(ADMITTED, Action.RECORD_START), starts_gated(GATE)),
    "and Kueue's gate on a flavor with topology": (
        after(on_topology(ADMITTED), Action.RECORD_START),
        starts_gated(GATE, TOPOLOGY_GATE),
    ),
    "whose run goes on": (on_topology(ADMITTED).started().running().edited(scaling(max="20")), ACCEPTED),
    "a flavor that contradicts the executors' own selector fails the start": (
        DYNAMIC.edited(APACHE.worker_pods(nodeSelector={"pool": "mine"})).queued().admitted(flavor="spot"),
        FAILED_TO_START,
    ),
    "a job that asks for no guarantee starts": (
        DYNAMIC.annotated({FEWEST: "0"}).queued().admitted(),
        RECORDS,
    ),
    "a change of mode after the admission gives the quota back": (
        ADMITTED.annotated({MODE: "reserved"}),
        REQUEUED,
    ),
    **{
        f"{key} of {value} stops no {name} run": (run.annotated({key: value}), RUNS_ON)
        for name, run in {"elastic": ELASTIC, "reserved": RESERVED, "earlier": EARLIER}.items()
        for key, values in {MODE: ("elastic", "reserved", "odd", None), FEWEST: ("0", "7", "99")}.items()
        for value in values
    },
    "an elastic run may raise its maximum": (ELASTIC.edited(scaling(max="200")), ACCEPTED),
    "or remove it": (KUBEFLOW.edited(scaling(max=None)), ACCEPTED),
    "also once it is to be reserved next time": (
        ELASTIC.annotated({MODE: "reserved"}).edited(scaling(max=None)),
        ACCEPTED,
    ),
    "or its minimum, as far as its guarantee covers": (ELASTIC.edited(scaling(min="4")), ACCEPTED),
    "but not change its guarantee": (ELASTIC.edited(scaling(min="5")), REQUEUED),
    "not by a lower maximum": (ELASTIC.edited(scaling(max="3")), REQUEUED),
    "not even by a threshold": (
        ELASTIC.edited({"applicationTolerations": {"instanceConfig": {"minExecutors": 5}}}),
        REQUEUED,
    ),
    "nor lose its gate": (ELASTIC.edited(APACHE.worker_pods(schedulingGates=[])), REQUEUED),
    "nor outrank its label": (
        ELASTIC.edited({"sparkConf": {f"spark.kubernetes.executor.label.{names.GUARANTEE_LABEL}": "x"}}),
        REQUEUED,
    ),
    "a copy of a started job runs": (COPIED, RUNS_ON),
    "and may not lose the gate that it came with": (
        COPIED.edited(APACHE.worker_pods(schedulingGates=None)),
        REQUEUED,
    ),
    "nor the label": (
        COPIED.edited(executor_template(metadata={"labels": {names.MANAGED_LABEL: None}})),
        REQUEUED,
    ),
    **{
        f"{name} run may not {what} its maximum": (run.edited(scaling(max=most)), REQUEUED)
        for name, run in {"a reserved": RESERVED.annotated({MODE: None}), "an earlier": EARLIER}.items()
        for what, most in {"raise": "10", "remove": None}.items()
    },
    "a guarantee covers no run without a gate": (UNGATED_BY_HAND, REQUEUED),
    "even if it says that it is reserved": (UNGATED_BY_HAND.annotated({MODE: "reserved"}), REQUEUED),
    **{
        f"{name} run resumes in its own mode": (
            after(run.annotated({MODE: other, FEWEST: "5"}).suspended(), Action.RECORD_START),
            RESUMES,
        )
        for name, run, other in (
            ("a paused elastic", ELASTIC, "reserved"),
            ("a paused reserved", RESERVED, "elastic"),
            ("a paused earlier", EARLIER, "elastic"),
        )
    },
    "a paused run that was capped is queued again": (CAPPED.suspended(), REQUEUED),
    "also if its manifest was applied again": (CAPPED.resized(4).suspended(), REQUEUED),
    "a waiting Workload of an earlier Usher shrinks to the guarantee": (
        DYNAMIC.queued_before_elastic(),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 4}}),
    ),
    "or, if reserved, loses its minCount": (
        DYNAMIC.queued_before_elastic(min_count=3).annotated({MODE: "reserved"}),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 9}}),
    ),
    "a partial admission starts nothing": (
        DYNAMIC.queued_before_elastic(min_count=3).annotated({MODE: "reserved"}).admitted(workers=3),
        REQUEUED,
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want


def record_of(situation):
    return json.loads(situation.workload["metadata"]["annotations"][names.PLACEMENT_ANNOTATION])


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(
    "run", [ELASTIC, KUBEFLOW, RESERVED, EARLIER], ids=["elastic", "kubeflow", "reserved", "earlier"]
)
def test_a_lost_record_is_rebuilt_in_the_runs_mode(run, marked):
    rebuilt = record_of(after(unrecorded(run if marked else run.without_marks()), Action.RECORD_START))
    fields = ("elastic", "annotations", *(["placed"] if marked else []))
    assert [rebuilt[field] for field in fields] == [record_of(run)[field] for field in fields]


def test_readiness_needs_what_it_did_at_the_start():
    run = a_running_job(workers=8, min_workers=1)
    edited = replace(run, job=merged(run.job, {"metadata": {"annotations": {FEWEST: None}}}))
    job = Job(APACHE.kind, edited.job).under(Workload.model_validate(edited.workload))
    pods = [a_pod("driver"), a_pod("executor")]
    assert (job.kind.ready(job.run_manifest, pods), job.kind.ready(job.manifest, pods)) == (True, False)
