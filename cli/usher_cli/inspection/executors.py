"""Counts the executors of an elastic run: those in its slots, its extras, and those that wait for quota."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from usher_cli.inspection import spark_pods
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.selector import USHERS_PODS, USHERS_WORKLOADS
from usher_core.model.slim import slim_pod
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee


@dataclass(frozen=True)
class Counts:
    """A run's numbers of executors, None where the user may not read them. `places` counts its slots."""

    places: int
    guaranteed: int | None
    extra: int | None
    waiting: int | None

    def __str__(self) -> str:
        figures = {"guaranteed": self.guaranteed, "extra": self.extra, "waiting": self.waiting}
        return ", ".join(f"{count} {name}" for name, count in figures.items() if count is not None)


@dataclass(frozen=True)
class Executors:
    guarantee: Guarantee
    pods: Sequence[Pod] | None
    blocks: Sequence[Block] | None
    """The blocks of the run's extras. Like `pods`, this is None if the user may not list them."""

    @classmethod
    def by_job_uid(cls, workloads: Sequence[Workload], pods: Iterable[Pod] | None) -> dict[str, Self]:
        """Return the executors of each elastic run among these Workloads that has quota or executors."""
        own_pods, blocks = defaultdict(list), defaultdict(list)
        for pod in pods or ():
            own_pods[pod.metadata.namespace, pod.guarantee_name].append(pod)
        for block in blocks_among(workloads):
            blocks[block.group.namespace, block.group.guarantee_name].append(block)
        found = {}
        for workload in workloads:
            key = workload.metadata.namespace, workload.name
            if (guarantee := Guarantee.of(workload)) and guarantee.expects_extras:
                found[workload.job_uid] = cls(guarantee, None if pods is None else own_pods[key], blocks[key])
        return {uid: executors for uid, executors in found.items() if executors.is_current}

    @classmethod
    def in_namespace(cls, cluster: Cluster, namespace: str) -> dict[str, Self]:
        workloads = cluster.list(WORKLOADS, namespace, USHERS_WORKLOADS)
        return cls.by_job_uid([*map(Workload.model_validate, workloads)], executor_pods(cluster, namespace))

    @property
    def is_current(self) -> bool:
        return bool(self.guarantee.workload.has_quota or self.live or self.blocks)

    @cached_property
    def live(self) -> list[Pod]:
        return spark_pods.live(self.pods or ())

    @property
    def waiting(self) -> list[Pod]:
        return [pod for pod in self.live if pod.gated]

    @property
    def wants_more(self) -> bool:
        """Whether any executor waits. Without the pods, a block that is yet to be used shows it."""
        return bool(self.waiting if self.pods is not None else unused(self.blocks or ()))

    @cached_property
    def counts(self) -> Counts:
        slots = self.guarantee.slots
        if self.pods is not None:
            ungated = [pod for pod in self.live if not pod.gated]
            in_slots = sum(pod.name in slots for pod in ungated)
            return Counts(self.guarantee.count, in_slots, len(ungated) - in_slots, len(self.waiting))
        # The record of slots outlasts a run's pods.
        taken = len(slots) if self.guarantee.takes_executors else None
        if self.blocks is None:
            return Counts(self.guarantee.count, taken, None, None)
        extras = {name for block in self.blocks if not block.is_ending for name in block.slots.holders}
        # A waiting block's size follows from the job's share, and does not tell how many executors wait.
        return Counts(
            self.guarantee.count, taken, len(extras - slots.holders), None if self.wants_more else 0
        )


def blocks_among(workloads: Iterable[Workload]) -> list[Block]:
    """Return the Workloads that are blocks, the oldest first."""
    return sorted(filter(None, map(Block.of, workloads)), key=lambda block: block.age)


def unused(blocks: Iterable[Block]) -> list[Block]:
    """Return the blocks that executors wait for: those queued, then those that have just got quota."""
    new = (block for block in blocks if not (block.is_claimed or block.is_lost))
    return sorted(new, key=lambda block: not block.waits)


def block_for(pod: Pod, blocks: Sequence[Block]) -> Block | None:
    """Return the block that the pod has a slot in, or else waits for. Only a whole pod shows its shape."""
    if not pod.gated:
        return next((block for block in blocks if block.has(pod)), None)
    claimed = [block for block in blocks if pod.name in block.slots]
    return next(iter(claimed or [block for block in unused(blocks) if block.shape == pod.shape]), None)


def executor_pods(cluster: Cluster, namespace: str) -> list[Pod]:
    """Return the executor pods of all elastic runs, from a single list."""
    found = cluster.list_to_show(PODS, namespace, USHERS_PODS.has(names.GUARANTEE_LABEL))
    return [Pod.model_validate(slim_pod(pod, ())) for pod in found]
