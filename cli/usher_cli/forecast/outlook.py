"""Chooses the forecast for a Workload from its queues. The branches are in order of precedence."""

from collections.abc import Iterator
from dataclasses import replace

from usher_cli.console.output import first_few
from usher_cli.forecast import kueue_status, never, waiting
from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.forecast.queues import queue_fault
from usher_cli.inspection.user_client import UserClient
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import Workload


def from_queues(client: UserClient, workload: Workload, queue_name: str) -> Forecast | None:
    """Return the forecast from the Workload's queues, or None if one is hidden and no fault shows."""
    pending = PendingWorkload.read(client, workload, queue_name)
    return forecast(pending) if pending else queue_fault(client, workload.metadata.namespace, queue_name)


def forecast(pending: PendingWorkload) -> Forecast:
    fault = queue_fault(pending.objects, pending.namespace, pending.local.name)
    if fault and fault.outlook is Outlook.NEVER:
        return fault
    # Starting a stopped queue would not help a job that can never fit it.
    found = _in_an_active_queue(pending)
    return found if fault is None or found.outlook is Outlook.NEVER else fault


def _in_an_active_queue(pending: PendingWorkload) -> Forecast:
    if pending.shared.has_a_cycle:
        return never.in_a_cycle(pending)
    uncovered = never.uncovered(pending)
    if uncovered and not never.may_be_ignored(pending):
        return uncovered
    trial = pending.trial
    if not (trial.admits or trial.emptied.admits):
        return never.too_large_or_mismatched(pending)
    found = (
        kueue_status.preemption_under_way(
            pending.workload, workloads_near(pending.objects, pending.shared.queues, pending.namespace)
        )
        or waiting.in_strict_order(pending)
        or waiting.for_quota(pending)
        or waiting.for_those_ahead(pending)
        or kueue_status.blocked(pending.objects, pending.workload, pending.config)
        or _has_room(pending)
    )
    doubts = (*pending.doubts_that_it_fits(), *found.doubts)
    if uncovered:
        cause = f"{uncovered.cause} It can start only if Kueue is set to ignore that. {found.cause}"
        doubts += uncovered.doubts
        found = replace(uncovered, outlook=Outlook.UNKNOWN, reason=QueueReason.PENDING, cause=cause)
    return replace(found, doubts=doubts)


def _has_room(pending: PendingWorkload) -> Forecast:
    assignment, queue = pending.trial.assignment, pending.queue
    if not pending.shared.is_whole:
        cause = f"The limits of ClusterQueue {queue.name!r} allow it, if its cohort has the quota."
        return Forecast(Outlook.UNKNOWN, QueueReason.PENDING, cause)
    flavors = dict.fromkeys(assignment.flavors.values())
    cause = f"ClusterQueue {queue.name!r} has room for it"
    cause += f" in flavor {' and '.join(map(repr, flavors))}" if flavors else ""
    if assignment.victims:
        victims = pending.order.owners.of_each(victim.workload for victim in assignment.victims)
        cause += f", once Kueue has preempted {first_few(victims)}"
    elif borrowed := _borrowed(pending):
        cause += f", by borrowing {borrowed}"
    rules = queue.spec.admission_checks_strategy.admission_checks
    if checks := [
        rule.name for rule in rules if not rule.on_flavors or flavors.keys() & set(rule.on_flavors)
    ]:
        cause += f". It must then pass the admission check {first_few(map(repr, checks))}"
    outlook = Outlook.PREEMPTS if assignment.victims else Outlook.STARTS
    if pending.may_be_behind_the_unseen or pending.with_topology(flavors):
        outlook = Outlook.UNKNOWN
    doubts = (*pending.doubts_that_it_is_next(), *_block_admission_doubts(pending))
    return Forecast(outlook, QueueReason.PENDING, f"{cause}.", doubts=doubts)


def _block_admission_doubts(pending: PendingWorkload) -> Iterator[str]:
    objects, config = pending.objects, pending.config
    if config and not config.wait_for_pods_ready.block_admission:
        return
    if kueue_status.not_ready(objects, pending.namespace) or not objects.may_list(WORKLOADS):
        with_it = "Kueue has" if config else "Kueue may have"
        yield f"{with_it} blockAdmission on, and then admits nothing while any job's pods are not ready."


def _borrowed(pending: PendingWorkload) -> str:
    node = pending.trial.node
    beyond = {
        key: min(amount, node.used[key] + amount - node.total(key))
        for key, amount in pending.trial.assignment.usage.items()
    }
    return " and ".join(key.describe(each) for key, each in beyond.items() if each > 0)
