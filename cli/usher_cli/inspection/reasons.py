"""The codes that `explain` and `list` give as a `reason`, besides those of notices, states and forecasts."""

from enum import StrEnum


class ExplainReason(StrEnum):
    """The reasons for situations that no notice, state or forecast describes."""

    NOT_QUEUED = "NotQueued"

    # Usher has a step to take.
    NO_WORKLOAD = "NoWorkload"
    ADMITTED_NOT_STARTED = "AdmittedNotStarted"
    USHER_BEHIND = "UsherBehind"

    # Kueue has not admitted the job, for a reason other than those of a forecast.
    BACKING_OFF = "BackingOff"
    ADMISSION_PENDING = "AdmissionPending"

    # The job is started, and short of executors.
    EXECUTORS_WAITING = "ExecutorsWaiting"
    YIELDING = "Yielding"

    # The job waits for its operator or its pods.
    NO_PODS = "NoPods"
    RESOURCE_QUOTA_USED_UP = "ResourceQuotaUsedUp"
    SCHEDULING_GATED = "SchedulingGated"
    PODS_NOT_READY = "PodsNotReady"
    PODS_REMAIN = "PodsRemain"
    AWAITING_RERUN = "AwaitingRerun"
