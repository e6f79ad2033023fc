"""Tells an Usher that is failing from a job that is refused for reasons of its own.

Finds out by dry runs whether a refusal that a sweep met would meet every job.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, merge_patch
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.model.text import clean
from usher_core.model.view import View
from usher_core.rules.steps import Announce, Write

_NAMESPACES_TRIED = 3
_MAX_TEXT = 500
_OF_ONE_JOB_OR_NAMESPACE = (errors.OverQuota, errors.NamespaceTerminating, errors.TooLarge)


class Health(View):
    """What a sweep has met so far."""

    failure: str = ""
    """The first fault that was no job's own."""
    refusal: str = ""
    """The first refusal of a Workload's content, which may be the fault of its job or of the cluster."""
    refused_in: tuple[str, ...] = ()
    unrefused_in: tuple[str, ...] = ()
    """A few of the namespaces with jobs, where there was such a refusal and where there was none."""
    job_refusal: str = ""
    """The first refusal of a write on a job, which may be its own fault too."""
    jobs: tuple[Ref, ...] = ()
    """A few jobs to try such a write on, from as many namespaces as possible."""
    gate_refusal: str = ""
    gated_pods: tuple[Ref, ...] = ()
    """The first refusal to ungate an executor, and a few of those that met one."""

    def after_fault(self, subject: object, fault: Exception) -> Self:
        # The text of an unforeseen error may quote a spec.
        cause = str(fault) if isinstance(fault, errors.ClusterError) else f"{type(fault).__name__} in Usher"
        return self if self.failure else self.model_copy(update={"failure": _text(subject, cause)})

    def after_visit(self, job: Ref, refusals: Sequence[tuple[Write, errors.Refused]]) -> Self:
        health = self.model_copy(update={"jobs": _sample(self.jobs, job)})
        if job.namespace not in (*self.refused_in, *self.unrefused_in):
            health = health.model_copy(update={"unrefused_in": few(*self.unrefused_in, job.namespace)})
        for write, refusal in refusals:
            if isinstance(refusal, _OF_ONE_JOB_OR_NAMESPACE) or isinstance(write.change, Announce):
                continue
            if write.change.ref == job:
                health = health.model_copy(
                    update={"job_refusal": health.job_refusal or _text(job, str(refusal))}
                )
            elif write.change.ref.resource == WORKLOADS:
                # A write that cannot be done without carries nothing of the job's, and quota hangs on it.
                health = (
                    health._doubting(job, refusal) if write.refusable else health.after_fault(job, refusal)
                )
        return health

    def after_executor(self, pod: Ref, refusals: Sequence[tuple[Write, errors.Refused]]) -> Self:
        health = self
        for write, refusal in refusals:
            if isinstance(refusal, _OF_ONE_JOB_OR_NAMESPACE) or isinstance(write.change, Announce):
                continue
            if not write.refusable:
                health = health.after_fault(pod, refusal)
            elif write.change.ref != pod:
                health = health._doubting(pod, refusal)
            else:
                update = {
                    "gate_refusal": health.gate_refusal or _text(pod, str(refusal)),
                    "gated_pods": _sample(health.gated_pods, pod),
                }
                health = health.model_copy(update=update)
        return health

    def _doubting(self, job: Ref, refusal: errors.Refused) -> Self:
        update = {
            "refusal": self.refusal or _text(job, str(refusal)),
            "refused_in": few(*self.refused_in, job.namespace),
            "unrefused_in": tuple(each for each in self.unrefused_in if each != job.namespace),
        }
        return self.model_copy(update=update)


def _sample(jobs: tuple[Ref, ...], job: Ref) -> tuple[Ref, ...]:
    one_for_each_namespace = {each.namespace: each for each in (*jobs, job)}.values()
    return tuple(dict.fromkeys((*one_for_each_namespace, *jobs, job)))[:_NAMESPACES_TRIED]


def few(*namespaces: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(namespaces))[:_NAMESPACES_TRIED]


def _text(subject: object, cause: str) -> str:
    return clean(f"{subject}: {cause}", _MAX_TEXT)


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
        if kind and is_pod_kind(kind) and not kind.observe(job).suspended:
            # No gate can be put back, so this one shows nothing.
            return True
        changed = kind.with_suspend(job, not kind.observe(job).suspended) if kind else job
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
