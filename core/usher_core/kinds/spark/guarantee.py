"""Whether a job's executors are elastic or all reserved, and how many of them its Workload has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from usher_core.kinds.spark import versions
from usher_core.kinds.spark.conf import DRIVER, MAX_INT, Conf
from usher_core.kinds.spark.executors import Executors
from usher_core.kinds.spark.extensions import ALLOCATOR, uses_volcano
from usher_core.model.kind import Elastic, InvalidJob, Mode, PodSet
from usher_core.model.manifest import dig
from usher_core.model.names import EXECUTORS_ANNOTATION, MIN_EXECUTORS_ANNOTATION
from usher_core.rules.sizing.topology import topology_request

# The pod fields of Kubernetes' own gang scheduling. The second is the later name of the first.
GANG_FIELDS = ("workloadRef", "schedulingGroup")


@dataclass(frozen=True)
class Terms:
    """What a job says about its executors outside Spark's settings and templates."""

    annotations: Mapping[str, object]
    threshold: int = 0
    threshold_field: str = ""
    """The field that sets `threshold`: the operator fails a job that stays below that many executors."""
    enough: int = 0
    """The number of executors that the job declares to be enough for it to be ready, or 0."""
    scheduler_field: str = ""
    """The field, if any, by which the operator hands the job's pods to another scheduler."""
    why_no_template: str = ""
    """Why the operator would take no pod template, if so. Only a template can carry a gate."""

    @property
    def mode(self) -> Mode | None:
        annotations = Conf(self.annotations)
        if EXECUTORS_ANNOTATION not in annotations:
            return None
        try:
            return Mode(annotations.written(EXECUTORS_ANNOTATION))
        except ValueError:
            raise annotations.refusal(
                EXECUTORS_ANNOTATION, "which is not a mode.", f"Use '{Mode.ELASTIC}' or '{Mode.RESERVED}'."
            ) from None

    def fewest(self, most: int | None) -> int | None:
        """Return the job's annotated minimum of executors, or None if it has no such annotation."""
        annotations = Conf(self.annotations)
        if MIN_EXECUTORS_ANNOTATION not in annotations:
            return None
        fewest = annotations.integer(MIN_EXECUTORS_ANNOTATION, 0, least=0)
        if most is not None and fewest > most:
            raise annotations.refusal(
                MIN_EXECUTORS_ANNOTATION, f"but the application has at most {most} executors.", "Lower it."
            )
        return fewest


def needed(count: Executors, terms: Terms) -> int:
    """Return how many executors must run for the job to be ready. May raise InvalidJob."""
    stated = (count.least, terms.fewest(count.most), terms.enough if terms.enough > 0 else None)
    return min(each for each in stated if each is not None)


def counted(executor: PodSet, driver: PodSet, count: Executors, conf: Conf, terms: Terms) -> PodSet:
    """Return the executors' pod set with the count that the job's Workload gets. May raise InvalidJob."""
    mode, fewest = terms.mode, terms.fewest(count.most)
    if mode is Mode.GATED:
        reserved = _reserved(executor, count, f"{EXECUTORS_ANNOTATION} is '{mode}'")
        return replace(reserved, elastic=Elastic(count.most))
    if fewest is None and not count.dynamic:
        return _reserved(executor, count, "")
    reasons = [
        *([f"{EXECUTORS_ANNOTATION} is '{mode}'"] if mode is Mode.RESERVED else []),
        *_against_gates(conf, terms, driver, executor),
        *([] if mode is Mode.ELASTIC else _other_schedulers(conf, terms, driver, executor)),
    ]
    return _reserved(executor, count, reasons[0]) if reasons else _elastic(executor, count, fewest, terms)


def _reserved(executor: PodSet, count: Executors, why: str) -> PodSet:
    if count.most is None:
        raise InvalidJob(
            f"Dynamic allocation has no maximum, but all its executors must be reserved, because {why}.",
            f"Set {count.reason}.",
        )
    lines = [f"count {count.most} ({count.reason})", *([f"all reserved, because {why}"] if why else [])]
    return replace(executor, count=count.most, arithmetic=(*lines, *executor.arithmetic))


def _elastic(executor: PodSet, count: Executors, fewest: int | None, terms: Terms) -> PodSet:
    if fewest is not None:
        guaranteed_count, source = fewest, MIN_EXECUTORS_ANNOTATION
    else:
        guaranteed_count, source = (count.least, count.least_reason) if count.least else (1, "the default")
    if (threshold := min(terms.threshold, count.most or MAX_INT)) > guaranteed_count:
        guaranteed_count, source = (
            threshold,
            f"{terms.threshold_field}, below which the operator fails the job",
        )
    line = (
        f"elastic up to {count.most} ({count.reason})"
        if count.most
        else f"elastic with no maximum ({count.reason} is not set)"
    )
    elastic = Elastic(count.most, source, is_chosen=fewest is not None)
    return replace(executor, count=guaranteed_count, elastic=elastic, arithmetic=(line, *executor.arithmetic))


def _against_gates(conf: Conf, terms: Terms, *pods: PodSet) -> Iterator[str]:
    for pod in pods:
        request = topology_request(pod.name, dig(pod.template, "metadata", "annotations") or {})
        # A driver's `unconstrained` does not count, since a start on a flavor with topology adds it.
        if request.keys() - ({"unconstrained"} if pod.name == DRIVER else set()):
            yield f"the {pod.name} pods have a topology request"
    if conf.text(ALLOCATOR, "direct") != "direct":
        yield f"{ALLOCATOR} is not 'direct'"
    if conf.version < versions.ELASTIC_EXECUTORS:
        yield "its Spark is older than {}.{}".format(*versions.ELASTIC_EXECUTORS)
    if terms.why_no_template:
        yield terms.why_no_template


def _other_schedulers(conf: Conf, terms: Terms, *pods: PodSet) -> Iterator[str]:
    """Yield each sign of a gang scheduler, which would wait for the pods that are gated."""
    if terms.scheduler_field:
        yield f"{terms.scheduler_field} names another scheduler"
    for pod in pods:
        if uses_volcano(conf, pod.name):
            yield f"the {pod.name} pods have Volcano's feature step"
        if is_another_scheduler(dig(pod.template, "spec", "schedulerName")):
            yield f"the {pod.name} pods name another scheduler"
        for field in GANG_FIELDS:
            if dig(pod.template, "spec", field):
                yield f"the {pod.name} pods are in a gang, by their {field}"


def is_another_scheduler(name: object) -> bool:
    return name not in (None, "", "default-scheduler")
