"""Shows a job's waiting executors beside its guarantee and its blocks, as one decision has read them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.slots import Reservation


@dataclass(frozen=True)
class Run:
    workload: Workload | None
    """The job's Workload. There is none in client mode, nor for a job that has outlived an uninstall."""
    guarantee: Guarantee | None
    waiting: Sequence[Pod]
    blocks: Sequence[Block]
    now: datetime

    @property
    def takes_executors(self) -> bool:
        return self.guarantee.takes_executors if self.guarantee else self.workload is None

    @property
    def reservations(self) -> list[Reservation]:
        """The guarantee and the blocks, in the order in which their slots are taken."""
        return [*([self.guarantee] if self.guarantee and self.takes_executors else []), *self.blocks]

    @cached_property
    def claimed(self) -> frozenset[str]:
        """The names of the pods that have a slot anywhere."""
        everywhere: list[Reservation] = [*([self.guarantee] if self.guarantee else []), *self.blocks]
        return frozenset().union(*(each.slots.holders for each in everywhere))

    @cached_property
    def by_shape(self) -> dict[str, list[Pod]]:
        """The waiting executors that have no slot, by their shape."""
        alike = defaultdict(list)
        for pod in self.waiting:
            if pod.name not in self.claimed:
                alike[pod.shape].append(pod)
        return dict(alike)

    def lacking(self, shape: str) -> int:
        """Return how many waiting executors of that shape no free slot is left for."""
        alike, guarantee = self.by_shape.get(shape, []), self.guarantee
        # A block that has quota may still have to pass its admission checks.
        coming = sum(
            each.free_slots for each in self.blocks if each.shape == shape and each.is_open(self.now)
        )
        coming += guarantee.free_slots if guarantee and alike and guarantee.fits(alike[0]) else 0
        return max(0, len(alike) - coming)

    def waiting_block(self, shape: str) -> Block | None:
        return next((block for block in self.blocks if block.waits and block.shape == shape), None)

    @property
    def unwanted_blocks(self) -> list[Block]:
        """The unused blocks that no executor waits for. One waiting block is enough for each shape."""

        def is_wanted(block: Block) -> bool:
            if block.waits:
                return block is self.waiting_block(block.shape) and self.lacking(block.shape) > 0
            return block.is_claimed or block.is_lost or block.shape in self.by_shape

        return [block for block in self.blocks if not is_wanted(block)]

    @property
    def open_blocks(self) -> tuple[str, ...]:
        likely = (each for each in self.blocks if each.waits or (each.free_slots and each.is_open(self.now)))
        return tuple(block.workload.name for block in likely)
