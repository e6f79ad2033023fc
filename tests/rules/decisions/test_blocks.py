"""A block's slots: how they are claimed, given back, and kept until the pods of an evicted block are gone."""

from dataclasses import replace

from tests.rules.decisions.decision import (
    decided,
    leaves_it_to_its_group,
    looks_again,
    rests,
    rows,
    step_of,
    writes,
)
from tests.rules.decisions.executor import BEYOND, NAME, NEW, WAITING, claim_of, ready, with_topology
from tests.rules.decisions.situation import HOUR, NOW, Situation, ago
from usher_core.model import names
from usher_core.model.manifest import timestamp
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.rules.executors.claims import MAX_BATCH
from usher_core.rules.records.block import OPEN_AFTER_CLAIM, Block
from usher_core.rules.records.slots import Slots

FIVE, SIX = "job-exec-5", "job-exec-6"
LONG_AGO = OPEN_AFTER_CLAIM.total_seconds() + 1
DELETES_BLOCK = writes(Action.DELETE_WORKLOAD)


def claims(slots, uids):
    record = {
        names.SLOTS_ANNOTATION: f"{claim_of(*uids)} job-exec-[{slots}]",
        names.CLAIMED_AT_ANNOTATION: timestamp(NOW),
    }
    return writes(Action.CLAIM_SLOT, metadata={"annotations": record}, changed=[1])


def reclaims(count):
    return writes(Action.RECLAIM, status={"reclaimablePods": [{"name": "executor", "count": count}]})


def reclaimed(count):
    return lambda block: block.with_workload(status=reclaims(count).status)


THREE_WAIT = BEYOND.with_others(5, 6).queued(4)
ADMITTED = BEYOND.queued(4).admitted()

CLAIMS = {
    "all that wait claim with one write": (THREE_WAIT.admitted(), claims("5-7", ["5", "6", "pod"])),
    "and are ungated together": (
        THREE_WAIT.admitted().with_block_slots(
            FIVE, SIX, NAME, last_claim=claim_of("5", "6", "pod"), seconds_ago=0
        ),
        writes(Action.UNGATE, changed=[FIVE, SIX, NAME]),
    ),
    "no more claim than Kueue has granted": (THREE_WAIT.admitted(workers=2), claims("5-6", "56")),
    "nor more than the block's usual size": (THREE_WAIT.keeping(2).admitted(), claims("5-6", "56")),
    "unless an admission check has provided the slots": (
        THREE_WAIT.keeping(2).admitted(checks=[{"name": "capacity", "state": "Ready"}]),
        claims("5-7", ["5", "6", "pod"]),
    ),
    "with topology only one does": (THREE_WAIT.admitted().whose_block(with_topology), claims("5", "5")),
    "a later one takes an empty slot": (
        ADMITTED.with_block_slots(FIVE, seconds_ago=1),
        claims("5,7", ["pod"]),
    ),
    "but none that went back": (
        ADMITTED.with_block_slots(FIVE, seconds_ago=1).whose_block(reclaimed(3)),
        writes(Action.CREATE_WORKLOAD, changed=[2]),
    ),
    "the claim of a replica that died is made again, with those that came since": (
        THREE_WAIT.admitted().with_block_slots(FIVE, last_claim=claim_of("5"), seconds_ago=1),
        claims("5-7", ["5", "6", "pod"]),
    ),
    "or is used as it is, in a block that has closed": (
        BEYOND.with_others(5).queued().admitted().claimed_in_block(HOUR),
        writes(Action.UNGATE, changed=[NAME]),
    ),
    "one of another shape takes none, even if it is smaller": (
        BEYOND.with_others(5).queued(4).admitted().requesting(cpu="500m"),
        claims("5", "5"),
    ),
    "the guarantee's slots are taken first": (
        ADMITTED.with_slots(),
        writes(Action.CLAIM_SLOT, changed=[NEW.group.guarantee_name]),
    ),
}


@rows(CLAIMS)
def test_claims(situation, want):
    assert decided(situation) == want


