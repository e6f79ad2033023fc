"""Which events are worth a request, and which of a job's pods its own quota waits for."""

from tests.rules.decisions.decision import decided, looks_again, rests, rows, writes
from tests.rules.decisions.executor import EXTRA, IN_SLOT, NAME, NEW, STARTING, WAITING, an_executor
from tests.rules.decisions.situation import NOW, RUNNING, Situation
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import Guarantee
from usher_functions.events import Change
from usher_functions.routing import EffectOnJob, PodEvent, extra_concerns_its_pod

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
    "a ready one in a place": ((IN_SLOT, UPDATE), (False, NEVER)),
    "which may make the job ready": ((IN_SLOT.whose_run(not_ready), UPDATE), (False, ALWAYS)),
    "one that begins to terminate": ((EXTRA.terminating(), UPDATE), (False, NEVER)),
    "the end of an extra": ((EXTRA, DELETE), (True, NEVER)),
    "which may have stood in for a place": (
        (EXTRA.with_slots().in_phase("Failed"), UPDATE),
        (True, IF_TOO_FEW),
    ),
    "or have been the last": ((an_executor(guarantee=0), DELETE), (True, IF_TOO_FEW)),
    "a holder whose place is taken already": ((IN_SLOT.with_no_slot_free(), DELETE), (True, IF_TOO_FEW)),
    "an extra of an evicted job": ((EXTRA.whose_run(Situation.evicted), DELETE), (True, NEVER)),
    "a place's holder of an evicted job": ((IN_SLOT.whose_run(Situation.evicted), DELETE), (True, ALWAYS)),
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


EXTRAS_EVENTS = {
    "its creation": ((WAITING, ADD), True),
    "Kueue's word on why it waits": ((WAITING, UPDATE), False),
    "its admission": ((WAITING.admitted(), UPDATE), True),
    "its readiness": ((EXTRA, UPDATE), False),
    "its eviction": ((EXTRA.evicted(), UPDATE), True),
    "its release": ((WAITING.admitted().evicted().whose_extra(Situation.released), UPDATE), False),
    "its end": ((EXTRA.whose_extra(lambda extra: extra.workload_finished("OwnerNotFound")), UPDATE), True),
    "its deletion": ((EXTRA, DELETE), True),
}


@rows(EXTRAS_EVENTS)
def test_an_extras_event(situation, want):
    executor, change = situation
    assert extra_concerns_its_pod(Workload.model_validate(executor.extra.workload), change) == want


def stopped_but_for(executor):
    return executor.run.evicted().stopped().having(PODS, NAME, **executor.terminating().pod).marked()


def with_events(situation):
    for ref, pod in situation.objects.items():
        if ref.resource == PODS:
            labels = pod["metadata"]["labels"] | {names.MANAGED_LABEL: "true"}
            situation = situation.having(PODS, ref.name, **pod | {"metadata": {"labels": labels}})
    return situation


RELEASES = {
    "an evicted job's quota waits for a place's holder": (
        stopped_but_for(IN_SLOT),
        looks_again(State.STOPPING),
    ),
    "also one that is still gated": (stopped_but_for(NEW.claimed()), looks_again(State.STOPPING)),
    "or has moved in": (stopped_but_for(EXTRA.claimed()), looks_again(State.STOPPING)),
    "and for one that never had the gate": (
        stopped_but_for(NEW.ungated_for(None)),
        looks_again(State.STOPPING),
    ),
    "or poses as another job's": (
        stopped_but_for(EXTRA.with_pod(metadata={"labels": {names.GUARANTEE_LABEL: "another"}})),
        looks_again(State.STOPPING),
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
