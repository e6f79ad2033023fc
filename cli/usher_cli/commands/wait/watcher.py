"""Watches one job until it has an outcome, through expired watches and a failing API server."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from usher_cli.commands.wait.never_admitted import Forecaster
from usher_cli.commands.wait.outcome import DELETED, Exit, Outcome, outcome
from usher_cli.console.connection import Connection
from usher_cli.inspection import targets
from usher_cli.inspection.job import Inspection, closing_words
from usher_cli.inspection.user_client import UserClient
from usher_core.model.errors import Expired, Forbidden, NotFound, Unavailable
from usher_core.model.manifest import Manifest
from usher_core.model.names import Reason
from usher_core.model.selector import ALL
from usher_core.model.text import sentence
from usher_core.rules.job import Job
from usher_core.rules.workload.evictions import describe_eviction

WATCH_SECONDS = 15
PAUSE_SECONDS = 2.0
UNVERIFIED_MARK_SECONDS = 120.0
"""How long an outcome that is not certain has to stand, with the job unchanged, before it is believed."""
OUTAGE_SECONDS = 900.0
FIRST_CONTACT_SECONDS = 30.0


class JobWatcher:
    def __init__(
        self,
        connection: Connection,
        until: str,
        timeout: float,
        tell: Callable[[str], None],
        *,
        keep_waiting: bool = False,
    ) -> None:
        self._connection, self._until, self._tell = connection, until, tell
        self._cluster = connection.connect()
        self._answered_at = time.monotonic()
        self._deadline = self._answered_at + timeout
        self._since = ""
        self._may_watch = True
        self._unverified: tuple[str, float] = ("", 0)
        self._told = ""
        self._forecaster = None if keep_waiting else Forecaster()

    def wait(self, kind: str, name: str) -> tuple[Job, Outcome]:
        job = self._find(kind, name)
        while True:
            try:
                for manifest in self._versions(job):
                    if result := self._outcome(job, manifest):
                        return job, result
            except Expired:
                self._since = ""
            except Unavailable as fault:
                self._reconnect(fault, OUTAGE_SECONDS)
            if self._remaining <= 0:
                return job, Outcome(Exit.TIMEOUT, f"has not {self._until} in time")

    @property
    def _remaining(self) -> float:
        return self._deadline - time.monotonic()

    def _find(self, kind: str, name: str) -> Job:
        while True:
            try:
                return targets.find(self._cluster, self._connection.namespace, kind, name)
            except Unavailable as fault:
                if self._remaining <= 0:
                    raise
                self._reconnect(fault, FIRST_CONTACT_SECONDS)

    def _versions(self, job: Job) -> Iterator[Manifest | None]:
        """Yield the job's versions for one round, and None once it is gone.

        A watch is preferred, because a poll would miss an end that deletion follows at once.
        """
        ref = job.ref
        if self._since:
            yield from self._watched(job)
        elif self._may_watch:
            try:
                page = next(
                    self._cluster.pages(
                        ref.resource, ref.namespace, fields=ALL.equals("metadata.name", ref.name)
                    )
                )
            except Forbidden:
                self._may_watch = False
            else:
                self._since = page["metadata"]["resourceVersion"]
                yield next(iter(page["items"]), None)
                return
        else:
            self._pause()
        # Read the job even if it is unchanged: its Workload may have changed, or a mark lasted long enough.
        try:
            yield self._cluster.get(ref)
        except NotFound:
            if self._since:
                yield from self._watched(job)
            yield None

    def _watched(self, job: Job) -> Iterator[Manifest | None]:
        ref, seconds = job.ref, math.ceil(max(1, min(WATCH_SECONDS, self._remaining)))
        try:
            for change, manifest in self._cluster.watch(
                ref.resource, self._since, ref.namespace, "", seconds, ALL.equals("metadata.name", ref.name)
            ):
                if change != "BOOKMARK":
                    yield manifest
                    if change == "DELETED":
                        yield None
                self._since = manifest["metadata"]["resourceVersion"]
        except (Forbidden, NotFound):
            self._since, self._may_watch = "", False

    def _outcome(self, first: Job, manifest: Manifest | None) -> Outcome | None:
        if manifest is None:
            return self._deleted(first)
        job = Job(first.kind, manifest)
        if job.metadata.uid != first.metadata.uid:
            return Outcome(Exit.DELETED, "was replaced by another of the same name")
        inspection = Inspection(UserClient(self._cluster), job)
        result = outcome(inspection, self._until)
        if result is None and self._forecaster:
            result = self._forecaster.outcome(inspection)
        self._answered_at = time.monotonic()
        if result is None:
            self._unverified = ("", 0)
        if result and (result.certain or self._outcome_has_lasted(job)):
            return self._deleted(job) if result is DELETED else _with_losses(result, inspection)
        marked = (inspection.queued_driver or inspection).job
        whose = "" if marked is job else f"Its driver, pod/{marked.metadata.name}: "
        self._say(
            whose + (f"{marked.state}: {marked.message}" if marked.state else "Usher has not marked it.")
        )
        return None

    def _deleted(self, job: Job) -> Outcome:
        inspection = Inspection(UserClient(self._cluster), job)
        if not (job.is_pod and inspection.is_a_job and (why := _why_deleted(inspection))):
            return _with_losses(DELETED, inspection)
        deactivated = inspection.workload is not None and not inspection.workload.spec.active
        text = f"was deleted, and must be submitted again. {sentence(why)}"
        return _with_losses(Outcome(Exit.DEACTIVATED if deactivated else Exit.DELETED, text), inspection)

    def _outcome_has_lasted(self, job: Job) -> bool:
        if self._unverified[0] != job.metadata.resource_version:
            self._unverified = (job.metadata.resource_version, time.monotonic())
        return time.monotonic() - self._unverified[1] >= UNVERIFIED_MARK_SECONDS

    def _reconnect(self, fault: Unavailable, patience: float) -> None:
        if time.monotonic() - self._answered_at > patience:
            raise fault
        self._say("The API server does not answer, or refuses the credentials. Trying again.")
        self._pause()
        # A long wait outlives its token, and the kubeconfig may have a newer one.
        self._cluster = self._connection.connect()

    def _pause(self) -> None:
        time.sleep(max(0, min(PAUSE_SECONDS, self._remaining)))

    def _say(self, line: str) -> None:
        if line != self._told:
            self._told = line
            self._tell(line)


def _with_losses(result: Outcome, inspection: Inspection) -> Outcome:
    lost = closing_words(inspection.queued_driver or inspection) if inspection.is_a_job else ""
    return replace(result, text=f"{result.text.rstrip('.')}. {lost}") if lost else result


def _why_deleted(inspection: Inspection) -> str:
    """Return why Usher deleted a driver pod, which cannot be suspended, or "" if nothing shows that it did.

    Both the Workload and the Event are tried, since the Workload soon goes too and the Event comes late.
    """
    if eviction := inspection.workload and describe_eviction(inspection.workload):
        return eviction
    fields = ALL.equals("involvedObject.uid", inspection.job.metadata.uid).equals("reason", Reason.STOPPED)
    events = inspection.client.events(inspection.namespace, fields)
    return events[0].message if events else ""
