"""How a job asks for its next block. The rows give bounds, since the exact sizes and grades are tuned."""

from dataclasses import replace

import pytest

from tests.rules.decisions.decision import decided, looks_again, rests, rows, step_of, writes
from tests.rules.decisions.executor import BEYOND, WAITING, an_executor
from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
)
from usher_core.model.spark_settings import EXTRA_PENDING_PODS
from usher_core.rules.records.block import Block

PEER = {"labels": {names.GUARANTEE_LABEL: "peer"}}


def in_queue(executor, cpus, used=0, also=()):
    """The queue preempts, and has no class just below the job's."""
    queued = executor.in_queue(("any", cpus), *also, preemption="LowerPriority")
    spec = next(each["spec"] for ref, each in queued.run.objects.items() if ref.resource == CLUSTER_QUEUES)
    status = {"flavorsReservation": [{"name": "any", "resources": [{"name": "cpu", "total": used}]}]}
    queued = queued.having(CLUSTER_QUEUES, "shared", spec=spec, status=status)
    raised = queued.whose_run(lambda run: run.with_workload(spec={"priority": 500}))
    return raised.with_record(extras_priority="500")


def holding(count):
    """Its job's guarantee is full, with this many executors. Kueue charges it one CPU for each pod."""
    executor = an_executor(count, flavor="any", with_usage=True)
    return executor.with_slots(*(f"held-{number}" for number in range(1, count + 1)))


def with_waiting(executor, count):
    return executor.with_others(*range(100, 99 + count))


def beside_peer(executor, cpus):
    """A job of the same class holds these CPUs in a block, which ranks as low as one can."""
    peer = executor.beside(1, name="peer", priority=500, has_quota=True)
    return peer.beside(cpus, name="its-block", priority=11, has_quota=True, metadata=PEER)


def asked_for(executor):
    """Return the size of the waiting block after the next decision."""
    spec = decided(executor).spec or {}
    return spec["podSets"]["executor"] if "podSets" in spec else Block.parse(executor.block.workload).size


SMALL, LARGE = with_waiting(holding(2), 40), with_waiting(holding(64), 40)
CONTESTED = beside_peer(in_queue(SMALL, 64, used=64), 60)
HAS_GIVEN_BACK = (
    CONTESTED.queued(20)
    .keeping(4)
    .admitted()
    .with_block_slots(*"abcd", seconds_ago=0)
    .whose_block(
        lambda block: block.with_workload(status={"reclaimablePods": [{"name": "executor", "count": 16}]})
    )
)
WITH_IDLE_GPUS = in_queue(holding(64), 65, used=65, also=[("gpu", 1000)]).having(
    RESOURCE_FLAVORS, "gpu", spec={"nodeTaints": [{"key": "gpu", "effect": "NoSchedule"}]}
)
BY_TOPOLOGY = in_queue(LARGE, 1000).having(RESOURCE_FLAVORS, "any", spec={"topologyName": "racks"})

# The least and the most slots that the block may ask for.
SIZES = {
    "an idle flavor that its pods cannot use is no free quota": (WITH_IDLE_GPUS, (1, 1)),
    "a small job's first block has one slot": (in_queue(holding(2), 1000), (1, 1)),
    "a block grows with its job, and stays a small part of it": (in_queue(LARGE, 1000), (4, 32)),
    "free quota is taken ahead of Spark": (in_queue(holding(64), 1000), (2, 16)),
    "but no more than is free": (in_queue(LARGE, 68, used=65), (1, 3)),
    "quota that is not free is asked for only if an executor waits": (
        in_queue(holding(64), 65, used=65),
        (1, 1),
    ),
    "a job asks for all that a peer owes it at once, and for no more than half": (CONTESTED, (20, 31)),
    "but for little if whole jobs of its class hold the queue": (
        in_queue(SMALL, 64, used=64).beside(61, priority=500, has_quota=True),
        (1, 2),
    ),
    "a lower class owes it everything": (
        in_queue(SMALL, 64, used=64).beside(61, priority=10, has_quota=True),
        (40, 40),
    ),
    "a small block that Kueue preempts for grows to what is due": (
        CONTESTED.queued().told("WaitingForPreemptedWorkloads"),
        (20, 31),
    ),
    "a large one that Kueue refuses shrinks": (CONTESTED.queued(25).told("WaitingForQuota"), (1, 2)),
    "and does not grow again": (CONTESTED.queued().told("WaitingForQuota"), (1, 1)),
    "the next block asks for what a large one has just given back": (HAS_GIVEN_BACK, (16, 16)),
    "with topology a block has one slot": (BY_TOPOLOGY, (1, 1)),
    "blocks grow even if the queue cannot be read": (LARGE, (4, 32)),
}


