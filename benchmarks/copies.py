"""Many jobs in the state of one that Usher has really reconciled, each with its Workload."""

import json
from collections.abc import Iterable
from uuid import NAMESPACE_URL, uuid5

from benchmarks import etcd
from benchmarks.rig import JOBS
from tests.harness.namespace import Namespace
from usher_core.model import names
from usher_core.model.manifest import Manifest, digest
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import owner_key, workload_name
from usher_core.rules.job import Job


def add(ns: Namespace, original: str, job_names: Iterable[str]) -> None:
    """The copies differ in their names and UIDs, and in what Usher derives from those."""
    job, workload, job_names = ns.job(original), ns.workload(original), list(job_names)
    demand = Job(ns.kind, job).demand

    def identity(name: str, uid: str) -> list[str]:
        ref = ns.ref(name)
        basis = digest([uid, *(pod_set.manifest for pod_set in demand.pod_sets)])
        return [workload_name(ref, uid), owner_key(ref), basis, uid, f'"{name}"']

    theirs = identity(original, job["metadata"]["uid"])

    def copies(manifest: Manifest) -> Iterable[Manifest]:
        template = json.dumps(manifest)
        for name in job_names:
            text, uid = template, str(uuid5(NAMESPACE_URL, name))
            for old, new in zip(theirs, identity(name, uid), strict=True):
                text = text.replace(old, new)
            copy = json.loads(text)
            if copy["metadata"]["labels"].get(names.JOB_UID_LABEL):
                copy["metadata"]["uid"] = str(uuid5(NAMESPACE_URL, uid))
            yield copy

    etcd.store(ns.sandbox, JOBS, copies(job))
    if workload:
        etcd.store(ns.sandbox, WORKLOADS, copies(workload))