def test_a_claim_is_for_at_most_one_batch():
    crowd = BEYOND.with_others(*range(10, 10 + MAX_BATCH)).queued(2 * MAX_BATCH).admitted()
    assert len(Slots.parse(decided(crowd).metadata["annotations"][names.SLOTS_ANNOTATION])) == MAX_BATCH


def test_an_ungated_extra_is_tied_to_this_block_and_to_no_later_one_of_its_name():
    claimed = ADMITTED.claimed_in_block()
    pod = Pod.model_validate(claimed.with_pod(**step_of(claimed).change.patch).pod)
    block = Block.parse(claimed.block.workload)
    later = Block.parse(claimed.block.with_workload(metadata={"uid": "later"}).workload)
    assert pod.labels[names.UNGATED_FOR_LABEL] == block.workload.name
    assert (block.has(pod), later.has(pod)) == (True, False)


ARRIVALS = {
    "a new executor takes a slot of the guarantee with no list": (
        NEW.arriving(),
        writes(Action.CLAIM_SLOT, reads=[f"pods/{NAME}"]),
    ),
    "or of an open block": (ADMITTED.arriving(), claims("7", ["pod"])),
    "with none at hand, its group decides": (BEYOND.arriving(), leaves_it_to_its_group()),
    "also if the waiting block might grow": (WAITING.arriving(), leaves_it_to_its_group()),
    "but not if Kueue has no room for that": (WAITING.told("WaitingForQuota").arriving(), rests()),
    "unless it has another shape": (
        WAITING.told("WaitingForQuota").requesting(cpu="2").arriving(),
        leaves_it_to_its_group(),
    ),
    "or its job is ending": (NEW.whose_run(Situation.evicted).arriving(), leaves_it_to_its_group()),
    "one that is gone costs one read": (NEW.gone().arriving(), rests(reads=[f"pods/{NAME}"])),
}


@rows(ARRIVALS)
def test_arrivals(situation, want):
    assert decided(situation) == want


def running(*holders, seconds_ago=HOUR):
    """The executor runs in a block of 4 slots, beside these others."""
    block = ADMITTED.with_block_slots(*holders, NAME, seconds_ago=seconds_ago)
    return block.ungated().in_phase("Running").whose_block(ready)


def frees_all_but(slots):
    record = {names.SLOTS_ANNOTATION: f"another job-exec-[{slots}]"}
    return writes(Action.FREE_SLOT, metadata={"annotations": record})


FULL = running("job-exec-4", FIVE, SIX).with_others(4, 5, 6)
OTHER_SHAPE = BEYOND.requesting(cpu="500m").with_others(5, 6).queued().told("WaitingForQuota")

GIVING_BACK = {
    "empty slots stay for a moment after a claim": (running(seconds_ago=1).with_its_group(), rests()),
    "but not those beyond the usual size": (running(seconds_ago=1).keeping(3).with_its_group(), reclaims(1)),
    "the others then go back": (running(seconds_ago=LONG_AGO).with_its_group(), reclaims(3)),
    "also if the claim's time is far ahead": (running(seconds_ago=-HOUR).with_its_group(), reclaims(3)),
    "once": (running().whose_block(reclaimed(3)).with_its_group(), rests()),
    "they are counted from what was asked for, as Kueue does": (
        BEYOND.queued(4).admitted(workers=2).ungated().with_its_group(),
        reclaims(3),
    ),
    "a block that is granted in part and full has none": (
        BEYOND.queued(4).admitted(workers=1).ungated().with_its_group(),
        rests(),
    ),
    "an executor that is gone frees its slot": (FULL.gone(), frees_all_but("4-6")),
    "which then goes back": (FULL.gone().with_block_slots("job-exec-4", FIVE, SIX), reclaims(1)),
    "a terminating one keeps it": (FULL.terminating(), rests()),
    "a block that nobody waits for is deleted": (WAITING.gone().with_its_group(), DELETES_BLOCK),
    "also once it is admitted": (ADMITTED.gone().with_its_group(), DELETES_BLOCK),
    "so is a second waiting block of one shape": (
        replace(WAITING, run=WAITING.stored, block=None).queued(),
        writes(Action.DELETE_WORKLOAD, changed=[2]),
    ),
    "but not one whose executors may be on a later page": (
        replace(
            replace(OTHER_SHAPE, run=OTHER_SHAPE.gone().stored, pod=NEW.pod).queued(),
            page_size=2,
        ),
        rests(),
    ),
    "a page with no live executor is read again": (
        replace(WAITING.terminating().with_others(5).with_its_group(), page_size=1),
        looks_again(),
    ),
}


