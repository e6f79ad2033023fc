"""How many jobs are in each state, and why.

It counts what Usher decides about a job, and not the job's marks, which its owner can forge.
Only the finished jobs that a sweep passes over go by their marks.
"""

from typing import Self

from pydantic import Field

from usher_core.model import names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.notice import Report
from usher_core.model.view import View

UNKNOWN = "Unknown"
"""The state of a job whose reconcile failed, or ended between two states."""


class Census(View):
    jobs: dict[str, dict[str, int]] = Field(default_factory=dict)
    """By state, then by reason, which may be empty. Each job counts once."""

    def after(self, job: Manifest, report: Report | None) -> Self:
        if not dig(job, "metadata", "labels", names.QUEUE_LABEL) or "deletionTimestamp" in job["metadata"]:
            return self
        # Advisories come last, so the first notice is the one that explains the state, if any does.
        reason = report.notices[0].reason.value if report and report.notices else ""
        return self.plus(1, report.state.value if report else UNKNOWN, reason)

    def plus(self, count: int, state: str, reason: str = "") -> Self:
        by_reason = self.jobs.get(state, {})
        by_reason = {**by_reason, reason: by_reason.get(reason, 0) + count}
        return self.model_copy(update={"jobs": {**self.jobs, state: by_reason}}) if count else self
