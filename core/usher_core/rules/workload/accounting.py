"""Keeps the records of usage up to date, as quota goes back. No start pays a write for them.

Every write here is guarded by a version, and a count replaces the last one of the same Workload. So a crash
or a repeated event counts nothing twice.
"""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.manifest import with_value
from usher_core.model.names import Action
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.block import Group
from usher_core.rules.records.usage import Counted, UsageRecord, Used, belongs_to, used_by
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import AnySnapshot, ExecutorReads, Snapshot, blocks_read
from usher_core.rules.steps import Done, Patch, Write
from usher_core.rules.workload import workload_writes

# The API server's limit for a condition's message. A write that it refused would give no quota back.
_MAX_TEXT = 32_768


def with_usage(snapshot: AnySnapshot, write: Write, now: datetime) -> Write | Done:
    """Return the write with its Workload's usage recorded in it, or a count that has to come first."""
    if (workload := write.uncharges) is None:
        return write
    if write.is_last and (count := _count(snapshot, write, workload, now)):
        return count
    record = UsageRecord.on_workload(workload)
    if not (used := record.unrecorded(workload, now)).amounts:
        return write
    is_on_status = isinstance(write.change, Patch) and write.change.subresource
    return replace(
        _recording(write, workload, record.with_own(used), now) if is_on_status else write, used=used
    )


def before_waiting(snapshot: Snapshot, workload: Workload, now: datetime) -> Write | None:
    """Record what a deleted job has held while its pods end, since Kueue may remove the Workload first."""
    record, deleted_at = UsageRecord.on_workload(workload), workload.metadata.deletion_timestamp
    is_due = deleted_at and (record.until is None or record.until < deleted_at)
    if not (is_due and record.unrecorded(workload, now).amounts) or Action.COUNT_USAGE in snapshot.refusals:
        return None
    write = workload_writes.set_conditions(Action.COUNT_USAGE, workload, [], now)
    return replace(write, refusable=True, uncharges=workload)


def _count(snapshot: AnySnapshot, last: Write, workload: Workload, now: datetime) -> Write | Done | None:
    if Action.COUNT_USAGE in snapshot.refusals:
        # Quota matters more than its record.
        return None
    if not isinstance(snapshot, Snapshot):
        return _count_block(snapshot, workload, now)
    job = snapshot.job()
    if not (job and job.owns(workload) and not job.deleting):
        return None
    count = _count_on_job(snapshot, job, workload, now)
    if count and job.progress.submitting:
        # A write now would make the operator lose its submission's outcome.
        return (
            None
            if workload.has_quota
            else Done(True, "Its usage is recorded once its operator has submitted it.")
        )
    # A finished Workload keeps the record too, so its quota need not wait for a webhook on jobs that is down.
    return count and replace(count, is_optional=last.action is Action.FINISH)


def _count_block(snapshot: ExecutorReads, block: Workload, now: datetime) -> Write | None:
    used = used_by(block, (), now)
    workload = snapshot.workload(snapshot.group.guarantee_name) if used.amounts else None
    if workload is None or not belongs_to(block, workload):
        return None
    record = UsageRecord.on_workload(workload)
    if _is_current(record.count_of(block), block, used):
        return None

    def exists(name: str, uid: str) -> bool:
        # This read comes after that of the record. Another replica may have made the block's count final.
        found = snapshot.workload(name, after=workload.name)
        return found is not None and found.metadata.uid == uid

    if not exists(block.name, block.metadata.uid):
        return None
    record = record.settling(lambda each: not exists(each.name, each.uid)).with_count(block, used)
    if len(record.text) > _MAX_TEXT:
        return None
    write = workload_writes.set_conditions(Action.COUNT_USAGE, workload, [], now)
    return replace(_recording(write, workload, record, now), refusable=True)


def _count_on_job(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Write | None:
    record = UsageRecord.on_job(job.metadata)
    if _is_current(record.count_of(workload), workload, used_by(workload, (), now)):
        return None
    # A job's last blocks can outlast its Workload, which would leave nothing to count them into.
    may_have_blocks = workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION)
    read = blocks_read(Group(job.metadata.namespace, workload.name))
    blocks = [each.workload for each in snapshot.require_all(read)] if may_have_blocks else []
    # A job has one Workload at a time, so any other is gone.
    record = record.settling(lambda each: each.uid != workload.metadata.uid)
    record = record.with_count(workload, used_by(workload, blocks, now))
    wanted = with_value(job.manifest, ("metadata", "labels", names.USAGE_KEY), job.metadata.uid)
    wanted = with_value(wanted, ("metadata", "annotations", names.USAGE_KEY), record.text)
    return Write(Action.COUNT_USAGE, marks.patch_to(job, wanted), refusable=True)


def _is_current(count: Counted | None, workload: Workload, used: Used) -> bool:
    """Return whether a count still holds. The moment between it and the Workload's end is not counted."""
    if count is None:
        return not used.amounts
    return count.version == workload.metadata.resource_version or used.at_least(count.used) == count.used


def _recording(write: Write, workload: Workload, record: UsageRecord, now: datetime) -> Write:
    if len(text := record.text) > _MAX_TEXT:
        return write
    recorded = workload_writes.condition(ConditionType.USAGE, True, ConditionReason.RECORDED, text)
    return workload_writes.with_condition(write, workload, recorded, now)
