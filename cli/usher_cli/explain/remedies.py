"""Remedies for a pod, in place of those that take an edit. A pod's size cannot be changed."""

from collections.abc import Mapping
from dataclasses import replace

from usher_cli.explain.summary import AnyReason, ExplainReason, Summary

_ANEW = "delete this pod and submit the job again"
FOR_DRIVERS: Mapping[AnyReason, str] = {
    ExplainReason.NEVER_FITS: (
        f"Have the quota raised, or {_ANEW}, smaller or to a larger queue. Waiting will not help."
    ),
    ExplainReason.RESOURCE_NOT_COVERED: (
        f"Have that added to the queue's coveredResources, or {_ANEW}, without it or to another queue."
    ),
    ExplainReason.WAITING_FOR_QUOTA: f"Wait for running jobs to end, or {_ANEW}, smaller.",
}
FOR_EXECUTORS: Mapping[AnyReason, str] = {
    ExplainReason.NEVER_FITS: (
        "Have the quota raised, or start the application again with smaller executors. Waiting will not help."
    ),
    ExplainReason.RESOURCE_NOT_COVERED: (
        "Have that added to the queue's coveredResources, or start the application again without it."
    ),
    ExplainReason.WAITING_FOR_QUOTA: "Wait for running jobs to end. Spark goes on with the executors it has.",
    ExplainReason.WAITING_FOR_TURN: "Wait. Spark goes on with the executors it has.",
    ExplainReason.LOCAL_QUEUE_NOT_FOUND: "Have it created, or start the application again in another queue.",
    ExplainReason.CLUSTER_QUEUE_NAMED: "Start the application again, and name a LocalQueue.",
}


def fitted(summary: Summary, remedies: Mapping[AnyReason, str]) -> Summary:
    return replace(summary, remedy=remedies.get(summary.reason, summary.remedy))
