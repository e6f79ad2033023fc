"""Answers the reads of many jobs from a few lists, in memory that barely grows with them."""

import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from usher_core.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.pod import ENDED_PHASES
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, WORKLOADS, Resource
from usher_core.model.selector import ALL, USHERS_WORKLOADS, Selector
from usher_core.model.slim import owners, slim_pod
from usher_core.rules import screening
from usher_core.rules.steps import Absent, Answer, Find, Get, Read

MAX_ENTRY_BYTES = 8 * 2**10
MAX_INDEX_BYTES = 12 * 2**20
"""Both after compression. What does not fit is read live, which costs requests and no memory."""

_WINDOW_BITS = 13
_OWNER_FIELDS = ("apiVersion", "kind", "name", "uid")
_MAX_NAME = 253


class _Compressed:
    """Manifests by key, compressed against the first one, which the others mostly repeat."""

    def __init__(self) -> None:
        self._sample = b""
        self._packed: dict[str, list[bytes] | None] = {}
        self._room = MAX_INDEX_BYTES

    def put(self, key: str, manifest: Manifest) -> None:
        entries = self._packed.setdefault(key, [])
        if entries is None:
            return
        text = json.dumps(manifest, separators=(",", ":")).encode()
        self._sample = self._sample or text[: 2**_WINDOW_BITS]
        packer = zlib.compressobj(wbits=-_WINDOW_BITS, memLevel=5, zdict=self._sample)
        packed = packer.compress(text) + packer.flush()
        if len(packed) > min(MAX_ENTRY_BYTES, self._room):
            self.leave_out(key)
        else:
            entries.append(packed)
            self._room -= len(packed)

    def leave_out(self, key: str) -> None:
        self._room += sum(map(len, self._packed.get(key) or ()))
        self._packed[key] = None

    def get(self, key: str) -> list[Manifest] | None:
        """None if they were left out."""
        entries = self._packed.get(key, [])
        if entries is None:
            return None
        return [
            json.loads(zlib.decompressobj(wbits=-_WINDOW_BITS, zdict=self._sample).decompress(packed))
            for packed in entries
        ]


class Owned(NamedTuple):
    """All that is kept of every Workload, however many and however large."""

    key: str
    """`namespace/name`"""
    api_version: str
    kind: str
    name: str
    uid: str
    """Those four are its job's."""
    retired: bool


class Executor(NamedTuple):
    guarantee: str
    extras: tuple[str, ...] = ()


class _Executors(NamedTuple):
    manifests: _Compressed
    by_key: dict[str, Executor]


class _Workloads(NamedTuple):
    manifests: _Compressed
    owned: list[Owned]
    executors: dict[str, Executor]
    """Those that have a Workload or hold a place, by `namespace/name`."""
    any_elastic: bool


