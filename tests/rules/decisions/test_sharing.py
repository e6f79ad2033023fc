"""How an elastic job shares its queue: slots that go back, promoted extras, yielding, and priorities."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, warns, writes
from tests.rules.decisions.executor import EXTRA, NAME, NEW, WAITING, an_executor, with_topology
from tests.rules.decisions.situation import NOW, SPOT, Situation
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

CLAIMS, PROMOTES = writes(Action.CLAIM_SLOT), writes(Action.PROMOTE)


def returns(count, **annotations):
    record = {f"kueue-usher.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    record[names.RETURNED_SLOTS_ANNOTATION] = str(count)
    return writes(Action.RETURN_SLOTS, metadata={"annotations": record | EXTRAS_DUE})


def creates_at(priority, size=1):
    spec = {"queueName": "team", "priority": priority, "podSets": {"executor": size}}
    return writes(Action.CREATE_WORKLOAD, spec=spec)


def moves_to(priority):
    return writes(Action.UPDATE_PRIORITY, spec={"priority": priority})


SIZE = '{"cpu": "1100m"}'
LARGE = an_executor(4, flavor="any").requesting(cpu="1100m")
RETURNED = LARGE.with_record(returned_places="4", oversize=SIZE)
BACKLOG = LARGE.in_queue().beside(5)
TOO_LARGE, FIVE = BACKLOG.requesting(cpu="5"), '{"cpu": "5"}'
ENLARGED = BACKLOG.with_record(returned_places="0", place_size=SIZE)

UNUSABLE_SLOTS = {
    "an executor that is larger than its slot has them all given back": (LARGE, returns(4, oversize=SIZE)),
    "but for those that are held": (LARGE.with_slots("job-exec-1"), returns(3, oversize=SIZE)),
    "so does one that is tied to other nodes": (
        an_executor(flavor="spot").with_pod(spec={"nodeSelector": {"pool": "own"}}),
        returns(2),
    ),
    "or has a claim on a device": (NEW.with_pod(spec={"resourceClaims": [{"name": "gpu"}]}), returns(2)),
    "a pod without the job's label gives back none": (
        LARGE.with_slots().with_pod(metadata={"labels": {NEW.run.jobs.kind.pod_label: "other"}}),
        writes(Action.CREATE_WORKLOAD),
    ),
    "no slot that went back is claimed": (RETURNED.requesting(cpu="1"), creates_at(10)),
    "the executor's block is promoted instead, to the job's own priority": (RETURNED, creates_at(10)),
    "with as many executors as slots went back": (RETURNED.with_others(*range(6)), creates_at(10, size=4)),
    "less those that are promoted already": (
        RETURNED.after_block(3, grade=0).with_others(8, 9),
        creates_at(10),
    ),
    "and no more": (RETURNED.after_block(4, grade=0), creates_at(9)),
    "a running block succeeds a promoted one that has gone": (
        RETURNED.queued().admitted().ungated().with_its_group(),
        moves_to(10),
    ),
    "a run with no slot promotes its first executor": (an_executor(guarantee=0), creates_at(10)),
    "and only that": (an_executor(guarantee=0).after_block(1, grade=0), creates_at(9)),
    "beside a waiting job the slots are enlarged instead": (
        BACKLOG,
        returns(0, oversize=SIZE, place_size=SIZE),
    ),
    "and what those do not need goes back": (
        BACKLOG.requesting(cpu="3"),
        returns(1, oversize='{"cpu": "3"}', place_size='{"cpu": "3"}'),
    ),
    "not for a job of lower priority": (LARGE.in_queue().beside(5, priority=9), returns(4, oversize=SIZE)),
    "also where they then hold no executor": (TOO_LARGE, returns(0, oversize=FIVE, place_size=FIVE)),
    "which then waits for its job to be queued again": (TOO_LARGE.with_record(place_size=FIVE), rests()),
    "as with topology": (BACKLOG.whose_run(with_topology), returns(0, oversize=SIZE, place_size=SIZE)),
    "but not once an executor has run": (TOO_LARGE.with_slots(), returns(4, oversize=FIVE)),
    "an enlarged slot takes the executor": (ENLARGED.with_slots("a", "b"), writes(Action.CLAIM_SLOT)),
    "but there are fewer": (ENLARGED.with_slots("a", "b", "c"), creates_at(10)),
}


@rows(UNUSABLE_SLOTS)
def test_slots_that_executors_cannot_use(situation, want):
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


def with_cpus_in_use(executor, cpus, gpus=1):
    """The queue has 8 CPUs and one GPU."""
    gpu = "nvidia.com/gpu"
    quotas = [{"name": "cpu", "nominalQuota": 8}, {"name": gpu, "nominalQuota": 1}]
    group = {"coveredResources": ["cpu", gpu], "flavors": [{"name": "any", "resources": quotas}]}
    usage = [{"name": "any", "resources": [{"name": "cpu", "total": cpus}, {"name": gpu, "total": gpus}]}]
    spec, status = {"resourceGroups": [group]}, {"flavorsReservation": usage}
    return executor.having(CLUSTER_QUEUES, "shared", spec=spec, status=status)


GPU = LARGE.in_queue().requesting(cpu="1", **{"nvidia.com/gpu": "1"})
GPU = GPU.with_pod(metadata={"labels": {names.SPARK_PROFILE_LABEL: "1"}})
GPU_WAITS = GPU.with_record(promoted=NAME).queued(grade=0).told("WaitingForQuota")

PROFILES = {
    "an executor of a stage's own profile leaves the slots alone, and is promoted": (GPU, PROMOTES),
    "to the job's own priority": (GPU.with_record(promoted=NAME), creates_at(10)),
    "while Kueue has not answered": (
        with_cpus_in_use(GPU.with_record(promoted=NAME).queued(grade=0), 8),
        rests(),
    ),
    "or if it lacks only a GPU": (with_cpus_in_use(GPU_WAITS, 7), rests()),
    "or can never fit": (with_cpus_in_use(GPU_WAITS, 8).told("NoMatchingFlavor"), rests()),
    "idle slots that keep it out go back, with no warning": (with_cpus_in_use(GPU_WAITS, 8), returns(4)),
    "also for a profile that is not the promoted one": (
        with_cpus_in_use(GPU.after_block(1, grade=0).queued().told("WaitingForQuota"), 8),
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
    "tells Kueue of the slots": (
        RETURNED.run.spec_accepted(),
        writes(Action.RECLAIM, status={"reclaimablePods": [{"name": "executor", "count": 4}]}),
    ),
    "is ready without the executors that have no slot": (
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
def test_a_job_whose_slots_go_back(situation, want):
    assert decided(situation) == want


# The next lower class is adjacent, so every block has grade 1.
ADJACENT = NEW.with_no_slot_free().having(WORKLOAD_PRIORITY_CLASSES, "adjacent", value=9).in_queue()
ADMITTED = ADJACENT.queued().admitted(flavor="any")
KEEPS_OUT = ADMITTED.beside(3)
KEY = digest("shared")
MARKS = {"labels": {names.YIELDS_IN_LABEL: KEY}, "annotations": {names.YIELDED_FLAVORS_ANNOTATION: "any"}}
MARKED = KEEPS_OUT.whose_block(lambda block: block.with_workload(metadata=MARKS).deactivated())
EVICTED = MARKED.whose_block(lambda block: block.evicted("Deactivated"))
YIELDING = EVICTED.whose_block(Situation.released)
YIELDS = writes(Action.YIELD, metadata=MARKS, spec={"active": False})
STOPS = writes(Action.STOP_YIELDING, changed=[1])
NOTED = {"annotations": {names.EXTRAS_YIELD_ANNOTATION: KEY}}
TWO_FLAVORS = ADMITTED.in_queue(("any", 8), ("spot", 8))
PREEMPTS = "WaitingForPreemptedWorkloads"
BY_USAGE = ADMITTED.in_queue(
    preemption="LowerPriority", admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}
)
PREEMPTING = ADMITTED.in_queue(preemption="LowerPriority")
RIVAL = {
    "labels": {names.GUARANTEE_LABEL: "rival", names.GRADE_LABEL: "40", names.JOB_PRIORITY_LABEL: "p500"}
}
TAKES_SURPLUS = {
    "reason": "PendingEvaluation",
    "metadata": RIVAL | {"annotations": {names.SURPLUS_OF_ANNOTATION: "earlier"}},
}
LONG_AGO = {"creationTimestamp": "2000-01-01T00:00:00Z"}
WITH_A_GPU = {"name": "main", "resources": {"cpu": "3", "nvidia.com/gpu": "1"}}

YIELDING_CASES = {
    "a block that is admitted past a waiting job yields": (KEEPS_OUT, YIELDS),
    "also past one of another integration": (ADMITTED.beside(3, metadata={"labels": None}), YIELDS),
    "or one that can start once the extras are gone": (
        KEEPS_OUT.beside(5, name="runs", has_quota=True),
        YIELDS,
    ),
    "not if other jobs hold what that needs": (KEEPS_OUT.beside(6, name="runs", has_quota=True), CLAIMS),
    "nor for a job that can never fit": (ADMITTED.beside(9), CLAIMS),
    "though for one behind that": (KEEPS_OUT.beside(9, name="huge", priority=99), YIELDS),
    "nor for one of lower priority": (ADMITTED.beside(3, priority=9), CLAIMS),
    "nor for a deactivated one": (ADMITTED.beside(3, spec={"active": False}), CLAIMS),
    "nor for one that waits for something else": (ADMITTED.beside(3, reason="Misconfigured"), CLAIMS),
    "nor for one in another queue": (
        ADMITTED.beside(3, spec={"queueName": "b"}).having(LOCAL_QUEUES, "b", spec={"clusterQueue": "b"}),
        CLAIMS,
    ),
    "nor for one that cannot use its flavor": (
        TWO_FLAVORS.beside(3).having(RESOURCE_FLAVORS, "any", spec={"nodeTaints": [SPOT]}),
        CLAIMS,
    ),
    "Kueue's reason may be about another flavor": (TWO_FLAVORS.beside(3, reason="NoMatchingFlavor"), YIELDS),
    "or about a resource that the queue lacks": (
        TWO_FLAVORS.beside(3, reason="NoMatchingFlavor", status={"resourceRequests": [WITH_A_GPU]}),
        CLAIMS,
    ),
    "a queue that preempts needs none of this": (KEEPS_OUT.in_queue(preemption="LowerPriority"), CLAIMS),
    "nor does a strict one": (KEEPS_OUT.in_queue(strategy="StrictFIFO"), CLAIMS),
    "under admission fair sharing it yields to a higher job for which Kueue preempts": (
        BY_USAGE.beside(3, reason=PREEMPTS),
        YIELDS,
    ),
    "also if it is itself preempted before any claim": (
        BY_USAGE.beside(3, reason=PREEMPTS).evicted(),
        YIELDS,
    ),
    "but not to one that only waits": (BY_USAGE.beside(3), CLAIMS),
    "nor to one that does not outrank it": (BY_USAGE.beside(3, reason=PREEMPTS, priority=9), CLAIMS),
    "in any queue that preempts, it yields to a higher block for which Kueue preempts": (
        PREEMPTING.beside(3, reason=PREEMPTS, metadata=RIVAL),
        YIELDS,
    ),
    "or that asks for the surplus of its job's last block": (PREEMPTING.beside(3, **TAKES_SURPLUS), YIELDS),
    "unless Kueue has long ignored that": (
        PREEMPTING.beside(3, reason="PendingEvaluation", metadata=TAKES_SURPLUS["metadata"] | LONG_AGO),
        CLAIMS,
    ),
    "but not to any new block": (PREEMPTING.beside(3, reason="PendingEvaluation", metadata=RIVAL), CLAIMS),
    "in a queue that does not, it yields to the block of a higher class": (
        ADMITTED.beside(3, priority=460, metadata=RIVAL),
        YIELDS,
    ),
    "a promoted block does not yield": (ADJACENT.beside(3).queued(grade=0).admitted(flavor="any"), CLAIMS),
    "nor does one that is in use": (KEEPS_OUT.claimed_in_block(), writes(Action.UNGATE)),
    "its quota goes back once Kueue has evicted it": (EVICTED, writes(Action.RELEASE)),
    "the waiting job's Workload is told": (
        YIELDING,
        writes(Action.NOTE_YIELDING, metadata=NOTED, changed=["other"]),
    ),
    "and the block rests": (YIELDING.beside(3, metadata=NOTED), rests()),
    "however many executors arrive": (YIELDING.with_others(8, 9).arriving(), rests()),
    "unless no event will tell of that job": (YIELDING.beside(3, metadata={"labels": None}), looks_again()),
    "it makes way for a new block once that job has quota": (YIELDING.beside(3, has_quota=True), STOPS),
    "or if someone activates it": (
        YIELDING.whose_block(lambda block: block.with_workload(spec={"active": True})),
        STOPS,
    ),
    "meanwhile its executor takes a slot that frees": (YIELDING.with_slots(), CLAIMS),
    "and the block goes if no executor is left": (
        YIELDING.gone().with_its_group(),
        writes(Action.DELETE_WORKLOAD),
    ),
}


@rows(YIELDING_CASES)
def test_yielding(situation, want):
    assert decided(situation) == want


def test_the_jobs_that_wait_in_other_queues_cost_no_read_each():
    crowded = ADMITTED
    for name in map(str, range(MAX_READS)):
        crowded = crowded.beside(3, name=name, spec={"queueName": name})
        crowded = crowded.having(LOCAL_QUEUES, name, spec={"clusterQueue": "another"})
    assert decided(crowded) == CLAIMS


def at(executor, priority, settled):
    changed = executor.whose_run(lambda run: run.with_workload(spec={"priority": priority}))
    return changed.with_record(extras_priority=settled).with_its_group()


IN_THREE_BLOCKS = NEW.with_no_slot_free().after_block(1).after_block(1).queued()

EXTRAS_PRIORITY = {
    "a running extra rises at once": (at(EXTRA, 50, "10"), moves_to(49)),
    "a waiting one stays below it": (at(WAITING, 50, "10"), rests()),
    "as does a new one": (at(NEW.with_no_slot_free(), 50, "10"), creates_at(9)),
    "until the running ones have risen": (at(WAITING, 50, "50"), moves_to(49)),
    "a waiting one falls at once": (at(WAITING, 5, "10"), moves_to(4)),
    "even ahead of its job": (at(WAITING, 10, "10 5"), moves_to(4)),
    "a running one stays above it": (at(EXTRA, 5, "10"), rests()),
    "until the waiting ones have fallen": (at(EXTRA, 5, "5"), moves_to(4)),
    "running blocks rise together, before the waiting one": (
        at(IN_THREE_BLOCKS, 50, "50"),
        writes(Action.UPDATE_PRIORITY, changed=[1, 2]),
    ),
    "and fall after it": (at(IN_THREE_BLOCKS, 5, "5"), writes(Action.UPDATE_PRIORITY, changed=[3])),
}


@rows(EXTRAS_PRIORITY)
def test_an_extra_follows_its_job(situation, want):
    assert decided(situation) == want


def job_of(executor, class_value=None):
    run = executor.stored
    value = run.workload["spec"]["priority"] if class_value is None else class_value
    return run.having(WORKLOAD_PRIORITY_CLASSES, "low", value=value).spec_accepted()


def settles(record):
    return writes(
        Action.SETTLE_PRIORITY,
        metadata={"annotations": {names.EXTRAS_PRIORITY_ANNOTATION: record} | EXTRAS_DUE},
    )


LOWERED = at(NEW.with_no_slot_free(), 10, "10 5").queued()

SETTLING = {
    "a rise is recorded at once, since the group raises its blocks in order": (
        job_of(at(WAITING, 50, "10")),
        settles("50"),
    ),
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


CLIENT = NEW.in_session()
OLD_EXTRA = CLIENT.queued_by_version_2(grade=0).admitted().ungated()


def among_old_sessions(executor):
    """A sweep sees the Workloads of format version 2 as one group, since they name no session."""
    for number in range(5):
        other = CLIENT.in_session(f"other-{number}").with_pod(metadata={"uid": str(number)})
        workload = other.queued_by_version_2(grade=0, job_priority=number).admitted().block.workload
        executor = executor.having(WORKLOADS, workload["metadata"]["name"], **workload)
    return replace(executor, group=replace(executor.group, app_id="")).with_its_group()


CLIENT_MODE = {
    "a session's first executor has its own priority, and a warning": (
        CLIENT,
        replace(creates_at(0), event="ClientModeSettings"),
    ),
    "so have the next three, with none": (
        CLIENT.after_block(1, grade=0).with_others(*range(5)),
        replace(creates_at(0, size=3), event=None),
    ),
    "the others rank below": (CLIENT.after_block(4, grade=0), creates_at(-1)),
    "a block that is too large is not promoted when the first ones have gone": (
        CLIENT.queued(8).admitted().with_block_slots(NAME, *"abcdefg").ungated().with_its_group(),
        rests(),
    ),
    "nor is a later one, which would preempt it": (CLIENT.after_block(8), creates_at(-1)),
    "each session has its own": (CLIENT.after_block(4, grade=0).in_session("another"), creates_at(0)),
    "its class gives the priority": (
        CLIENT.with_pod(metadata={"labels": {names.PRIORITY_CLASS_LABEL: "high"}}),
        creates_at(1000),
    ),
    "one that names no queue is warned": (
        CLIENT.with_pod(metadata={"labels": {names.QUEUE_LABEL: None}}),
        writes(Action.WARN),
    ),
    "one that changes its queue leaves the old one": (
        CLIENT.queued(grade=0).with_pod(metadata={"labels": {names.QUEUE_LABEL: "another"}}),
        writes(Action.DELETE_WORKLOAD),
    ),
    "it claims a slot in its admitted block": (CLIENT.queued(grade=0).admitted(), CLAIMS),
    "a session is told of a preemption": (
        CLIENT.queued(grade=0).admitted().ungated().evicted().with_its_group(),
        writes(Action.DELETE_POD, event="ExecutorsPreempted"),
    ),
    "extras of format version 2 keep their priorities": (among_old_sessions(OLD_EXTRA), rests()),
    "and are deleted when they are evicted": (
        among_old_sessions(OLD_EXTRA.evicted()),
        writes(Action.DELETE_POD, changed=[NAME]),
    ),
}


@rows(CLIENT_MODE)
def test_client_mode(situation, want):
    assert decided(situation) == want
