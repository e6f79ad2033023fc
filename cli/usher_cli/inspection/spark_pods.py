"""Tells a pod's part in a Spark application from its labels and its name."""

import re
from collections.abc import Iterable, Mapping

from usher_core.kinds import BUILT_IN, DRIVER_POD, spark
from usher_core.model import names
from usher_core.model.kind import Kind, PodSet
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.selector import ALL
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand

ROLE_LABEL = DRIVER_POD.role_label
SPARK_PODS = ALL.among(ROLE_LABEL, spark.DRIVER, spark.EXECUTOR)
KUEUES_PODS = ALL.equals("kueue.x-k8s.io/managed", "true")
"""Selects the pods that Kueue's own pod integration queues."""
CLIENT_MODE_EXECUTORS = ALL.equals(names.GUARANTEE_LABEL, names.NO_GUARANTEE)

_APPLICATION_LABEL = "spark-app-selector"
_EXECUTOR_NAME = re.compile(r"(.+)-exec-\d+")


def is_driver(pod: Pod) -> bool:
    return pod.labels.get(ROLE_LABEL) == spark.DRIVER


def is_queued_driver(pod: Pod) -> bool:
    """Whether the pod is a driver that is queued as a job of its own."""
    return DRIVER_POD.job_filter.selects(pod.labels)


def is_a_job(pod: Manifest) -> bool:
    """Whether the manifest is of a driver pod that is queued as a job of its own."""
    return DRIVER_POD.job_filter.selects(dig(pod, "metadata", "labels") or {})


def in_client_mode(pod: Manifest) -> bool:
    return CLIENT_MODE_EXECUTORS.selects(dig(pod, "metadata", "labels") or {})


def driver_of(job: Job) -> PodSet | None:
    """Return a SparkApplication's driver pod set, or None. The policies leave no other kind to its driver."""
    if job.kind not in BUILT_IN:
        return None
    pod_sets = job.demand.as_submitted if isinstance(job.demand, Demand) else ()
    return next((each for each in pod_sets if each.name == spark.DRIVER), None)


def drivers_queue(job: Job) -> str:
    """Return the queue that an application names for its driver pod, or ""."""
    driver = driver_of(job)
    declared = (each for each in (driver.declarations if driver else ()) if each.section == "label")
    return next((each.value for each in reversed([*declared]) if each.key == names.QUEUE_LABEL), "")


def is_marked(pod: Pod) -> bool:
    """Whether the pod is marked as charged by Usher. A pod of an earlier release has only the annotation."""
    return pod.has_events or bool(pod.workload_name)


def is_charged(pod: Pod) -> bool:
    """Whether the pod's own labels and annotations say that Usher or Kueue charges it."""
    return is_marked(pod) or KUEUES_PODS.selects(pod.labels)


def job_name(pod: Pod, kind: Kind) -> str:
    """Return the name of the job of this kind that the pod's labels point to, or ""."""
    return pod.labels.get(kind.pod_label, "") if kind.pod_filter.selects(pod.labels) else ""


def application_id(labels: Mapping[str, str]) -> str:
    """Return Spark's application ID, which a driver and its executors share."""
    return labels.get(_APPLICATION_LABEL, "")


def application_of(executor: str, labels: Mapping[str, str]) -> str:
    """Return the name prefix that an application's executors share, which their Workloads show too."""
    named = _EXECUTOR_NAME.fullmatch(executor)
    return named[1] if named else application_id(labels) or executor


def live(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.live]


def oldest(pods: Iterable[Pod]) -> Pod:
    """Return the oldest pod. Within a second the shorter name is older, since Spark numbers its executors."""
    return min(pods, key=lambda pod: (str(pod.metadata.creation_timestamp), len(pod.name), pod.name))
