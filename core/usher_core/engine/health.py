"""Finds out by dry runs whether a refusal that a sweep met would meet every job."""

from collections.abc import Sequence
from contextlib import suppress

from usher_core.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, merge_patch
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.rules.health import Health, few


def why_failing(cluster: Cluster, kinds: Sequence[Kind], settings: Settings, health: Health) -> str:
    """Empty if Usher works."""
    return (
        health.failure
        or _workloads_refused(cluster, settings, health)
        or _jobs_refused(cluster, kinds, health)
        or _gates_refused(cluster, health)
    )


def _gates_refused(cluster: Cluster, health: Health) -> str:
    """A refusal counts if the gate cannot be lifted even with nothing added, which no job can bring about."""
    if any(not _can_be_ungated(cluster, pod) for pod in health.gated_pods):
        return f"Executors cannot be ungated, such as {health.gate_refusal}"
    return ""


def _can_be_ungated(cluster: Cluster, pod: Ref) -> bool:
    with suppress(errors.NotFound, errors.Conflict):
        stored = Pod.model_validate(cluster.get(pod))
        patch = {"spec": {"schedulingGates": [g for g in stored.gates if g["name"] != names.QUOTA_GATE]}}
        try:
            cluster.patch(pod, patch, stored.metadata.resource_version, dry_run=True)
        except errors.Refused:
            return not stored.gated
    return True


def _jobs_refused(cluster: Cluster, kinds: Sequence[Kind], health: Health) -> str:
    """A refusal counts only if there are other jobs, and none of them could be started or stopped either."""
    if not health.job_refusal or len(health.jobs) < 2:
        return ""
    by_resource = {kind.resource: kind for kind in kinds}
    if any(_takes_a_hold(cluster, by_resource.get(job.resource), job) for job in health.jobs):
        return ""
    return f"No job can be started or stopped, such as {health.job_refusal}"


def _takes_a_hold(cluster: Cluster, kind: Kind | None, ref: Ref) -> bool:
    with suppress(errors.NotFound):
        job = cluster.get(ref)
        if kind and is_pod_kind(kind) and not kind.observe(job).held:
            # No gate can be put back, so this one shows nothing.
            return True
        changed = kind.with_hold(job, not kind.observe(job).held) if kind else job
        try:
            cluster.patch(ref, merge_patch(job, changed), None, dry_run=True)
        except errors.Refused:
            return False
    return True


def _workloads_refused(cluster: Cluster, settings: Settings, health: Health) -> str:
    """A refusal counts only if no namespace would take even the plainest Workload."""
    if not health.refusal:
        return ""
    namespaces = [*health.unrefused_in, *health.refused_in]
    if len(namespaces) == 1:
        namespaces += few(*sorted(settings.namespaces)) or [settings.system_namespace]
    if any(_takes_workloads(cluster, namespace) for namespace in dict.fromkeys(namespaces)):
        return ""
    return f"Every Workload is refused, such as that of {health.refusal}"


def _takes_workloads(cluster: Cluster, namespace: str) -> bool:
    try:
        cluster.create(WORKLOADS, _plain_workload(namespace), dry_run=True)
    except errors.OverQuota:
        # Quota is checked last, so everything else has let it pass.
        return True
    except errors.ClusterError:
        return False
    return True


def _plain_workload(namespace: str) -> Manifest:
    container = {"name": "main", "image": "unspecified", "resources": {"requests": {"cpu": "1"}}}
    pod_set = {"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}
    return {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "metadata": {
            "namespace": namespace,
            "generateName": "usher-",
            "labels": {names.MANAGED_LABEL: "true"},
        },
        "spec": {"queueName": "default", "podSets": [pod_set]},
    }
