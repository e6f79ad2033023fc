"""Decides whether a job may be queued, and which warnings its owner gets if it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from usher_core.model import names
from usher_core.model.errors import OverQuota
from usher_core.model.kind import Declaration, InvalidJob, PodSet
from usher_core.model.manifest import dig
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.text import clean, nearest
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.sizing import limits
from usher_core.rules.sizing.demand import Demand, max_execution_seconds
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.workload import charge, priority, workload_spec

_PREBUILT = Notice(
    Reason.SCHEDULING_FAILURE,
    "It names a prebuilt Workload, which would be charged beside the one that Usher makes",
    f"Remove {names.PREBUILT_WORKLOAD_KEY} from its metadata, and delete that Workload",
)
_MAX_KEYS_NAMED = 5
_Keys: TypeAlias = Sequence[tuple[str, str]]

_KUEUE_KEYS = {"queue": names.QUEUE_LABEL, "priority class": names.PRIORITY_CLASS_LABEL}
# The keys are in the order in which YuniKorn reads them. Its queues are never compared with Kueue's.
_YUNIKORN_KEYS: dict[str, _Keys] = {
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


@dataclass(frozen=True)
class Review:
    obstacle: Report | None
    """The report on what in the cluster keeps a valid job out of the queue, if anything does."""
    warnings: tuple[Notice, ...]
    annotations: Mapping[str, str]

    def complete(self, report: Report) -> Report:
        return replace(
            report,
            notices=(*report.notices, *self.warnings),
            annotations=self.annotations,
            advisories=self.warnings,
        )


def validate(snapshot: Snapshot, job: Job) -> Demand | Report:
    """Return the job's demand, or a report on why it cannot be queued as written. This reads nothing."""
    if job.progress.cancelled:
        return Report(State.FINISHED, "It was cancelled while it waited", (), charge.NO_CHARGE)
    if names.PREBUILT_WORKLOAD_KEY in job.metadata.labels.keys() | job.metadata.annotations.keys():
        return failure(_PREBUILT)
    try:
        max_execution_seconds(job.manifest)
        limits.check_provisioning(workload_spec.provisioning(job.metadata.annotations))
    except InvalidJob as invalid:
        return failure(Notice.of(invalid))
    if isinstance(job.demand, InvalidJob):
        return failure(Notice.of(job.demand))
    if fault := next(iter(status_faults(job)), None) or pods.why_hidden(job, job.demand):
        return failure(fault)
    rejects = snapshot.settings.metadata_conflicts == "reject"
    if rejects and (found := list(_conflicts(job, job.demand))):
        return failure(*found)
    return job.demand


def status_faults(job: Job) -> tuple[Notice, ...]:
    """Return a notice if the job's status cannot be read. For a running job that is only a warning."""
    fault = job.progress.fault
    return (Notice(Reason.SCHEDULING_FAILURE, fault.cause, fault.remedy),) if fault else ()


def advisories(job: Job, demand: Demand) -> tuple[Notice, ...]:
    guesses = (
        Notice(Reason.SIZE_ESTIMATED, guess.cause, guess.remedy)
        for pod_set in demand.as_submitted
        if (guess := pod_set.guess)
    )
    on_pods = (declared.key for pod_set in demand.as_submitted for declared in pod_set.declarations)
    keys = (*job.metadata.labels, *job.metadata.annotations, *on_pods)
    return (*_conflicts(job, demand), *guesses, *unknown_keys(keys))


def unknown_keys(keys: Iterable[str], likely: Sequence[str] = names.USER_ANNOTATIONS) -> tuple[Notice, ...]:
    """Return one warning for all the keys under Usher's prefix that are not Usher's, if there are any.

    It offers the nearest of the `likely` keys, which are those that a user would write there.
    """
    unknown = sorted({key for key in keys if key.startswith(names.PREFIX)} - names.OWN_KEYS)
    if not unknown:
        return ()
    named = [clean(key, 100) for key in unknown[:_MAX_KEYS_NAMED]]
    more = f" and {len(unknown) - len(named)} more" if len(unknown) > len(named) else ""
    cause = f"Usher does not know, and so ignores, the key{'s' if named[1:] else ''} {', '.join(named)}{more}"
    # The prefix is left out, since it would make any two keys look alike.
    words = [key.removeprefix(names.PREFIX) for key in likely]
    near = (nearest(key.removeprefix(names.PREFIX), words) for key in named)
    meant = " and ".join(dict.fromkeys(names.PREFIX + found for found in near if found))
    question = f"Did you mean {meant}? " if meant else ""
    return (
        Notice(Reason.UNKNOWN_KEY, cause, f"{question}Correct the spelling, or use a prefix of your own"),
    )


