"""Which events are worth a request, and which of a job's pods its own quota waits for."""

from tests.rules.decisions.decision import decided, looks_again, rests, rows, writes
from tests.rules.decisions.executor import BEYOND, EXTRA, IN_SLOT, NAME, NEW, STARTING, WAITING, an_executor
from tests.rules.decisions.situation import NOW, RUNNING, Situation
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_functions.events import Change
from usher_functions.routing import (
    EffectOnJob,
    PodEvent,
    concerns_its_group,
    is_news_to_its_job,
    needs_its_group,
)

ADD, UPDATE, DELETE = Change
RESERVED = IN_SLOT.with_pod(metadata={"labels": {names.GUARANTEE_LABEL: None}})


def not_ready(run):
    return run.with_condition("PodsReady", False, "WaitForStart")


NEVER, ALWAYS, IF_TOO_FEW = EffectOnJob

# Whether the executor is reconciled, and whether the job is.
POD_EVENTS = {
    "a new executor": ((NEW, ADD), (True, NEVER)),
    "its ungating": ((STARTING, UPDATE), (False, NEVER)),
    "a ready extra": ((EXTRA, UPDATE), (True, NEVER)),
    "a ready one in a slot": ((IN_SLOT, UPDATE), (False, NEVER)),
    "which may make the job ready": ((IN_SLOT.whose_run(not_ready), UPDATE), (False, ALWAYS)),
    "one that begins to terminate": ((EXTRA.terminating(), UPDATE), (False, NEVER)),
    "the end of an extra": ((EXTRA, DELETE), (True, NEVER)),
    "which may have stood in for a slot": (
        (EXTRA.with_slots().in_phase("Failed"), UPDATE),
        (True, IF_TOO_FEW),
    ),
    "or have been the last": ((an_executor(guarantee=0), DELETE), (True, IF_TOO_FEW)),
    "a holder whose slot is taken already": ((IN_SLOT.with_no_slot_free(), DELETE), (True, IF_TOO_FEW)),
    "an extra of an evicted job": ((EXTRA.whose_run(Situation.evicted), DELETE), (True, NEVER)),
    "a slot's holder of an evicted job": ((IN_SLOT.whose_run(Situation.evicted), DELETE), (True, ALWAYS)),
    "an executor that never had the gate": ((NEW.ungated_for(None), ADD), (False, ALWAYS)),
    "a new pod of any other job": ((RESERVED.in_phase("Pending"), ADD), (False, ALWAYS)),
    "its scheduling": ((RESERVED.in_phase("Pending"), UPDATE), (False, NEVER)),
    "its start": ((RESERVED, UPDATE), (False, ALWAYS)),
    "its end": ((RESERVED.in_phase("Pending"), DELETE), (False, ALWAYS)),
}


@rows(POD_EVENTS)
def test_a_pods_event(situation, want):
    executor, change = situation
    event = PodEvent(Pod.model_validate(executor.pod), change, NOW)
    guarantee = event.pod.guarantee_name and Guarantee.of(Workload.model_validate(executor.run.workload))
    effect = event.effect_on_job(guarantee or None) if event.may_concern_job else NEVER
    assert (event.concerns_executor, effect) == want


LARGE = BEYOND.queued(8).keeping(2)
HAS_DELETED = EXTRA.evicted().whose_block(
    lambda b: b.workload_annotated({names.RELEASING_ANNOTATION: "true"})
)
YIELDING = WAITING.whose_block(lambda b: b.with_workload(metadata={"labels": {names.YIELDS_IN_LABEL: "a"}}))
OF_A_PROFILE = BEYOND.with_pod(metadata={"labels": {names.SPARK_PROFILE_LABEL: "1"}}).queued()

# Whether the block's group is reconciled.
BLOCK_UPDATES = {
    "Usher's own edit": (LARGE, False),
    "Kueue's word on why it waits": (WAITING.told("WaitingForQuota"), False),
    "unless it could ask for less": (LARGE.told("WaitingForQuota"), True),
    "or the guarantee's free slots may keep it out": (OF_A_PROFILE.told("WaitingForQuota"), True),
    "or Kueue preempts for it": (WAITING.told("WaitingForPreemptedWorkloads"), True),
    "its admission": (WAITING.admitted(), True),
    "a claim": (WAITING.admitted().claimed_in_block(), False),
    "its readiness": (EXTRA, False),
    "its eviction": (EXTRA.evicted(), True),
    "also before any claim": (WAITING.admitted().evicted(), True),
    "its release": (WAITING.admitted().evicted().whose_block(Situation.released), False),
    "the end of each of its pods, once they are deleted": (HAS_DELETED, False),
    "but for the last": (HAS_DELETED.with_block_slots(), True),
    "its end": (EXTRA.whose_block(lambda block: block.workload_finished("OwnerNotFound")), True),
    "its wait while it yields": (YIELDING.whose_block(Situation.deactivated), False),
    "and its activation": (YIELDING, True),
}


