"""Kueue's Workload."""

import hashlib
import json
import re
from datetime import UTC, datetime
from fractions import Fraction
from typing import Annotated

from usher_core.model import names
from usher_core.model.conditions import Condition, ConditionReason, ConditionType
from usher_core.model.manifest import Manifest, digest
from usher_core.model.pod_set import ResourceList, WorkloadPodSet
from usher_core.model.quantity import Amounts, add_amounts, format_amounts, parse_amounts
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.view import Object, OwnerReference, View, empty, or_default

# Kueue's own five digits collide among a thousand jobs whose names share a long prefix.
_DIGITS = 16
_VERSION_1_DIGITS = 5


def workload_name(owner: Ref, uid: str) -> str:
    """Return the name for a new Workload: Kueue's convention with a longer hash, short enough for a label."""
    return _name(owner, uid, _DIGITS)


def workload_names(owner: Ref, uid: str) -> tuple[str, ...]:
    """Return every name that the Workload of this job may have."""
    return _name(owner, uid, _DIGITS), _name(owner, uid, _VERSION_1_DIGITS)


def could_be_workload_name(name: str, owner: Ref) -> bool:
    """Return whether a job of this name and some UID would have a Workload of that name."""
    prefix, _, suffix = name.rpartition("-")
    return len(suffix) in (_DIGITS, _VERSION_1_DIGITS) and prefix == _prefix(owner, len(suffix))


def job_name_in(workload: str, resource: Resource) -> str | None:
    """Return the job's name in a Workload's name, perhaps cut short, if the job is of this resource."""
    match = re.fullmatch(rf"{resource.kind.lower()}-(.+)-[0-9a-f]+", workload)
    return match[1] if match else None


def _name(owner: Ref, uid: str, digits: int) -> str:
    identity = "\n".join((owner.resource.kind, owner.resource.group, owner.name, uid))
    suffix = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()[:digits]
    return f"{_prefix(owner, digits)}-{suffix}"


def _prefix(owner: Ref, digits: int) -> str:
    # A cut that ends in a dot would not be a valid name.
    return f"{owner.resource.kind.lower()}-{owner.name}"[: 62 - digits].rstrip(".")


def owner_key(owner: Ref) -> str:
    """Return a label value that all jobs of this name share, so that their Workloads can be found."""
    return digest([owner.resource.group, owner.resource.kind, owner.name])


def pod_label_value(label: str, job: Ref) -> str:
    """Return the value of `label` on a job's pods. A pod's name may be too long, so its key stands in."""
    return owner_key(job) if label == names.OWNER_LABEL else job.name


def uncovered(used: Amounts, quota: Amounts) -> Amounts:
    """Return the amounts that are above the quota."""
    return {
        name: amount
        for name, amount in used.items()
        # Kueue can be told to ignore a resource, which a LimitRange may still give to each pod.
        if (name in quota or name in ("cpu", "memory") or "/" in name) and amount > quota.get(name, 0)
    }


def as_annotation(amounts: Amounts) -> str:
    """Return the text that `amounts_in` reads back."""
    return json.dumps(format_amounts(dict(sorted(amounts.items())[:10])))


def amounts_in(annotation: str) -> Amounts:
    try:
        return parse_amounts(json.loads(annotation or "{}"))
    except (ValueError, AttributeError):
        return {}


class ClassRef(View):
    group: str
    kind: str
    name: str


class Assignment(View):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = {}
    resource_usage: Annotated[ResourceList, or_default] = {}
    topology_assignment: Manifest | None = None

    @property
    def first_domain(self) -> dict[str, str]:
        """The node labels of the first topology domain that was assigned, if any."""
        assigned = self.topology_assignment
        if not (assigned and assigned.get("slices")):
            return {}
        values = map(_first_value, assigned["slices"][0]["valuesPerLevel"])
        return dict(zip(assigned["levels"], values, strict=True))


