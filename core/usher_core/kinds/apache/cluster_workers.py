"""How many workers a SparkCluster can have, and how many it needs."""

from dataclasses import dataclass
from typing import Self

from usher_core.kinds.pod_template import object_at, objects_at
from usher_core.kinds.spark.conf import MAX_INT, Conf
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import MIN_EXECUTORS_ANNOTATION

_COUNTS = ("spec", "clusterTolerations", "instanceConfig")
_FIELDS = ("initWorkers", "minWorkers", "maxWorkers")
_METRICS = ("spec", "workerSpec", "horizontalPodAutoscalerSpec", "metrics")


@dataclass(frozen=True)
class Workers:
    """A SparkCluster's worker counts.

    The operator overwrites a user's `replicas`, `minReplicas` and `maxReplicas` with these.
    """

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


def fewest_accepted(job: Manifest, most: int) -> int:
    """Return the fewest workers, out of `most`, with which the cluster counts as ready."""
    annotations = Conf(object_at(job, "metadata", "annotations"))
    fewest = annotations.integer(MIN_EXECUTORS_ANNOTATION, most, least=1)
    if fewest > most:
        raise annotations.refusal(
            MIN_EXECUTORS_ANNOTATION, f"but the cluster has at most {most} workers.", "Lower it."
        )
    return fewest


def check_autoscaler(job: Manifest, workers: Workers) -> None:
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
