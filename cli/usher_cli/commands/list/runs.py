"""Provides the fields that say where and when each job runs, for `-o json` and `-o yaml`.

`clusterQueue` is the one that reserved the job's quota, or else the one behind its LocalQueue. `flavors` are
those of its admission, and `started` is Usher's last start under that admission. `ended` is when Usher marked
its Workload as succeeded or failed. A finished job loses these values if its Workload is deleted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from usher_core.client.cluster import Cluster
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.manifest import Manifest, dig, timestamp
from usher_core.model.pod import Pod
from usher_core.model.resources import LOCAL_QUEUES
from usher_core.model.workload import Workload
from usher_core.rules.job import Job


@dataclass(frozen=True)
class Runs:
    cluster: Cluster
    namespace: str
    tell: Callable[[str], None]

    def of_job(self, job: Job, workload: Workload | None) -> Manifest:
        waits = job.progress.suspended and not job.progress.finished
        return self._fields(
            [workload] if workload else [],
            (job.metadata.namespace, job.queue) if waits else None,
            _started(job.under(workload), workload) if workload else None,
            _ended(workload) if workload else None,
        )

    def of_executors(self, first: Pod, running: Sequence[Workload]) -> Manifest:
        """Return the fields of a client-mode application. `running` has its ungated executors' blocks."""
        started = min(filter(None, (each.admitted_at for each in running)), default=None)
        waits_in = (first.metadata.namespace, first.queue) if first.gated else None
        return self._fields(running, waits_in, started, None)

    def _fields(
        self,
        workloads: Sequence[Workload],
        waits_in: tuple[str, str] | None,
        started: datetime | None,
        ended: datetime | None,
    ) -> Manifest:
        admissions = [each.status.admission for each in workloads if each.status.admission]
        flavors = {name for each in workloads for one in each.assignments for name in one.flavors.values()}
        queue = admissions[0].cluster_queue if admissions else waits_in and self._cluster_queues.get(waits_in)
        return {
            "clusterQueue": queue,
            "flavors": sorted(flavors) if admissions else None,
            "started": started and timestamp(started.astimezone(UTC)),
            "ended": ended and timestamp(ended),
        }

    @cached_property
    def _cluster_queues(self) -> dict[tuple[str, str], str | None]:
        """The name of each LocalQueue's ClusterQueue, by the LocalQueue's namespace and name."""
        try:
            return {
                (each["metadata"]["namespace"], each["metadata"]["name"]): dig(each, "spec", "clusterQueue")
                for each in self.cluster.list(LOCAL_QUEUES, self.namespace)
            }
        except Forbidden:
            refused = LOCAL_QUEUES.qualified_name
            self.tell(f"The ClusterQueues of waiting jobs are left out, because you may not list {refused}.")
        except NotFound:
            self.tell("Kueue's LocalQueue CRD is not installed. Run `usher doctor`.")
        return {}


def _started(job: Job, workload: Workload) -> datetime | None:
    # The start record may be left from an earlier admission.
    return job.started_at if job.start and job.start.is_for(workload) else None


def _ended(workload: Workload) -> datetime | None:
    """Return when the job succeeded or failed. A failure to start is no end: an edit queues the job again."""
    end = workload.if_true(ConditionType.FINISHED)
    ran = end is not None and end.reason in (ConditionReason.SUCCEEDED, ConditionReason.FAILED)
    return end.last_transition_time if end and ran else None
