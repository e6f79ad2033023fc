"""A Workload without quota, and all that its admission depends on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from usher_cli.console.output import first_few
from usher_cli.forecast import requests
from usher_cli.forecast.cohort import SharedQuota
from usher_cli.forecast.kueue_config import KueueConfig, kueue_config
from usher_cli.forecast.objects import Objects
from usher_cli.forecast.order import QueueOrder, queued_at
from usher_cli.forecast.queues import cluster_queue, local_queue, selects
from usher_cli.forecast.trial import Trial
from usher_cli.inspection.user_client import UserClient
from usher_core.model.conditions import ConditionType
from usher_core.model.flavors import ResourceFlavor
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.queues import ClusterQueue, LocalQueue, Policy
from usher_core.model.resources import RESOURCE_FLAVORS, WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.steps import Absent


@dataclass(frozen=True)
class PendingWorkload:
    objects: Objects
    workload: Workload
    local: LocalQueue
    queue: ClusterQueue

    @classmethod
    def read(cls, client: UserClient, workload: Workload, queue_name: str) -> Self | None:
        """Return the Workload with its two queues, cached, or None if either is missing or hidden."""
        local = local_queue(client, workload.metadata.namespace, queue_name)
        queue = cluster_queue(client, local)
        if isinstance(local, Absent) or isinstance(queue, Absent):
            return None
        key = (PendingWorkload, workload.ref, local.name)
        return client.memo.get(key, lambda: cls(client, workload, local, queue))

    @property
    def namespace(self) -> str:
        return self.workload.metadata.namespace

    @cached_property
    def config(self) -> KueueConfig | None:
        return kueue_config(self.objects)

    @cached_property
    def shared(self) -> SharedQuota:
        return SharedQuota.read(self.objects, self.queue, self.namespace)

    @cached_property
    def order(self) -> QueueOrder:
        return QueueOrder.of(self.objects, self.workload, self.local)

    @cached_property
    def amounts(self) -> dict[str, Amounts]:
        """The resources that Kueue charges the Workload for, by pod set."""
        return requests.counted(self.objects, self.workload, (self.config or KueueConfig()).resources)

    @property
    def uncovered(self) -> list[str]:
        if self.config and self.config.resources.ignores_uncovered:
            return []
        asked = add_amounts(*self.amounts.values())
        return sorted(
            name for name, amount in asked.items() if amount and name not in self.queue.spec.covered
        )

    @cached_property
    def flavors(self) -> dict[str, ResourceFlavor]:
        """The ClusterQueue's flavors that the user may read, by name."""
        found = (self.objects.get(Ref(RESOURCE_FLAVORS, "", each.name)) for each in self.queue.spec.flavors)
        return {
            each["metadata"]["name"]: ResourceFlavor.model_validate(each)
            for each in found
            if isinstance(each, dict)
        }

    @property
    def reclaims_by_fair_sharing(self) -> bool:
        """Whether the queue reclaims quota by fair sharing. Only with that on does it get such a status."""
        is_on = self.queue.status.fair_sharing is not None or (
            self.config and self.config.fair_sharing is not None
        )
        reclaims = self.queue.spec.preemption.reclaim_within_cohort is not Policy.NEVER
        return bool(is_on and reclaims and self.queue.spec.cohort_name)

    @cached_property
    def trial(self) -> Trial:
        workload, policy = self.workload, self.queue.spec.preemption
        if self.reclaims_by_fair_sharing:
            policy = policy.model_copy(update={"reclaim_within_cohort": Policy.NEVER})
        wanted = requests.requests_of(self.objects, workload, self.amounts, self.queue, self.flavors)
        return Trial(self.shared, [*wanted], policy, workload.spec.priority or 0, queued_at(workload))

    def other(self, workload: Workload) -> "PendingWorkload":
        """Return another Workload of the same ClusterQueue, sharing what is cached about that queue."""
        other = replace(self, workload=workload)
        vars(other).update(config=self.config, shared=self.shared, flavors=self.flavors)
        return other

    def with_topology(self, flavors: Iterable[str]) -> list[str]:
        return [name for name in flavors if name in self.flavors and self.flavors[name].spec.topology_name]

    @property
    def may_be_behind_the_unseen(self) -> bool:
        unseen = self.queue.status.pending_workloads > self.order.visible_count
        return self.queue.spec.is_strict and not self.order.complete and unseen

    def doubts_that_it_fits(self) -> Iterator[str]:
        """Yield each unknown that could keep the Workload from fitting. The forecast assumes the best."""
        usable = {name for each in self.trial.requests for name, faults in each.flavors.items() if not faults}
        if not self.shared.is_whole:
            yield f"The rest of cohort {self.queue.spec.cohort_name!r} is out of sight."
        if unseen := usable - self.flavors.keys():
            yield f"The taints and labels of flavor {first_few(map(repr, unseen))} are out of sight."
        if by_node := self.with_topology(usable):
            shown = first_few(map(repr, by_node))
            yield f"In flavor {shown}, Kueue also needs room on nodes, which is not counted."
        if selects(self.objects, self.queue, self.namespace) is None:
            yield "Its ClusterQueue selects namespaces by their labels, which are out of sight."
        has_claims = any(pod_set.pod.resource_claims for pod_set in self.workload.spec.pod_sets)
        if has_claims and not requests.recorded_requests(self.objects, self.workload):
            yield "The quota for its resource claims is not counted."

    def doubts_that_it_waits(self) -> Iterator[str]:
        policy = self.trial.policy
        if self.reclaims_by_fair_sharing:
            yield "Kueue's fair sharing may preempt for it in other ClusterQueues, which is not worked out."
        preempts = {policy.within_cluster_queue, policy.reclaim_within_cohort} != {Policy.NEVER}
        if preempts and not self.objects.may_list(WORKLOADS):
            yield "It may be able to preempt Workloads that are out of sight."

    def doubts_that_it_is_next(self) -> Iterator[str]:
        """Yield each reason why the free quota may go to another Workload.

        The head of a StrictFIFO queue is tried in every cycle, and keeps what it needs from the others.
        """
        strict = [
            repr(name)
            for name, queue in self.shared.queues.items()
            if queue.spec.is_strict and queue.status.pending_workloads
            if name != self.queue.name or self.may_be_behind_the_unseen
        ]
        if strict:
            yield f"Kueue may keep the room for a Workload that waits in ClusterQueue {first_few(strict)}."
        if any(victim.workload.if_true(ConditionType.EVICTED) for victim in self.trial.assignment.victims):
            yield "Kueue is already evicting some of those, perhaps for another Workload."
