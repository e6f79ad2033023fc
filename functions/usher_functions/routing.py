"""Maps an event to requests: the jobs and executors that it may have changed, or a sweep.

An event only says where to look. Its payload may be old or forged, so it can spare a request but never
causes a write. A sweep makes up for any request that is left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from typing import TypeAlias

from pydantic import ValidationError

from usher_core.engine import executor_search, owners
from usher_core.engine.shortcuts import EventSnapshot
from usher_core.fair_sharing.names import POLICIES
from usher_core.kinds import DRIVER_POD
from usher_core.model.conditions import ConditionType
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.model.workload import Workload, workload_names
from usher_core.rules.records.guarantee import Guarantee, is_promoted, may_wait_for_slots
from usher_core.rules.snapshot import ExecutorSnapshot, Snapshot
from usher_core.sweep.scope import Scope
from usher_functions.context import Context
from usher_functions.events import CONTINUE, PING, BadEvent, Change, Event, parsed
from usher_functions.subscriptions import CLASSES, POD_DEFAULTS


@dataclass(frozen=True)
class JobRequest:
    snapshot: Snapshot
    payload: tuple[Ref, Manifest] | None = None
    """The job or its Workload as the event carried it, which may show that there is nothing to do."""
    is_for_a_pod: bool = False


@dataclass(frozen=True)
class FairSharingRequest:
    is_periodic: bool = False


WorkRequest: TypeAlias = JobRequest | ExecutorSnapshot | Scope | FairSharingRequest
"""An `ExecutorSnapshot` asks to reconcile that executor, and a `Scope` to sweep the jobs in it."""


def requests_for(context: Context, event: Event, subject: Ref | None) -> Iterator[WorkRequest]:
    """Yield the requests for an event about `subject`, or about no object if it is a ping or a continuation.

    The caller takes each request before it asks for the next, so a later one may depend on an earlier one.
    """
    if subject is None:
        yield from _for_sweep(context, event)
    elif subject.namespace and not context.settings.manages(subject.namespace):
        return
    elif subject.resource == PODS:
        yield from _for_pod(context, event, subject)
    elif subject.resource == WORKLOADS:
        yield from _for_workload(context, event, subject)
    elif subject.resource in (*CLASSES, *POD_DEFAULTS):
        context.cache.answers.drop()
        yield from filter(None, [Scope.around(subject)])
    elif subject.resource == POLICIES:
        yield FairSharingRequest()
    else:
        yield _for_job(context, event, subject)


def _for_sweep(context: Context, event: Event) -> Iterator[WorkRequest]:
    if event.type == PING:
        yield from (FairSharingRequest(is_periodic=True), Scope())
        return
    try:
        scope = Scope.model_validate(event.data)
    except ValidationError:
        raise BadEvent(f"The data is not what Usher puts into a {CONTINUE} event.") from None
    if not scope.namespace or context.settings.manages(scope.namespace):
        yield scope


def _for_job(context: Context, event: Event, ref: Ref) -> JobRequest:
    kind = next(kind for kind in context.kinds if kind.resource == ref.resource)
    job, payload = Snapshot(kind, ref, context.settings), event.manifest
    if event.change is Change.DELETE:
        # The job may live on without its queue label, or have a successor already, so nothing is skipped.
        uid = dig(payload, "metadata", "uid")
        return JobRequest(replace(job, named_workloads=workload_names(ref, str(uid)) if uid else ()))
    return JobRequest(_with_shortcuts(job), (ref, payload)) if payload else JobRequest(job)


def _with_shortcuts(job: Snapshot, *workloads: str, pods_changed: bool = False) -> Snapshot:
    """Return the job for an event. `workloads` are those that it names, which may outlive the job."""
    return EventSnapshot(job.kind, job.ref, job.settings, workloads, pods_changed)


# Pods.


class EffectOnJob(Enum):
    """Whether a pod's event calls for a reconcile of its job, which may list all the job's pods."""

    NONE = auto()
    RECONCILE = auto()
    RECONCILE_IF_TOO_FEW_RUN = auto()


@dataclass(frozen=True)
class PodEvent:
    """A pod changes a dozen times in its life, and a job may have thousands. Most changes need no request."""

    pod: Pod
    change: Change
    now: datetime

    @property
    def has_ended(self) -> bool:
        return self.change is Change.DELETE or not self.pod.uses_quota(self.now)

    @property
    def concerns_executor(self) -> bool:
        """Whether the pod is an executor that needs quota, has some to give back, or is a ready extra."""
        pod = self.pod
        has_a_step = not pod.terminating and (pod.gated or (pod.ready and pod.ungated_as_extra))
        return bool(pod.guarantee_name) and (self.has_ended or has_a_step)

    @property
    def may_concern_job(self) -> bool:
        """Whether the event may change the job's readiness, free its quota, or show a pod beyond it."""
        if self.pod.has_no_queued_driver:
            return False
        is_running = self.pod.ready if self.pod.guarantee_name else self.pod.status.phase != "Pending"
        return self.has_ended or self._was_never_gated or is_running

    def effect_on_job(self, guarantee: Guarantee | None) -> EffectOnJob:
        """Return what an event that may concern the job calls for. `guarantee` is that of an executor."""
        pod = self.pod
        had_no_slot = pod.gated or pod.ungated_as_extra
        if not self.has_ended:
            is_ready = guarantee is not None and guarantee.workload.if_true(ConditionType.PODS_READY)
            return EffectOnJob.NONE if is_ready and not self._was_never_gated else EffectOnJob.RECONCILE
        if guarantee and guarantee.takes_executors:
            are_slots_full = guarantee.count and not guarantee.free_slots
            return (
                EffectOnJob.NONE if had_no_slot and are_slots_full else EffectOnJob.RECONCILE_IF_TOO_FEW_RUN
            )
        # The run is ending. Its release waits for each pod that has a slot, and for any that was never gated.
        is_awaited = not (pod.guarantee_name and had_no_slot) or (guarantee and pod.name in guarantee.slots)
        return EffectOnJob.RECONCILE if is_awaited else EffectOnJob.NONE

    @property
    def _was_never_gated(self) -> bool:
        return self.change is Change.ADD and not self.pod.gated


