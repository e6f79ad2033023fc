"""Answers the reads for one page of jobs or executors from a few lists, in place of a request for each read.

Each list is made when first needed. An answer may be old, so it can show that there is nothing to do, but no
write rests on it. `answer` returns None for a read that has to be made live.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple, TypeAlias

from usher_core.client.cluster import PAGE_SIZE, Cluster
from usher_core.engine import screening
from usher_core.engine.owners import executor_in
from usher_core.engine.reconcile import read_live
from usher_core.model import errors, names
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.pod import ENDED_PHASES, Pod
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    LIMIT_RANGES,
    LOCAL_QUEUES,
    PODS,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    RUNTIME_CLASSES,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
    Resource,
    is_label_value,
    is_object_name,
)
from usher_core.model.selector import ALL, USHERS_WORKLOADS, Selector
from usher_core.model.slim import slim_pod
from usher_core.model.workload import pod_label_value
from usher_core.rules.records.block import Block, Group
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Absent, Answer, Get, Read
from usher_core.sweep.paging import key_of

MAX_OBJECT_BYTES = 64 * 2**10
MAX_BYTES = 12 * 2**20

Note: TypeAlias = Callable[[Manifest], None]
"""A function that is shown each of Usher's Workloads that an index lists."""


class _Store:
    """Keeps manifests by key as JSON text, up to `MAX_BYTES` in all.

    A key whose manifests do not fit is left out whole. It is then read live, which costs no memory here.
    """

    def __init__(self) -> None:
        self._texts: dict[str, list[str] | None] = {}
        self._free_bytes = MAX_BYTES

    def add(self, key: str, manifest: Manifest) -> None:
        if (texts := self._texts.setdefault(key, [])) is None:
            return
        text = json.dumps(manifest, separators=(",", ":"))
        if len(text) <= min(MAX_OBJECT_BYTES, self._free_bytes):
            texts.append(text)
            self._free_bytes -= len(text)
        else:
            self._texts[key] = None
            self._free_bytes += sum(map(len, texts))

    def get(self, key: str) -> list[Manifest] | None:
        """Return the manifests that were added under the key, or None if the key was left out."""
        texts = self._texts.get(key, [])
        return None if texts is None else [json.loads(text) for text in texts]


class ClusterDefaults:
    """Answers reads of classes, queues and pod defaults, which are few and the same for every page."""

    _LISTED_ONCE = (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES, RUNTIME_CLASSES, LIMIT_RANGES)
    _READ_ONCE = (LOCAL_QUEUES, CLUSTER_QUEUES, COHORTS, RESOURCE_FLAVORS)

    def __init__(self, cluster: Cluster, namespaces: Sequence[str]) -> None:
        self._read_once = cache(partial(read_live, cluster))
        self._cluster, self._namespaces = cluster, namespaces
        self._lists: dict[Resource, dict[str, list[Manifest]] | Absent] = {}

    def answer(self, read: Read) -> Answer | None:
        resource = read.resource
        if resource in self._READ_ONCE:
            return self._read_once(read)
        if resource not in self._LISTED_ONCE:
            return None
        if resource not in self._lists:
            self._lists[resource] = self._list(resource)
        if isinstance(listed := self._lists[resource], Absent):
            return listed
        if not isinstance(read, Get):
            return listed[read.namespace]
        return next(
            (each for each in listed[""] if each["metadata"]["name"] == read.ref.name), Absent.MISSING
        )

    def _list(self, resource: Resource) -> dict[str, list[Manifest]] | Absent:
        by_namespace: dict[str, list[Manifest]] = defaultdict(list)
        try:
            for namespace in self._namespaces if resource.namespaced else ("",):
                for item in self._cluster.list(resource, namespace):
                    by_namespace[item["metadata"].get("namespace", "")].append(_without_managed_fields(item))
        except errors.NotFound:
            return Absent.MISSING
        except errors.Forbidden:
            return Absent.FORBIDDEN
        return by_namespace


class _Workloads(NamedTuple):
    ushers: _Store
    """Usher's own Workloads, by namespace and name."""
    found: dict[str, list[Manifest]]
    """The Workloads that a search by each job's UID would find, those of other integrations included."""
    slots: dict[str, tuple[str, frozenset[str]]]
    """The name of each elastic job's Workload, and its pods that have a slot, by job UID."""