@rows(SIZES)
def test_the_size_of_the_waiting_block(situation, want):
    least, most = want
    assert least <= asked_for(situation) <= most


REFUSED = WAITING.told("WaitingForQuota")

NEXT_BLOCKS = {
    "a job has one waiting block, however many executors wait": (with_waiting(REFUSED, 40), rests()),
    "and one more for each other shape": (
        REFUSED.with_others(8).requesting(cpu="500m"),
        writes(Action.CREATE_WORKLOAD, changed=[2]),
    ),
    "a shape whose block is refused stops no other": (
        BEYOND.refusing_its_block().with_others(8).requesting(cpu="500m"),
        writes(Action.CREATE_WORKLOAD, changed=[1]),
    ),
    "none while a block that waits for its checks has slots for them all": (
        with_waiting(BEYOND, 3).queued(3).whose_block(lambda block: block.reserved()),
        rests(),
    ),
    "a new block's number follows those of the others": (
        BEYOND.after_block(1).after_block(1),
        writes(Action.CREATE_WORKLOAD, changed=[3]),
    ),
    "a block that another replica made after the list is not made twice": (
        replace(WAITING, is_block_listed=False),
        looks_again(),
    ),
}


@rows(NEXT_BLOCKS)
def test_the_next_block(situation, want):
    assert decided(situation) == want


def priority_of_next(executor):
    return decided(executor).spec["priority"]


def test_a_job_that_holds_more_of_the_queue_ranks_lower():
    first, second, third = (priority_of_next(in_queue(holding(count), 100)) for count in (2, 16, 64))
    assert 500 > first > second > third > 10


@pytest.mark.parametrize("resource", [WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES], ids=str)
def test_grades_stay_above_a_lower_class_of_either_kind_and_without_its_list_there_is_one(resource):
    executor = in_queue(holding(64), 100)
    assert priority_of_next(executor) <= 495 < priority_of_next(executor.having(resource, "near", value=495))
    assert priority_of_next(executor.whose_run(lambda run: run.forbidding(resource))) == 499


def test_a_block_rises_when_an_earlier_one_has_gone():
    alone = in_queue(holding(2), 100)
    low = 500 - priority_of_next(in_queue(holding(64), 100))
    assert priority_of_next(alone.queued(grade=low).admitted().ungated().with_its_group()) > 500 - low


def grown(executor, count):
    """Return the blocks with which a job reaches `count` extras, if Kueue admits each as it is."""
    blocks = []
    while sum(block.size for block in blocks) < count:
        blocks.append(block := Block.parse(step_of(executor).change.manifest))
        executor = executor.after_block(block.size, block.rank.grade)
    return blocks


GROWTH = {
    "in an empty queue, one executor at a time": in_queue(holding(2), 2000),
    "in a full one, with as many waiting as Spark allows": with_waiting(
        in_queue(holding(2), 2000, used=2000), EXTRA_PENDING_PODS
    ),
}


@pytest.mark.parametrize("executor", GROWTH.values(), ids=list(GROWTH))
def test_a_job_of_1000_executors_needs_under_80_blocks_and_none_outranks_an_earlier_one(executor):
    priorities = [block.rank.priority for block in grown(executor, 1000)]
    assert len(priorities) < 80
    assert priorities == sorted(priorities, reverse=True)
