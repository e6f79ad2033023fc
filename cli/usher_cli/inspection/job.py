"""Reads a job, its Workload and its pods with the user's own RBAC, and works out Usher's next step."""

from dataclasses import dataclass
from functools import cached_property

from usher_cli.inspection import spark_pods
from usher_cli.inspection.executors import Executors
from usher_cli.inspection.user_client import LiveReads, UserClient
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.errors import Forbidden
from usher_core.model.manifest import dig, utc_now
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.pod import Pod
from usher_core.model.selector import Selector
from usher_core.model.settings import Settings
from usher_core.model.text import sentence
from usher_core.model.workload import Workload, pod_label_value
from usher_core.rules import pods
from usher_core.rules.decide import decide_with
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import elastic_run
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.losses import Losses
from usher_core.rules.snapshot import GroupSnapshot, Snapshot
from usher_core.rules.steps import Absent, Done, Write
from usher_core.rules.workload import ownership

_OUTCOMES = (ConditionReason.SUCCEEDED, ConditionReason.FAILED)


@dataclass(frozen=True)
class Inspection:
    client: UserClient
    job: Job
    other_queue: str = ""
    """A queue to use instead of the job's. An executor's queue is that of its block."""

    @property
    def queue(self) -> str:
        return self.other_queue or self.job.queue

    @property
    def is_a_job(self) -> bool:
        """Whether the rules for jobs apply to the object. Of pods, only a queued driver is a job."""
        return not self.job.is_pod or spark_pods.is_a_job(self.job.manifest)

    @cached_property
    def queued_driver(self) -> "Inspection | None":
        """The inspection of the latest driver pod that is queued instead of this job, if there is one."""
        if self.job.is_pod or self.job.queue or self.workload:
            return None
        own = Inspection(self.client.aside(), self.job).pods or ()
        drivers = [*filter(spark_pods.is_queued_driver, own)]
        latest = max(
            drivers, key=lambda pod: (not pod.ended, str(pod.metadata.creation_timestamp)), default=None
        )
        found = self.client.get(latest.ref) if latest else None
        return Inspection(self.client, Job(DRIVER_POD, found)) if isinstance(found, dict) else None

    @property
    def namespace(self) -> str:
        return self.job.metadata.namespace

    @cached_property
    def step(self) -> Write | Done | None:
        """Usher's next step for the job, or None if that depends on something the user may not read."""
        if not self.is_a_job:
            return None
        snapshot = Snapshot(self.job.kind, self.job.ref, _settings_shown_by(self.job))
        snapshot = snapshot.knowing(snapshot.job_read(), self.job.manifest)
        return decide_with(snapshot, self.client.for_rules, utc_now)[1]

    @property
    def due(self) -> Action | None:
        """The write that Usher has yet to make, or None if that write only reports the job's state."""
        action = self.step.action if isinstance(self.step, Write) else None
        return None if action in (Action.MARK, Action.WARN) else action

    @property
    def report(self) -> Report | None:
        """The report that the job's marks should show, or None if it is unknown or another write is due."""
        return self.step.report if self.step and not self.due else None

    @property
    def state(self) -> str:
        return self.report.state.value if self.report else self.job.state

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self.report.notices if self.report else self.job.notices

    @property
    def message(self) -> str:
        """The most important message about the job: from the report, or else from the job's marks."""
        return (self.report.summary or self.report.notices[0].message) if self.report else self.job.message

    @cached_property
    def found_workload(self) -> Workload | Absent:
        try:
            return ownership.workload_of(self._live, self.job) or Absent.MISSING
        except Forbidden:
            return Absent.FORBIDDEN

    @property
    def workload(self) -> Workload | None:
        return None if isinstance(self.found_workload, Absent) else self.found_workload

    @property
    def workloads(self) -> list[Workload]:
        """The job's Workload and those of its blocks, as far as the user may read them."""
        blocks = (self.executors and self.executors.blocks) or ()
        return [*filter(None, [self.workload]), *(block.workload for block in blocks)]

    @cached_property
    def pods(self) -> list[Pod] | None:
        """The job's pods, or None if the user may not list them."""
        try:
            return pods.of_job(self._live, self.job)
        except Forbidden:
            return None

    @property
    def pod_selector(self) -> Selector:
        kind = self.job.kind
        return kind.pod_filter.equals(kind.pod_label, pod_label_value(kind.pod_label, self.job.ref))

    @cached_property
    def executors(self) -> Executors | None:
        """The job's executors, or None unless its Workload shows an elastic run."""
        guarantee = Guarantee.of(self.workload)
        if guarantee is None:
            return None
        group = Group(self.namespace, guarantee.workload.name)
        own = (
            None if self.pods is None else [p for p in self.pods if p.guarantee_name == group.guarantee_name]
        )
        executors = Executors(guarantee, own, self.blocks_of(group))
        return executors if executors.is_current else None

    def blocks_of(self, group: Group) -> list[Block] | None:
        """Return the group's blocks, the oldest first, or None if the user may not list them."""
        try:
            return self.reads_of(group).blocks()
        except Forbidden:
            return None

    def reads_of(self, group: Group) -> GroupSnapshot:
        return _LiveGroupSnapshot(group, client=self.client)

    @property
    def awaits_rerun(self) -> bool:
        """Whether the job's final status is of an earlier spec. The status has no observedGeneration."""
        job = self.job.under(self.workload)
        if not job.progress.reruns_on_edit or self.workload is None:
            return False
        if self.workload.admitted_spec in ("", job.spec_digest):
            return False
        # The Workload also lags after an edit that Usher missed, so the edit must be the newer of the two.
        writes = [w for w in dig(job.manifest, "metadata", "managedFields") or () if "time" in w]
        reported = max((w["time"] for w in writes if w.get("subresource") == "status"), default="")
        edits = (w for w in writes if not w.get("subresource") and w.get("manager") != names.FIELD_MANAGER)
        return any(edit["time"] >= reported for edit in edits)

    @property
    def _live(self) -> Snapshot:
        return _LiveSnapshot(self.job.kind, self.job.ref, client=self.client)


@dataclass(frozen=True)
class _LiveSnapshot(LiveReads, Snapshot):
    """A snapshot that reads on demand, so that a rule can find objects which the decision never read."""


@dataclass(frozen=True)
class _LiveGroupSnapshot(LiveReads, GroupSnapshot):
    """A snapshot of a job's executors and blocks that reads on demand."""


def _settings_shown_by(job: Job) -> Settings:
    """Return Usher's settings as inferred from the job's marks, since the user cannot read them.

    A job fails for metadata conflicts alone only if Usher is set to reject them. A failure that an earlier
    version marked has no notices, and so may be such a failure.
    """
    only_conflicts = all(notice.reason is Reason.INCONSISTENT_METADATA for notice in job.notices)
    rejects = job.state == State.SCHEDULING_FAILURE and only_conflicts
    return Settings(metadata_conflicts="reject" if rejects else "warn")


def closing_words(inspection: Inspection) -> str:
    """Return Usher's closing sentences on the executors that the job lost, or "" if it lost none.

    Once the Workload is gone, they are taken from the job's own message.
    """
    job, workload = inspection.job, inspection.workload
    ending = workload.if_true(ConditionType.FINISHED) if workload else None
    if ending:
        text = ending.message.partition(". ")[2] if ending.reason in _OUTCOMES else ""
    elif workload:
        pods = inspection.pods if Guarantee.of(workload) else None
        text = ". ".join(elastic_run.epilogue(Losses.of(workload), pods or ()))
    else:
        text = job.message.partition(". ")[2] if job.state == State.FINISHED else ""
    return text and sentence(text)
