"""What Workloads show of Kueue's scheduler, even to someone who may not read a ClusterQueue."""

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
from usher_cli.inspection.events import Event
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
_HOPELESS = {
    QuotaReason.EXCEEDS_MAX_QUOTA: (QueueReason.NEVER_FITS, "Ask for less, or use a larger queue."),
    QuotaReason.NO_MATCHING_FLAVOR: (
        QueueReason.NO_MATCHING_FLAVOR,
        "Change what its pods request, select or tolerate, or use another queue.",
    ),
}
_NAME = re.compile(r"[a-z0-9](?:[-.a-z0-9]*[a-z0-9])?")
# (earlier pod sets) + (this pod set) > (the most), whatever the words between.
_SUM = re.compile(r"\(\S+\) \+ [^()]*\((\S+)\) > [^()]*\((\S+)\)")


class Try(NamedTuple):
    """What Kueue said when it could not admit a Workload."""

    reason: str
    message: str


def tries(client: UserClient, workload: Workload) -> list[Try]:
    """Return Kueue's tries, the latest first. The Workload has only that one, and its Warnings the others."""
    latest = verdict(workload)
    if latest is None or latest.observed_generation < workload.metadata.generation:
        return []
    fields = ALL.equals("type", "Warning").equals("involvedObject.uid", workload.metadata.uid)
    events = map(Event.model_validate, client.events(workload.metadata.namespace, fields) or ())
    earlier = sorted(events, key=lambda event: event.times, reverse=True)
    return [Try(latest.reason, latest.message), *(Try(each.reason, each.message) for each in earlier)]


def misconfigured(said: Try) -> Forecast:
    """Return the forecast for a Workload that Kueue refuses for a setting which is out of sight."""
    remedy = (
        f"{NO_USE_WAITING} Have the spec.namespaceSelector of its ClusterQueue checked against the "
        "labels of its namespace, and its pods against the LimitRanges there."
    )
    return Forecast(Outlook.NEVER, QueueReason.MISCONFIGURED, sentence(f"Kueue says: {said.message}"), remedy)


def preemption_under_way(objects: Objects, workload: Workload) -> Forecast | None:
    visible = parsed(objects, Workload, WORKLOADS, workload.metadata.namespace)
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
    """Those that `blockAdmission` would wait for."""
    visible = parsed(objects, Workload, WORKLOADS, namespace)
    return [each for each in visible if each.has_quota and not each.if_true(ConditionType.PODS_READY)]


def blocked(objects: Objects, workload: Workload, config: KueueConfig | None) -> Forecast | None:
    """Kueue marks only the first Workload that it could have admitted, and then looks at no other."""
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


def never(tries: Sequence[Try], queue: LocalQueue | None) -> Forecast | None:
    """`tries` has the latest first. One that only found the quota in use outweighs all before it."""
    hopeless = takewhile(lambda each: each.reason in _HOPELESS, tries)
    proof = next((each for each in hopeless if _is_proof(each, queue)), None)
    if proof is None:
        return None
    reason, remedy = _HOPELESS[QuotaReason(proof.reason)]
    cause = sentence(f"It can never be admitted as it is. Kueue says: {proof.message}")
    return Forecast(
        Outlook.NEVER, reason, cause, f"{NO_USE_WAITING} {remedy}", "Or have its ClusterQueue changed."
    )


def covers_every_flavor(said: Try, queue: LocalQueue | None) -> bool:
    """A try may have begun at a later flavor, where the one before it left off.

    A job that only waits then looks too large for that flavor, or barred by its taint.
    """
    # The last pod set is the one that failed. The flavors of an earlier one say nothing about it.
    parts = [set(_NAME.findall(text)) for text in (said.message, said.message.rpartition("; ")[2])]
    choices = _choices(queue) if queue else []
    return queue is not None and not any(each & named and each - named for each in choices for named in parts)


def _is_proof(said: Try, queue: LocalQueue | None) -> bool:
    """Where an earlier pod set could move to another flavor, this one has to be too large by itself."""
    if queue is None or not covers_every_flavor(said, queue):
        return False
    with suppress(ValueError):
        sums = _SUM.findall(said.message) if any(len(each) > 1 for each in _choices(queue)) else ()
        return all(parse_quantity(own) > parse_quantity(most) for own, most in sums)
    return False


def _choices(queue: LocalQueue) -> list[set[str]]:
    """The flavors that there are for each resource."""
    by_resource = defaultdict(set)
    for flavor, resource in queue.status.reserved:
        by_resource[resource].add(flavor)
    return [*by_resource.values()]


def was_evicted_for(preemptor: Workload, victim: Workload) -> bool:
    """Kueue records the preemptor nowhere else. Its UID is there however the message is worded."""
    eviction, uid = victim.if_true(ConditionType.EVICTED), preemptor.metadata.uid
    return bool(uid) and eviction is not None and uid in eviction.message


def _quota_reason(workload: Workload) -> str:
    condition = verdict(workload)
    return condition.reason if condition else ""