@rows(BLOCK_UPDATES)
def test_an_update_of_a_block(situation, want):
    assert needs_its_group(Block.parse(situation.block.workload)) == want


ADDED_AND_DELETED = {
    "a new block": ((WAITING, ADD), False),
    "whose job was lowered meanwhile": ((WAITING.with_record(extras_priority="10 5"), ADD), True),
    "or evicted": ((WAITING.whose_run(Situation.evicted), ADD), True),
    "or deleted": ((WAITING.whose_run(Situation.workload_gone), ADD), True),
    "a session's new block": ((NEW.in_session().queued().whose_run(Situation.workload_gone), ADD), False),
    "a deletion moves the later blocks up": ((EXTRA, DELETE), True),
    "unless the run is ending": ((EXTRA.whose_run(Situation.evicted), DELETE), False),
}


def guarantee_of(executor):
    return Guarantee.of(executor.run.workload and Workload.model_validate(executor.run.workload))


@rows(ADDED_AND_DELETED)
def test_the_creation_or_deletion_of_a_block(situation, want):
    executor, change = situation
    assert is_news_to_its_job(Block.parse(executor.block.workload), change, guarantee_of(executor)) == want


GUARANTEE_UPDATES = {
    "a claim": (IN_SLOT, False),
    "a slot that has freed": (IN_SLOT.with_record(extras_due="true"), True),
    "a new priority": (IN_SLOT.whose_run(lambda run: run.with_workload(spec={"priority": 5})), True),
    "an eviction": (IN_SLOT.whose_run(Situation.evicted), True),
    "its end": (IN_SLOT.whose_run(lambda run: run.workload_finished("Failed")), True),
    "but not the last write after that": (
        IN_SLOT.whose_run(lambda run: run.workload_finished("Failed").retired()),
        False,
    ),
}


@rows(GUARANTEE_UPDATES)
def test_an_update_of_a_guarantee(situation, want):
    assert concerns_its_group(guarantee_of(situation)) == want


def stopped_but_for(executor):
    return executor.run.evicted().stopped().having(PODS, NAME, **executor.terminating().pod).marked()


def with_events(situation):
    for ref, pod in situation.objects.items():
        if ref.resource == PODS:
            labels = pod["metadata"]["labels"] | {names.MANAGED_LABEL: "true"}
            situation = situation.having(PODS, ref.name, **pod | {"metadata": {"labels": labels}})
    return situation


RELEASES = {
    "an evicted job's quota waits for a slot's holder": (
        stopped_but_for(IN_SLOT),
        rests(State.STOPPING),
    ),
    "also one that is still gated": (stopped_but_for(NEW.claimed()), rests(State.STOPPING)),
    "or has moved in": (stopped_but_for(EXTRA.claimed()), rests(State.STOPPING)),
    "and for one that never had the gate": (
        stopped_but_for(NEW.ungated_for(None)),
        rests(State.STOPPING),
    ),
    "or poses as another job's": (
        stopped_but_for(EXTRA.with_pod(metadata={"labels": {names.GUARANTEE_LABEL: "another"}})),
        rests(State.STOPPING),
    ),
    "one that outlives its driver is deleted": (
        IN_SLOT.run.evicted().stopped().having(PODS, NAME, **IN_SLOT.pod),
        writes(Action.DELETE_POD),
    ),
    "but not while the driver lives": (
        IN_SLOT.run.evicted().stopped().with_pods(workers=0).having(PODS, NAME, **IN_SLOT.pod).marked(),
        looks_again(State.STOPPING),
    ),
    "it does not wait for an extra": (stopped_but_for(EXTRA), writes(Action.RELEASE)),
    "nor for one that waits": (stopped_but_for(WAITING), writes(Action.RELEASE)),
    "pods that have events need no retry": (
        with_events(RUNNING.evicted().stopping().marked()),
        rests(State.STOPPING),
    ),
    "nor do a deleted job's": (with_events(RUNNING.deleted().workload_deleted()), rests()),
}


@rows(RELEASES)
def test_the_release_of_a_jobs_quota(situation, want):
    assert decided(situation) == want
