"""Takes the requests that an event maps to, one after another."""

import time
from contextlib import suppress
from typing import assert_never

from usher_core.engine.journal import Journal
from usher_core.engine.reconcile import MAX_SECONDS, Reconciler
from usher_core.engine.screening import screen
from usher_core.fair_sharing.names import POLICIES
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.resources import Ref
from usher_core.rules.executors.claims import MAX_BATCH
from usher_core.rules.records.block import Group
from usher_core.rules.snapshot import ExecutorSnapshot, GroupSnapshot
from usher_core.rules.steps import Done
from usher_core.sweep.scope import Scope
from usher_functions.context import Context
from usher_functions.events import Event
from usher_functions.logs import log
from usher_functions.replies import Reply
from usher_functions.routing import (
    Arrival,
    FairSharingRequest,
    JobRequest,
    Later,
    Withdrawal,
    WorkRequest,
    requests_for,
)


def work_on(context: Context, event: Event, subject: Ref | None, journal: Journal) -> Reply:
    """Take each request of the event, and return the reply of the one that fared worst."""
    reconciler = Reconciler(context.cluster, journal, context.cache)
    deadline, replies = time.monotonic() + MAX_SECONDS / 2, []
    for request in requests_for(context, event, subject):
        if isinstance(request, ExecutorSnapshot | Group) and time.monotonic() > deadline:
            return Reply.retry("More of its executors are left to visit.")
        if reply := _take(context, reconciler, request):
            replies.append(reply)
    return Reply.worst_of(replies)


def _take(context: Context, reconciler: Reconciler, request: WorkRequest) -> Reply | None:
    match request:
        case JobRequest():
            return Reply.to_reconcile(_reconcile_job(context, reconciler, request))
        case ExecutorSnapshot():
            with context.locks.lock(request.group):
                done = reconciler.reconcile(request)
            return Reply.to_reconcile(
                _reconcile_group(context, reconciler, request.group) if done.needs_group else done
            )
        case Arrival():
            return Reply.to_reconcile(_reconcile_arrivals(context, reconciler, request))
        case Withdrawal():
            return Reply.to_reconcile(_reconcile_group(context, reconciler, request.group, request.pod_name))
        case Group():
            return Reply.to_reconcile(_reconcile_group(context, reconciler, request))
        case Later():
            return Reply.retry(request.reason)
        case Scope():
            # The sweep is imported here, so that a job whose event caused a cold start does not wait for it.
            from usher_core.sweep.run import sweep

            return Reply.to_sweep(sweep(reconciler, context.kinds, context.settings, request))
        case FairSharingRequest(is_periodic=False):
            return Reply.to_reconcile(_reconcile_fair_sharing(context, reconciler.journal))
        case FairSharingRequest():
            _check_fair_sharing(context, reconciler.journal)
            return None
        case _:
            assert_never(request)


def _reconcile_job(context: Context, reconciler: Reconciler, request: JobRequest) -> Done:
    snapshot = request.snapshot
    if request.is_for_a_pod:
        # A job's pods change in bursts. The Workload's name tells apart two jobs of one name.
        with context.locks.coalesce(snapshot.ref, snapshot.named_workloads) as is_needed:
            return reconciler.reconcile(snapshot) if is_needed else Done()
    with context.locks.lock(snapshot.ref):
        screened = screen(reconciler, snapshot, *request.payload) if request.payload else snapshot
        return screened if isinstance(screened, Done) else reconciler.reconcile(screened)


def _reconcile_arrivals(context: Context, reconciler: Reconciler, arrival: Arrival) -> Done:
    """Give slots to a new executor, and to all of its job that arrive while this one waits for its turn."""
    group, cache = arrival.group, context.cache
    with context.locks.coalesce(group, Arrival, arrival.pod_name) as pod_names:
        if not pod_names:
            return Done()
        # The other events are answered already. Should this one fail, its redelivery lists the executors.
        likely, done = cache.open_blocks(group), Done()
        cache.note_open_blocks(group, None)
        pod_names = list(dict.fromkeys(pod_names))
        for first in range(0, len(pod_names), MAX_BATCH):
            batch = tuple(pod_names[first : first + MAX_BATCH])
            done = reconciler.reconcile(GroupSnapshot(group, batch, likely or ()))
            if done.needs_group or done.look_again:
                break
        else:
            if likely is not None:
                cache.note_open_blocks(group, likely)
                return done
    return _reconcile_group(context, reconciler, group)


def _reconcile_group(context: Context, reconciler: Reconciler, group: Group, withdrawn: str = "") -> Done:
    with context.locks.coalesce(group, Group, withdrawn) as pod_names:
        if not pod_names:
            return Done()
        context.cache.note_open_blocks(group, None)
        done = reconciler.reconcile(GroupSnapshot(group, skipped=tuple(filter(None, pod_names))))
        context.cache.note_open_blocks(group, None if done.look_again else done.open_blocks)
        return done


def _check_fair_sharing(context: Context, journal: Journal) -> None:
    """Reconcile fair sharing if it is installed. A fault is only logged, as a retry would sweep again."""
    try:
        # An empty list counts as installed, since a deleted policy may have left something to restore.
        with suppress(Forbidden, NotFound):
            next(context.cluster.pages(POLICIES))
            _reconcile_fair_sharing(context, journal)
    except Exception:
        log.exception("The sweep could not reconcile fair sharing.")


def _reconcile_fair_sharing(context: Context, journal: Journal) -> Done:
    # Fair sharing is imported here, so that installations without it do not load it at each cold start.
    from usher_core.fair_sharing.reconcile import reconcile

    return reconcile(context.cluster, context.settings, journal)
