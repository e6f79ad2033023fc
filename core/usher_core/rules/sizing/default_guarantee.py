"""Decides how many executors an elastic job is guaranteed.

Waiting jobs outrank extras, so under a backlog every job shrinks to its guarantee. With one executor each,
drivers would take half of the queue.
"""

import math
from dataclasses import dataclass

from usher_core.model.kind import Elastic
from usher_core.model.pod_set import MAX_INT32, PodSpec

# The executors request this many times what the driver does, which makes the driver a fifth of the whole.
_EXECUTORS_PER_DRIVER = 4


@dataclass(frozen=True)
class GuaranteeRange:
    stated: int
    """The count that the job itself asks for. An earlier release's Workload may have this, even 0."""
    preferred: int
    """The count that the job gets if its ClusterQueue has room for that many."""

    @property
    def least(self) -> int:
        """The lowest count for a new Workload. Without one executor, other drivers could starve the job."""
        return max(1, self.stated)

    def clamp(self, count: int) -> int:
        return min(max(count, self.stated), self.preferred)


def guarantee_range(stated: int, elastic: Elastic, driver: PodSpec, executor: PodSpec) -> GuaranteeRange:
    if elastic.is_chosen:
        return GuaranteeRange(stated, max(1, stated))
    ratios = (driver.requests.get(name, 0) / each for name, each in executor.requests.items() if each)
    wanted = math.ceil(_EXECUTORS_PER_DRIVER * max(ratios, default=0))
    # Two slots can be joined into one that fits a larger executor.
    wanted = max(wanted, 2 if elastic.may_get_sidecar else 1)
    return GuaranteeRange(stated, max(1, stated, min(wanted, elastic.most or MAX_INT32)))


def explained(count: int, allowed: GuaranteeRange, elastic: Elastic) -> str:
    """Return the line that tells a user where this guarantee comes from."""
    if count == allowed.stated == allowed.preferred or (count == allowed.stated and elastic.is_chosen):
        source = elastic.source
    elif elastic.is_chosen:
        source = "the least, so that the job is sure of an executor"
    elif count < allowed.preferred:
        source = f"all that its ClusterQueue can hold, of the default {allowed.preferred}"
    elif count == elastic.most:
        source = "the default, which is its maximum"
    elif count == 2 and elastic.may_get_sidecar:
        source = "the default, which leaves room for a sidecar like the driver's"
    else:
        source = "the default, which makes the driver at most a fifth of it"
    return f"guarantee {count} ({source})"