def _for_pod(context: Context, event: Event, ref: Ref) -> Iterator[WorkRequest]:
    cluster, drivers_are_jobs = context.cluster, DRIVER_POD in context.kinds
    try:
        pod = parsed(event.manifest, Pod) or Pod.model_validate(cluster.get(ref))
    except NotFound:
        yield from (executors := executor_search.after_pod_deletion(cluster, ref))
        if drivers_are_jobs and not executors:
            yield _for_job(context, event, ref)
        return
    changed = PodEvent(pod, event.change, utc_now())
    if changed.concerns_executor:
        yield owners.executor_from_pod(pod)
    if not changed.may_concern_job:
        if drivers_are_jobs and DRIVER_POD.job_filter.selects(pod.labels):
            yield _for_job(context, event, ref)
        return
    guarantee = executor_search.live_guarantee(cluster, ref.namespace, pod.guarantee_name)
    effect = changed.effect_on_job(guarantee)
    if guarantee and effect is EffectOnJob.RECONCILE_IF_TOO_FEW_RUN:
        effect = EffectOnJob.NONE if executor_search.enough_still_run(cluster, guarantee, pod) else effect
    for job in [] if effect is EffectOnJob.NONE else owners.jobs_of(pod, context.kinds, context.settings):
        named = pod.guarantee_name or pod.workload_name
        yield JobRequest(_with_shortcuts(job, named, pods_changed=True), is_for_a_pod=True)


# Workloads.


def _for_workload(context: Context, event: Event, ref: Ref) -> Iterator[WorkRequest]:
    cluster = context.cluster
    try:
        manifest = event.manifest or cluster.get(ref)
    except NotFound:
        for job in owners.likely_owners(ref, context.kinds, context.settings):
            yield JobRequest(_with_shortcuts(job, ref.name))
        return
    workload = parsed(manifest, Workload)
    if workload and workload.guarantee_name:
        yield from _for_extra(context, workload, event.change)
    elif owner := owners.owner_of(manifest, context.kinds, context.settings):
        if not (workload and is_only_about_slots(workload, event.change, utc_now())):
            context.cache.rivals.drop()
            payload = None if event.change is Change.DELETE else (ref, manifest)
            yield JobRequest(_with_shortcuts(owner, ref.name), payload)
        yield from executor_search.after_job_change(cluster, workload) if workload else ()
    yield from executor_search.yielding_to(cluster, workload) if workload else ()


def _for_extra(context: Context, extra: Workload, change: Change) -> Iterator[WorkRequest]:
    if change is Change.DELETE and is_promoted(extra):
        context.cache.rivals.drop()
    if extra_concerns_its_pod(extra, change):
        yield owners.executor_from_workload(extra)
    if change is Change.DELETE:
        yield from executor_search.after_extra_deletion(context.cluster, extra)


def extra_concerns_its_pod(extra: Workload, change: Change) -> bool:
    """Return whether an extra's pod has to act on this change to its Workload.

    A new Workload counts too, since the job's priority may have changed while it was being created.
    """
    if change is not Change.UPDATE or extra.deleting or extra.finished:
        return True
    if extra.if_true(ConditionType.EVICTED):
        return extra.has_quota
    if not extra.has_quota:
        return may_wait_for_slots(extra)
    return extra.admitted and not extra.if_true(ConditionType.PODS_READY)


def is_only_about_slots(workload: Workload, change: Change, now: datetime) -> bool:
    """Return whether an update of a running job's Workload leaves the job itself nothing to do.

    Each executor's claim is such an update, and reading the job for each would cost too much.
    """
    guarantee = Guarantee.of(workload)
    if change is not Change.UPDATE or guarantee is None or not guarantee.takes_executors:
        return False
    losses = guarantee.losses
    if (
        guarantee.has_yet_to_return
        or not guarantee.is_settled
        or losses.needs_event(now)
        or losses.crash_loop(now)
    ):
        return False
    return bool(guarantee.slots.last_claim or guarantee.promoted.last_claim)
