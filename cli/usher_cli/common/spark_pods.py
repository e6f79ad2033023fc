"""What the labels and the name of a pod say about its part in a Spark application."""

import re
from collections.abc import Iterable, Mapping

from usher_core.kinds import DRIVER_POD, spark
from usher_core.model import names
from usher_core.model.kind import Kind
from usher_core.model.pod import Pod
from usher_core.model.selector import ALL

SPARK_PODS = ALL.among(DRIVER_POD.role_label, spark.DRIVER, spark.EXECUTOR)
KUEUES_PODS = ALL.equals("kueue.x-k8s.io/managed", "true")
"""Those that Kueue's own pod integration queues."""
CLIENT_MODE_EXECUTORS = ALL.equals(names.GUARANTEE_LABEL, names.NO_GUARANTEE)

_APPLICATION_LABEL = "spark-app-selector"
_EXECUTOR_NAME = re.compile(r"(.+)-exec-\d+")


def is_driver(pod: Pod) -> bool:
    return pod.labels.get(DRIVER_POD.role_label) == spark.DRIVER


def is_queued_driver(pod: Pod) -> bool:
    """Whether it is a job in its own right."""
    return DRIVER_POD.job_filter.selects(pod.labels)


def is_charged(pod: Pod) -> bool:
    """By Usher or by Kueue. A run that an earlier release started has only the annotation."""
    return pod.has_events or bool(pod.workload_name) or KUEUES_PODS.selects(pod.labels)


def job_name(pod: Pod, kind: Kind) -> str:
    """The job of that kind that the pod says it belongs to, if any."""
    return pod.labels.get(kind.pod_label, "") if kind.pod_filter.selects(pod.labels) else ""


def application_id(labels: Mapping[str, str]) -> str:
    """Spark gives a driver and its executors the same one."""
    return labels.get(_APPLICATION_LABEL, "")


def application_of(executor: str, labels: Mapping[str, str]) -> str:
    """The start that Spark gives the names of one application's executors, which a Workload shows too."""
    named = _EXECUTOR_NAME.fullmatch(executor)
    return named[1] if named else application_id(labels) or executor


def oldest(pods: Iterable[Pod]) -> Pod:
    """Spark numbers its executors, so of two from one second the shorter name is the older."""
    return min(pods, key=lambda pod: (str(pod.metadata.creation_timestamp), len(pod.name), pod.name))
