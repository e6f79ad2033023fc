"""The conditions of a Workload, in Kueue's words."""

from datetime import datetime
from enum import StrEnum

from pydantic import ConfigDict

from usher_core.model.view import View


class ConditionType(StrEnum):
    QUOTA_RESERVED = "QuotaReserved"
    ADMITTED = "Admitted"
    PODS_READY = "PodsReady"
    EVICTED = "Evicted"
    PREEMPTED = "Preempted"
    REQUEUED = "Requeued"
    DEACTIVATION_TARGET = "DeactivationTarget"
    FINISHED = "Finished"
    USAGE = "kueue-usher.dev/Usage"
    """Usher's own condition, whose message is the Workload's record of usage."""


class ConditionReason(StrEnum):
    """The reasons of conditions that Usher writes or acts on. Kueue has more."""

    PENDING_EVALUATION = "PendingEvaluation"
    ON_HOLD = "OnHold"
    NO_RESERVATION = "NoReservation"

    WAIT_FOR_START = "WaitForStart"
    STARTED = "Started"
    WAIT_FOR_RECOVERY = "WaitForRecovery"
    RECOVERED = "Recovered"
    # Usher gives these two reasons to a Workload that is not ready and only waits to give its quota back.
    STOPPING_BEFORE_START = "StoppingBeforeStart"
    STOPPING_BEFORE_RECOVERY = "StoppingBeforeRecovery"

    PREEMPTED = "Preempted"
    NODE_FAILURES = "NodeFailures"
    DEACTIVATED = "Deactivated"
    OUT_OF_TIME = "DeactivatedDueToMaximumExecutionTimeExceeded"

    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    FAILED_TO_START = "FailedToStart"

    RECORDED = "Recorded"


class QuotaReason(StrEnum):
    """Why QuotaReserved is false."""

    WAITING_FOR_QUOTA = "WaitingForQuota"
    WAITING_FOR_PREEMPTED_WORKLOADS = "WaitingForPreemptedWorkloads"
    WAITING_FOR_PODS_READY = "WaitingForPodsReady"
    EXCEEDS_MAX_QUOTA = "ExceedsMaxQuota"
    NO_MATCHING_FLAVOR = "NoMatchingFlavor"
    TOPOLOGY_PLACEMENT_FAILED = "TopologyPlacementFailed"
    MISCONFIGURED = "Misconfigured"
    # A Kueue without UnadmittedWorkloadsObservability has only these two.
    WAITING = "Waiting"
    """The Workload waits for other Workloads' pods to be ready."""
    PENDING = "Pending"


class Condition(View):
    # The list of conditions is written back whole, so nothing of it may be dropped.
    model_config = ConfigDict(extra="allow")

    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: datetime | None = None

    @property
    def is_true(self) -> bool:
        return self.status == "True"
