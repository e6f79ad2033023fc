"""What Kueue will do with a Workload that has no quota, and why."""

from dataclasses import dataclass
from enum import StrEnum

NO_USE_WAITING = "Waiting will not help."


class Outlook(StrEnum):
    STARTS = "Starts"
    PREEMPTS = "Preempts"
    WAITS = "Waits"
    NEVER = "Never"
    """Not even with every other job gone."""
    UNKNOWN = "Unknown"


class QueueReason(StrEnum):
    # Its queue admits nothing, or nothing from its namespace.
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

    # Nothing that can be seen keeps it back.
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
    """What could make it wrong, and is out of sight or known only to Kueue."""

    @property
    def remedies(self) -> str:
        return f"{self.remedy} {self.settings}".strip()

    @property
    def is_shut(self) -> bool:
        """Whether its queue admits nothing, until an administrator acts."""
        return self.reason in (QueueReason.QUEUE_STOPPED, QueueReason.QUEUE_INACTIVE)
