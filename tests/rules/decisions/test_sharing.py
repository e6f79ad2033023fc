"""How an elastic job shares its queue: places that go back, promoted extras, yielding, and priorities."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.executor import EXTRA, NEW, WAITING, an_executor, with_topology
from tests.rules.decisions.situation import NOW, SPOT, merged
from tests.rules.decisions.test_mode import after
from usher_core.model import names
from usher_core.model.manifest import digest
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    LOCAL_QUEUES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
)
from usher_core.model.workload import Workload
from usher_core.rules.decide import MAX_READS, decide_with
from usher_core.rules.records.guarantee import EXTRAS_DUE

CREATES, UNGATES, PROMOTES = writes(Action.CREATE_WORKLOAD), writes(Action.UNGATE), writes(Action.PROMOTE)
MANAGED = {names.MANAGED_LABEL: "true"}


def in_queue(executor, *flavors, **options):
    return executor.whose_run(lambda run: run.in_queue(*flavors or [("any", 8)], **options))


def beside(executor, cpus, *, name="other", priority=10, reason="WaitingForQuota", has_quota=False, **patch):
    """Another job's Workload in the same queue, which waits unless it has quota."""
    pod = {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}
    assigned = {"flavors": {"cpu": "any"}, "resourceUsage": {"cpu": str(cpus)}}
    said = {"type": "QuotaReserved", "status": str(has_quota), "reason": reason, "message": "Words"}
    workload = {
        "metadata": {"labels": MANAGED | names.FORMAT, "resourceVersion": "1"},
        "spec": {"queueName": "team", "priority": priority, "podSets": [{"count": cpus, "template": pod}]},
        "status": {
            "conditions": [said],
            "admission": {"clusterQueue": "shared", "podSetAssignments": [assigned]} if has_quota else None,
        },
    }
    return executor.having(WORKLOADS, name, **merged(workload, patch))


