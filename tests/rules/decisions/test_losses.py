"""Executors that are preempted, crash, or outlive their driver."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.rules.decisions.decision import decided, looks_again, marks, rests, rows, step_of, writes
from tests.rules.decisions.executor import BEYOND, EXTRA, IN_SLOT, NAME, NEW, WAITING
from tests.rules.decisions.situation import NOW, RUNNING, Situation, ago, merged
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.workload import Workload
from usher_core.rules.records.losses import CrashRounds, How, Losses, LossGroup
from usher_functions.events import Change
from usher_functions.routing import is_only_about_slots

NOTES, FREES, DELETES = writes(Action.NOTE_LOSS), writes(Action.FREE_SLOT), writes(Action.DELETE_POD)
URGENT = "0a1b2c3d-0000-4000-8000-000000000001"


def noted(executor):
    """The executor once Usher has counted it, and the record."""
    step = step_of(executor)
    assert step.action is Action.NOTE_LOSS
    after = executor.whose_run(lambda run: run.with_workload(**step.change.patch))
    return after, Losses.of(Workload.model_validate(after.run.workload))


def preempted(situation):
    """With the message that Kueue writes."""
    *others, eviction = situation.evicted().workload["status"]["conditions"]
    message = f"Preempted to accommodate a workload (UID: 1, JobUID: {URGENT}) due to prioritization"
    return situation.with_workload(status={"conditions": [*others, eviction | {"message": message}]})


def with_preemptor(situation):
    """An extra of the job `urgent` comes before that job's own Workload."""
    for name, kind, labels in (
        ("an-extra", "Pod", {names.GUARANTEE_LABEL: "x"}),
        ("urgent", "SparkApplication", {}),
    ):
        owner = {"apiVersion": "v1", "kind": kind, "name": name, "uid": "1"}
        metadata = {"labels": labels | {names.JOB_UID_LABEL: URGENT}, "ownerReferences": [owner]}
        situation = situation.having(WORKLOADS, name, metadata=metadata, spec={})
    return situation


PREEMPTED = with_preemptor(EXTRA.whose_block(preempted)).with_its_group()
HOLDER = IN_SLOT.with_driver()
CRASHED = HOLDER.exited(1)


def with_exits(phase, init=None, **codes):
    """The executor has Spark's container and a sidecar. These containers have exited with these codes."""

    def statuses(exits):
        return [{"name": name, "state": {"terminated": {"exitCode": code}}} for name, code in exits.items()]

    containers = [{"name": "proxy"}, {"name": "spark", "args": ["executor"]}]
    status = {"containerStatuses": statuses(codes), "initContainerStatuses": statuses(init or {})}
    return HOLDER.in_phase(phase).with_pod(spec={"containers": containers}, status=status)


COUNTING = {
    "a preempted extra is counted": (PREEMPTED, NOTES),
    "once, and then deleted": (noted(PREEMPTED)[0], DELETES),
    "and its exit is no crash": (EXTRA.whose_block(preempted).exited(1), writes(Action.DELETE_WORKLOAD)),
    "a crash is counted": (CRASHED, NOTES),
    "once, and then its slot is free": (noted(CRASHED)[0], FREES),
    "so is an extra's": (EXTRA.exited(1), NOTES),
    "and one that Spark has deleted already": (CRASHED.terminating().known_only_from_its_event(), NOTES),
    "but not an event's word about a pod that had no quota": (
        CRASHED.with_slots().known_only_from_its_event(),
        rests(),
    ),
    "nor its word about a pod that lives": (replace(HOLDER, reported=CRASHED.pod), rests()),
    "a clean exit is no crash": (HOLDER.exited(0), FREES),
    "nor is the signal of a deletion": (HOLDER.exited(143).terminating(), FREES),
    "unless it ran out of memory": (HOLDER.exited(137, "OOMKilled").terminating(), NOTES),
    "nor a drained node": (
        CRASHED.with_pod(status={"conditions": [{"type": "DisruptionTarget", "status": "True"}]}),
        FREES,
    ),
    "nor a sidecar that fails after Spark has exited": (with_exits("Failed", spark=0, proxy=1), FREES),
    "or while Spark runs": (with_exits("Running", proxy=1).known_only_from_its_event(), FREES),
    "or as the kubelet stops it": (with_exits("Succeeded", {"proxy": 143}, spark=0), FREES),
    "but Spark's crash beside a sidecar is": (with_exits("Failed", spark=1, proxy=0), NOTES),
    "and so is a failed init container": (with_exits("Failed", {"fetch": 1}), NOTES),
    "the end of its driver is no crash": (CRASHED.with_driver("Failed"), FREES),
    "nor that of its job": (CRASHED.whose_run(Situation.evicted), rests()),
}


@rows(COUNTING)
def test_counting(situation, want):
    assert decided(situation) == want


