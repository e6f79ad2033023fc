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

from usher_core.client.cluster import Cluster
from usher_core.engine import executor_search, owners
from usher_core.engine.shortcuts import EventSnapshot
from usher_core.fair_sharing.names import POLICIES
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_label_value
from usher_core.model.workload import Workload, workload_names
from usher_core.rules.executors import growth
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting.pending import is_preempting
from usher_core.rules.snapshot import ExecutorSnapshot, Snapshot
from usher_core.sweep.scope import Scope
from usher_functions.context import Context
from usher_functions.events import CONTINUE, PING, BadEvent, Change, Event, parsed
from usher_functions.subscriptions import CLASSES, POD_DEFAULTS

# A forged record of slots could name billions of pods.
_MAX_SLOTS = 10_000


@dataclass(frozen=True)
class JobRequest:
    snapshot: Snapshot
    payload: tuple[Ref, Manifest] | None = None
    """The job or its Workload as the event carried it, which may show that there is nothing to do."""
    is_for_a_pod: bool = False


@dataclass(frozen=True)
class FairSharingRequest:
    is_periodic: bool = False


@dataclass(frozen=True)
class Arrival:
    """Asks for a slot for an executor that is gated."""

    group: Group
    pod_name: str


@dataclass(frozen=True)
class Withdrawal:
    """Tells a group that a gated executor is gone. It may have claimed a slot, or have a block waiting."""

    group: Group
    pod_name: str


@dataclass(frozen=True)
class Later:
    """Asks for the event to be delivered again, because the time has not come for what it calls for."""

    reason: str


WorkRequest: TypeAlias = (
    JobRequest | ExecutorSnapshot | Arrival | Withdrawal | Group | Later | Scope | FairSharingRequest
)
"""An `ExecutorSnapshot` or a `Group` asks to reconcile just that, and a `Scope` to sweep the jobs in it."""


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
    if not payload:
        return JobRequest(job)
    is_lone = event.change is Change.ADD and context.cache.note_arrival()
    return JobRequest(replace(_with_shortcuts(job), is_lone_arrival=is_lone), (ref, payload))


def _with_shortcuts(job: Snapshot, *workloads: str, pods_changed: bool = False) -> EventSnapshot:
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
        yield from (executors := list(executor_search.after_pod_deletion(cluster, ref)))
        if drivers_are_jobs and not executors:
            yield _for_job(context, event, ref)
        return
    changed = PodEvent(pod, event.change, utc_now())
    if changed.concerns_executor:
        is_arrival = pod.gated and not changed.has_ended
        yield Arrival(Group.of(pod), pod.name) if is_arrival else owners.executor_from_pod(pod)
        if pod.gated and changed.has_ended:
            yield Withdrawal(Group.of(pod), pod.name)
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
    if block := Block.of(workload):
        yield from _for_block(cluster, block, event.change)
    elif owner := owners.owner_of(manifest, context.kinds, context.settings):
        if not (workload and is_only_about_slots(workload, event.change, utc_now())):
            context.cache.rivals.drop()
            payload = None if event.change is Change.DELETE else (ref, manifest)
            yield JobRequest(_with_shortcuts(owner, ref.name), payload)
        guarantee = Guarantee.of(workload)
        if guarantee and is_label_value(ref.name) and concerns_its_group(guarantee):
            yield Group(ref.namespace, ref.name)
    yield from executor_search.yielding_to(cluster, workload) if workload else ()


def concerns_its_group(guarantee: Guarantee) -> bool:
    """Return whether a job's waiting executors and blocks may have to act on this state of its Workload."""
    if names.FINISHED_LABEL in guarantee.workload.metadata.labels:
        # The event of the earlier write that finished the Workload has visited them.
        return False
    return not guarantee.takes_executors or (guarantee.expects_extras and guarantee.extras_are_due)


def _for_block(cluster: Cluster, block: Block, change: Change) -> Iterator[WorkRequest]:
    workload, group = block.workload, block.group
    if block.is_of_version_2:
        yield owners.executor_in(workload, block.first_pod)
    elif change is Change.DELETE and len(block.slots) <= _MAX_SLOTS:
        # Someone other than Usher may have deleted it, with its pods still running.
        yield from (owners.executor_in(workload, name) for name in sorted(block.slots.holders))
    if change is not Change.UPDATE:
        guarantee = executor_search.live_guarantee(cluster, group.namespace, group.guarantee_name)
        if is_news_to_its_job(block, change, guarantee):
            yield group
    if change is Change.DELETE:
        return
    if needs_its_group(block):
        yield group
    elif block.is_claimed and block.free_slots:
        # Only the event of the latest write waits for the time at which the empty slots go back.
        live = executor_search.live_workload(cluster, group.namespace, workload.name)
        if live and live.metadata.resource_version == workload.metadata.resource_version:
            yield (
                Later("Its block keeps its empty slots for a moment.") if block.is_open(utc_now()) else group
            )


def is_news_to_its_job(block: Block, change: Change, guarantee: Guarantee | None) -> bool:
    """Return whether the creation or deletion of a block leaves its group something to do."""
    if change is Change.DELETE:
        # The later blocks move up, and one of them may be promoted.
        return guarantee is None or guarantee.takes_executors
    if guarantee is None:
        return not block.group.in_client_mode
    # The job may have changed while the block was being created.
    is_current = block.rank.job_priority == guarantee.priority_for(has_quota=False)
    return not (guarantee.takes_executors and is_current)


def needs_its_group(block: Block) -> bool:
    """Return whether Kueue, or someone else, has done something to a block that its group has to act on."""
    workload = block.workload
    if block.is_ending:
        return not (block.has_deleted_its_pods and block.slots)
    if block.is_claimed:
        return False
    if workload.has_quota:
        return True
    if growth.is_refused(block):
        # A block of a stage's own profile may lack only the quota of the guarantee's free slots.
        return block.size > block.usual_size or block.has_own_resource_profile
    return is_preempting(workload) or (block.yields and workload.spec.active)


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
    return guarantee.has_had_executors
