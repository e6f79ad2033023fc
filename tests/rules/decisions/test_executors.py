"""The life of an elastic executor."""

from dataclasses import replace

from tests.rules.decisions.decision import decided, leaves_it_to_its_group, rests, rows, writes
from tests.rules.decisions.executor import (
    BEYOND,
    EXTRA,
    GATE,
    IN_SLOT,
    NAME,
    NEW,
    REF,
    STARTING,
    TOPOLOGY_GATE,
    WAITING,
    an_executor,
    claim_of,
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
EVICTED = EXTRA.whose_block(lambda block: block.evicted("PodsReadyTimeout"))
USED = NEW.with_slots()
CREATES = writes(Action.CREATE_WORKLOAD)
DELETES_POD, DELETES_WORKLOAD = writes(Action.DELETE_POD), writes(Action.DELETE_WORKLOAD)
WARNS = writes(Action.WARN)


def records(action, slots, *, uids=("pod",)):
    """The guarantee's record has these slots, and the pods of these UIDs made its last claim."""
    due = EXTRAS_DUE if action is Action.FREE_SLOT else {}
    return writes(
        action, metadata={"annotations": {names.SLOTS_ANNOTATION: f"{claim_of(*uids)} {slots}", **due}}
    )


def ungates(gates=(), **spec):
    return writes(Action.UNGATE, spec={"schedulingGates": list(gates), **spec})


def with_priority(value):
    return lambda run: run.with_workload(spec={"priority": value})


SLOTS = {
    "a new executor claims a free slot": (NEW, records(Action.CLAIM_SLOT, "job-exec-[7]")),
    "beside the others": (NEW.with_slots("job-exec-6"), records(Action.CLAIM_SLOT, "job-exec-[6-7]")),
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
    "a slot under its name may be an earlier pod's, so it claims again": (
        NEW.with_slots("job-exec-1", NAME),
        records(Action.CLAIM_SLOT, "job-exec-[1,7]"),
    ),
    "a smaller one fits": (NEW.requesting(cpu="500m"), writes(Action.CLAIM_SLOT)),
    "so does one with a resource that Kueue ignores": (
        NEW.requesting(cpu="1", **{"ephemeral-storage": "1Gi"}),
        writes(Action.CLAIM_SLOT),
    ),
    "one that waits as an extra takes a slot that frees": (
        WAITING.with_slots(),
        writes(Action.CLAIM_SLOT),
    ),
    "and the block that it waited for is then deleted": (
        WAITING.claimed().ungated_for(NEW.run.workload).with_its_group(),
        DELETES_WORKLOAD,
    ),
    "executors that wait together claim with one write, as far as there are slots": (
        NEW.with_others(5, 6),
        records(Action.CLAIM_SLOT, "job-exec-[5-6]", uids="56"),
    ),
    "and are then ungated together": (
        NEW.with_others(5, 6).with_slots("job-exec-5", "job-exec-6", last_claim=claim_of("5", "6")),
        writes(Action.UNGATE, changed=["job-exec-5", "job-exec-6"]),
    ),
    "one that was deleted before its patch frees its claim": (
        NEW.claimed().gone().with_its_group(skipped=(NAME,)),
        records(Action.FREE_SLOT, "job-exec-[1]"),
    ),
    "a pod that Usher may not patch claims none": (
        NEW.with_pod(metadata={"labels": {names.MANAGED_LABEL: None}}),
        rests(),
    ),
    "nor does one that says it is ungated": (
        NEW.with_pod(metadata={"labels": {names.UNGATED_FOR_LABEL: "any"}}).arriving(),
        rests(),
    ),
    "one in a slot needs nothing": (IN_SLOT, rests()),
    "a terminating one keeps its slot": (IN_SLOT.terminating(), rests()),
    "until it is gone": (IN_SLOT.gone(), records(Action.FREE_SLOT, "job-exec-[1]")),
    "or has ended": (IN_SLOT.in_phase("Succeeded"), writes(Action.FREE_SLOT)),
    "or is stuck": (IN_SLOT.terminating(HOUR), writes(Action.FREE_SLOT)),
    "a new pod of that name keeps it": (replace(IN_SLOT.gone(), newer_pod=NEW.pod), rests()),
    "the slots of a run that is ending are left as they are": (
        IN_SLOT.gone().whose_run(Situation.evicted),
        rests(),
    ),
}

CLAIMED = WAITING.admitted().claimed_in_block()
FENCES = writes(Action.FENCE_POD)


def fenced(executor):
    version = executor.block.workload["metadata"]["resourceVersion"]
    return executor.with_pod(metadata={"labels": {names.FENCE_LABEL: version}})


def finished(block):
    return block.workload_finished("OwnerNotFound")


EXTRAS = {
    "with no slot free it gets a block, below its job": (
        BEYOND,
        writes(Action.CREATE_WORKLOAD, spec={"queueName": "team", "priority": 9, "podSets": {"executor": 1}}),
    ),
    "it waits for Kueue": (WAITING, rests()),
    "and for admission checks": (WAITING.whose_block(Situation.reserved), rests()),
    "it then claims a slot in the block": (WAITING.admitted(), writes(Action.CLAIM_SLOT, changed=[1])),
    "and is ungated on the block's flavor": (
        WAITING.admitted(flavor="spot").claimed_in_block(),
        ungates(nodeSelector={"pool": "spot"}, tolerations=[SPOT]),
    ),
    "and on the node that Kueue chose": (
        BEYOND.with_pod(spec={"schedulingGates": [GATE, TOPOLOGY_GATE]})
        .queued()
        .admitted()
        .whose_block(lambda block: with_topology(block, individual={"prefix": "node-", "roots": ["2"]}))
        .claimed_in_block(),
        ungates(nodeSelector={"kubernetes.io/hostname": "node-2"}),
    ),
    "but not if the block is deactivated": (WAITING.admitted().whose_block(Situation.deactivated), rests()),
    "nor if the pod has grown since": (WAITING.admitted().requesting(cpu="2"), DELETES_WORKLOAD),
    "even after its claim": (CLAIMED.requesting(cpu="2"), FENCES),
    "one that grows while it waits is queued anew": (WAITING.requesting(cpu="2"), DELETES_WORKLOAD),
    "so is one whose block Kueue has finished": (WAITING.whose_block(finished), DELETES_WORKLOAD),
    "the block is not ready before its pod": (STARTING, rests()),
    "and then says so": (STARTING.in_phase("Running"), writes(Action.PODS_READY)),
    "once": (EXTRA, rests()),
    "a waiting one follows its job's priority": (
        WAITING.whose_run(with_priority(-5)),
        writes(Action.UPDATE_PRIORITY, spec={"priority": -6}),
    ),
    "a running one too, as far down as there is room": (
        EXTRA.whose_run(with_priority(-(2**31))).with_record(extras_priority=str(-(2**31))).with_its_group(),
        writes(Action.UPDATE_PRIORITY, spec={"priority": -(2**31)}),
    ),
    "an administrator's edit of its priority stays": (
        EXTRA.whose_block(with_priority(99)).with_its_group(),
        rests(),
    ),
    "an evicted one is left to its group": (EVICTED, leaves_it_to_its_group()),
    "which deletes it": (EVICTED.with_its_group(), DELETES_POD),
    "one that its group missed, having lost its label, is deleted by itself": (
        EVICTED.with_pod(metadata={"labels": {names.GUARANTEE_LABEL: None}}).whose_block(
            lambda block: block.workload_annotated({names.RELEASING_ANNOTATION: "true"})
        ),
        DELETES_POD,
    ),
    "it keeps its quota while it terminates": (EXTRA.evicted().terminating(), rests()),
    "for at most 5 minutes": (
        EXTRA.evicted().terminating(-HOUR).with_pod(metadata={"deletionGracePeriodSeconds": HOUR}),
        DELETES_POD,
    ),
    "until it is gone": (EXTRA.evicted().gone(), DELETES_WORKLOAD),
    "one that has ended gives its quota back": (EXTRA.in_phase("Succeeded"), DELETES_WORKLOAD),
    "a new pod of the same name claims that slot again": (EXTRA.created_again(), writes(Action.CLAIM_SLOT)),
    "one whose block was deleted has no quota": (EXTRA.without_block(), DELETES_POD),
    "nor has one that someone else ungated, so its slot goes": (CLAIMED.ungated_for(None), DELETES_WORKLOAD),
    "one that never had the gate would only be made again": (NEW.ungated_for(None), rests()),
    "after an uninstall and an install it runs on": (
        EXTRA.without_block().whose_run(Situation.workload_gone),
        rests(),
    ),
    "a block that is evicted before any claim is queued again": (
        WAITING.admitted().evicted(),
        writes(Action.RELEASE),
    ),
    "one that is evicted between its claim and its patch is fenced": (CLAIMED.evicted(), FENCES),
    "and then loses the slot, and waits on": (
        fenced(CLAIMED.evicted()),
        writes(Action.FREE_SLOT, changed=[1]),
    ),
}

GUARANTEE = [NEW.group.guarantee_name]
MOVES_IN = writes(Action.CLAIM_SLOT, changed=GUARANTEE)

MOVES = {
    "a running extra moves into a slot that frees": (EXTRA.with_slots(), MOVES_IN),
    "before a waiting executor gets it": (
        BEYOND.with_others(8).queued().admitted().ungated().with_slots("job-exec-1").with_its_group(),
        records(Action.CLAIM_SLOT, "job-exec-[1,7]"),
    ),
    "and then gives up its slot in the block": (EXTRA.claimed(), writes(Action.FREE_SLOT, changed=[1])),
    "which is deleted if that was its last": (EXTRA.claimed().with_block_slots(), DELETES_WORKLOAD),
    "and runs on": (EXTRA.claimed().without_block(), rests()),
    "that saves an evicted one": (EXTRA.evicted().with_slots(), MOVES_IN),
    "also when its group decides": (EXTRA.evicted().with_slots().with_its_group(), MOVES_IN),
    "one on another flavor stays": (WAITING.admitted(flavor="spot").ungated().with_slots(), rests()),
    "so does one with topology": (EXTRA.with_slots().whose_block(with_topology), rests()),
    "or beside slots with topology": (EXTRA.with_slots().whose_run(with_topology), rests()),
    "or a larger one": (USED.requesting(cpu="2").queued().admitted().ungated(), rests()),
    "or one whose job is evicted": (EXTRA.with_slots().whose_run(Situation.evicted), rests()),
    "a claim that lost the race to another flavor is withdrawn": (
        WAITING.admitted(flavor="spot").ungated().claimed(),
        records(Action.FREE_SLOT, "job-exec-[1]"),
    ),
}

LATE = EXTRA.with_pod(metadata={"annotations": {names.WORKLOAD_UID_ANNOTATION: "earlier pod"}})
LARGER = NEW.requesting(cpu="2")
TIED = ON_SPOT.with_pod(spec={"nodeSelector": {"pool": "own"}})

NAMES_USED_AGAIN = {
    "a larger pod gives up the slot of an earlier one, after a fence": (LARGER.with_slots(NAME), FENCES),
    "so does one that is tied to other nodes": (TIED.with_slots(NAME), FENCES),
    "and its own claim, since the fence stops a replica that is ungating it": (TIED.claimed(), FENCES),
    "a gated pod that its group does not list keeps no slot": (
        replace(EXTRA.gone(), newer_pod=merged(NEW.pod, {"metadata": {"labels": None}})),
        DELETES_WORKLOAD,
    ),
    "a later block of the same name has no slot for an earlier block's pod": (LATE, DELETES_WORKLOAD),
    "which is deleted": (LATE.with_block_slots("job-exec-8"), DELETES_POD),
    "unless it has moved into the guarantee": (LATE.with_block_slots("job-exec-8").claimed(), rests()),
    "the slot of another pod is not this one's to free": (
        EXTRA.gone().with_block_slots("job-exec-8"),
        rests(),
    ),
}

DELETED = WAITING.whose_block(Situation.workload_deleted)

LOST_QUOTA = {
    "a waiting one whose block is being deleted gets another": (
        DELETED,
        writes(Action.CREATE_WORKLOAD, changed=[2]),
    ),
    "and that block is not deleted twice": (DELETED.gone().with_its_group(), rests()),
    "a running one goes": (EXTRA.whose_block(Situation.workload_deleted).with_its_group(), DELETES_POD),
    "as does one whose block was finished": (EXTRA.whose_block(finished).with_its_group(), DELETES_POD),
    "or whose checks have not passed, though a slot is free": (
        WAITING.whose_block(Situation.reserved).ungated().with_slots().with_its_group(),
        DELETES_POD,
    ),
    "the slots of a run that is over say nothing of who had moved": (
        EXTRA.without_block().whose_run(lambda run: run.evicted().released()),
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
    "also if Kueue has admitted its block": (
        WAITING.admitted().whose_run(Situation.evicted),
        DELETES_WORKLOAD,
    ),
    "a gated one with a slot in it is deleted first": (CLAIMED.whose_run(Situation.evicted), DELETES_POD),
    "as is one with a slot in the guarantee": (NEW.claimed().whose_run(Situation.evicted), DELETES_POD),
    "and any, once the run is over": (
        NEW.whose_run(lambda run: run.workload_finished("Failed")),
        DELETES_POD,
    ),
    "a running one is left to its driver": (EXTRA.whose_run(Situation.evicted), rests()),
    "and keeps its block": (EXTRA.whose_run(Situation.evicted).with_its_group(), rests()),
    "which is not promoted when the job's Workload goes": (
        EXTRA.whose_run(Situation.workload_gone).with_its_group(),
        rests(),
    ),
}


def surviving(executor, phase="Running"):
    executor = executor.with_driver(phase).whose_run(Situation.workload_gone)
    driver = executor.run.objects[Ref(PODS, "team", "pod-0")]
    return executor.having(
        PODS, "pod-0", **merged(driver, {"metadata": {"labels": {names.LOCAL_QUEUE_LABEL: "old"}}})
    )


SURVIVORS = {
    "a new executor is queued where its driver was": (
        surviving(NEW),
        writes(Action.CREATE_WORKLOAD, spec={"queueName": "old", "priority": 0, "podSets": {"executor": 1}}),
    ),
    "but not once its driver has ended": (surviving(NEW, "Failed"), rests()),
    "one that was queued so is deleted when it is evicted": (
        surviving(EXTRA.evicted()).with_its_group(),
        DELETES_POD,
    ),
    "one from before the uninstall runs on": (surviving(IN_SLOT), rests()),
}

OBSTACLES = {
    "its block is refused": (BEYOND.refusing_its_block(), WARNS),
    "its ungating is refused": (NEW.claimed().refusing(REF), WARNS),
    "its flavor is gone": (ON_SPOT.whose_run(lambda run: run.lacking(RESOURCE_FLAVORS)), WARNS),
    "its size cannot be read": (BEYOND.requesting(cpu="lots"), WARNS),
    "another's Workload has its block's name": (
        WAITING.whose_block(lambda block: block.with_workload(metadata={"labels": None})),
        WARNS,
    ),
}


@rows(SLOTS)
def test_slots(situation, want):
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
    situation = NEW.claimed().refusing(REF)
    snapshot, warning = decide_with(situation.snapshot, situation.read, lambda: NOW)
    assert isinstance(decide(snapshot.after_announcing(warning.change.name), NOW), Done)
