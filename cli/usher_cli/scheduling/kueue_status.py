"""What Workloads show of Kueue's scheduler, even to someone who may not read a ClusterQueue."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from usher_cli.common.output import first_few
from usher_cli.scheduling.forecast import Forecast, Outlook, QueueReason
from usher_cli.scheduling.kueue_config import KueueConfig
from usher_cli.scheduling.kueue_reasons import QuotaReason
from usher_cli.scheduling.never import NO_USE_WAITING
from usher_cli.scheduling.objects import Objects
from usher_cli.scheduling.owners import Owners
from usher_cli.scheduling.queues import LocalQueue
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.quantity import parse_quantity
from usher_core.model.resources import WORKLOADS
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


def preemption_under_way(objects: Objects, workload: Workload) -> Forecast | None:
    visible, uid = objects.visible(WORKLOADS, workload.metadata.namespace), workload.metadata.uid
    # Kueue records the preemptor nowhere else. Its UID is there however the message is worded.
    marked = (
        each for each in visible if uid and uid in _condition(each, ConditionType.EVICTED).get("message", "")
    )
    victims = [each for each in map(Workload.model_validate, marked) if each.has_quota]
    condition = verdict(workload)
    if not (victims or (condition and condition.reason == QuotaReason.WAITING_FOR_PREEMPTED_WORKLOADS)):
        return None
    whom = first_few(Owners(visible).of_each(victims)) or "Workloads that are out of sight, or gone by now"
    return Forecast(
        Outlook.PREEMPTS,
        QueueReason.WAITING_FOR_PREEMPTION,
        f"It waits for the quota of {whom}, which Kueue is preempting.",
        "Wait for their pods to end. If this lasts, explain those jobs.",
    )


def blocked(objects: Objects, workload: Workload, config: KueueConfig | None) -> Forecast | None:
    """Kueue marks only the first Workload that it could have admitted, and then looks at no other."""
    visible = objects.visible(WORKLOADS, workload.metadata.namespace)
    reasons = (_condition(each, ConditionType.QUOTA_RESERVED).get("reason") for each in visible)
    is_marked = any(reason in _BLOCKED for reason in reasons)
    if not (is_marked or (config and config.wait_for_pods_ready.block_admission)):
        return None
    admitted = (Workload.model_validate(each) for each in visible if dig(each, "status", "admission"))
    unready = [each for each in admitted if each.has_quota and not each.if_true(ConditionType.PODS_READY)]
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
    proof = next((each for each in hopeless if has_tried_all(each.message, queue)), None)
    if proof is None:
        return None
    reason, remedy = _HOPELESS[QuotaReason(proof.reason)]
    cause = sentence(f"It can never be admitted as it is. Kueue says: {proof.message}")
    return Forecast(
        Outlook.NEVER, reason, cause, f"{NO_USE_WAITING} {remedy}", "Or have its ClusterQueue changed."
    )


def has_tried_all(message: str, queue: LocalQueue | None) -> bool:
    """A try may have begun at a later flavor, where the one before it left off.

    A job that only waits then looks too large for that flavor, or barred by its taint. So where there is a
    choice, a try counts only if it names each flavor, and the pod set is too large by itself.
    """
    if queue is None:
        return False
    choices = defaultdict(set)
    for flavor, resource in queue.status.reserved:
        choices[resource].add(flavor)
    if all(len(flavors) == 1 for flavors in choices.values()):
        return True
    named = set(_NAME.findall(message))
    if any(flavors & named and flavors - named for flavors in choices.values()):
        return False
    with suppress(ValueError):
        return all(parse_quantity(own) > parse_quantity(most) for own, most in _SUM.findall(message))
    return False


def _condition(workload: Manifest, type_: ConditionType) -> Manifest:
    return next((each for each in dig(workload, "status", "conditions") or () if each["type"] == type_), {})
