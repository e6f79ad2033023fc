"""SparkCluster of spark.apache.org: a standalone master and its workers, each in a StatefulSet."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from usher_core.kinds.apache import STATE_PATH, SUSPEND_FIELD
from usher_core.kinds.apache.cluster_pods import MASTER, TEMPLATES, WORKER, one_pod
from usher_core.kinds.pod_template import object_at, objects_at, with_placed_template
from usher_core.kinds.spark.conf import MAX_INT, Conf
from usher_core.model.kind import (
    InvalidJob,
    Kind,
    Phase,
    Placement,
    PodSet,
    Progress,
    StateField,
)
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import (
    MANAGED_LABEL,
    MIN_EXECUTORS_ANNOTATION,
    RESERVED_PODS_LABEL,
    SPARK_ROLE_LABEL,
)
from usher_core.model.pod import Pod
from usher_core.model.resources import Resource

_SUBMITTED = "Submitted"
_IDLE = ("", _SUBMITTED, "Suspended")
# A StatefulSet labels its pods NAME-worker-HASH, with a hash of up to 10 characters, and a label has 63.
_LONGEST_NAME = 45
_COUNTS = ("spec", "clusterTolerations", "instanceConfig")
_FIELDS = ("initWorkers", "minWorkers", "maxWorkers")
_METRICS = ("spec", "workerSpec", "horizontalPodAutoscalerSpec", "metrics")


@dataclass(frozen=True)
class Workers:
    """A cluster's worker counts, which the operator writes over a user's replicas and autoscaler bounds."""

    initial: int
    minimum: int
    maximum: int

    @classmethod
    def of(cls, job: Manifest) -> Self:
        """Return the counts in the cluster's spec. May raise InvalidJob."""
        return cls(*(_count(job, name) for name in _FIELDS))

    @property
    def autoscaled(self) -> bool:
        return self.minimum < self.maximum

    @property
    def most(self) -> int:
        # The StatefulSet starts at its own size, even above the autoscaler's maximum.
        return max(self.initial, self.maximum) if self.autoscaled else self.initial

    @property
    def least(self) -> int:
        # An autoscaler leaves a StatefulSet of no replicas alone.
        return self.minimum if self.autoscaled and self.initial else self.initial

    @property
    def reason(self) -> str:
        return "initWorkers" if self.most == self.initial else "maxWorkers, which the autoscaler may reach"


class ApacheCluster(Kind):
    resource = Resource("spark.apache.org", "v1", "SparkCluster", "sparkclusters")
    suspend_field = SUSPEND_FIELD
    # The operator never restarts a cluster that has failed.
    state_field = StateField(STATE_PATH, ("SchedulingFailure", "Failed", "ResourceReleased"))
    pod_label = "spark.operator/spark-cluster-name"
    role_label = SPARK_ROLE_LABEL
    inert_fields = (("spec", "runtimeVersions"),)

    def observe(self, job: Manifest) -> Progress:
        state = self.state_field.read(job)
        if state in self.state_field.terminal:
            # A cluster runs until it is deleted, so every end is a failure.
            phase = Phase.FAILED
        else:
            phase = Phase.IDLE if state in _IDLE else Phase.ACTIVE
        return Progress(
            suspended=self.suspend_field.is_suspended(job),
            phase=phase,
            operator_state=state,
            starting=state == _SUBMITTED,
            # Its StatefulSets replace their pods until the operator has deleted them.
            pods_may_return=phase is Phase.FAILED,
        )

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        _check_name(str(dig(job, "metadata", "name") or ""))
        master, workers = replace(one_pod(job, MASTER), needed=1), Workers.of(job)
        if not workers.most:
            return (replace(master, arithmetic=(*master.arithmetic, "no worker pods (initWorkers)")),)
        _check_autoscaler(job, workers)
        return master, _worker_pod_set(job, workers)

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        """Return whether enough pods are ready. RunningHealthy means only that the StatefulSets exist."""
        ready = Counter(pod.labels.get(SPARK_ROLE_LABEL) for pod in pods if pod.ready)
        return ready[MASTER] > 0 and ready[WORKER] >= _workers_needed(job)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        # A partial template is enough: the operator adds the selector and Spark's container to it.
        for role, path in TEMPLATES.items():
            added = placement.get(role, Placement())
            if MANAGED_LABEL in added.labels:
                count = Workers.of(job).most if role == WORKER else 1
                added = replace(added, labels={**added.labels, RESERVED_PODS_LABEL: str(count)})
            job = with_placed_template(job, path, added)
        return job


def _check_name(name: str) -> None:
    if len(name) > _LONGEST_NAME or "." in name:
        raise InvalidJob(
            "metadata.name goes into the names of Services and the labels of pods, so it must have at most "
            f"{_LONGEST_NAME} characters and no dot.",
            "Rename the cluster.",
        )


def _worker_pod_set(job: Manifest, workers: Workers) -> PodSet:
    pod, fewest = one_pod(job, WORKER), _fewest_accepted(job, workers.most)
    lines = [f"count {workers.most} ({workers.reason})"]
    if fewest < workers.least:
        lines.append(f"ready with {fewest} ({MIN_EXECUTORS_ANNOTATION})")
    return replace(pod, count=workers.most, needed=_workers_needed(job), arithmetic=(*lines, *pod.arithmetic))


def _workers_needed(job: Manifest) -> int:
    try:
        workers = Workers.of(job)
        return min(workers.least, _fewest_accepted(job, workers.most))
    except InvalidJob:
        # A cluster that cannot be read needs only its master, so that a typo gets nothing evicted.
        return 0


def _fewest_accepted(job: Manifest, most: int) -> int:
    """Return the fewest workers, out of `most`, with which the cluster counts as ready."""
    annotations = Conf(object_at(job, "metadata", "annotations"))
    fewest = annotations.integer(MIN_EXECUTORS_ANNOTATION, most, least=1)
    if fewest > most:
        raise annotations.refusal(
            MIN_EXECUTORS_ANNOTATION, f"but the cluster has at most {most} workers.", "Lower it."
        )
    return fewest


def _check_autoscaler(job: Manifest, workers: Workers) -> None:
    if not workers.autoscaled or workers.minimum:
        return
    if not any(metric.get("type") in ("Object", "External") for metric in objects_at(job, *_METRICS)):
        raise InvalidJob(
            f"{'.'.join(_COUNTS)}.minWorkers is 0, and Kubernetes refuses an autoscaler that scales to zero "
            "without an Object or External metric.",
            "Set it to 1 or more.",
        )


def _count(job: Manifest, name: str) -> int:
    count = dig(job, *_COUNTS, name)
    if type(count) is not int or not 0 <= count <= MAX_INT:
        raise InvalidJob(f"{'.'.join(_COUNTS)}.{name} must be a whole number from 0 to {MAX_INT}.", "Set it.")
    return count
