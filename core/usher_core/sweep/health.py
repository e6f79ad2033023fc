"""Tells a failing Usher from a job that is refused for reasons of its own.

A sweep collects the refusals that it meets. At its end, dry runs show whether every job would meet them.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, merge_patch
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.model.text import clean
from usher_core.model.view import View
from usher_core.rules.steps import Announce, Write

_NAMESPACES_TRIED = 3
_MAX_TEXT = 500
# These refusals concern one job or one namespace, and say nothing about Usher.
_LOCAL_REFUSALS = (errors.OverQuota, errors.NamespaceTerminating, errors.TooLarge)


class Health(View):
    """The faults and refusals that a sweep has met so far."""

    failure: str = ""
    """The first fault that no single job caused."""
    refusal: str = ""
    """The first refusal of a Workload's content, which may be the fault of its job or of the cluster."""
    refused_in: tuple[str, ...] = ()
    """A few namespaces in which a Workload was refused."""
    unrefused_in: tuple[str, ...] = ()
    """A few namespaces that have jobs, and in which no Workload was refused."""
    job_refusal: str = ""
    """The first refusal of a write on a job, which may be the fault of that job or of the cluster."""
    jobs: tuple[Ref, ...] = ()
    """A few jobs on which to try a write as a dry run, from as many namespaces as possible."""
    gate_refusal: str = ""
    """The first refusal to ungate an executor."""
    gated_pods: tuple[Ref, ...] = ()
    """A few executors whose ungating was refused."""

    def after_fault(self, subject: object, fault: Exception) -> Self:
        # The text of an unforeseen error may quote a spec.
        cause = str(fault) if isinstance(fault, errors.ClusterError) else f"{type(fault).__name__} in Usher"
        return self if self.failure else self._with(failure=_text(subject, cause))

    def after_visit(self, job: Ref, refusals: Sequence[tuple[Write, errors.Refused]]) -> Self:
        health = self._with(jobs=_sample(self.jobs, job))
        if job.namespace not in (*self.refused_in, *self.unrefused_in):
            health = health._with(unrefused_in=_few(*self.unrefused_in, job.namespace))
        for write, refusal in refusals:
            if isinstance(refusal, _LOCAL_REFUSALS) or isinstance(write.change, Announce):
                continue
            if write.change.ref == job:
                health = health._with(job_refusal=health.job_refusal or _text(job, refusal))
            elif write.change.ref.resource == WORKLOADS and write.refusable:
                health = health._after_workload_refusal(job, refusal)
            elif write.change.ref.resource == WORKLOADS:
                # A write that is not refusable carries nothing from the job, and quota depends on it.
                health = health.after_fault(job, refusal)
        return health

    def after_executor(self, subject: Ref, refusals: Sequence[tuple[Write, errors.Refused]]) -> Self:
        health = self
        for write, refusal in refusals:
            if isinstance(refusal, _LOCAL_REFUSALS) or isinstance(write.change, Announce):
                continue
            if not write.refusable:
                health = health.after_fault(subject, refusal)
            elif (pod := write.change.ref).resource != PODS:
                health = health._after_workload_refusal(subject, refusal)
            else:
                first = health.gate_refusal or _text(pod, refusal)
                health = health._with(gate_refusal=first, gated_pods=_sample(health.gated_pods, pod))
        return health

    def _after_workload_refusal(self, job: Ref, refusal: errors.Refused) -> Self:
        return self._with(
            refusal=self.refusal or _text(job, refusal),
            refused_in=_few(*self.refused_in, job.namespace),
            unrefused_in=tuple(each for each in self.unrefused_in if each != job.namespace),
        )

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def _sample(jobs: tuple[Ref, ...], job: Ref) -> tuple[Ref, ...]:
    """Return a few of these jobs, from as many namespaces as possible."""
    one_for_each_namespace = {each.namespace: each for each in (*jobs, job)}.values()
    return tuple(dict.fromkeys((*one_for_each_namespace, *jobs, job)))[:_NAMESPACES_TRIED]


def _few(*namespaces: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(namespaces))[:_NAMESPACES_TRIED]


def _text(subject: object, cause: object) -> str:
    return clean(f"{subject}: {cause}", _MAX_TEXT)


def why_failing(cluster: Cluster, kinds: Sequence[Kind], settings: Settings, health: Health) -> str:
    """Return why Usher is failing, or an empty text if it works."""
    return (
        health.failure
        or _workloads_refused(cluster, settings, health)
        or _jobs_refused(cluster, kinds, health)
        or _gates_refused(cluster, health)
    )


def _gates_refused(cluster: Cluster, health: Health) -> str:
    """Return a failure if even a bare patch cannot lift an executor's gate, which no job can bring about."""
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
    """Return a failure if a write on a job was refused, and no sampled job can be suspended or started.

    A sample of one job shows nothing, since the fault may be that job's own.
    """
    if not health.job_refusal or len(health.jobs) < 2:
        return ""
    by_resource = {kind.resource: kind for kind in kinds}
    if any(_can_be_suspended(cluster, by_resource.get(job.resource), job) for job in health.jobs):
        return ""
    return f"No job can be started or stopped, such as {health.job_refusal}"


def _can_be_suspended(cluster: Cluster, kind: Kind | None, ref: Ref) -> bool:
    """Return whether a dry run may flip the job's suspend field."""
    with suppress(errors.NotFound):
        job = cluster.get(ref)
        if kind and is_pod_kind(kind) and not kind.observe(job).suspended:
            # A pod's gate cannot be put back, so an ungated pod cannot be used for this test.
            return True
        changed = kind.with_suspend(job, not kind.observe(job).suspended) if kind else job
        try:
            cluster.patch(ref, merge_patch(job, changed), None, dry_run=True)
        except errors.Refused:
            return False
    return True


def _workloads_refused(cluster: Cluster, settings: Settings, health: Health) -> str:
    """Return a failure if a Workload was refused, and no sampled namespace takes even the plainest one."""
    if not health.refusal:
        return ""
    namespaces = [*health.unrefused_in, *health.refused_in]
    if len(namespaces) == 1:
        namespaces += _few(*sorted(settings.namespaces)) or [settings.system_namespace]
    if any(_takes_workloads(cluster, namespace) for namespace in dict.fromkeys(namespaces)):
        return ""
    return f"Every Workload is refused, such as that of {health.refusal}"


def _takes_workloads(cluster: Cluster, namespace: str) -> bool:
    try:
        cluster.create(WORKLOADS, _plain_workload(namespace), dry_run=True)
    except errors.OverQuota:
        # A ResourceQuota is checked last, so every other check has passed.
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
