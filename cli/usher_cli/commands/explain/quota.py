"""Builds the sections on a waiting Workload: its quota, its flavors, who uses them, and who is ahead."""

from collections.abc import Iterator
from itertools import groupby, islice

from usher_cli.commands.explain.explanation import Section
from usher_cli.console.output import Row
from usher_cli.forecast import queues, tables
from usher_cli.forecast.order import QueueOrder, is_queued, queue_of
from usher_cli.forecast.owners import job_key
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.inspection.job import Inspection
from usher_core.model.workload import Workload
from usher_core.rules.steps import Absent

_SHOWN = 10


def sections(inspection: Inspection, workload: Workload | None) -> Iterator[Section]:
    if not (workload and is_queued(workload)):
        return
    local = queues.local_queue(inspection.client, inspection.namespace, inspection.queue)
    if isinstance(local, Absent) or queues.cluster_queue(inspection.client, local) is Absent.MISSING:
        return
    pending = PendingWorkload.read(inspection.client, workload, inspection.queue)
    if pending and not pending.shared.has_a_cycle:
        yield _quota(pending)
        yield _flavors(pending)
        yield _holders(pending)
    yield _order(pending.order if pending else QueueOrder.of(inspection.client, workload, local))


def _quota(pending: PendingWorkload) -> Section:
    cohorts = "".join(f", in {node.title}" for node in pending.trial.node.path[1:])
    note = f"LocalQueue {pending.local.name!r} feeds ClusterQueue {pending.queue.name!r}{cohorts}."
    return Section("Quota", [note], [*tables.quota(pending)])


def _flavors(pending: PendingWorkload) -> Section:
    """Return the Flavors section, empty if a sole flavor allows every pod, which adds nothing to Quota."""
    is_plain = all(
        len(each.flavors) == 1 and not any(each.flavors.values()) for each in pending.trial.requests
    )
    return Section("Flavors", rows=[] if is_plain else [*tables.flavors(pending)])


def _holders(pending: PendingWorkload) -> Section:
    rows = tables.holders(pending) if pending.trial.emptied.admits else []
    notes = [f"The {_SHOWN} largest of {len(rows)} are shown."] if rows[_SHOWN:] else []
    return Section("Holders", notes, rows[:_SHOWN])


def _order(order: QueueOrder) -> Section:
    notes = [order.position, *filter(None, [order.fair_sharing.note])]
    rows, shown = [], 0
    # A job's blocks that follow one another share a row, so that they crowd out no job.
    groups = groupby(order.ahead, key=lambda each: (job_key(each), queue_of(each), each.spec.priority))
    for _, group in islice(groups, _SHOWN):
        alike = list(group)
        rows.append(_order_row(order, shown + 1, *alike))
        shown += len(alike)
    if len(order.ahead) > shown:
        notes.append(f"The first {shown} are shown.")
    return Section(
        "Order", notes, [*rows, _order_row(order, len(order.ahead) + 1, order.own)] if rows else []
    )


def _order_row(order: QueueOrder, position: int, workload: Workload, *more_blocks: Workload) -> Row:
    by_usage = order.fair_sharing.weights is not None
    return {
        "place": position,
        "job": order.owners.of(workload, *more_blocks),
        "queue": workload.spec.queue_name,
        **({"usage": f"{order.usage[queue_of(workload)]:.4g}"} if by_usage else {}),
        "priority": workload.spec.priority or 0,
    }
