"""Reasons of a Workload's conditions that matter to an explanation, though to none of Usher's rules."""

from enum import StrEnum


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
    """For pods to be ready."""
    PENDING = "Pending"


class EvictionReason(StrEnum):
    PODS_READY_TIMEOUT = "PodsReadyTimeout"
    ADMISSION_CHECK = "AdmissionCheck"
