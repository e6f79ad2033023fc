"""Reads the ClusterQueues, with the jobs that hold their quota and those that wait for it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.objects import parsed
from usher_cli.forecast.order import is_queued, queue_of
from usher_cli.forecast.owners import Owners, job_key
from usher_cli.inspection.user_client import UserClient
from usher_cli.inspection.workloads import holds, list_workloads
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.queues import ClusterQueue, LocalQueue, Usage
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, WORKLOADS, Ref
from usher_core.model.selector import ALL
from usher_core.model.workload import Workload
from usher_core.rules.executors.waiting_jobs import total_usage
from usher_core.rules.records.block import Block
from usher_core.rules.workload import charge


@dataclass(frozen=True)
class JobInQueue:
    title: str
    priority: int
    holds: Amounts
    extras: int
    """The number of executors in its blocks."""
    waits_for: Amounts


@dataclass(frozen=True)
class Queue:
    name: str
    stored: ClusterQueue | None
    """The ClusterQueue itself, if it exists and the user may read it."""
    seen: Usage
    """The quota of the Workloads that the user may list."""
    jobs: Sequence[JobInQueue]
    """The jobs, with the highest priority first and then the oldest."""


@dataclass(frozen=True)
class Overview:
    queues: Sequence[Queue]
    notes: Sequence[str]
    is_whole: bool
    """Whether the Workloads of every namespace were read."""


def read(cluster: Cluster, namespace: str, *, everywhere: bool) -> Overview:
    client, notes = UserClient(cluster), []
    if not (is_whole := client.may_list(WORKLOADS)):
        if not client.may_list(WORKLOADS, namespace):
            raise Forbidden(
                f"You may not list {WORKLOADS.qualified_name} in {namespace}. Ask for usher-view."
            )
        notes.append(f"Only the jobs of {namespace} are shown, because you may not list other Workloads.")
    everywhere = everywhere and is_whole
    local = parsed(client, LocalQueue, LOCAL_QUEUES, namespace)
    behind = {(each.metadata.namespace, each.name): each.spec.cluster_queue for each in local}
    wanted = {queue for (where, _), queue in behind.items() if everywhere or where == namespace}
    if everywhere:
        wanted.update(client.names(CLUSTER_QUEUES))
        workloads: Sequence[Workload] = list_workloads(
            cluster, "", ALL.lacks(names.FINISHED_LABEL), sized=True
        )
    else:
        workloads = workloads_near(client, wanted, namespace)
    by_queue = defaultdict(list)
    for each in workloads:
        if each.has_quota and (everywhere or each.metadata.namespace == namespace):
            # A Workload keeps its quota when its LocalQueue is deleted.
            wanted.add(each.cluster_queue)
        if each.has_quota or is_queued(each):
            by_queue[each.cluster_queue or behind.get(queue_of(each), "")].append(each)
    if lost := [each for each in by_queue[""] if everywhere or each.metadata.namespace == namespace]:
        notes.append(f"Waiting Workloads whose LocalQueue is missing or out of sight: {len(lost)}.")
    owners, stored = Owners(workloads), _cluster_queues(client, wanted, everywhere)
    if wanted - stored.keys() and not client.may_list(CLUSTER_QUEUES):
        notes.append(
            "Quotas are left out, because you may not read ClusterQueues. Ask for usher-view-queues."
        )
    queues = [_queue(name, stored.get(name), by_queue[name], owners) for name in sorted(wanted)]
    return Overview(queues, notes, is_whole=everywhere)


def _cluster_queues(client: UserClient, wanted: set[str], everywhere: bool) -> dict[str, ClusterQueue]:
    by_name = (client.get(Ref(CLUSTER_QUEUES, "", name)) for name in wanted if name)
    found = client.all(CLUSTER_QUEUES) if everywhere else [each for each in by_name if isinstance(each, dict)]
    return {each.name: each for each in map(ClusterQueue.model_validate, found)}


def _queue(name: str, stored: ClusterQueue | None, workloads: Sequence[Workload], owners: Owners) -> Queue:
    by_job = defaultdict(list)
    for each in sorted(workloads, key=lambda each: (str(each.metadata.creation_timestamp), each.name)):
        by_job[job_key(each)].append(each)
    jobs = sorted((_job(each, owners) for each in by_job.values()), key=lambda job: -job.priority)
    return Queue(name, stored, total_usage(each for each in workloads if each.has_quota), jobs)


def _job(workloads: Sequence[Workload], owners: Owners) -> JobInQueue:
    blocks = [*filter(None, map(Block.of, workloads))]
    own = next((each for each in workloads if not each.guarantee_name), None)
    return JobInQueue(
        owners.job_of(own or workloads[0]),
        (own.spec.priority or 0) if own else blocks[0].rank.job_priority,
        holds(workloads),
        sum(len(block.slots) for block in blocks),
        add_amounts(*(_requests(each) for each in workloads if not each.has_quota)),
    )


def _requests(workload: Workload) -> Amounts:
    stated = add_amounts(*(each.resources for each in workload.status.resource_requests))
    return stated or charge.total(workload.spec.pod_sets)
