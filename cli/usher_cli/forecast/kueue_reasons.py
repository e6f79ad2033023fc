"""Reasons of a Workload's conditions that matter to an explanation, though to none of Usher's rules."""

from enum import StrEnum


class EvictionReason(StrEnum):
    PODS_READY_TIMEOUT = "PodsReadyTimeout"
    ADMISSION_CHECK = "AdmissionCheck"
