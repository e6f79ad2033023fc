"""Works out a job's demand: the pod sets that it asks Kueue for, and its default guarantee of executors."""

import json
import math
from dataclasses import dataclass, replace
from functools import lru_cache

from pydantic import ValidationError

from usher_core.model import names
from usher_core.model.kind import Elastic, InvalidJob, Kind, PodSet
from usher_core.model.manifest import Manifest, canonical_json, dig, without_empties
from usher_core.model.pod_set import (
    MAX_INT32,
    Container,
    PodSpec,
    PodTemplate,
    Requirements,
    WorkloadPodSet,
    shape_of,
)
from usher_core.model.quantity import Amounts, format_amounts
from usher_core.model.text import clean
from usher_core.model.workload import uncovered
from usher_core.rules.sizing import limits
from usher_core.rules.sizing.topology import check_topology, topology_request

# A ProvisioningRequest turns each template into a PodTemplate object, which must name an image.
_ANY_IMAGE = "unspecified"
_MAX_CACHED_BYTES = 16 * 1024
# The executors request this many times what the driver does, which makes the driver a fifth of the whole.
_EXECUTORS_PER_DRIVER = 4


@dataclass(frozen=True)
class GuaranteeRange:
    stated: int
    """The count that the job itself asks for. An earlier release's Workload may have this, even 0."""
    preferred: int
    """The count that the job gets if its ClusterQueue has room for that many."""

    @property
    def least(self) -> int:
        """The lowest count for a new Workload. Without one executor, other drivers could starve the job."""
        return max(1, self.stated)

    def clamp(self, count: int) -> int:
        return min(max(count, self.stated), self.preferred)


@dataclass(frozen=True)
class Demand:
    as_submitted: tuple[PodSet, ...]
    pod_sets: tuple[WorkloadPodSet, ...]
    guarantee_range: GuaranteeRange | None = None
    """The counts that the elastic pod set may have, if there is one."""

    @property
    def shape(self) -> str:
        return shape_of(self.pod_sets)

    @property
    def elastic(self) -> PodSet | None:
        return next((pod_set for pod_set in self.as_submitted if pod_set.elastic), None)

    def with_guaranteed_count(self, count: int | None) -> "Demand":
        """Return the demand with `count` elastic pods, as far as the job allows, or with the default."""
        allowed, elastic = self.guarantee_range, self.elastic
        if allowed is None or elastic is None:
            return self
        count = allowed.preferred if count is None else allowed.clamp(count)
        if count == elastic.count:
            return self
        resized = (p.with_count(count) if p.name == elastic.name else p for p in self.pod_sets)
        submitted = (replace(p, count=count) if p is elastic else p for p in self.as_submitted)
        return Demand(tuple(submitted), tuple(resized), allowed)

    def with_size(self, measured: Amounts) -> "Demand":
        """Return the demand with elastic pods of at least that size. What they lack counts as overhead."""
        elastic = self.elastic
        if not (measured and elastic):
            return self
        sized = next(each for each in self.pod_sets if each.name == elastic.name)
        own = sized.pod.requests
        added = {name: amount - own.get(name, 0) for name, amount in uncovered(measured, own).items()}
        template = PodTemplate(spec=sized.pod.model_copy(update={"overhead": added}))
        larger = WorkloadPodSet(
            name=sized.name, count=sized.count, template=template, topology_request=sized.topology_request
        )
        figures = ", ".join(f"{name} {amount}" for name, amount in format_amounts(added).items())
        told = replace(elastic, arithmetic=(*elastic.arithmetic, f"{figures} more (measured on a real pod)"))
        return Demand(
            tuple(told if each is elastic else each for each in self.as_submitted),
            tuple(larger if each is sized else each for each in self.pod_sets),
            self.guarantee_range,
        )

    def arithmetic(self, pod_set: PodSet) -> tuple[str, ...]:
        """Return the lines that explain how the count and the size of a pod set came about."""
        if not (self.guarantee_range and pod_set.elastic and pod_set.elastic.source):
            return pod_set.arithmetic
        line = _explain_guarantee(pod_set.count, self.guarantee_range, pod_set.elastic)
        return line, *pod_set.arithmetic


