"""Ends a wait early if Kueue can never admit the job, as the job and the queues now stand."""

import time

from usher_cli.commands.wait.outcome import Exit, Outcome
from usher_cli.forecast import kueue_status, outlook, queues
from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.inspection.job import Inspection
from usher_core.model.conditions import QuotaReason
from usher_core.model.workload import Workload
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent

FORECAST_SECONDS = 60.0
"""The least time between two forecasts for an unchanged job, since each may list every Workload."""

# These causes lie in the job, so they are certain. A queue's fault may be mended later in the same apply.
_OF_THE_JOB = (QueueReason.NEVER_FITS, QueueReason.NO_MATCHING_FLAVOR, QueueReason.RESOURCE_NOT_COVERED)


class Forecaster:
    """Checks repeatedly whether one job can ever be admitted, and limits how often it forecasts."""

    def __init__(self) -> None:
        self._last_forecast: tuple[str, float] = ("", 0)

    def outcome(self, inspection: Inspection) -> Outcome | None:
        """Return the end of the wait if the job can never be admitted, and None if it can or might."""
        queued = inspection.queued_driver or inspection
        workload = queued.workload if queued.is_a_job and queued.job.progress.suspended else None
        if workload is None or workload.reserved or workload.finished or not _is_up_to_date(queued, workload):
            return None
        version, at = self._last_forecast
        if version == workload.metadata.resource_version and time.monotonic() - at < FORECAST_SECONDS:
            return None
        never = _never(queued, workload)
        if never is None:
            self._last_forecast = (workload.metadata.resource_version, time.monotonic())
            return None
        text = f"will not be admitted ({never.reason}). {never.cause} {never.remedies}"
        return Outcome(Exit.NEVER_ADMITTED, text, certain=never.reason in _OF_THE_JOB)


def _never(inspection: Inspection, workload: Workload) -> Forecast | None:
    """Return the forecast if it is `Never` and nothing hidden from the user could change that."""
    client = inspection.client
    found = outlook.from_queues(client, workload, inspection.queue)
    if found and not found.doubts:
        return found if found.outlook is Outlook.NEVER else None
    local = queues.local_queue(client, inspection.namespace, inspection.queue)
    if isinstance(local, Absent):
        return None
    # The forecast is missing or unsure, so go by Kueue's messages. Kueue sees more than the user.
    attempts = kueue_status.attempts(client, workload)
    if attempts and attempts[0].reason == QuotaReason.MISCONFIGURED:
        return kueue_status.misconfigured(attempts[0])
    return kueue_status.never(attempts, local)


def _is_up_to_date(inspection: Inspection, workload: Workload) -> bool:
    """Whether the Workload is up to date. After an edit of the job, Usher may have yet to change it."""
    job = inspection.job.under(workload)
    allowed = job.demand.guarantee_range if isinstance(job.demand, Demand) else None
    executors = workload.pod_set(EXECUTOR_POD_SET)
    if allowed and executors and executors.count > allowed.least:
        # Usher shrinks a default guarantee until it fits its queue.
        return False
    if inspection.step is None:
        return workload.spec.queue_name == job.queue and job.is_sized_as(workload)
    return inspection.due is None
