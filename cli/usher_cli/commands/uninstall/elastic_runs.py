"""Finds and ungates the executors of running elastic jobs, whose drivers go on creating gated pods."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.flavors import FlavorSpec, ResourceFlavor
from usher_core.model.kind import Placement
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, Ref
from usher_core.model.selector import ALL, USHERS_PODS
from usher_core.model.workload import Workload
from usher_core.rules.job import Job

GATES = (names.QUOTA_GATE, names.TOPOLOGY_GATE)
"""The gates to remove. Kueue removes its topology gate only from as many pods as a Workload has room for."""


@dataclass(frozen=True)
class Run:
    """A running job whose executors are created with a gate."""

    job: Job
    workload_uid: str
    """The UID of the job's Workload, or "" if the job has lost it."""
    placement: Placement
    """The node selector and the tolerations of the flavors that the guaranteed executors were given."""

    def has(self, pod: Manifest) -> bool:
        metadata = pod["metadata"]
        named = metadata["labels"][names.GUARANTEE_LABEL] in self.job.workload_names
        return named and metadata["namespace"] == self.job.ref.namespace

    def is_still_running(self, cluster: Cluster) -> bool:
        with suppress(NotFound):
            job = Job(self.job.kind, cluster.get(self.job.ref))
            return job.metadata.uid == self.job.metadata.uid and is_running(job)
        return False


def is_running(job: Job) -> bool:
    return not (job.progress.suspended or job.progress.finished)


def run_of(cluster: Cluster, job: Job, workload: Workload | None) -> Run:
    pod_set = job.start.elastic.pod_set if job.start and job.start.elastic else None
    assignments = workload.assignments if workload else ()
    assigned = {name for each in assignments if each.name == pod_set for name in each.flavors.values()}
    flavors = [_flavor(cluster, name) for name in sorted(assigned)]
    placement = Placement(
        node_selector={key: value for each in flavors for key, value in each.node_labels.items()},
        tolerations=tuple(toleration for each in flavors for toleration in each.tolerations),
    )
    return Run(job, workload.metadata.uid if workload else "", placement)


def gated(cluster: Cluster, namespace: str) -> Iterator[Manifest]:
    selector = USHERS_PODS.has(names.GUARANTEE_LABEL)
    for pod in cluster.list(PODS, namespace, selector, ALL.equals("spec.nodeName", "")):
        if any(gate["name"] in GATES for gate in _gates(pod)) and not dig(
            pod, "metadata", "deletionTimestamp"
        ):
            yield pod


def ungating_patch(pod: Manifest, runs: Sequence[Run]) -> Manifest:
    """Return the patch that ungates the pod and adds its placement. A gated pod allows only additions."""
    placement = next((run.placement for run in runs if run.has(pod)), Placement())
    own = pod["spec"].get("tolerations", [])
    spec = {
        "nodeSelector": {**placement.node_selector, **pod["spec"].get("nodeSelector", {})},
        "tolerations": [*own, *(each for each in placement.tolerations if each not in own)],
        "schedulingGates": [gate for gate in _gates(pod) if gate["name"] not in GATES],
    }
    return {"spec": {field: value or None for field, value in spec.items()}}


def _gates(pod: Manifest) -> list[Manifest]:
    return list(pod["spec"].get("schedulingGates", ()))


def _flavor(cluster: Cluster, name: str) -> FlavorSpec:
    with suppress(NotFound):
        return ResourceFlavor.model_validate(cluster.get(Ref(RESOURCE_FLAVORS, "", name))).spec
    return FlavorSpec()