@rows(GIVING_BACK)
def test_giving_back(situation, want):
    assert decided(situation) == want


EVICTED = FULL.whose_block(lambda block: block.evicted("PodsReadyTimeout"))
TERMINATING = EVICTED.terminating().with_others(4, 5, 6)
NOTED = {names.RELEASING_ANNOTATION: "true"}
ENDING = TERMINATING.whose_block(lambda block: block.workload_annotated(NOTED))

ENDINGS = {
    "an evicted block's executors are deleted together": (
        EVICTED.with_its_group(),
        writes(Action.DELETE_POD, changed=["job-exec-4", FIVE, SIX, NAME]),
    ),
    "but for one that has moved into the guarantee": (
        EVICTED.claimed().with_block_slots("job-exec-4", FIVE, SIX).with_its_group(),
        writes(Action.DELETE_POD, changed=["job-exec-4", FIVE, SIX]),
    ),
    "a long grace period is cut": (
        TERMINATING.with_pod(
            metadata={"deletionTimestamp": ago(-HOUR), "deletionGracePeriodSeconds": HOUR}
        ).with_its_group(),
        writes(Action.DELETE_POD, changed=[NAME]),
    ),
    "the block then notes that they are": (
        TERMINATING.with_its_group(),
        writes(Action.BAR_START, metadata={"annotations": NOTED}),
    ),
    "and keeps its quota, with no list of them": (
        ENDING.with_its_group(),
        rests(reads=["pods", "workloads"]),
    ),
    "each frees its slot as it goes": (ENDING.gone(), frees_all_but("4-6")),
    "which goes back at once, even just after a claim": (
        ENDING.gone().with_block_slots(FIVE, seconds_ago=0).whose_block(Situation.deactivated),
        reclaims(3),
    ),
    "the last one takes the block with it": (ENDING.gone().with_block_slots(NAME), DELETES_BLOCK),
    "a new executor takes no slot in it": (
        ADMITTED.with_block_slots(FIVE, seconds_ago=0)
        .evicted()
        .whose_block(lambda block: reclaimed(3)(block).workload_annotated(NOTED)),
        writes(Action.CREATE_WORKLOAD, changed=[2]),
    ),
}


@rows(ENDINGS)
def test_the_end_of_a_block(situation, want):
    assert decided(situation) == want


OLD = BEYOND.queued_by_version_2()
OLD_EXTRA = OLD.admitted().ungated().in_phase("Running").whose_block(ready)

VERSION_2 = {
    "a running extra goes on": (OLD_EXTRA, rests()),
    "also when its group is decided for": (OLD_EXTRA.with_its_group(), rests()),
    "its Workload takes no other pod, which gets a block": (
        BEYOND.with_others(8).queued_by_version_2().admitted().ungated().with_its_group(),
        writes(Action.CREATE_WORKLOAD, changed=[1]),
    ),
    "it is deleted if it is evicted": (
        OLD_EXTRA.whose_block(lambda block: block.evicted("PodsReadyTimeout")),
        writes(Action.DELETE_POD),
    ),
    "and its Workload once it is gone": (OLD_EXTRA.gone(), DELETES_BLOCK),
    "it moves into the guarantee": (OLD_EXTRA.with_slots(), writes(Action.CLAIM_SLOT)),
    "a waiting Workload makes way for a block": (OLD, DELETES_BLOCK),
    "an admitted one only after a fence": (OLD.admitted(), writes(Action.FENCE_POD)),
}


@rows(VERSION_2)
def test_the_workloads_of_format_version_2(situation, want):
    assert decided(situation) == want
