"""Many jobs in the state of one that Usher has really reconciled, each with its Workload and its pods."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from benchmarks import etcd
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedOperator
from usher_core.model.manifest import Manifest, digest, with_value
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.workload import Workload, owner_key, workload_name
from usher_core.rules.job import Job


class Copy(NamedTuple):
    name: str
    namespace: str
    cluster_queue: str = "shared"


def add(ns: Namespace, original: str, job_names: Iterable[str]) -> None:
    spread(ns, original, [Copy(name, ns.name) for name in job_names])


def spread(ns: Namespace, original: str, copies: list[Copy]) -> None:
    """Store the copies. They differ in their names, queues and UIDs, and in what Usher derives from those."""
    job, workload, pods = ns.job(original), ns.workload(original), ScriptedOperator(ns).pods(original)
    pod_sets = [each.manifest for each in Job(ns.kind, job).demand.pod_sets]
    stored = workload and Workload.model_validate(workload)

    def identity(copy: Copy, uid: str, workload_uid: str) -> list[str]:
        ref = Ref(ns.kind.resource, copy.namespace, copy.name)
        texts = [workload_name(ref, uid), owner_key(ref), digest([uid, *pod_sets]), uid, copy.namespace]
        texts += [f'"{copy.name}-', f" {copy.name}-", f'"{copy.name}"', copy.cluster_queue]
        if stored:
            moved = with_value(workload, ("metadata", "uid"), workload_uid)
            if stored.cluster_queue:
                moved = with_value(moved, ("status", "admission", "clusterQueue"), copy.cluster_queue)
            texts += [workload_uid, Workload.model_validate(moved).admission_key]
        return texts

    theirs = identity(Copy(original, ns.name), job["metadata"]["uid"], stored.metadata.uid if stored else "")

    def copies_of(manifests: list[Manifest]) -> Iterator[Manifest]:
        template = json.dumps(manifests)
        for copy in copies:
            text, uid = template, str(uuid5(NAMESPACE_URL, f"{copy.namespace}/{copy.name}"))
            for old, new in zip(theirs, identity(copy, uid, str(uuid5(NAMESPACE_URL, uid))), strict=True):
                text = text.replace(old, new)
            yield from json.loads(text)

    etcd.store(ns.sandbox, ns.kind.resource, copies_of([job]))
    etcd.store(ns.sandbox, WORKLOADS, copies_of([workload] if workload else []))
    etcd.store(ns.sandbox, PODS, copies_of([{"apiVersion": "v1", "kind": "Pod", **each} for each in pods]))