class JobIndex:
    """Answers the reads for one page of jobs, from one list of their Workloads and one of their pods."""

    def __init__(
        self, cluster: Cluster, defaults: ClusterDefaults, kind: Kind, jobs: Iterable[Manifest], note: Note
    ) -> None:
        self._cluster, self._defaults, self._kind, self._note = cluster, defaults, kind, note
        self._jobs = {
            each["uid"]: Ref(kind.resource, each["namespace"], each["name"])
            for each in (job["metadata"] for job in jobs)
        }

    def answer(self, read: Read) -> Answer | None:
        if isinstance(read, Get) and read.ref.resource == WORKLOADS:
            found = self._workloads.ushers.get(f"{read.ref.namespace}/{read.ref.name}")
            return None if found is None else next(iter(found), Absent.MISSING)
        if isinstance(read, Get) or read.resource not in (WORKLOADS, PODS):
            return self._defaults.answer(read)
        if read.resource == PODS:
            return self._pods.get(f"{read.namespace}/{read.selector.value_of(self._kind.pod_label)}")
        if uid := read.selector.value_of(names.JOB_UID_LABEL):
            return self._workloads.found[uid] if uid in self._jobs else None
        # A search for a predecessor's Workload is answered as empty. The sweep's last list visits those.
        return [] if read.selector.value_of(names.OWNER_LABEL) else None

    def departed_executors(self, listed: Manifest) -> list[ExecutorSnapshot]:
        """Return the job's slot holders that may be gone, and so are in no list of live executors."""
        if (uid := listed["metadata"]["uid"]) not in self._workloads.slots:
            return []
        job, (guarantee_name, slots) = self._jobs[uid], self._workloads.slots[uid]
        pods = self._pods.get(f"{job.namespace}/{pod_label_value(self._kind.pod_label, job)}") or ()
        live = {pod["metadata"]["name"] for pod in pods if pod["status"].get("phase") not in ENDED_PHASES}
        departed = sorted(slots - live)
        group = Group(job.namespace, guarantee_name)
        return [ExecutorSnapshot(group, Ref(PODS, job.namespace, name)) for name in departed]

    @cached_property
    def _workloads(self) -> _Workloads:
        index = _Workloads(_Store(), defaultdict(list), {})
        wanted = {(job.namespace, uid) for uid, job in self._jobs.items()}
        unfinished = ALL.lacks(names.FINISHED_LABEL).lacks(names.GUARANTEE_LABEL)
        for uid, workload in _labelled(self._cluster, WORKLOADS, unfinished, names.JOB_UID_LABEL, wanted):
            metadata = workload["metadata"]
            ushers = USHERS_WORKLOADS.selects(metadata["labels"])
            labels = {names.MANAGED_LABEL: "true"} if ushers else {}
            index.found[uid].append({"metadata": {"name": metadata["name"], "labels": labels}})
            if ushers:
                self._note(workload)
                index.ushers.add(key_of(workload), _without_managed_fields(workload))
                if slots := screening.slots_in_use(workload):
                    index.slots[uid] = metadata["name"], slots
        return index

    @cached_property
    def _pods(self) -> _Store:
        index, kind = _Store(), self._kind
        values = ((job.namespace, pod_label_value(kind.pod_label, job)) for job in self._jobs.values())
        wanted = {(namespace, value) for namespace, value in values if is_label_value(value)}
        for value, pod in _labelled(self._cluster, PODS, kind.pod_filter, kind.pod_label, wanted):
            index.add(
                f"{pod['metadata']['namespace']}/{value}", slim_pod(pod, (kind.pod_label, kind.role_label))
            )
        return index


class ExecutorIndex:
    """Answers the reads for one page of executors, from the page itself and one list of Workloads."""

    def __init__(
        self,
        cluster: Cluster,
        defaults: ClusterDefaults,
        pods: Iterable[Manifest],
        owners: Collection[tuple[str, str]],
    ) -> None:
        """Index a page of executors. `owners` has the namespace and owner label of the Workloads to list."""
        self._cluster, self._defaults, self._owners = cluster, defaults, owners
        self._pods = {key_of(pod): pod for pod in pods}
        self._cluster_queue = cache(self._cluster_queue_behind)

    def cluster_queue_of(self, executor: Pod) -> str:
        """Return the ClusterQueue of the executor's job, or of its own LocalQueue in client mode, or ""."""
        namespace = executor.metadata.namespace
        if executor.has_no_queued_driver:
            return self._cluster_queue(Ref(LOCAL_QUEUES, namespace, executor.queue))
        return self._cluster_queue(Ref(WORKLOADS, namespace, executor.guarantee_name))

    def _cluster_queue_behind(self, ref: Ref) -> str:
        found = self.answer(Get(ref, dict)) if is_object_name(ref.name) else None
        return dig(found, "status", "admission", "clusterQueue") or dig(found, "spec", "clusterQueue") or ""

    def answer(self, read: Read) -> Answer | None:
        if not isinstance(read, Get) or read.ref.resource not in (PODS, WORKLOADS):
            return self._defaults.answer(read)
        key = f"{read.ref.namespace}/{read.ref.name}"
        if read.ref.resource == PODS:
            return self._pods.get(key)
        found = self._workloads.get(key)
        if found == [] and key not in self._guarantee_keys:
            return Absent.MISSING
        # The job's Workload is read live if it was not listed: the pod may merely have lost its job's label.
        return found[0] if found else None

    @cached_property
    def _guarantee_keys(self) -> set[str]:
        metadata = (pod["metadata"] for pod in self._pods.values())
        return {f"{each['namespace']}/{each['labels'][names.GUARANTEE_LABEL]}" for each in metadata}

    @cached_property
    def _workloads(self) -> _Store:
        index, label = _Store(), names.OWNER_LABEL
        for _, workload in _labelled(self._cluster, WORKLOADS, USHERS_WORKLOADS, label, self._owners):
            index.add(key_of(workload), _without_managed_fields(workload))
        return index


