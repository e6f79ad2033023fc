"""Fits an elastic job's guarantee to its ClusterQueue, and its number of gated pods to ResourceQuotas."""

import math
from dataclasses import replace
from functools import partial

from usher_core.model.kind import Placement
from usher_core.model.quantity import Amounts
from usher_core.model.resource_quota import ResourceQuota
from usher_core.model.resources import RESOURCE_QUOTAS
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.reporting.pending import verdict
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Reads, Snapshot
from usher_core.rules.steps import Absent, Find
from usher_core.rules.workload import capacity, charge

_ROUNDS_TO_START = 4


def with_fitting_guarantee(snapshot: Snapshot, job: Job, workload: Workload | None = None) -> Job:
    """Return the job with the largest default guarantee that its ClusterQueue could admit.

    A job that fits the nominal quota stays within it, since a Workload that has to borrow may not preempt.
    """
    demand = job.demand
    allowed = demand.guarantee_range if isinstance(demand, Demand) else None
    if not isinstance(demand, Demand) or allowed is None:
        return job
    if allowed.least == allowed.preferred:
        return job.with_guaranteed_count(allowed.least)
    queue = capacity.cluster_queue_behind(snapshot, job.metadata.namespace, job.queue)
    if isinstance(queue, Absent):
        # Kueue updates the Workload when a missing queue appears, and that event comes back here.
        unsure = job.guaranteed_count or allowed.least
        return job.with_guaranteed_count(allowed.preferred if queue is Absent.MISSING else unsure)

    derived = _derived_per_pod(snapshot, workload) if workload else {}
    if derived is None:
        return job

    def fits(room: capacity.Room, count: int) -> bool:
        pod_sets = demand.with_guaranteed_count(count).pod_sets
        requests = charge.by_pod_set(snapshot, pod_sets)
        for each in pod_sets:
            requests[each.name] |= {name: n * each.count for name, n in derived.get(each.name, {}).items()}
        return capacity.assignment(snapshot, queue, room, pod_sets, requests) is not None

    room: capacity.Room = queue.spec.nominal
    if not fits(room, allowed.least):
        room = capacity.quota_of(snapshot, queue).most
    largest = capacity.largest_count(allowed.least, allowed.preferred, partial(fits, room))
    return job.with_guaranteed_count(max(allowed.least, largest))


def _derived_per_pod(snapshot: Snapshot, workload: Workload) -> dict[str, Amounts] | None:
    """Return, by pod set, the resources that Kueue derives from a pod's own, as by a transformation.

    Return None if Kueue recorded some for other counts than the present ones.
    """
    if not workload.status.resource_requests:
        return {}
    own, derived = charge.by_pod_set(snapshot, workload.spec.pod_sets), {}
    for recorded in workload.status.resource_requests:
        if (pod_set := workload.pod_set(recorded.name)) and pod_set.count:
            others = recorded.resources.keys() - own[recorded.name].keys() - {"pods"}
            derived[recorded.name] = {name: recorded.resources[name] / pod_set.count for name in others}
    said = verdict(workload)
    is_current = said is not None and said.observed_generation == workload.metadata.generation
    return derived if is_current or not any(derived.values()) else None


def under_resource_quotas(reads: Reads, workload: Workload, placement: Placement) -> Placement:
    """Return the placement of an admitted job's executors, with a bound on how many of them may wait.

    Gated pods count against a ResourceQuota, so too many would keep another job's driver from being created.
    """
    executors, admission = workload.pod_set(EXECUTOR_POD_SET), workload.status.admission
    if executors is None or admission is None or placement.guaranteed_count == placement.most:
        return placement
    quotas = reads.find(Find(RESOURCE_QUOTAS, ResourceQuota.model_validate, workload.metadata.namespace))
    limits = (quota.most_pods(executors.pod) for quota in (() if isinstance(quotas, Absent) else quotas))
    allowed = min((limit for limit in limits if limit is not None), default=None)
    # A quota that has no room for a driver and an executor leaves the job broken, and Spark should fail it.
    if allowed is None or allowed < 2:
        return placement
    queue = capacity.cluster_queue(reads, admission.cluster_queue)
    running = allowed if isinstance(queue, Absent) else capacity.most_pods(reads, queue, executors)
    # Spark counts the pods that wait for a node too, so with fewer the job could miss Kueue's timeout.
    least = max(1, math.ceil(executors.count / _ROUNDS_TO_START))
    if allowed <= running:
        # Running pods alone can fill the ResourceQuota, so no bound keeps room for others.
        return replace(placement, max_waiting=max(least, allowed // 10), may_fill_resource_quota=True)
    # Half of the room is for new drivers. The rest goes to the jobs by their share of the queue.
    share = (allowed - running) * (executors.count + 1) // (2 * max(1, running))
    return replace(placement, max_waiting=max(least, share), may_fill_resource_quota=share < least)
