"""Whether Kueue will never admit a job, as the job and the queues now stand."""

import time

from usher_cli.commands.wait.outcome import Exit, Outcome
from usher_cli.forecast import kueue_status, outlook, queue_faults, queues
from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.inspection.job import Inspection
from usher_core.model.conditions import QuotaReason
from usher_core.model.workload import Workload
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent

FORECAST_SECONDS = 60.0
"""The least time between two forecasts for an unchanged job, since each may list every Workload."""

# The other causes are faults of a queue, such as a missing one, which may be on its way in the same apply.
_OF_THE_JOB = (QueueReason.NEVER_FITS, QueueReason.NO_MATCHING_FLAVOR, QueueReason.RESOURCE_NOT_COVERED)


class Forecaster:
    """Asks again and again whether one job can ever be admitted."""

    def __init__(self) -> None:
        self._last_hopeful: tuple[str, float] = ("", 0)

    def outcome(self, inspection: Inspection) -> Outcome | None:
        """Return the end of the wait if the job can never be admitted, and None if it can or might."""
        queued = inspection.queued_driver or inspection
        workload = queued.workload if queued.is_a_job and queued.job.progress.suspended else None
        if workload is None or workload.reserved or workload.finished or not _is_final(queued, workload):
            return None
        version, at = self._last_hopeful
        if version == workload.metadata.resource_version and time.monotonic() - at < FORECAST_SECONDS:
            return None
        never = _never(queued, workload)
        if never is None:
            self._last_hopeful = (workload.metadata.resource_version, time.monotonic())
            return None
        text = f"will not be admitted ({never.reason}). {never.cause} {never.remedies}"
        return Outcome(Exit.NEVER_ADMITTED, text, certain=never.reason in _OF_THE_JOB)


def _never(inspection: Inspection, workload: Workload) -> Forecast | None:
    """Return the forecast if it is `Never`, and nothing out of sight could change that."""
    client = inspection.client
    local = queues.local_queue(client, inspection.namespace, inspection.queue)
    shared = queues.cluster_queue(client, local)
    if isinstance(local, Absent) or isinstance(shared, Absent):
        found = queue_faults.queue_fault(client, inspection.namespace, inspection.queue)
    else:
        found = outlook.forecast(PendingWorkload(client, workload, local, shared))
    if found and not found.doubts:
        return found if found.outlook is Outlook.NEVER else None
    if isinstance(local, Absent):
        return None
    # Kueue sees what the user cannot, so its word counts wherever the forecast is unsure.
    tries = kueue_status.tries(client, workload)
    if tries and tries[0].reason == QuotaReason.MISCONFIGURED:
        return kueue_status.misconfigured(tries[0])
    return kueue_status.never(tries, local)


def _is_final(inspection: Inspection, workload: Workload) -> bool:
    """Whether Usher has no change in store for the Workload, as it has after an edit of the job."""
    job = inspection.job.under(workload)
    allowed = job.demand.guarantee_range if isinstance(job.demand, Demand) else None
    executors = workload.pod_set(EXECUTOR_POD_SET)
    if allowed and executors and executors.count > allowed.least:
        # Usher shrinks a default guarantee until it fits its queue.
        return False
    if inspection.step is None:
        return workload.spec.queue_name == job.queue and job.is_sized_as(workload)
    return inspection.due is None