def review(snapshot: Snapshot, job: Job, demand: Demand, workload: Workload | None) -> Review:
    cost = charge.assess(snapshot, job, demand, workload)
    passed = Review(None, (*cost.warnings, *advisories(job, demand)), cost.annotations)
    obstacle = _obstacle(snapshot, demand, workload, cost) or _admission_gate(job)
    return replace(passed, obstacle=passed.complete(obstacle)) if obstacle else passed


def failure(*problems: Notice) -> Report:
    return Report(State.SCHEDULING_FAILURE, notices=problems, annotations=charge.NO_CHARGE)


def _obstacle(
    snapshot: Snapshot, demand: Demand, workload: Workload | None, cost: charge.Charge
) -> Report | None:
    if missing := priority.missing_pod_class(snapshot, demand, workload):
        return Report.of(State.SCHEDULING_FAILURE, missing)
    if cost.obstacle:
        lasting = cost.obstacle.reason is Reason.SCHEDULING_FAILURE
        return Report.of(State.SCHEDULING_FAILURE if lasting else State.WAITING, cost.obstacle)
    for action in (Action.CREATE_WORKLOAD, Action.UPDATE_WORKLOAD):
        if refusal := snapshot.refusals.get(action):
            cause = f"The API server refuses its Workload: {refusal}"
            report = failure(Notice(Reason.SCHEDULING_FAILURE, cause, refused=action))
            return replace(report, state=State.WAITING) if isinstance(refusal, OverQuota) else report
    return None


def _admission_gate(job: Job) -> Report | None:
    """Return a report if an annotation gates the job's admission.

    Kueue honours the same annotation on a Workload only behind a feature gate, and only at creation.
    """
    key = names.ADMISSION_GATES_ANNOTATION
    if not (gates := job.metadata.annotations.get(key, "").strip()):
        return None
    cause, remedy = f"Its admission is gated by {clean(gates, 200)}", f"It is queued once {key} is removed"
    return Report.of(State.WAITING, Notice(Reason.ADMISSION_GATED, cause, remedy))


def _conflicts(job: Job, demand: Demand) -> Iterator[Notice]:
    """Yield a notice for each of the queue, the priority class and the app id that has several values."""
    for what, key in _KUEUE_KEYS.items():
        found = _declarations(job, demand.as_submitted, (("label", key), ("annotation", key)))
        if _disagree(found):
            value = job.metadata.labels.get(key)
            used = f"{value!r}, from its own label" if value else f"none of them, since it has no label {key}"
            yield _conflict(what, f"Usher uses {used}", found)

    scheduled = [p for p in demand.as_submitted if dig(p.template, "spec", "schedulerName") == "yunikorn"]
    for what, keys in _YUNIKORN_KEYS.items() if scheduled else ():
        found = _declarations(job, scheduled, keys)
        if _disagree(found):
            used = " and ".join(f"{_yunikorns_choice(p, keys)} for the {p.name} pods" for p in scheduled)
            yield _conflict(what, f"YuniKorn uses {used}", found)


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


def _conflict(what: str, used: str, found: Sequence[Declaration]) -> Notice:
    sources = "; ".join(f"{declared.source} is {_quoted(declared.value)}" for declared in found)
    return Notice(
        Reason.INCONSISTENT_METADATA,
        f"Its {what} is inconsistent, and {used}",
        f"Make these agree: {sources}",
    )


def _quoted(value: object) -> str:
    return repr(clean(str(value), 100))