class Index:
    """Each list is made when first needed. The answers may be old: fit to skip work, never to do it."""

    def __init__(self, cluster: Cluster, namespaces: Iterable[str]) -> None:
        self._cluster = cluster
        # The order of etcd's keys, which a list of all namespaces has too.
        self.namespaces = sorted(namespaces, key=lambda namespace: f"{namespace}/")
        self._pods: dict[tuple[Selector, tuple[str, ...]], _Compressed] = {}
        self._small_lists: dict[Resource, dict[str, list[Manifest]] | Absent] = {}

    def answer(self, read: Read) -> Answer | None:
        return self._get(read) if isinstance(read, Get) else self._find(read)

    def owned_workloads(self) -> list[Owned]:
        """Usher's Workloads that have an owner, in the order of their keys."""
        return sorted(self._workloads.owned)

    def executors(self) -> list[tuple[str, Executor]]:
        """The elastic executors that live or have quota, in the order of their keys."""
        workloads = self._workloads
        # One that is queued again has forgotten its run, of which gated pods may be left.
        any_unfinished = not all(owned.retired for owned in workloads.owned)
        if not (workloads.any_elastic or workloads.executors or any_unfinished):
            return []
        return sorted((self._executor_pods.by_key | workloads.executors).items())

    def _everywhere(self, resource: Resource, selector: Selector = ALL) -> Iterator[Manifest]:
        for namespace in self.namespaces if resource.namespaced else ("",):
            yield from self._cluster.list(resource, namespace, selector)

    def _get(self, read: Get[object]) -> Answer | None:
        ref = read.ref
        if ref.resource in (WORKLOADS, PODS):
            manifests = (self._workloads if ref.resource == WORKLOADS else self._executor_pods).manifests
            found = manifests.get(f"{ref.namespace}/{ref.name}")
            return None if found is None else next(iter(found), Absent.MISSING)
        if ref.resource.namespaced or ref.resource == RESOURCE_FLAVORS:
            # Only a write needs these.
            return None
        if isinstance(listed := self._small_list(ref.resource), Absent):
            return listed
        return next((item for item in listed[""] if item["metadata"]["name"] == ref.name), Absent.MISSING)

    def _find(self, read: Find[object]) -> Answer | None:
        if read.resource == WORKLOADS:
            # A search for a predecessor's Workload finds none: no job claims that one, so it gets its turn.
            foreign = self._foreign_workloads.get(read.selector.value_of(names.JOB_UID_LABEL) or "")
            return [{"metadata": {"name": foreign}}] if foreign else []
        if read.resource == PODS:
            label = read.labels[0]
            pods = self._pods_by(read.selector.with_any(label), read.labels)
            return pods.get(f"{read.namespace}/{read.selector.value_of(label)}")
        listed = self._small_list(read.resource)
        return listed if isinstance(listed, Absent) else listed[read.namespace]

    @cached_property
    def _workloads(self) -> _Workloads:
        index, owned, any_elastic = _Compressed(), [], False
        executors: dict[str, Executor] = {}
        for workload in self._everywhere(WORKLOADS, USHERS_WORKLOADS):
            metadata, retirement = workload["metadata"], screening.retirement(workload)
            key = f"{metadata['namespace']}/{metadata['name']}"
            if not retirement.needed:
                index.leave_out(key)
            else:
                index.put(key, with_value(workload, ("metadata", "managedFields"), None))
            if guarantee := metadata["labels"].get(names.GUARANTEE_LABEL):
                pod = dig(metadata, "annotations", names.POD_ANNOTATION)
                _add(executors, f"{metadata['namespace']}/{pod}", guarantee, metadata["name"])
                continue
            if (holders := screening.place_holders(workload)) is not None:
                any_elastic = True
                for pod in holders:
                    _add(executors, f"{metadata['namespace']}/{pod}", metadata["name"])
            for owner in owners(metadata)[:1]:
                api_version, kind, name, uid = (owner[field][:_MAX_NAME] for field in _OWNER_FIELDS)
                owned.append(
                    Owned(key, sys.intern(api_version), sys.intern(kind), name, uid, retirement.retired)
                )
        return _Workloads(index, owned, executors, any_elastic)

    @cached_property
    def _executor_pods(self) -> _Executors:
        """Without those that have ended, which Spark may leave for good. To the rules they are as gone."""
        index = _Compressed()
        executors: dict[str, Executor] = {}
        for pod in self._everywhere(PODS, ALL.has(names.GUARANTEE_LABEL)):
            metadata = pod["metadata"]
            if dig(pod, "status", "phase") not in ENDED_PHASES:
                key = f"{metadata['namespace']}/{metadata['name']}"
                index.put(key, slim_pod(pod, ()))
                _add(executors, key, metadata["labels"][names.GUARANTEE_LABEL])
        return _Executors(index, executors)

    @cached_property
    def _foreign_workloads(self) -> dict[str, str]:
        """Their names, by the UID of their jobs."""
        selector = ALL.has(names.JOB_UID_LABEL).differs(names.MANAGED_LABEL, "true")
        found = (
            w["metadata"] for ns in self.namespaces for w in self._cluster.search(WORKLOADS, ns, selector)
        )
        return {metadata["labels"][names.JOB_UID_LABEL]: metadata["name"] for metadata in found}

    def _pods_by(self, selector: Selector, labels: tuple[str, ...]) -> _Compressed:
        if (selector, labels) not in self._pods:
            index = _Compressed()
            for pod in self._everywhere(PODS, selector):
                metadata = pod["metadata"]
                index.put(f"{metadata['namespace']}/{metadata['labels'][labels[0]]}", slim_pod(pod, labels))
            self._pods[selector, labels] = index
        return self._pods[selector, labels]

    def _small_list(self, resource: Resource) -> dict[str, list[Manifest]] | Absent:
        if resource not in self._small_lists:
            by_namespace: dict[str, list[Manifest]] = defaultdict(list)
            try:
                for item in self._everywhere(resource):
                    slim = with_value(item, ("metadata", "managedFields"), None)
                    by_namespace[item["metadata"].get("namespace", "")].append(slim)
                self._small_lists[resource] = by_namespace
            except errors.NotFound:
                self._small_lists[resource] = Absent.MISSING
            except errors.Forbidden:
                self._small_lists[resource] = Absent.FORBIDDEN
        return self._small_lists[resource]


def _add(executors: dict[str, Executor], key: str, guarantee: str, *extras: str) -> None:
    earlier = executors.get(key, Executor(""))
    executors[key] = Executor(sys.intern(guarantee), (*earlier.extras, *extras))
