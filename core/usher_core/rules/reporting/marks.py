"""Writes a report to a job, as Events and as marks: Usher's labels and annotations on the job."""

from datetime import datetime

from usher_core.model import names
from usher_core.model.manifest import Manifest, dig, merge_patch, with_value
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice, Report, to_annotation
from usher_core.model.resources import PRIORITY_CLASSES
from usher_core.rules.job import Job
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Announce, Done, Patch, Write

_CLEARED_BY_A_PRIORITY_CLASS = {Reason.PRIORITY_CLASS_NOT_FOUND, Reason.PRIORITY_CLASS_UNREADABLE}


def publish(
    snapshot: Snapshot,
    job: Job,
    report: Report,
    now: datetime,
    *,
    look_again: bool = False,
    then: Announce | None = None,
) -> Write | Done:
    """Return the next write that makes the job show the report, or `Done` once it does."""
    if job.progress.submitting:
        # A write now would make the operator lose its submission's outcome. Its next status is an event.
        return Done(look_again, "Its marks wait until its operator has submitted it.", report)
    if warning := warn(snapshot, job, report, now):
        return warning
    change = patch_to(job, with_marks(job.manifest, report))
    if change.patch and Action.MARK not in snapshot.refusals:
        return Write(Action.MARK, change, then, refusable=True, report=report)
    return Done(look_again, str(snapshot.refusals.get(Action.MARK, "")), report)


def warn(snapshot: Snapshot, job: Job, report: Report, now: datetime) -> Write | None:
    """Return the Event for the next warning that has had none. The marks, written later, record those."""
    for warning in report.notices:
        if warning.reason.is_warning and warning not in job.notices:
            announcement = announce(job, warning, now, type_="Warning")
            if announcement.name not in snapshot.announced:
                return Write(Action.WARN, announcement, report=report)
    return None


def announce(
    job: Job, notice: Notice, now: datetime, *, type_: str = "Normal", occasion: str = ""
) -> Announce:
    return events.announce(job.ref, job.metadata.uid, notice, now, type_=type_, occasion=occasion)


def patch_to(job: Job, wanted: Manifest) -> Patch:
    return Patch(job.ref, job.metadata.resource_version, merge_patch(job.manifest, wanted))


def with_marks(manifest: Manifest, report: Report) -> Manifest:
    awaits_class = any(notice.reason in _CLEARED_BY_A_PRIORITY_CLASS for notice in report.notices)
    manifest = with_labels(manifest, report)
    manifest = _with(manifest, "labels", {names.AWAITS_LABEL: PRIORITY_CLASSES.kind if awaits_class else ""})
    said = {names.MESSAGE_ANNOTATION: report.message, names.REASONS_ANNOTATION: to_annotation(report.notices)}
    return _with(manifest, "annotations", {**said, **report.annotations})


def with_labels(manifest: Manifest, report: Report) -> Manifest:
    """Return the job with only the report's labels. They always fit, while annotations have a size limit."""
    labels = {names.STATE_LABEL: report.state.value, names.FENCE_LABEL: report.fence}
    # The format comes with a new state, so that an upgrade does not write on every job.
    is_new = dig(manifest, "metadata", "labels", names.STATE_LABEL) != report.state
    return _with(manifest, "labels", labels | names.FORMAT if is_new else labels)


def without_marks(manifest: Manifest, *, keep_record: bool = False) -> Manifest:
    kept = names.PLACEMENT_ANNOTATION if keep_record else None
    manifest = _with(manifest, "labels", dict.fromkeys(names.MARK_LABELS, ""))
    return _with(manifest, "annotations", {key: "" for key in names.MARK_ANNOTATIONS if key != kept})


def _with(manifest: Manifest, section: str, values: dict[str, str]) -> Manifest:
    for key, value in values.items():
        manifest = with_value(manifest, ("metadata", section, key), value or None)
    return manifest
