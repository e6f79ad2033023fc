"""The pods that keep a job's quota: which are waited for, which are deleted, and when the wait ends."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, rows
from tests.rules.decisions.situation import ADMITTED, NOW, RUNNING, a_job, ago
from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.resources import PODS
from usher_core.rules.decide import decide_with
from usher_core.rules.steps import Find

JOB_LABEL = {RUNNING.jobs.kind.pod_label: "job"}
MANAGED = {names.MANAGED_LABEL: "true"}
NAMES_WORKLOAD = {names.WORKLOAD_ANNOTATION: RUNNING.workload["metadata"]["name"]}


def owned_by(kind, uid):
    return [{"apiVersion": "v1", "kind": kind, "name": "owner", "uid": uid}]


def with_pod(situation, name, labels=None, *, grace=30, phase="Running", born=3600, **metadata):
    metadata = {"uid": name, "labels": JOB_LABEL | (labels or {}), "creationTimestamp": ago(born), **metadata}
    spec = {"terminationGracePeriodSeconds": grace}
    return situation.having(PODS, name, metadata=metadata, spec=spec, status={"phase": phase})


def with_own_pod(situation, name="own", **options):
    return with_pod(situation, name, MANAGED, annotations=NAMES_WORKLOAD, **options)


def step_of(situation):
    return decide_with(situation.snapshot, situation.read, lambda: NOW)[1]


def outcome(situation):
    """The action, or for a deletion each pod's name with the grace period that it is given."""
    step = step_of(situation)
    if (action := decided(situation).action) is Action.DELETE_POD:
        return {each.ref.name: each.grace_seconds for each in (step.change, *step.also)}
    return action


def evicted_since(seconds, run=RUNNING):
    return run.with_condition("Evicted", True, "Preempted", seconds)


WAITS = None
STOPPED = RUNNING.evicted().stopped().marked()
IN_TIME = evicted_since(400).suspension_noted(299).stopped()
OVERDUE = evicted_since(400).suspension_noted(300).stopped()
DELETED = RUNNING.workload_deleted(400).suspension_noted(300).without_pods().deleted()
ENDED = evicted_since(400).suspension_noted(300).reporting("succeeded").without_pods()
SUCCEEDED = RUNNING.reporting("succeeded").without_pods()
NEVER_STARTED = ADMITTED.evicted().stopping()


