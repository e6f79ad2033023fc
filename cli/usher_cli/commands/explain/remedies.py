"""Remedies for a pod, in place of those that take an edit. A pod's size cannot be changed."""

from collections.abc import Mapping
from dataclasses import replace

from usher_cli.commands.explain.summary import AnyReason, Summary
from usher_cli.forecast.forecast import NO_USE_WAITING, QueueReason

_ANEW = "delete this pod and submit the job again"
FOR_DRIVERS: Mapping[AnyReason, str] = {
    QueueReason.NEVER_FITS: f"{NO_USE_WAITING} You can {_ANEW}, smaller or to a larger queue.",
    QueueReason.NO_MATCHING_FLAVOR: f"{NO_USE_WAITING} You can {_ANEW}, with other selectors or tolerations.",
    QueueReason.RESOURCE_NOT_COVERED: f"You can {_ANEW}, without that or to another queue.",
    QueueReason.WAITING_FOR_QUOTA: f"Wait for running jobs to end, or {_ANEW}, smaller.",
}
FOR_EXECUTORS: Mapping[AnyReason, str] = {
    QueueReason.NEVER_FITS: f"{NO_USE_WAITING} Start the application again with smaller executors.",
    QueueReason.NO_MATCHING_FLAVOR: (
        f"{NO_USE_WAITING} Start the application again with other selectors or tolerations."
    ),
    QueueReason.RESOURCE_NOT_COVERED: "Start the application again without that.",
    QueueReason.WAITING_FOR_QUOTA: "Wait for running jobs to end. Spark goes on with the executors it has.",
    QueueReason.WAITING_FOR_TURN: "Wait. Spark goes on with the executors it has.",
    QueueReason.LOCAL_QUEUE_NOT_FOUND: "Have it created, or start the application again in another queue.",
    QueueReason.CLUSTER_QUEUE_NAMED: "Start the application again, and name a LocalQueue.",
}


def fitted(summary: Summary, remedies: Mapping[AnyReason, str]) -> Summary:
    return replace(summary, remedy=remedies.get(summary.reason, summary.remedy))
