"""Finds what runs outside quota in the namespaces where everything should be queued.

The survey makes a few lists for each kind and for pods, however many jobs and namespaces there are.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from usher_cli.console.output import counted
from usher_cli.inspection import spark_pods
from usher_cli.inspection.targets import is_served
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, PODS, WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL, QUEUED_JOBS, USHERS_PODS, USHERS_WORKLOADS, Selector
from usher_core.model.slim import slim_pod
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.block import Block
from usher_core.rules.records.slots import Slots

# A job that has lost its queue label is still Usher's while it has the state label.
_UNLABELLED = ALL.lacks(names.QUEUE_LABEL).lacks(names.STATE_LABEL)
_OTHER_MARKED_PODS = USHERS_PODS.differs(spark_pods.ROLE_LABEL, "driver").differs(
    spark_pods.ROLE_LABEL, "executor"
)


@dataclass(frozen=True)
class Unqueued:
    ref: Ref
    """A job, a pod, or the oldest of an application's executors."""
    created: datetime | None
    message: str
    application: str = ""
    executors: int = 0
    """The number of executors. This and `application` are set only for executors with no driver pod."""
    certain: bool = True
    """Whether the finding is certain. The object may be queued through something the user may not list."""


@dataclass
class Survey:
    namespaces: set[str] = field(default_factory=set)
    """The namespaces that are known to have a LocalQueue `default`, or to require queueing."""
    found: list[Unqueued] = field(default_factory=list)
    unseen: list[Resource] = field(default_factory=list)
    """The resources that the user may not read. If there are any, more may run unqueued than was found."""


def survey(cluster: Cluster, kinds: Sequence[Kind], namespace: str = "") -> Survey:
    """Survey one namespace, or all. `kinds` are the kinds with a CRD. Spark's pods are always included."""
    return _Surveyor(cluster, kinds, namespace).run()


