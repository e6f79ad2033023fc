"""Finds labels and annotations that disagree about a job's queue, priority class or application id."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from usher_core.model import names
from usher_core.model.kind import Declaration, PodSet
from usher_core.model.manifest import dig
from usher_core.model.names import Reason
from usher_core.model.notice import Notice
from usher_core.model.text import clean
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand

_Keys: TypeAlias = Sequence[tuple[str, str]]

_KUEUE = {"queue": names.QUEUE_LABEL, "priority class": names.PRIORITY_CLASS_LABEL}
# The keys are in the order in which YuniKorn reads them. Its queues are never compared with Kueue's.
_YUNIKORN: dict[str, _Keys] = {
    "queue": (
        ("label", "yunikorn.apache.org/queue"),
        ("annotation", "yunikorn.apache.org/queue"),
        ("label", "queue"),
    ),
    "application id": (
        ("label", "yunikorn.apache.org/app-id"),
        ("annotation", "yunikorn.apache.org/app-id"),
        ("label", "applicationId"),
    ),
}


def conflicts(job: Job, demand: Demand) -> Iterator[Notice]:
    for what, key in _KUEUE.items():
        found = _declarations(job, demand.as_submitted, (("label", key), ("annotation", key)))
        if _disagree(found):
            value = job.metadata.labels.get(key)
            used = f"{value!r}, from its own label" if value else f"none of them, since it has no label {key}"
            yield _notice(what, f"Usher uses {used}", found)

    scheduled = [p for p in demand.as_submitted if dig(p.template, "spec", "schedulerName") == "yunikorn"]
    for what, keys in _YUNIKORN.items() if scheduled else ():
        found = _declarations(job, scheduled, keys)
        if _disagree(found):
            used = " and ".join(f"{_yunikorns_choice(p, keys)} for the {p.name} pods" for p in scheduled)
            yield _notice(what, f"YuniKorn uses {used}", found)


def _declarations(job: Job, pod_sets: Sequence[PodSet], keys: _Keys) -> list[Declaration]:
    own = Declaration.all_in(job.manifest, "the application's")
    everything = dict.fromkeys(
        [*own, *(declared for pod_set in pod_sets for declared in pod_set.declarations)]
    )
    return [
        declared for declared in everything if declared.value and (declared.section, declared.key) in keys
    ]


def _disagree(found: Sequence[Declaration]) -> bool:
    return len({declared.value for declared in found}) > 1


def _yunikorns_choice(pod_set: PodSet, keys: _Keys) -> str:
    values = (dig(pod_set.template, "metadata", f"{section}s", key) for section, key in keys)
    return next((_quoted(value) for value in values if value), "none of them")


def _notice(what: str, used: str, found: Sequence[Declaration]) -> Notice:
    sources = "; ".join(f"{declared.source} is {_quoted(declared.value)}" for declared in found)
    return Notice(
        Reason.INCONSISTENT_METADATA,
        f"Its {what} is inconsistent, and {used}",
        f"Make these agree: {sources}",
    )


def _quoted(value: object) -> str:
    return repr(clean(str(value), 100))
