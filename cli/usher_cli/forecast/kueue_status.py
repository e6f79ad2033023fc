"""Forecasts from the conditions and Events of Workloads, which need no access to a ClusterQueue."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from usher_cli.console.output import first_few
from usher_cli.forecast.forecast import NO_USE_WAITING, Forecast, Outlook, QueueReason
from usher_cli.forecast.kueue_config import KueueConfig
from usher_cli.forecast.objects import Objects, parsed
from usher_cli.forecast.owners import Owners
from usher_cli.inspection.user_client import UserClient
from usher_core.model.conditions import ConditionType, QuotaReason
from usher_core.model.quantity import parse_quantity
from usher_core.model.queues import LocalQueue
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.text import sentence
from usher_core.model.workload import Workload
from usher_core.rules.reporting.pending import verdict

_BLOCKED = (QuotaReason.WAITING_FOR_PODS_READY, QuotaReason.WAITING)
_NEVER_REMEDIES = {
    QuotaReason.EXCEEDS_MAX_QUOTA: (QueueReason.NEVER_FITS, "Ask for less, or use a larger queue."),
    QuotaReason.NO_MATCHING_FLAVOR: (
        QueueReason.NO_MATCHING_FLAVOR,
        "Change what its pods request, select or tolerate, or use another queue.",
    ),
}
_NAME = re.compile(r"[a-z0-9](?:[-.a-z0-9]*[a-z0-9])?")
# Matches "(earlier pod sets) + (this pod set) > (the maximum)", whatever the words between.
_SUM = re.compile(r"\(\S+\) \+ [^()]*\((\S+)\) > [^()]*\((\S+)\)")


class Attempt(NamedTuple):
    """The reason and message of one failed attempt by Kueue to admit a Workload."""

    reason: str
    message: str


def attempts(client: UserClient, workload: Workload) -> list[Attempt]:
    """Return Kueue's failed attempts to admit the Workload: its condition, then its Warnings, latest first.

    The list is empty until Kueue has judged the Workload's present generation.
    """
    latest = verdict(workload)
    if latest is None or latest.observed_generation < workload.metadata.generation:
        return []
    fields = ALL.equals("type", "Warning").equals("involvedObject.uid", workload.metadata.uid)
    events = client.events(workload.metadata.namespace, fields) or ()
    earlier = sorted(events, key=lambda event: event.times, reverse=True)
    return [Attempt(latest.reason, latest.message), *(Attempt(each.reason, each.message) for each in earlier)]


def misconfigured(said: Attempt) -> Forecast:
    """Return the forecast for a Workload that Kueue refuses because of a setting that the user cannot see."""
    remedy = (
        f"{NO_USE_WAITING} Have the spec.namespaceSelector of its ClusterQueue checked against the "
        "labels of its namespace, and its pods against the LimitRanges there."
    )
    return Forecast(Outlook.NEVER, QueueReason.MISCONFIGURED, sentence(f"Kueue says: {said.message}"), remedy)


def preemption_under_way(workload: Workload, visible: Sequence[Workload]) -> Forecast | None:
    victims = [each for each in visible if each.has_quota and was_evicted_for(workload, each)]
    if victims:
        whom = first_few(Owners(visible).of_each(victims))
        cause = f"It waits for the quota of {whom}, which Kueue is preempting."
        remedy = "Wait for their pods to end. If this lasts, explain those jobs."
    elif _quota_reason(workload) == QuotaReason.WAITING_FOR_PREEMPTED_WORKLOADS:
        cause = "Kueue is preempting other Workloads for it. They are out of sight, or gone by now."
        remedy = "Wait for their pods to end."
    else:
        return None
    return Forecast(Outlook.PREEMPTS, QueueReason.WAITING_FOR_PREEMPTION, cause, remedy)


def not_ready(objects: Objects, namespace: str) -> list[Workload]:
    """Return the Workloads that have quota but no ready pods, which `blockAdmission` would wait for."""
    visible = parsed(objects, Workload, WORKLOADS, namespace)
    return [each for each in visible if each.has_quota and not each.if_true(ConditionType.PODS_READY)]


def blocked(objects: Objects, workload: Workload, config: KueueConfig | None) -> Forecast | None:
    """Return the forecast if `blockAdmission` makes Kueue wait for another job's pods, or else None.

    Unless its configuration rules that out, every visible Workload is checked. Kueue marks only the first
    that it could have admitted, and waits for a job in any queue.
    """
    if config and not config.wait_for_pods_ready.block_admission and _quota_reason(workload) not in _BLOCKED:
        return None
    visible = parsed(objects, Workload, WORKLOADS, workload.metadata.namespace)
    is_marked = any(_quota_reason(each) in _BLOCKED for each in visible)
    if not (is_marked or (config and config.wait_for_pods_ready.block_admission)):
        return None
    unready = not_ready(objects, workload.metadata.namespace)
    if not (unready or (is_marked and not objects.may_list(WORKLOADS))):
        return None
    whom = first_few(Owners(visible).of_each(unready)) or "a job in another namespace"
    return Forecast(
        Outlook.WAITS,
        QueueReason.WAITING_FOR_PODS_READY,
        f"Kueue admits nothing until the pods of {whom} are ready.",
        "Wait, or find out why they are not.",
        "Or have waitForPodsReady.blockAdmission turned off in Kueue's configuration.",
    )


def never(attempts: Sequence[Attempt], queue: LocalQueue | None) -> Forecast | None:
    """Return a `Never` forecast if one of Kueue's attempts, given latest first, proves it.

    An attempt that only found the quota in use overrules all earlier ones.
    """
    refusals = takewhile(lambda each: each.reason in _NEVER_REMEDIES, attempts)
    proof = next((each for each in refusals if _is_proof(each, queue)), None)
    if proof is None:
        return None
    reason, remedy = _NEVER_REMEDIES[QuotaReason(proof.reason)]
    cause = sentence(f"It can never be admitted as it is. Kueue says: {proof.message}")
    return Forecast(
        Outlook.NEVER, reason, cause, f"{NO_USE_WAITING} {remedy}", "Or have its ClusterQueue changed."
    )


def covers_every_flavor(said: Attempt, queue: LocalQueue | None) -> bool:
    """Whether Kueue's attempt looked at every flavor of the queue.

    An attempt may begin at a later flavor, where the one before it left off. A job that only waits then looks
    too large for that flavor, or excluded by its taint.
    """
    # Check the last pod set alone too. It is the one that failed, whatever flavors an earlier one had.
    parts = [set(_NAME.findall(text)) for text in (said.message, said.message.rpartition("; ")[2])]
    choices = _choices(queue) if queue else []
    return queue is not None and not any(each & named and each - named for each in choices for named in parts)


def _is_proof(said: Attempt, queue: LocalQueue | None) -> bool:
    """Whether the attempt proves that the Workload can never be admitted.

    If an earlier pod set could move to another flavor, the failing one has to be too large by itself.
    """
    if queue is None or not covers_every_flavor(said, queue):
        return False
    with suppress(ValueError):
        sums = _SUM.findall(said.message) if any(len(each) > 1 for each in _choices(queue)) else ()
        return all(parse_quantity(own) > parse_quantity(most) for own, most in sums)
    return False


def _choices(queue: LocalQueue) -> list[set[str]]:
    """Return the set of the queue's flavors for each resource."""
    by_resource = defaultdict(set)
    for flavor, resource in queue.status.reserved:
        by_resource[resource].add(flavor)
    return [*by_resource.values()]


def was_evicted_for(preemptor: Workload, victim: Workload) -> bool:
    """Whether the victim's eviction message, Kueue's only record of a preemptor, has the preemptor's UID.

    The UID is there however the message is worded.
    """
    eviction, uid = victim.if_true(ConditionType.EVICTED), preemptor.metadata.uid
    return bool(uid) and eviction is not None and uid in eviction.message


def _quota_reason(workload: Workload) -> str:
    condition = verdict(workload)
    return condition.reason if condition else ""
