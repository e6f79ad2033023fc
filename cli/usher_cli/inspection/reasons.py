"""The codes that `explain` and `list` give as a `reason`, besides those of notices, states and forecasts."""

from enum import StrEnum


class ExplainReason(StrEnum):
    """For what neither a notice nor a state says."""

    NOT_QUEUED = "NotQueued"

    # Usher has a step to take.
    NO_WORKLOAD = "NoWorkload"
    ADMITTED_NOT_STARTED = "AdmittedNotStarted"
    USHER_BEHIND = "UsherBehind"

    # Kueue has not admitted it, for a reason other than those of a forecast.
    BACKING_OFF = "BackingOff"
    ADMISSION_PENDING = "AdmissionPending"

    # It is started, and short of executors.
    EXECUTORS_WAITING = "ExecutorsWaiting"
    YIELDING = "Yielding"

    # It is up to its operator or its pods.
    NO_PODS = "NoPods"
    RESOURCE_QUOTA_USED_UP = "ResourceQuotaUsedUp"
    SCHEDULING_GATED = "SchedulingGated"
    PODS_NOT_READY = "PodsNotReady"
    PODS_REMAIN = "PodsRemain"
    AWAITING_RERUN = "AwaitingRerun"