class GroupIndex:
    """Answers the reads for the groups of one page, from lists of their pods, their blocks and their jobs."""

    def __init__(
        self, cluster: Cluster, defaults: ClusterDefaults, groups: Iterable[Group], note: Note
    ) -> None:
        self._cluster, self._defaults, self._note = cluster, defaults, note
        self._wanted = {(group.namespace, group.guarantee_name) for group in groups}
        self._read_once = cache(partial(read_live, cluster))
        self._store = cache(self._list)

    def answer(self, read: Read) -> Answer | None:
        if read.resource not in (PODS, WORKLOADS):
            return self._defaults.answer(read)
        key = f"{read.ref.namespace}/{read.ref.name}" if isinstance(read, Get) else ""
        if key and read.resource == WORKLOADS and (listed := self._guarantees.get(key)):
            return listed[0]
        if isinstance(read, Get) or not read.selector.value_of(names.GUARANTEE_LABEL):
            return self._read_once(read)
        found = self._select(read.resource, read.namespace, read.selector)
        return {"items": found} if read.first_page and found is not None else found

    def departed_executors(self, group: Group) -> list[ExecutorSnapshot]:
        """Return the holders of slots in the group's blocks that may be gone, or may run on other quota."""
        listed = self._select(WORKLOADS, group.namespace, group.selector)
        if listed is None:
            listed = list(self._cluster.list(WORKLOADS, group.namespace, group.selector))
        pods = map(Pod.model_validate, self._select(PODS, group.namespace, group.selector) or ())
        live = {(pod.name, pod.block_name) for pod in pods if not pod.ended}
        return [
            executor_in(block.workload, name)
            for block in map(Block.parse, listed)
            for name in sorted(block.slots.holders)
            if (name, block.workload.name) not in live
        ]

    @cached_property
    def _guarantees(self) -> _Store:
        """The Workloads of the groups' jobs, which have the same job UID as their blocks."""
        wanted = {
            (namespace, uid)
            for namespace, name in self._wanted
            for block in self._store(WORKLOADS).get(f"{namespace}/{name}") or ()
            if (uid := block["metadata"]["labels"].get(names.JOB_UID_LABEL))
        }
        store, selector = _Store(), USHERS_WORKLOADS.lacks(names.GUARANTEE_LABEL)
        for _, workload in _labelled(self._cluster, WORKLOADS, selector, names.JOB_UID_LABEL, wanted):
            store.add(key_of(workload), _without_managed_fields(workload))
        return store

    def _select(self, resource: Resource, namespace: str, selector: Selector) -> list[Manifest] | None:
        found = self._store(resource).get(f"{namespace}/{selector.value_of(names.GUARANTEE_LABEL)}")
        return found and [each for each in found if selector.selects(each["metadata"]["labels"])]

    def _list(self, resource: Resource) -> _Store:
        store, selector = _Store(), USHERS_WORKLOADS if resource == WORKLOADS else ALL
        for name, item in _labelled(self._cluster, resource, selector, names.GUARANTEE_LABEL, self._wanted):
            if resource == WORKLOADS:
                self._note(item)
            # A waiting executor's shape takes more of its spec than its size does.
            is_whole = resource == WORKLOADS or dig(item, "spec", "schedulingGates")
            kept = _without_managed_fields(item) if is_whole else slim_pod(item, ())
            store.add(f"{item['metadata']['namespace']}/{name}", kept)
        return store


def _labelled(
    cluster: Cluster, resource: Resource, selector: Selector, label: str, wanted: Collection[tuple[str, str]]
) -> Iterator[tuple[str, Manifest]]:
    """Yield the label's value and the object, for each object whose namespace and value are `wanted`."""

    def listed(namespace: str, pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Manifest]]:
        among = selector.among(label, *sorted({value for _, value in pairs}))
        for item in cluster.list(resource, namespace, among, cached=True):
            yield item["metadata"]["labels"][label], item

    namespaces, reached, unwanted = sorted({namespace for namespace, _ in wanted}), "", 0
    if len(namespaces) > 1:
        for value, item in listed("", wanted):
            reached = key_of(item)
            if (item["metadata"]["namespace"], value) in wanted:
                yield value, item
            elif (unwanted := unwanted + 1) > PAGE_SIZE:
                # Many other namespaces use the same names, and each of their pages would list them all.
                break
        else:
            return
    for namespace in namespaces:
        here = (pair for pair in wanted if pair[0] == namespace)
        yield from ((value, item) for value, item in listed(namespace, here) if key_of(item) > reached)


def _without_managed_fields(item: Manifest) -> Manifest:
    return with_value(item, ("metadata", "managedFields"), None)