def returns(count, **annotations):
    record = {f"kueue-usher.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    record[names.RETURNED_SLOTS_ANNOTATION] = str(count)
    return writes(Action.RETURN_SLOTS, metadata={"annotations": record | EXTRAS_DUE})


def creates_at(priority):
    spec = {"queueName": "team", "priority": priority, "podSets": {"executor": 1}}
    return writes(Action.CREATE_WORKLOAD, spec=spec)


def moves_to(priority):
    return writes(Action.UPDATE_PRIORITY, spec={"priority": priority})


SIZE = '{"cpu": "1100m"}'
LARGE = an_executor(4, flavor="any").requesting(cpu="1100m")
RETURNED = LARGE.with_record(returned_places="4", oversize=SIZE)
BACKLOG = beside(in_queue(LARGE), 5)
TOO_LARGE, FIVE = BACKLOG.requesting(cpu="5"), '{"cpu": "5"}'
ENLARGED = BACKLOG.with_record(returned_places="0", place_size=SIZE)

UNUSABLE_SLOTS = {
    "an executor that is larger than its place has them all given back": (LARGE, returns(4, oversize=SIZE)),
    "but for those that are held": (LARGE.with_slots("job-exec-1"), returns(3, oversize=SIZE)),
    "so does one that is tied to other nodes": (
        an_executor(flavor="spot").with_pod(spec={"nodeSelector": {"pool": "own"}}),
        returns(2),
    ),
    "or has a claim on a device": (NEW.with_pod(spec={"resourceClaims": [{"name": "gpu"}]}), returns(2)),
    "a pod without the job's label has no say": (
        LARGE.with_pod(metadata={"labels": {NEW.run.jobs.kind.pod_label: "other"}}),
        creates_at(9),
    ),
    "no place that went back is claimed": (RETURNED.requesting(cpu="1"), PROMOTES),
    "the executor is promoted instead": (RETURNED, PROMOTES),
    "and has the job's own priority": (RETURNED.promoted(), creates_at(10)),
    "as many as places went back": (RETURNED.with_record(promoted="x job-exec-[1-3]"), PROMOTES),
    "and no more": (RETURNED.with_record(promoted="x job-exec-[1-4]"), creates_at(9)),
    "a running extra succeeds one that has gone": (RETURNED.queued().admitted().ungated(), PROMOTES),
    "and rises": (RETURNED.queued().admitted().ungated().promoted(), moves_to(10)),
    "a promotion is free when its pod is gone": (RETURNED.promoted().gone(), writes(Action.FREE_SLOT)),
    "a run with no place promotes its first executor": (an_executor(guarantee=0), PROMOTES),
    "and only that": (an_executor(guarantee=0).with_record(promoted="x job-exec-[1]"), creates_at(9)),
    "beside a waiting job the places are enlarged instead": (
        BACKLOG,
        returns(0, oversize=SIZE, place_size=SIZE),
    ),
    "and what those do not need goes back": (
        BACKLOG.requesting(cpu="3"),
        returns(1, oversize='{"cpu": "3"}', place_size='{"cpu": "3"}'),
    ),
    "not for a job of lower priority": (beside(in_queue(LARGE), 5, priority=9), returns(4, oversize=SIZE)),
    "also where they then hold no executor": (TOO_LARGE, returns(0, oversize=FIVE, place_size=FIVE)),
    "which then waits for its job to be queued again": (TOO_LARGE.with_record(place_size=FIVE), rests()),
    "as with topology": (BACKLOG.whose_run(with_topology), returns(0, oversize=SIZE, place_size=SIZE)),
    "but not once an executor has run": (TOO_LARGE.with_slots(), returns(4, oversize=FIVE)),
    "an enlarged place takes the executor": (ENLARGED.with_slots("a", "b"), writes(Action.CLAIM_SLOT)),
    "but there are fewer": (ENLARGED.with_slots("a", "b", "c"), PROMOTES),
}


@rows(UNUSABLE_SLOTS)
def test_places_that_executors_cannot_use(situation, want):
    assert decided(situation) == want


def test_a_job_whose_guarantee_holds_no_real_executor_is_queued_again_at_their_size():
    run = TOO_LARGE.with_record(returned_places="0", place_size=FIVE).run.spec_accepted()
    assert decided(run) == writes(Action.BAR_START, ending="Requeued")
    barred = after(run, Action.BAR_START)
    _, stop = decide_with(barred.snapshot, barred.read, lambda: NOW)
    mark = {
        names.MEASURED_SIZE_ANNOTATION: stop.change.patch["metadata"]["annotations"][
            names.MEASURED_SIZE_ANNOTATION
        ]
    }

    def cpus_of_an_executor(situation):
        _, step = decide_with(situation.snapshot, situation.read, lambda: NOW)
        return Workload.model_validate(step.change.manifest).quota_per_pod("executor")["cpu"]

    again = barred.stopped().restored().workload_gone().in_state(State.PENDING).annotated(mark)
    assert cpus_of_an_executor(again) == 5
    assert cpus_of_an_executor(again.edited({"sparkConf": {"spark.executor.cores": "2"}})) == 2


def told(reason):
    return lambda extra: extra.with_condition("QuotaReserved", False, reason)


def with_cpus_in_use(executor, cpus, gpus=1):
    """The queue has 8 CPUs and one GPU."""
    gpu = "nvidia.com/gpu"
    quotas = [{"name": "cpu", "nominalQuota": 8}, {"name": gpu, "nominalQuota": 1}]
    group = {"coveredResources": ["cpu", gpu], "flavors": [{"name": "any", "resources": quotas}]}
    usage = [{"name": "any", "resources": [{"name": "cpu", "total": cpus}, {"name": gpu, "total": gpus}]}]
    spec, status = {"resourceGroups": [group]}, {"flavorsReservation": usage}
    return executor.having(CLUSTER_QUEUES, "shared", spec=spec, status=status)


GPU = in_queue(LARGE).requesting(cpu="1", **{"nvidia.com/gpu": "1"})
GPU = GPU.with_pod(metadata={"labels": {names.SPARK_PROFILE_LABEL: "1"}})
GPU_WAITS = GPU.promoted().queued().whose_extra(told("WaitingForQuota"))

PROFILES = {
    "an executor of a stage's own profile leaves the places alone, and is promoted": (GPU, PROMOTES),
    "while Kueue has not answered": (with_cpus_in_use(GPU.promoted().queued(), 8), rests()),
    "or if it lacks only a GPU": (with_cpus_in_use(GPU_WAITS, 7), rests()),
    "or can never fit": (with_cpus_in_use(GPU_WAITS, 8).whose_extra(told("NoMatchingFlavor")), rests()),
    "idle places that keep it out go back, with no warning": (with_cpus_in_use(GPU_WAITS, 8), returns(4)),
    "also for a profile that is not the promoted one": (
        with_cpus_in_use(GPU_WAITS, 8).with_record(promoted="x job-exec-[1]"),
        returns(4),
    ),
    "also while the queue's status lags behind Kueue's word": (
        with_cpus_in_use(GPU_WAITS, 0, gpus=0),
        returns(4),
    ),
}


@rows(PROFILES)
def test_resource_profiles(situation, want):
    assert decided(situation) == want


RECLAIMED = RETURNED.run.with_workload(status={"reclaimablePods": [{"name": "executor", "count": 4}]})
NOT_READY = RECLAIMED.with_condition("PodsReady", False, "WaitForStart")

THE_JOB = {
    "tells Kueue of the places": (
        RETURNED.run.spec_accepted(),
        writes(Action.RECLAIM, status={"reclaimablePods": [{"name": "executor", "count": 4}]}),
    ),
    "is ready without the executors that have no place": (
        NOT_READY.spec_accepted(),
        writes(Action.PODS_READY),
    ),
    "runs on with a warning": (
        RECLAIMED.with_pods(workers=0, cpu="250m").spec_accepted(),
        warns(State.RUNNING, Reason.SLOTS_TOO_SMALL),
    ),
    "but not if more than that was given back": (
        RECLAIMED.workload_annotated({names.RETURNED_SLOTS_ANNOTATION: "3"}),
        writes(Action.BAR_START, ending="Requeued"),
    ),
}


@rows(THE_JOB)
def test_a_job_whose_places_go_back(situation, want):
    assert decided(situation) == want


ADMITTED = in_queue(WAITING.admitted(flavor="any"))
KEEPS_OUT = beside(ADMITTED, 3)
YIELDS, KEY = writes(Action.YIELD), digest("shared")
MARKS = {"labels": {names.YIELDS_IN_LABEL: KEY}, "annotations": {names.YIELDED_FLAVORS_ANNOTATION: "any"}}
MARKED = KEEPS_OUT.with_pod(metadata=MARKS)
YIELDING = MARKED.without_extra().with_record(extras_yield=KEY)
NOTED = {"annotations": {names.EXTRAS_YIELD_ANNOTATION: KEY}}
TWO_FLAVORS = in_queue(ADMITTED, ("any", 8), ("spot", 8))
WITH_A_GPU = {"name": "main", "resources": {"cpu": "3", "nvidia.com/gpu": "1"}}

YIELDING_CASES = {
    "an extra that is admitted past a waiting job yields": (KEEPS_OUT, YIELDS),
    "also past one of another integration": (beside(ADMITTED, 3, metadata={"labels": None}), YIELDS),
    "or one that can start once the extras are gone": (
        beside(KEEPS_OUT, 5, name="runs", has_quota=True),
        YIELDS,
    ),
    "not if other jobs hold what that needs": (beside(KEEPS_OUT, 6, name="runs", has_quota=True), UNGATES),
    "nor for a job that can never fit": (beside(ADMITTED, 9), UNGATES),
    "though for one behind that": (beside(KEEPS_OUT, 9, name="huge", priority=99), YIELDS),
    "nor for one of lower priority": (beside(ADMITTED, 3, priority=9), UNGATES),
    "nor for a deactivated one": (beside(ADMITTED, 3, spec={"active": False}), UNGATES),
    "nor for one that waits for something else": (beside(ADMITTED, 3, reason="Misconfigured"), UNGATES),
    "nor for one in another queue": (
        beside(ADMITTED, 3, spec={"queueName": "b"}).having(LOCAL_QUEUES, "b", spec={"clusterQueue": "b"}),
        UNGATES,
    ),
    "nor for one that cannot use its flavor": (
        beside(TWO_FLAVORS, 3).having(RESOURCE_FLAVORS, "any", spec={"nodeTaints": [SPOT]}),
        UNGATES,
    ),
    "Kueue's reason may be about another flavor": (beside(TWO_FLAVORS, 3, reason="NoMatchingFlavor"), YIELDS),
    "or about a resource that the queue lacks": (
        beside(TWO_FLAVORS, 3, reason="NoMatchingFlavor", status={"resourceRequests": [WITH_A_GPU]}),
        UNGATES,
    ),
    "a queue that preempts needs none of this": (in_queue(KEEPS_OUT, preemption="LowerPriority"), UNGATES),
    "nor does a strict one": (in_queue(KEEPS_OUT, strategy="StrictFIFO"), UNGATES),
    "a promoted extra does not yield": (
        KEEPS_OUT.promoted().without_extra().queued().admitted(flavor="any"),
        UNGATES,
    ),
    "its Workload goes only after a fence for that version": (MARKED, writes(Action.FENCE_POD)),
    "and then at once": (
        MARKED.with_pod(
            metadata={"labels": {names.FENCE_LABEL: MARKED.extra.workload["metadata"]["resourceVersion"]}}
        ),
        writes(Action.DELETE_WORKLOAD),
    ),
    "the waiting job's Workload is told": (YIELDING, writes(Action.NOTE_YIELDING, metadata=NOTED)),
    "and the pod rests": (beside(YIELDING, 3, metadata=NOTED), rests()),
    "unless no event will tell of that job": (beside(YIELDING, 3, metadata={"labels": None}), looks_again()),
    "it is queued again once that job has quota": (
        beside(YIELDING, 3, has_quota=True),
        writes(Action.STOP_YIELDING),
    ),
    "meanwhile it takes a place that frees": (YIELDING.with_slots(), writes(Action.CLAIM_SLOT)),
}


@rows(YIELDING_CASES)
def test_yielding(situation, want):
    assert decided(situation) == want


def test_the_jobs_that_wait_in_other_queues_cost_no_read_each():
    crowded = ADMITTED
    for name in map(str, range(MAX_READS)):
        crowded = beside(crowded, 3, name=name, spec={"queueName": name})
        crowded = crowded.having(LOCAL_QUEUES, name, spec={"clusterQueue": "another"})
    assert decided(crowded) == UNGATES


def test_a_pod_that_takes_a_place_no_longer_yields():
    ungated = decided(YIELDING.claimed())
    assert (ungated.action, ungated.metadata["labels"][names.YIELDS_IN_LABEL]) == (Action.UNGATE, None)


def at(executor, priority, settled):
    changed = executor.whose_run(lambda run: run.with_workload(spec={"priority": priority}))
    return changed.with_record(extras_priority=settled)


EXTRAS_PRIORITY = {
    "a running extra rises at once": (at(EXTRA, 50, "10"), moves_to(49)),
    "a waiting one stays below it": (at(WAITING, 50, "10"), rests()),
    "as does a new one": (at(NEW.with_no_slot_free(), 50, "10"), creates_at(9)),
    "until the running ones have risen": (at(WAITING, 50, "50"), moves_to(49)),
    "a waiting one falls at once": (at(WAITING, 5, "10"), moves_to(4)),
    "even ahead of its job": (at(WAITING, 10, "10 5"), moves_to(4)),
    "a running one stays above it": (at(EXTRA, 5, "10"), rests()),
    "until the waiting ones have fallen": (at(EXTRA, 5, "5"), moves_to(4)),
}


@rows(EXTRAS_PRIORITY)
def test_an_extra_follows_its_job(situation, want):
    assert decided(situation) == want


def job_of(executor, class_value=None):
    """The job's own situation, with that extra stored beside it."""
    run, extra = executor.run, executor.extra.workload
    value = run.workload["spec"]["priority"] if class_value is None else class_value
    run = run.having(WORKLOAD_PRIORITY_CLASSES, "low", value=value).spec_accepted()
    return run.having(WORKLOADS, extra["metadata"]["name"], **extra)


def settles(record):
    return writes(
        Action.SETTLE_PRIORITY,
        metadata={"annotations": {names.EXTRAS_PRIORITY_ANNOTATION: record} | EXTRAS_DUE},
    )


LOWERED = at(NEW.with_no_slot_free(), 10, "10 5").queued()

SETTLING = {
    "a rise reaches the running extras first": (job_of(at(EXTRA, 50, "10")), moves_to(49)),
    "and is recorded without the waiting ones": (job_of(at(WAITING, 50, "10")), settles("50")),
    "a fall reaches the waiting extras first": (job_of(at(WAITING, 5, "10")), moves_to(4)),
    "and is recorded without the running ones": (job_of(at(EXTRA, 5, "10")), settles("5")),
    "a class's lower value is noted before any extra moves": (job_of(WAITING, 5), settles("10 5")),
    "then the waiting extras fall": (job_of(at(WAITING, 10, "10 5"), 5), moves_to(4)),
    "and Kueue may lower the job": (job_of(LOWERED, 5), settles("5")),
    "no event undoes that while Kueue has yet to": (
        job_of(at(LOWERED, 10, "5"), 5).quick(),
        marks(State.RUNNING),
    ),
    "a settled job's event reads no class": (
        job_of(WAITING, 5).quick(),
        marks(State.RUNNING, classes_read=[]),
    ),
    "a run of format version 2 gets the record": (job_of(at(WAITING, 10, None)), settles("10")),
}


@rows(SETTLING)
def test_a_job_settles_its_extras(situation, want):
    assert decided(situation) == want


ALONE = {
    names.GUARANTEE_LABEL: names.NO_GUARANTEE,
    names.QUEUE_LABEL: "team",
    names.SPARK_APP_LABEL: "session",
}
CLIENT = replace(NEW.with_pod(metadata={"labels": ALONE}), guarantee=names.NO_GUARANTEE)


def after_promoting(count, session="session"):
    labels = {names.JOB_UID_LABEL: digest(session), names.PROMOTED_PRIORITY_LABEL: "p0"}
    executor = CLIENT
    for number in range(count):
        executor = executor.having(WORKLOADS, f"extra-{number}", metadata={"labels": labels})
    return executor


CLIENT_MODE = {
    "a session's first executor has its own priority, and a warning": (
        CLIENT,
        replace(creates_at(0), event="ClientModeSettings"),
    ),
    "so have the next three, with none": (after_promoting(3), replace(creates_at(0), event=None)),
    "the others rank below": (after_promoting(4), creates_at(-1)),
    "each session has its own": (after_promoting(4, "another"), creates_at(0)),
}


@rows(CLIENT_MODE)
def test_client_mode(situation, want):
    assert decided(situation) == want