def test_the_record_says_how_many_when_and_why():
    after_preemption = replace(IN_SLOT, run=noted(PREEMPTED)[0].run).claimed()
    _, losses = noted(after_preemption.exited(137, "OOMKilled"))
    assert losses.summary == (
        "1 executor was preempted at 2030-01-01 12:00:00 UTC for SparkApplication team/urgent. "
        "1 executor crashed at 2030-01-01 11:59:59 UTC with exit code 137 (OOMKilled)"
    )


def test_a_preempted_block_counts_once_for_each_executor_that_still_ran():
    holders = [f"job-exec-{number}" for number in (4, 5, 6, 7)]
    block = BEYOND.queued(4).admitted().with_block_slots(*holders).ungated().with_others(4, 5, 6)
    counted, losses = noted(block.terminating().whose_block(preempted).with_its_group())
    assert (losses.preempted, decided(counted)) == (3, writes(Action.DELETE_POD, changed=holders[:3]))


def test_the_record_stays_small():
    losses = Losses()
    for number in range(1000):
        loss = LossGroup(how=How.PREEMPTED, cause=f"Job a/{number // 10}", first=NOW, last=NOW, last_pod=NAME)
        losses = losses.with_loss(f"{number:08}", loss)
    assert (
        losses.preempted,
        losses.groups[-1].count,
        len(losses.annotation[names.LOSSES_ANNOTATION]) < 2000,
    ) == (
        1000,
        10,
        True,
    )


def after_crashes(*lives, driver="driver"):
    """Each life is how many seconds ago an executor started and crashed."""
    losses = Losses()
    for number, (started, crashed) in enumerate(lives):
        at = NOW - timedelta(seconds=crashed)
        loss = LossGroup(how=How.CRASHED, cause="exit code 1", first=at, last=at, last_pod=NAME)
        this = CrashRounds(
            driver_uid=driver, profile="0", started=NOW - timedelta(seconds=started), crashed=at
        )
        losses = losses.with_loss(str(number), loss).with_round(this, at - this.started)
    return losses.model_copy(update={"announced": losses.total, "announced_at": NOW})


IN_A_ROW = [(40, 35), (30, 25), (20, 15), (10, 5)]
LOOPS = {
    "four that each replaced the last": (IN_A_ROW, True),
    "three are not enough": (IN_A_ROW[1:], False),
    "nor are many at once": ([(40, 30 - n) for n in range(20)], False),
    "nor four with a long pause": ([(900, 890), *IN_A_ROW[1:]], False),
    "nor four that each worked for minutes": ([(n + 300, n) for n in (900, 600, 300, 0)], False),
    "nor four long ago": ([(start + 700, end + 700) for start, end in IN_A_ROW], False),
}


@pytest.mark.parametrize(("lives", "want"), LOOPS.values(), ids=list(LOOPS))
def test_a_crash_loop_is(lives, want):
    assert (after_crashes(*lives).crash_loop(NOW) is not None) == want


def having_lost(executor, losses):
    return executor.whose_run(lambda run: run.workload_annotated(losses.annotation).spec_accepted())


def beside_executor(run, started, profile=None):
    patch = {
        "metadata": {"labels": {names.SPARK_PROFILE_LABEL: profile}},
        "status": {"startTime": ago(started)},
    }
    return run.having(PODS, NAME, **merged(IN_SLOT.in_phase("Running").pod, patch))


def looping_until(seconds_ago):
    lives = ((start + seconds_ago, end + seconds_ago) for start, end in IN_A_ROW)
    return having_lost(NEW.with_driver(), after_crashes(*lives)).run


LOOPING = having_lost(NEW.with_driver(), after_crashes(*IN_A_ROW))
FAILS = writes(Action.FAIL_DRIVER, spec={"activeDeadlineSeconds": 1}, event="ExecutorsKeepCrashing")
RUNS_ON = marks(State.RUNNING)
# With one of its two executors, the job only stops being ready.
LACKS_ONE = writes(Action.PODS_READY)
OWN_LIMIT = {"sparkConf": {"spark.executor.maxNumFailures": "50"}}
UNTOLD = after_crashes((10, 5), (10, 5)).model_copy(update={"announced": 1})

