"""The life of an elastic executor."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, rests, rows, writes
from tests.rules.decisions.executor import (
    EXTRA,
    GATE,
    IN_SLOT,
    NAME,
    NEW,
    STARTING,
    TOPOLOGY_GATE,
    WAITING,
    an_executor,
    with_topology,
)
from tests.rules.decisions.situation import HOUR, NOW, SPOT, Situation, merged
from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, Ref
from usher_core.rules.decide import decide, decide_with
from usher_core.rules.records.guarantee import EXTRAS_DUE
from usher_core.rules.steps import Done

ON_SPOT = an_executor(flavor="spot")
EVICTED = EXTRA.whose_extra(lambda extra: extra.evicted("PodsReadyTimeout"))
USED = NEW.with_slots()
CREATES = writes(Action.CREATE_WORKLOAD)
DELETES_POD, DELETES_WORKLOAD = writes(Action.DELETE_POD), writes(Action.DELETE_WORKLOAD)
WARNS = writes(Action.WARN)


def records(action, slots):
    due = EXTRAS_DUE if action is Action.FREE_SLOT else {}
    return writes(action, metadata={"annotations": {names.SLOTS_ANNOTATION: slots, **due}})


def ungates(gates=(), **spec):
    return writes(Action.UNGATE, spec={"schedulingGates": list(gates), **spec})


def with_priority(value):
    return lambda run: run.with_workload(spec={"priority": value})


PLACES = {
    "a new executor claims a free place": (NEW, records(Action.CLAIM_SLOT, "pod job-exec-[7]")),
    "beside the others": (NEW.with_slots("job-exec-6"), records(Action.CLAIM_SLOT, "pod job-exec-[6-7]")),
    "and is then ungated": (NEW.claimed(), ungates()),
    "onto the guarantee's flavor": (
        ON_SPOT.claimed(),
        ungates(nodeSelector={"pool": "spot"}, tolerations=[SPOT]),
    ),
    "adding no toleration twice": (
        ON_SPOT.claimed().with_pod(spec={"tolerations": [SPOT]}),
        ungates(nodeSelector={"pool": "spot"}),
    ),
    "keeping any other gate": (
        NEW.claimed().with_pod(spec={"schedulingGates": [{"name": "other"}, GATE]}),
        ungates([{"name": "other"}]),
    ),
    "with topology, Kueue's gate too": (
        NEW.claimed().whose_run(with_topology).with_pod(spec={"schedulingGates": [GATE, TOPOLOGY_GATE]}),
        ungates([TOPOLOGY_GATE]),
    ),
    "a place under its name may be an earlier pod's, so it claims again": (
        NEW.with_slots("job-exec-1", NAME),
        records(Action.CLAIM_SLOT, "pod job-exec-[1,7]"),
    ),
    "a smaller one fits": (NEW.requesting(cpu="500m"), writes(Action.CLAIM_SLOT)),
    "so does one with a resource that Kueue ignores": (
        NEW.requesting(cpu="1", **{"ephemeral-storage": "1Gi"}),
        writes(Action.CLAIM_SLOT),
    ),
    "one that waits as an extra takes a place that frees": (
        WAITING.with_slots(),
        writes(Action.CLAIM_SLOT),
    ),
    "and then gives up its Workload": (WAITING.claimed().ungated_for(NEW.run.workload), DELETES_WORKLOAD),
    "one in a place needs nothing": (IN_SLOT, rests()),
    "a terminating one keeps its place": (IN_SLOT.terminating(), rests()),
    "until it is gone": (IN_SLOT.gone(), records(Action.FREE_SLOT, "pod job-exec-[1]")),
    "or has ended": (IN_SLOT.in_phase("Succeeded"), writes(Action.FREE_SLOT)),
    "or is stuck": (IN_SLOT.terminating(HOUR), writes(Action.FREE_SLOT)),
    "a new pod of that name keeps it": (replace(IN_SLOT.gone(), newer_pod=NEW.pod), rests()),
    "the places of a run that is ending are left as they are": (
        IN_SLOT.gone().whose_run(Situation.evicted),
        rests(),
    ),
}

EXTRAS = {
    "with no place free it gets a Workload, just below its job": (
        NEW.with_no_slot_free(),
        writes(Action.CREATE_WORKLOAD, spec={"queueName": "team", "priority": 9, "podSets": {"executor": 1}}),
    ),
    "it waits for Kueue": (WAITING, rests()),
    "and for admission checks": (WAITING.whose_extra(Situation.reserved), rests()),
    "it is ungated on its own flavor": (
        WAITING.admitted(flavor="spot"),
        ungates(nodeSelector={"pool": "spot"}, tolerations=[SPOT]),
    ),
    "and on the node that Kueue chose": (
        WAITING.admitted()
        .whose_extra(lambda extra: with_topology(extra, individual={"prefix": "node-", "roots": ["2"]}))
        .with_pod(spec={"schedulingGates": [GATE, TOPOLOGY_GATE]}),
        ungates(nodeSelector={"kubernetes.io/hostname": "node-2"}),
    ),
    "but not if it is deactivated": (WAITING.admitted().whose_extra(Situation.deactivated), rests()),
    "nor if it has grown since": (WAITING.admitted().promoted().requesting(cpu="2"), DELETES_POD),
    "one that grows while it waits is queued anew": (
        WAITING.promoted().requesting(cpu="2"),
        DELETES_WORKLOAD,
    ),
    "so is one whose Workload Kueue has finished": (
        WAITING.whose_extra(lambda extra: extra.workload_finished("OwnerNotFound")),
        DELETES_WORKLOAD,
    ),
    "it is not ready before its pod": (STARTING, rests()),
    "and then says so": (STARTING.in_phase("Running"), writes(Action.PODS_READY)),
    "once": (EXTRA, rests()),
    "a waiting one follows its job's priority": (
        WAITING.whose_run(with_priority(-5)),
        writes(Action.UPDATE_PRIORITY, spec={"priority": -6}),
    ),
    "a running one too, as far down as there is room": (
        EXTRA.whose_run(with_priority(-(2**31))).with_record(extras_priority=str(-(2**31))),
        writes(Action.UPDATE_PRIORITY, spec={"priority": -(2**31)}),
    ),
    "an administrator's edit of its priority stays": (EXTRA.whose_extra(with_priority(99)), rests()),
    "an evicted one is deleted": (EVICTED, DELETES_POD),
    "even if it has lost its label": (
        EVICTED.with_pod(metadata={"labels": {names.GUARANTEE_LABEL: None}}),
        DELETES_POD,
    ),
    "and keeps its quota while it terminates": (EXTRA.evicted().terminating(), rests()),
    "for at most 5 minutes": (
        EXTRA.evicted().terminating(-HOUR).with_pod(metadata={"deletionGracePeriodSeconds": HOUR}),
        DELETES_POD,
    ),
    "until it is gone": (EXTRA.evicted().gone(), DELETES_WORKLOAD),
    "one that has ended gives its quota back": (EXTRA.in_phase("Succeeded"), DELETES_WORKLOAD),
    "so does an earlier pod of the same name": (EXTRA.created_again(), DELETES_WORKLOAD),
    "one whose Workload was deleted has no quota": (EXTRA.without_extra(), DELETES_POD),
    "nor has one that someone else ungated": (WAITING.ungated_for(None), DELETES_POD),
    "one that never had the gate would only be made again": (NEW.ungated_for(None), rests()),
    "after an uninstall and an install it runs on": (
        EXTRA.without_extra().whose_run(Situation.workload_gone),
        rests(),
    ),
    "one that is evicted before it is ungated is fenced": (
        WAITING.admitted().evicted(),
        writes(Action.FENCE_POD, metadata={"labels": {names.FENCE_LABEL: "204"}}),
    ),
    "and then queued again": (
        WAITING.admitted().evicted().with_pod(metadata={"labels": {names.FENCE_LABEL: "204"}}),
        writes(Action.RELEASE),
    ),
}

MOVES = {
    "a running extra moves into a place that frees": (EXTRA.with_slots(), writes(Action.CLAIM_SLOT)),
    "and then gives up its Workload": (EXTRA.claimed(), DELETES_WORKLOAD),
    "and runs on": (EXTRA.claimed().without_extra(), rests()),
    "that saves an evicted one": (EXTRA.evicted().with_slots(), writes(Action.CLAIM_SLOT)),
    "one on another flavor stays": (WAITING.admitted(flavor="spot").ungated().with_slots(), rests()),
    "so does one with topology": (EXTRA.with_slots().whose_extra(with_topology), rests()),
    "or beside places with topology": (EXTRA.with_slots().whose_run(with_topology), rests()),
    "or a larger one": (USED.promoted().requesting(cpu="2").queued().admitted().ungated(), rests()),
    "or one whose job is evicted": (EXTRA.with_slots().whose_run(Situation.evicted), rests()),
    "a claim that lost the race to another flavor is withdrawn": (
        WAITING.admitted(flavor="spot").ungated().claimed(),
        records(Action.FREE_SLOT, "pod job-exec-[1]"),
    ),
}

LATE = EXTRA.claimed().with_pod(metadata={"annotations": {names.WORKLOAD_UID_ANNOTATION: "earlier"}})
LARGER = NEW.requesting(cpu="2")
TIED = ON_SPOT.with_pod(spec={"nodeSelector": {"pool": "own"}})
FENCES = writes(Action.FENCE_POD)

NAMES_USED_AGAIN = {
    "a larger pod gives up the place of an earlier one, after a fence": (LARGER.with_slots(NAME), FENCES),
    "so does one that is tied to other nodes": (TIED.with_slots(NAME), FENCES),
    "but not its own claim, on which a replica may be ungating it": (TIED.claimed(), CREATES),
    "a later Workload is deleted if its pod has a place": (LATE, DELETES_WORKLOAD),
    "and otherwise outlasts that pod, whose annotation may be forged": (LATE.with_slots(), DELETES_POD),
    "a later Workload that another finalizer keeps is as good as gone": (
        LATE.whose_extra(Situation.workload_deleted),
        rests(),
    ),
    "the Workload of another pod is not this one's to delete": (
        EXTRA.gone().whose_extra(
            lambda extra: extra.workload_annotated({names.POD_ANNOTATION: "job-exec-8"})
        ),
        rests(),
    ),
}

DELETED = WAITING.whose_extra(Situation.workload_deleted)

LOST_QUOTA = {
    "a waiting one whose Workload is being deleted goes": (DELETED, DELETES_POD),
    "and that Workload is not deleted twice": (DELETED.gone(), rests()),
    "a running one goes too": (EXTRA.whose_extra(Situation.workload_deleted), DELETES_POD),
    "as does one whose Workload was finished": (
        EXTRA.whose_extra(lambda extra: extra.workload_finished("OwnerNotFound")),
        DELETES_POD,
    ),
    "or whose checks have not passed, though a place is free": (
        WAITING.whose_extra(Situation.reserved).ungated().with_slots(),
        DELETES_POD,
    ),
    "the places of a run that is over say nothing of who had moved": (
        EXTRA.without_extra().whose_run(lambda run: run.evicted().released()),
        rests(),
    ),
    "another's Workload does not say that the run is over": (
        NEW.whose_run(
            lambda run: run.workload_finished("Failed").with_workload(
                metadata={"labels": {names.MANAGED_LABEL: None}}
            )
        ),
        rests(),
    ),
}

ENDINGS = {
    **{
        f"no executor starts once its job {how}": (NEW.whose_run(change), rests())
        for how, change in {
            "is evicted": Situation.evicted,
            "is deactivated": Situation.deactivated,
            "is deleted": Situation.workload_deleted,
            "has no Workload": Situation.workload_gone,
            "is to be stopped": lambda run: run.start_barred("Requeued"),
            "has given back some quota": lambda run: run.with_workload(
                status={"reclaimablePods": [{"name": "executor", "count": 1}]}
            ),
            "is admitted again, and not yet started": lambda run: run.evicted().released().admitted(0),
        }.items()
    },
    "a waiting one leaves the queue": (WAITING.whose_run(Situation.evicted), DELETES_WORKLOAD),
    "a gated one with quota is deleted first": (WAITING.admitted().whose_run(Situation.evicted), DELETES_POD),
    "as is one with a place": (NEW.claimed().whose_run(Situation.evicted), DELETES_POD),
    "and any, once the run is over": (
        NEW.whose_run(lambda run: run.workload_finished("Failed")),
        DELETES_POD,
    ),
    "a running one is left to its driver": (EXTRA.whose_run(Situation.evicted), rests()),
}


def surviving(executor, phase="Running"):
    executor = executor.with_driver(phase).whose_run(Situation.workload_gone)
    driver = executor.run.objects[Ref(PODS, "team", "pod-0")]
    return executor.having(
        PODS, "pod-0", **merged(driver, {"metadata": {"labels": {names.LOCAL_QUEUE_LABEL: "old"}}})
    )


ALONE = EXTRA.whose_extra(
    lambda extra: extra.with_workload(metadata={"labels": {names.GUARANTEE_LABEL: names.NO_GUARANTEE}})
)

SURVIVORS = {
    "a new executor is queued by itself, where its driver was": (
        surviving(NEW),
        writes(Action.CREATE_WORKLOAD, spec={"queueName": "old", "priority": 0, "podSets": {"executor": 1}}),
    ),
    "but not once its driver has ended": (surviving(NEW, "Failed"), rests()),
    "one that was queued so is deleted when it is evicted": (surviving(ALONE.evicted()), DELETES_POD),
    "one from before the uninstall runs on": (surviving(IN_SLOT), rests()),
}

OBSTACLES = {
    "its Workload is refused": (NEW.with_no_slot_free().refusing(Action.CREATE_WORKLOAD), WARNS),
    "its ungating is refused": (NEW.claimed().refusing(Action.UNGATE), WARNS),
    "its flavor is gone": (ON_SPOT.whose_run(lambda run: run.lacking(RESOURCE_FLAVORS)), WARNS),
    "its size cannot be read": (NEW.promoted().requesting(cpu="lots"), WARNS),
    "another's Workload has the name": (
        WAITING.whose_extra(lambda e: e.with_workload(metadata={"labels": {names.MANAGED_LABEL: None}})),
        WARNS,
    ),
}


@rows(PLACES)
def test_places(situation, want):
    assert decided(situation) == want


@rows(EXTRAS)
def test_extras(situation, want):
    assert decided(situation) == want


@rows(MOVES)
def test_moves(situation, want):
    assert decided(situation) == want


@rows(NAMES_USED_AGAIN)
def test_names_that_are_used_again(situation, want):
    assert decided(situation) == want


@rows(LOST_QUOTA)
def test_lost_quota(situation, want):
    assert decided(situation) == want


@rows(ENDINGS)
def test_the_end_of_the_run(situation, want):
    assert decided(situation) == want


@rows(SURVIVORS)
def test_a_run_that_outlived_an_uninstall(situation, want):
    assert decided(situation) == want


@rows(OBSTACLES)
def test_it_stays_gated_with_a_warning_if(situation, want):
    assert decided(situation) == want


def test_it_is_warned_once():
    situation = NEW.claimed().refusing(Action.UNGATE)
    snapshot, warning = decide_with(situation.snapshot, situation.read, lambda: NOW)
    assert isinstance(decide(snapshot.after_announcing(warning.change.name), NOW), Done)