def _first_value(level: Manifest) -> str:
    if "universal" in level:
        return str(level["universal"])
    individual = level["individual"]
    return f"{individual.get('prefix', '')}{individual['roots'][0]}{individual.get('suffix', '')}"


class Admission(View):
    cluster_queue: str
    pod_set_assignments: tuple[Assignment, ...] = ()


class PodSetUpdate(View):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[Manifest, ...] = ()


class AdmissionCheck(View):
    name: str
    state: str
    message: str = ""
    pod_set_updates: tuple[PodSetUpdate, ...] = ()


class WorkloadSpec(View):
    # A Workload whose pod sets cannot be read must still be released and deleted.
    pod_sets: Annotated[tuple[WorkloadPodSet, ...], or_default] = ()
    queue_name: str = ""
    priority: int | None = None
    priority_class_ref: ClassRef | None = None
    active: bool = True
    maximum_execution_time_seconds: int | None = None


class ReclaimablePods(View):
    name: str
    count: int


class PodSetRequest(View):
    name: str
    resources: Annotated[ResourceList, or_default] = {}


class WorkloadStatus(View):
    conditions: tuple[Condition, ...] = ()
    admission: Admission | None = None
    admission_checks: tuple[AdmissionCheck, ...] = ()
    accumulated_past_execution_time_seconds: int = 0
    reclaimable_pods: tuple[ReclaimablePods, ...] = ()
    resource_requests: tuple[PodSetRequest, ...] = ()
    cluster_name: str = ""