def demand_of(kind: Kind, job: Manifest) -> Demand:
    """Return the job's demand, or raise InvalidJob. The kind sees no metadata that Usher's writes change."""
    limits.check_spec(job.get("spec"))
    metadata = {field: job["metadata"].get(field, "") for field in ("name", "namespace")}
    for section, marks in (("labels", names.MARK_LABELS), ("annotations", names.MARK_ANNOTATIONS)):
        entries = job["metadata"].get(section) or {}
        metadata[section] = {
            key: value for key, value in entries.items() if key not in (*marks, names.USAGE_KEY)
        }
    written = canonical_json({**job, "metadata": metadata})
    return (_cached_size if len(written) <= _MAX_CACHED_BYTES else _size)(kind, written)


def _size(kind: Kind, written: str) -> Demand:
    as_submitted = kind.pod_sets(json.loads(written))
    pod_sets = tuple(map(for_workload, as_submitted))
    for pod_set in as_submitted:
        _check_stray_marks(pod_set)
    check_topology(pod_sets)
    limits.check_totals(pod_sets)
    for submitted, sized in zip(as_submitted, pod_sets, strict=True):
        if submitted.elastic:
            allowed = _guarantee_range(sized.count, submitted.elastic, pod_sets[0].pod, sized.pod)
            return Demand(as_submitted, pod_sets, allowed).with_guaranteed_count(None)
    return Demand(as_submitted, pod_sets)


# Sizing is the slowest pure step, and each of Usher's own writes would repeat it on the same input.
# In a burst, hundreds of jobs are queued before the first of them is started.
_cached_size = lru_cache(maxsize=1024)(_size)


def for_workload(pod_set: PodSet) -> WorkloadPodSet:
    for section in ("labels", "annotations"):
        if not isinstance(dig(pod_set.template, "metadata", section) or {}, dict):
            raise InvalidJob(f"The {pod_set.name} pods' {section} are not a map.", "Give keys and values.")
    annotations = dig(pod_set.template, "metadata", "annotations") or {}
    try:
        pod = PodTemplate.model_validate({"spec": _without_nulls(pod_set.template.get("spec"))}).spec
        limits.check_pods(pod_set.name, pod)
        explicit = {
            "containers": tuple(map(_explicit, pod.containers)),
            "init_containers": tuple(map(_explicit, pod.init_containers)),
            "resources": _explicit_for_pod(pod),
        }
        return WorkloadPodSet(
            name=pod_set.name,
            count=pod_set.count,
            template=PodTemplate(spec=pod.model_copy(update=explicit)),
            topology_request=topology_request(pod_set.name, annotations),
        )
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field, fault = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
        raise InvalidJob(f"The {pod_set.name} pods' {field} is not valid: {fault}.", "Correct it.") from None


def _without_nulls(spec: Manifest | None) -> Manifest:
    # Empty selectors inside an affinity have a meaning, so those fields pass untouched.
    verbatim = {key: dig(spec, key) for key in ("affinity", "topologySpreadConstraints") if dig(spec, key)}
    return {**without_empties(spec or {}), **verbatim}


def _explicit(container: Container) -> Container:
    # The API server lets a limit stand in for a request before a LimitRange's default does, and Kueue
    # does it the other way round. Stating the request keeps Kueue's charge equal to the pod's.
    resources = container.resources.model_copy(update={"requests": container.requests})
    return container.model_copy(update={"resources": resources, "image": container.image or _ANY_IMAGE})


def _explicit_for_pod(pod: PodSpec) -> Requirements:
    # A pod-level request defaults to the sum of the containers' requests, and only then to the pod's limit.
    summed = pod.requests
    requests = {name: summed.get(name, limit) for name, limit in pod.resources.limits.items()}
    return pod.resources.model_copy(update={"requests": requests | pod.resources.requests})