CASES = {
    "a pod that has only the job's label keeps no quota": (with_pod(STOPPED, "shell"), Action.RELEASE),
    "whoever owns it": (
        with_pod(STOPPED, "shell", ownerReferences=owned_by("ReplicaSet", "set")),
        Action.RELEASE,
    ),
    "whatever role it has": (with_pod(STOPPED, "shell", {"spark-role": "executor"}), Action.RELEASE),
    "nor that of a job that never started": (with_pod(NEVER_STARTED, "shell"), Action.RELEASE),
    "or has ended": (with_pod(RUNNING.reporting("succeeded").without_pods(), "shell"), Action.FINISH),
    "or is deleted": (
        with_pod(RUNNING.workload_deleted().without_pods().deleted(), "shell"),
        Action.REMOVE_FINALIZER,
    ),
    "one that the job owns does": (
        with_pod(STOPPED, "driver", ownerReferences=owned_by("SparkApplication", "first")).marked(),
        WAITS,
    ),
    "so does one with Usher's label": (with_pod(IN_TIME, "copy", MANAGED).marked(), WAITS),
    "until the deadline, and it is not deleted": (with_pod(OVERDUE, "copy", MANAGED), Action.RELEASE),
    "a stop that takes long starts the deadline": (
        with_own_pod(evicted_since(30).stopped()),
        Action.NOTE_SUSPENSION,
    ),
    "a usual one does not": (with_own_pod(evicted_since(29).stopped()).marked(), WAITS),
    "the job's pods have until the deadline": (with_own_pod(IN_TIME).marked(), WAITS),
    "then they are all deleted": (with_own_pod(with_own_pod(OVERDUE), "other"), {"own": None, "other": None}),
    "with those that they own, and no other": (
        with_pod(
            with_pod(with_own_pod(OVERDUE), "copy", MANAGED), "child", ownerReferences=owned_by("Pod", "own")
        ),
        {"own": None, "child": None},
    ),
    "also if the job is deleted": (with_own_pod(DELETED), {"own": None}),
    "or has ended, and a controller owns them": (
        with_own_pod(ENDED, ownerReferences=owned_by("ReplicaSet", "set")),
        {"own": None},
    ),
    "a long grace period is cut": (with_own_pod(OVERDUE, grace=86400), {"own": 300}),
    "also once it has begun": (
        with_own_pod(OVERDUE, deletionTimestamp=ago(-86000), deletionGracePeriodSeconds=86400),
        {"own": 300},
    ),
    "a short one is waited for": (
        with_own_pod(
            OVERDUE, grace=86400, deletionTimestamp=ago(-9), deletionGracePeriodSeconds=300
        ).marked(),
        WAITS,
    ),
    "a pod that was made again since keeps nothing": (with_own_pod(OVERDUE, born=-1), Action.RELEASE),
    "unless the operator that will stop that is down": (
        with_own_pod(OVERDUE.reporting("running"), born=-1).marked(),
        WAITS,
    ),
    "a copy keeps an ended job's quota for as long": (
        with_pod(SUCCEEDED, "copy", MANAGED),
        Action.NOTE_SUSPENSION,
    ),
    "and no longer than that": (with_pod(SUCCEEDED.suspension_noted(300), "copy", MANAGED), Action.FINISH),
    "an operator that never answers has until the deadline too": (
        IN_TIME.reporting("running").marked(),
        WAITS,
    ),
    "and no longer": (OVERDUE.reporting("running"), Action.RELEASE),
    "a job that has only ended has no deadline": (
        with_own_pod(RUNNING.suspension_noted(9999).reporting("succeeded").without_pods()).marked(),
        WAITS,
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert outcome(situation) == want


def lists_pods(situation, awaited):
    snapshot = replace(situation.quick().snapshot, awaited=awaited, pods_changed=True)
    decided_on, _ = decide_with(snapshot, situation.read, lambda: NOW)
    return any(isinstance(read, Find) and read.resource == PODS for read in decided_on.answers)


def test_no_list_is_needed_while_an_awaited_pod_is_still_there():
    both = with_own_pod(with_own_pod(STOPPED), "other").marked()
    awaited = step_of(both).awaited
    assert not lists_pods(with_own_pod(both.without_pods()), awaited)
    assert lists_pods(with_own_pod(both.without_pods(), phase="Failed"), awaited)
    assert lists_pods(both.without_pods(), awaited)
    assert lists_pods(both.reporting("running"), awaited)


def starting(run):
    return run.queued().admitted().started().reporting("running").with_pods(workers=0)


def with_starting_executors(run, count):
    for number in range(count):
        labels = MANAGED | {"spark-role": "executor"}
        run = with_pod(run, f"exec-{number}", labels, phase="Pending", annotations=NAMES_WORKLOAD)
    return run.marked()


def test_a_start_awaits_only_pods_that_it_cannot_do_without():
    needs_all = a_job(workers=2)
    needs_one = a_job(workers=2, min_workers=1).annotated({names.EXECUTORS_ANNOTATION: "reserved"})
    assert step_of(with_starting_executors(starting(needs_all), 2)).awaited.pod_names == ("exec-1", "exec-0")
    assert step_of(with_starting_executors(starting(needs_one), 2)).awaited is None


def test_a_deleted_jobs_pods_are_awaited_beside_its_successor():
    replaced = with_own_pod(RUNNING.workload_deleted().without_pods()).created_again().unlabelled()
    assert step_of(replaced).awaited.pod_names == ("own",)
