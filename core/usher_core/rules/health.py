"""Tells an Usher that is failing from a job that is refused for reasons of its own."""

from collections.abc import Sequence
from typing import Self

from usher_core.model import errors
from usher_core.model.resources import WORKLOADS, Ref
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