def max_execution_seconds(job: Manifest) -> int | None:
    """Return the job's limit on its running time, if it has one. Raises InvalidJob for a bad label."""
    text = dig(job, "metadata", "labels", names.MAX_EXEC_TIME_LABEL)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= MAX_INT32):
        raise InvalidJob(
            f"The label {names.MAX_EXEC_TIME_LABEL} is {text!r}.", "Give seconds, such as '3600'."
        )
    return int(text)


def _check_stray_marks(pod_set: PodSet) -> None:
    """Raise InvalidJob if pods have Usher's labels or gate where no start put them, as in a copied job."""
    pods, labels = f"The {pod_set.name} pods", dig(pod_set.template, "metadata", "labels") or {}
    if labels.get(names.MANAGED_LABEL, "true") != "true":
        raise InvalidJob(
            f"{pods} have their own value for the label {names.MANAGED_LABEL}, by which Usher follows them.",
            f"{advice_to_remove(pod_set, names.MANAGED_LABEL)}.",
        )
    if pod_set.elastic:
        return
    if has_quota_gate(pod_set.template):
        raise InvalidJob(
            f"{pods} have the scheduling gate {names.QUOTA_GATE}, which is lifted only from elastic "
            "executors, so they would never run.",
            f"Remove it from their template, and the label {names.GUARANTEE_LABEL} too if they have it.",
        )
    if names.GUARANTEE_LABEL in labels:
        raise InvalidJob(
            f"{pods} have the label {names.GUARANTEE_LABEL}, which is only for elastic executors.",
            f"{advice_to_remove(pod_set, names.GUARANTEE_LABEL)}.",
        )


def has_quota_gate(template: Manifest) -> bool:
    gates = dig(template, "spec", "schedulingGates")
    return isinstance(gates, list) and any(dig(gate, "name") == names.QUOTA_GATE for gate in gates)


def advice_to_remove(pod_set: PodSet, label: str) -> str:
    sources = [d.source for d in pod_set.declarations if (d.section, d.key) == ("label", label)]
    return f"Remove {clean(sources[-1], 200) if sources else 'that label'}"


def _guarantee_range(stated: int, elastic: Elastic, driver: PodSpec, executor: PodSpec) -> GuaranteeRange:
    """Return how many executors an elastic job may be guaranteed, and how many by default.

    Waiting jobs outrank extras, so under a backlog every job shrinks to its guarantee. With one executor
    each, drivers would take half of the queue.
    """
    if elastic.is_chosen:
        return GuaranteeRange(stated, max(1, stated))
    ratios = (driver.requests.get(name, 0) / each for name, each in executor.requests.items() if each)
    wanted = math.ceil(_EXECUTORS_PER_DRIVER * max(ratios, default=0))
    # Two slots can be joined into one that fits a larger executor.
    wanted = max(wanted, 2 if elastic.may_get_sidecar else 1)
    return GuaranteeRange(stated, max(1, stated, min(wanted, elastic.most or MAX_INT32)))


def _explain_guarantee(count: int, allowed: GuaranteeRange, elastic: Elastic) -> str:
    """Return the line that tells a user where this guarantee comes from."""
    if count == allowed.stated == allowed.preferred or (count == allowed.stated and elastic.is_chosen):
        source = elastic.source
    elif elastic.is_chosen:
        source = "the least, so that the job is sure of an executor"
    elif count < allowed.preferred:
        source = f"cut from the default {allowed.preferred} to what its ClusterQueue can hold"
    elif count == elastic.most:
        source = "the default, which is its maximum"
    elif count == 2 and elastic.may_get_sidecar:
        source = "the default, which leaves room for a sidecar like the driver's"
    else:
        source = "the default, which makes the driver at most a fifth of it"
    return f"guarantee {count} ({source})"