VERDICTS = {
    "a job in a crash loop has its driver ended": (LOOPING.run, FAILS),
    "though the next executor has started": (beside_executor(LOOPING.run, 2), FAILS),
    "but not if one has outlived the last crash": (beside_executor(LOOPING.run, 30), LACKS_ONE),
    "or a later one has run for far longer": (beside_executor(looping_until(40), 30), LACKS_ONE),
    "an executor of another profile shows nothing": (beside_executor(LOOPING.run, 30, profile="1"), FAILS),
    "a job whose crashes have ceased runs on": (looping_until(60), RUNS_ON),
    "as does one that has a limit of its own": (LOOPING.run.edited(OWN_LIMIT).spec_accepted(), RUNS_ON),
    "or a new driver": (LOOPING.with_driver(uid="next").run, RUNS_ON),
    "the driver is deleted if its deadline is refused": (
        LOOPING.run.refusing(Action.FAIL_DRIVER),
        writes(Action.DELETE_POD, event="ExecutorsKeepCrashing"),
    ),
    "a new executor waits a moment": (LOOPING, looks_again()),
    "and then starts": (
        having_lost(NEW, after_crashes(*((start + 10, end + 10) for start, end in IN_A_ROW))),
        writes(Action.CLAIM_SLOT),
    ),
    "the first loss has an Event at once": (
        noted(PREEMPTED)[0].run.spec_accepted(),
        writes(Action.ANNOUNCE_LOSSES, event="ExecutorsPreempted"),
    ),
    "the next has none within a minute": (having_lost(NEW, UNTOLD).run, RUNS_ON),
    "but after it": (
        having_lost(NEW, UNTOLD.model_copy(update={"announced_at": NOW - timedelta(seconds=60)})).run,
        writes(Action.ANNOUNCE_LOSSES, event="ExecutorsCrashed"),
    ),
}


@rows(VERDICTS)
def test_what_follows_from_the_record(situation, want):
    assert decided(situation) == want


WORKLOAD_EVENTS = {
    "a claim spares the job's reconcile": (IN_SLOT, True),
    "a loss that has had its Event too": (having_lost(IN_SLOT, UNTOLD), True),
    "a first loss does not": (noted(CRASHED)[0], False),
    "nor a crash loop": (having_lost(IN_SLOT, after_crashes(*IN_A_ROW)), False),
    "nor slots that are to go back": (IN_SLOT.with_record(returned_places="1"), False),
    "nor a new priority": (IN_SLOT.with_record(extras_priority="1"), False),
}


@rows(WORKLOAD_EVENTS)
def test_an_update_of_the_jobs_workload(situation, want):
    assert is_only_about_slots(Workload.model_validate(situation.run.workload), Change.UPDATE, NOW) == want


def test_the_last_message_says_what_became_of_the_executors_and_outlasts_the_workload():
    exit_ = {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"exitCode": 11}}}]}
    driver = next(pod for ref, pod in LOOPING.run.objects.items() if ref.resource == PODS)
    failed = LOOPING.run.reporting("failed").having(PODS, "pod-0", **driver | {"status": exit_})
    finished = failed.with_workload(**step_of(failed).change.patch).retired().without_pods().marked()
    message = finished.job["metadata"]["annotations"][names.MESSAGE_ANNOTATION]
    assert ("could not be created" in message, "4 executors crashed" in message) == (True, True)
    assert decided(finished.workload_gone()) == rests(State.FINISHED)


def test_a_preempted_job_names_its_preemptor_after_that_is_gone():
    evicted = with_preemptor(preempted(RUNNING))
    step = step_of(evicted)
    assert step.action is Action.NOTE_PREEMPTOR
    told = preempted(RUNNING).with_workload(**step.change.patch)
    assert "for SparkApplication team/urgent" in step_of(told).report.message


# The garbage collector has removed the reference to the driver, and Kubeflow's application is still an owner.
APPLICATION = {
    "apiVersion": "sparkoperator.k8s.io/v1beta2",
    "kind": "SparkApplication",
    "name": "job",
    "uid": "1",
}
ADOPTED = NEW.with_pod(
    metadata={"ownerReferences": [APPLICATION], "labels": {names.SPARK_APP_LABEL: "first"}}
)


def with_driver_of(executor, app_id):
    driver = next(pod for ref, pod in executor.run.objects.items() if ref.resource == PODS)
    return executor.having(
        PODS, "pod-0", **merged(driver, {"metadata": {"labels": {names.SPARK_APP_LABEL: app_id}}})
    )


def job_beside(executor):
    return executor.stored.spec_accepted()


EARLIER_ATTEMPTS = {
    "an executor of the present driver gets a slot": (NEW.with_driver(), writes(Action.CLAIM_SLOT)),
    "one of an earlier driver is deleted": (NEW.with_driver(uid="next"), DELETES),
    "or of one that has ended": (NEW.with_driver("Failed"), DELETES),
    "also when Kueue admits it": (WAITING.with_driver(uid="next").admitted(), DELETES),
    "without that owner, Spark's ID tells": (with_driver_of(ADOPTED, "first"), writes(Action.CLAIM_SLOT)),
    "that it is of an earlier attempt": (with_driver_of(ADOPTED, "second"), DELETES),
    "the job deletes one that only waits": (job_beside(WAITING.with_driver(uid="next")), DELETES),
    "or that has a slot": (job_beside(IN_SLOT.with_driver(uid="next")), DELETES),
    "and leaves its own": (job_beside(IN_SLOT.with_driver()), LACKS_ONE),
}


@rows(EARLIER_ATTEMPTS)
def test_executors_of_an_earlier_attempt(situation, want):
    assert decided(situation) == want
