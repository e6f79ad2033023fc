"""The result of a forecast: what Kueue will do with a Workload that has no quota, and why."""

from dataclasses import dataclass
from enum import StrEnum

NO_USE_WAITING = "Waiting will not help."


class Outlook(StrEnum):
    STARTS = "Starts"
    PREEMPTS = "Preempts"
    WAITS = "Waits"
    NEVER = "Never"
    """The Workload would not be admitted even with every other job gone."""
    UNKNOWN = "Unknown"


class QueueReason(StrEnum):
    # The Workload's queue admits nothing, or nothing from its namespace.
    LOCAL_QUEUE_NOT_FOUND = "LocalQueueNotFound"
    CLUSTER_QUEUE_NOT_FOUND = "ClusterQueueNotFound"
    CLUSTER_QUEUE_NAMED = "ClusterQueueNamed"
    QUEUE_STOPPED = "QueueStopped"
    QUEUE_INACTIVE = "QueueInactive"
    NAMESPACE_NOT_SELECTED = "NamespaceNotSelected"

    # Waiting will not help.
    RESOURCE_NOT_COVERED = "ResourceNotCovered"
    NO_MATCHING_FLAVOR = "NoMatchingFlavor"
    NEVER_FITS = "NeverFits"
    MISCONFIGURED = "Misconfigured"

    WAITING_FOR_QUOTA = "WaitingForQuota"
    WAITING_FOR_TURN = "WaitingForTurn"
    WAITING_FOR_PREEMPTION = "WaitingForPreemption"
    WAITING_FOR_PODS_READY = "WaitingForPodsReady"

    # Nothing that the user can see blocks the Workload.
    PENDING = "Pending"


@dataclass(frozen=True)
class Forecast:
    outlook: Outlook
    reason: QueueReason
    cause: str
    remedy: str = ""
    """What the job's owner can do."""
    settings: str = ""
    """What an administrator can change."""
    doubts: tuple[str, ...] = ()
    """What could make the forecast wrong, and is hidden from the user or known only to Kueue."""

    @property
    def remedies(self) -> str:
        return f"{self.remedy} {self.settings}".strip()

    @property
    def queue_is_closed(self) -> bool:
        """Whether the Workload's queue admits nothing until an administrator acts."""
        return self.reason in (QueueReason.QUEUE_STOPPED, QueueReason.QUEUE_INACTIVE)
