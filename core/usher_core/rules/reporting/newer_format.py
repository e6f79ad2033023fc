"""Leaves alone what a later release of Usher has stored, which this one might misread or undo."""

from datetime import datetime

from usher_core.model import names
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.resources import Ref
from usher_core.model.view import Metadata
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import AnySnapshot
from usher_core.rules.steps import Done, Write


def among_workloads(snapshot: AnySnapshot, now: datetime) -> Write | Done | None:
    """End a reconcile that has read a newer Workload. Every write about a job rests on such a read."""
    for answer in snapshot.answers.values():
        if isinstance(answer, Workload) and answer.is_ushers and answer.format_version > names.FORMAT_VERSION:
            return _warn(snapshot, answer.ref, answer.metadata, now)
    return None


def on_job(snapshot: AnySnapshot, job: Job, now: datetime) -> Write | Done | None:
    """End the reconcile of a newer job. A tenant can forge its label, so ask only if it has no Workload."""
    is_newer = job.queue and job.metadata.format_version > names.FORMAT_VERSION
    return _warn(snapshot, job.ref, job.metadata, now) if is_newer else None


def _warn(snapshot: AnySnapshot, ref: Ref, metadata: Metadata, now: datetime) -> Write | Done:
    notice = Notice(
        Reason.NEWER_FORMAT,
        f"{ref.resource.kind} {ref.name} has format version {metadata.format_version}, and this Usher knows "
        f"only {names.FORMAT_VERSION}, so it leaves the job alone",
        f"Install the release that wrote it. If none did, remove its label {names.FORMAT_LABEL}",
    )
    event = events.announce(ref, metadata.uid, notice, now, type_="Warning")
    return Done(detail=notice.message) if event.name in snapshot.announced else Write(Action.WARN, event)