class _Surveyor:
    def __init__(self, cluster: Cluster, kinds: Sequence[Kind], namespace: str) -> None:
        self._cluster, self._kinds, self._scope = cluster, kinds, namespace
        self._result = Survey()
        self._holding_pods: set[str] = set()
        self._labelled = cache(self._labelled_jobs)
        self._with_quota = cache(self._quota_holders)

    def run(self) -> Survey:
        result = self._result
        self._find_namespaces()
        if not result.namespaces:
            return result
        if len(result.namespaces) == 1:
            (self._scope,) = result.namespaces
        pods = self._pods(spark_pods.SPARK_PODS)
        jobs = [job for kind in self._kinds for job in self._unlabelled_jobs(kind)]
        result.found += self._jobs(jobs, pods)
        reported = {each.ref for each in result.found}
        others = self._pods(_OTHER_MARKED_PODS)
        result.found += self._loose_pods([*pods, *others], reported)
        result.found.sort(key=lambda each: (each.ref.namespace, each.ref.name, each.ref.resource))
        return result

    def _find_namespaces(self) -> None:
        for queue in self._named(LOCAL_QUEUES, names.DEFAULT_QUEUE):
            self._result.namespaces.add(queue["metadata"]["namespace"])
        for namespace in self._named(NAMESPACES, self._scope):
            name, labels = namespace["metadata"]["name"], dig(namespace, "metadata", "labels") or {}
            if labels.get(names.QUEUEING_LABEL) == names.QUEUEING_REQUIRED:
                self._result.namespaces.add(name)
            if labels.get(names.HOLD_LABEL) == names.HOLD_PODS:
                self._holding_pods.add(name)

    def _named(self, resource: Resource, name: str) -> list[Manifest]:
        """Return the objects of that name. In one namespace use `get`, which more tenants are allowed."""
        try:
            if self._scope:
                return [self._cluster.get(Ref(resource, self._scope if resource.namespaced else "", name))]
            return [*self._cluster.list(resource, fields=ALL.equals("metadata.name", name) if name else ALL)]
        except Forbidden:
            self._result.unseen.append(resource)
        except NotFound:
            pass
        return []

    def _list(self, resource: Resource, selector: Selector, *, whole: bool = True) -> Iterator[Manifest]:
        if resource in self._result.unseen:
            return
        try:
            found = (self._cluster.list_to_show if whole else self._cluster.search)(
                resource, self._scope, selector
            )
            yield from (each for each in found if each["metadata"]["namespace"] in self._result.namespaces)
        except Forbidden:
            if is_served(self._cluster, resource):
                self._result.unseen.append(resource)
        except NotFound:
            return

    def _pods(self, selector: Selector, *, whole: bool = True) -> list[Pod]:
        return [Pod.model_validate(slim_pod(pod, ())) for pod in self._list(PODS, selector, whole=whole)]

    def _unlabelled_jobs(self, kind: Kind) -> Iterator[Job]:
        jobs = (Job(kind, manifest) for manifest in self._list(kind.resource, _UNLABELLED))
        return (job for job in jobs if not (job.progress.finished or job.deleting))

    def _labelled_jobs(self, resource: Resource) -> set[tuple[str, str]]:
        found = (each["metadata"] for each in self._list(resource, QUEUED_JOBS, whole=False))
        return {(metadata["namespace"], metadata["name"]) for metadata in found}

    def _quota_holders(self) -> set[tuple[str, str, str]]:
        """Return the namespace, kind and name of each job and pod that has quota through Usher."""
        holders: set[tuple[str, str, str]] = set()
        unfinished = self._list(WORKLOADS, USHERS_WORKLOADS.lacks(names.FINISHED_LABEL))
        for workload in map(Workload.model_validate, unfinished):
            if not workload.has_quota:
                continue
            namespace, block = workload.ref.namespace, Block.of(workload)
            slots = block.slots if block else Slots.parse(workload.annotation(names.SLOTS_ANNOTATION))
            holders.update((namespace, PODS.kind, name) for name in slots.holders)
            if owner := workload.owner:
                holders.add((namespace, owner.kind, owner.name))
        return holders

    def _is_charged(self, pod: Pod) -> bool:
        """Whether the pod has quota or waits for it. Usher's marks are no proof, as anyone can copy them."""
        if spark_pods.KUEUES_PODS.selects(pod.labels):
            return True
        jobs = self._jobs_of(pod)
        if not spark_pods.is_marked(pod):
            return any((ref.namespace, ref.name) in self._labelled(ref.resource) for ref in jobs)
        holders = [pod.ref] if pod.guarantee_name else [pod.ref, *jobs]
        return pod.gated or any(
            (ref.namespace, ref.resource.kind, ref.name) in self._with_quota() for ref in holders
        )

    def _jobs_of(self, pod: Pod) -> list[Ref]:
        named = ((kind, spark_pods.job_name(pod, kind)) for kind in self._kinds)
        return [Ref(kind.resource, pod.metadata.namespace, name) for kind, name in named if name]

    def _jobs(self, jobs: Sequence[Job], pods: Sequence[Pod]) -> Iterator[Unqueued]:
        claimed = self._pods(spark_pods.KUEUES_PODS, whole=False) if jobs else []
        queued = [*filter(spark_pods.is_queued_driver, pods), *claimed]
        queued_by_pods = {ref for pod in queued for ref in self._jobs_of(pod)}
        with_pods = {ref for pod in spark_pods.live(pods) for ref in self._jobs_of(pod)}
        certain = PODS not in self._result.unseen
        doubt = "" if certain else " Its pods may be queued: you may not list them."
        for job in jobs:
            # In a namespace labelled to hold pods, a driver is queued as soon as its operator creates it.
            awaits_driver = job.ref.namespace in self._holding_pods and job.ref not in with_pods
            if job.ref not in queued_by_pods and not (awaits_driver and spark_pods.driver_of(job)):
                message = f"It has no queue label.{doubt}"
                yield Unqueued(job.ref, job.metadata.creation_timestamp, message, certain=certain)

    def _loose_pods(self, pods: Sequence[Pod], reported: set[Ref]) -> Iterator[Unqueued]:
        """Yield a finding for each unqueued application or pod that no job's finding covers."""
        loose = [
            pod
            for pod in spark_pods.live(pods)
            if not (reported.intersection(self._jobs_of(pod)) or self._is_charged(pod))
        ]
        for pod in loose:
            if not spark_pods.SPARK_PODS.selects(pod.labels):
                yield self._finding(pod, "It has Usher's label, but no Workload has quota for it.")
        loose = [pod for pod in loose if spark_pods.SPARK_PODS.selects(pod.labels)]
        drivers = [pod for pod in loose if spark_pods.is_driver(pod)]
        uids = {pod.metadata.uid for pod in drivers}
        ids = {_application_id(pod) for pod in drivers if spark_pods.application_id(pod.labels)}
        groups: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in loose:
            owned = any(owner.uid in uids for owner in pod.metadata.owner_references)
            if not (spark_pods.is_driver(pod) or owned or _application_id(pod) in ids):
                groups[pod.metadata.namespace, spark_pods.application_of(pod.name, pod.labels)].append(pod)
        for pod in drivers:
            yield self._finding(pod, "It is a Spark driver that was created outside any queue.")
        for (_, application), executors in groups.items():
            message = f"{application} has {counted(len(executors), 'executor')} outside any queue."
            yield self._finding(spark_pods.oldest(executors), message, application, len(executors))

    def _finding(self, pod: Pod, message: str, application: str = "", executors: int = 0) -> Unqueued:
        if spark_pods.is_marked(pod):
            certain, doubt = (
                WORKLOADS not in self._result.unseen,
                "It may have quota: you may not list Workloads.",
            )
        else:
            certain = not any(ref.resource in self._result.unseen for ref in self._jobs_of(pod))
            doubt = "Its job may be queued: you may not list that kind."
        message += "" if certain else f" {doubt}"
        return Unqueued(pod.ref, pod.metadata.creation_timestamp, message, application, executors, certain)


def _application_id(pod: Pod) -> tuple[str, str]:
    return pod.metadata.namespace, spark_pods.application_id(pod.labels)
