"""Says why Kueue evicted a Workload, and for which job."""

import re

from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.names import Action
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.text import clean
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.snapshot import Reads, find_everywhere
from usher_core.rules.steps import Find, Write
from usher_core.rules.workload import workload_writes

_UNKNOWN = "another job"
_JOB_UID = re.compile(r"JobUID: ([0-9a-f][-0-9a-f]{6,61}[0-9a-f])\)")


def was_preempted(workload: Workload) -> bool:
    eviction = workload.if_true(ConditionType.EVICTED)
    return eviction is not None and eviction.reason == ConditionReason.PREEMPTED


def preemptor_uid(victim: Workload) -> str:
    """Return the UID of the job that the victim was preempted for, which only Kueue's message gives."""
    eviction = victim.if_true(ConditionType.EVICTED)
    match = _JOB_UID.search(eviction.message) if eviction else None
    return match[1] if match else ""


def noted_preemptor(victim: Workload) -> str:
    """Return the preemptor of the Workload's present eviction, if Usher has recorded it."""
    uid, _, title = victim.annotation(names.PREEMPTOR_ANNOTATION).partition(" ")
    return title if uid and uid == preemptor_uid(victim) else ""


def describe_eviction(victim: Workload) -> str:
    eviction = victim.if_true(ConditionType.EVICTED)
    if eviction is None:
        return ""
    for_whom = f" for {title}" if (title := noted_preemptor(victim)) else ""
    return f"Kueue evicted it ({eviction.reason}){for_whom}: {eviction.message}"


def look_up(reads: Reads, victim: Workload) -> str:
    """Return the preemptor's kind, namespace and name, while its Workloads still show them."""
    if not (uid := preemptor_uid(victim)):
        return _client_mode_session(reads, victim)
    find = Find(WORKLOADS, Object.model_validate, "", ALL.equals(names.JOB_UID_LABEL, uid), cached=True)
    found = find_everywhere(reads, find, victim.metadata.namespace)
    # The job's own Workload comes before its blocks.
    ordered = sorted(found, key=lambda each: names.GUARANTEE_LABEL in each.metadata.labels)
    return _owner(ordered[0]) if ordered else _UNKNOWN


def note(reads: Reads, victim: Workload) -> Write | None:
    """Record the preemptor on the victim's Workload, since the victim may wait until that job is gone."""
    if not preemptor_uid(victim) or noted_preemptor(victim):
        return None
    value = f"{preemptor_uid(victim)} {look_up(reads, victim)}"
    return workload_writes.annotate(Action.NOTE_PREEMPTOR, victim, {names.PREEMPTOR_ANNOTATION: value})


def _client_mode_session(reads: Reads, victim: Workload) -> str:
    """Name a preemptor that has no job, if it is a block in client mode. Kueue's message has its UID."""
    eviction = victim.if_true(ConditionType.EVICTED)
    if not (eviction and "JobUID: UNKNOWN" in eviction.message):
        return _UNKNOWN
    selector = ALL.equals(names.GUARANTEE_LABEL, names.NO_GUARANTEE)
    find = Find(WORKLOADS, Object.model_validate, "", selector, cached=True)
    for block in (each.metadata for each in find_everywhere(reads, find, victim.metadata.namespace)):
        if block.uid in eviction.message:
            return clean(f"{PODS.kind} {block.namespace}/{block.annotations.get(names.POD_ANNOTATION)}", 200)
    return _UNKNOWN


def _owner(workload: Object) -> str:
    metadata = workload.metadata
    owner = next(iter(metadata.owner_references), None)
    kind, name = (owner.kind, owner.name) if owner else (WORKLOADS.kind, metadata.name)
    return clean(f"{kind} {metadata.namespace}/{name}", 200)