class Workload(Object):
    spec: WorkloadSpec
    status: WorkloadStatus = empty(WorkloadStatus)

    @property
    def ref(self) -> Ref:
        return Ref(WORKLOADS, self.metadata.namespace, self.name)

    @property
    def is_ushers(self) -> bool:
        return self.metadata.labels.get(names.MANAGED_LABEL) == "true"

    @property
    def owner(self) -> OwnerReference | None:
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    @property
    def job_uid(self) -> str:
        """The job's UID. A deletion that orphans dependents takes the owner reference, but not the label."""
        return self.owner.uid if self.owner else self.metadata.labels.get(names.JOB_UID_LABEL, "")

    @property
    def guarantee_name(self) -> str:
        """The name of the job's Workload, if this is a block of extras."""
        return self.metadata.labels.get(names.GUARANTEE_LABEL, "") if self.is_ushers else ""

    def annotation(self, key: str) -> str:
        return self.metadata.annotations.get(key, "")

    def amounts(self, annotation: str) -> Amounts:
        return amounts_in(self.annotation(annotation))

    def condition(self, type_: ConditionType) -> Condition | None:
        return next((condition for condition in self.status.conditions if condition.type == type_), None)

    def if_true(self, type_: ConditionType) -> Condition | None:
        condition = self.condition(type_)
        return condition if condition and condition.is_true else None

    @property
    def finished(self) -> bool:
        return self.if_true(ConditionType.FINISHED) is not None

    @property
    def reserved(self) -> bool:
        return self.if_true(ConditionType.QUOTA_RESERVED) is not None

    @property
    def has_quota(self) -> bool:
        """Whether Kueue counts quota for the Workload. A finished one keeps an uncounted reservation."""
        return self.reserved and not self.finished

    @property
    def admitted(self) -> bool:
        return self.reserved and self.if_true(ConditionType.ADMITTED) is not None

    @property
    def admitted_at(self) -> datetime | None:
        admission = self.if_true(ConditionType.ADMITTED)
        return admission.last_transition_time if admission else None

    @property
    def reserved_at(self) -> datetime | None:
        reservation = self.if_true(ConditionType.QUOTA_RESERVED)
        return reservation.last_transition_time if reservation else None

    @property
    def has_been_ready(self) -> bool:
        """Whether the pods were ready at some time in this run."""
        readiness = self.condition(ConditionType.PODS_READY)
        if readiness is None or readiness.reason == ConditionReason.STOPPING_BEFORE_START:
            return False
        return readiness.is_true or readiness.reason == ConditionReason.WAIT_FOR_RECOVERY

    @property
    def has_lost_pods(self) -> bool:
        """Whether the pods were ready at some time in this run, and are not now."""
        readiness = self.condition(ConditionType.PODS_READY)
        lost = (ConditionReason.WAIT_FOR_RECOVERY, ConditionReason.STOPPING_BEFORE_RECOVERY)
        return readiness is not None and readiness.reason in lost

    @property
    def admitted_spec(self) -> str:
        """A fingerprint of the job's spec as Usher last accepted it."""
        return self.annotation(names.SIZED_FROM_ANNOTATION).partition(":")[0]

    @property
    def admitted_shape(self) -> str:
        """The shape that Usher's rules gave the accepted spec. Under new rules, the pod sets' may differ."""
        return self.annotation(names.SIZED_FROM_ANNOTATION).partition(":")[2]

    @property
    def reserved_for_earlier_spec(self) -> bool:
        """Whether Kueue, which admits from its cache, granted an older spec than the Workload shows."""
        reserved = self.if_true(ConditionType.QUOTA_RESERVED)
        edited = self.annotation(names.SHAPE_GENERATION_ANNOTATION)
        return edited.isdecimal() and reserved is not None and reserved.observed_generation < int(edited)

    @property
    def suspended_at(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.annotation(names.SUSPENDED_AT_ANNOTATION)).astimezone(UTC)
        except ValueError:
            return None

    @property
    def reclaimed(self) -> dict[str, int]:
        """How many pods of each pod set no longer have quota."""
        return {pods.name: pods.count for pods in self.status.reclaimable_pods}

    @property
    def dequeued(self) -> bool:
        """Whether Kueue keeps the Workload out of its queue, though it is active."""
        reservation = self.condition(ConditionType.QUOTA_RESERVED)
        return reservation is not None and reservation.reason == ConditionReason.ON_HOLD

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def cluster_queue(self) -> str:
        """The ClusterQueue in which the Workload has reserved quota, if any."""
        return self.status.admission.cluster_queue if self.status.admission else ""

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.status.admission.pod_set_assignments if self.status.admission else ()

    def pod_set(self, name: str) -> WorkloadPodSet | None:
        return next((pod_set for pod_set in self.spec.pod_sets if pod_set.name == name), None)

    def assignment(self, name: str) -> Assignment | None:
        return next((assignment for assignment in self.assignments if assignment.name == name), None)

    def charged(self, assignment: Assignment) -> Amounts:
        """Return what Kueue counts for one pod set, which leaves out the reclaimed pods."""
        granted, pod_set = self.granted[assignment.name], self.pod_set(assignment.name)
        left = (pod_set.count if pod_set else granted) - self.reclaimed.get(assignment.name, 0)
        share = Fraction(left, granted) if 0 <= left < granted else 1
        return {resource: amount * share for resource, amount in assignment.resource_usage.items()}

    def quota_per_pod(self, name: str) -> Amounts:
        """Return what each pod of a set asks for, or more where Kueue has applied the cluster's defaults."""
        pod_set, assignment, count = self.pod_set(name), self.assignment(name), self.granted.get(name)
        asked = add_amounts(pod_set.pod.requests, pod_set.pod.overhead) if pod_set else {}
        if not (assignment and count):
            return asked
        charged = {resource: total / count for resource, total in assignment.resource_usage.items()}
        return asked | {resource: max(each, asked.get(resource, each)) for resource, each in charged.items()}

    @property
    def granted(self) -> dict[str, int]:
        """How many pods of each pod set the admission covers."""
        asked = {pod_set.name: pod_set.count for pod_set in self.spec.pod_sets}
        return {a.name: asked.get(a.name, 0) if a.count is None else a.count for a in self.assignments}

    @property
    def admission_key(self) -> str:
        """A fingerprint that differs between two admissions that would place the pods differently."""
        return digest(
            [self.metadata.uid, self.cluster_queue, self.granted, [a.flavors for a in self.assignments]]
        )
