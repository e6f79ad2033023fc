"""Kueue's queues and cohorts."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

from pydantic import PlainValidator

from usher_core.model.conditions import Condition
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import format_quantity, parse_quantity
from usher_core.model.view import Object, View, empty
from usher_core.model.workload import Workload

Quantity = Annotated[Fraction, PlainValidator(parse_quantity)]


class FlavorResource(NamedTuple):
    """A resource on one flavor, which is what a quota is for."""

    flavor: str
    resource: str

    def quantity(self, amount: Fraction) -> str:
        return format_quantity(amount, self.resource)

    def describe(self, amount: Fraction) -> str:
        return f"{self.quantity(amount)} {self.resource}"


Usage = dict[FlavorResource, Fraction]


class Quota(View):
    name: str
    nominal_quota: Quantity = Fraction(0)
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(View):
    name: str
    resources: tuple[Quota, ...] = ()


class ResourceGroup(View):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class QuotaSpec(View):
    resource_groups: tuple[ResourceGroup, ...] = ()

    @property
    def quotas(self) -> dict[FlavorResource, Quota]:
        return {FlavorResource(f.name, q.name): q for f in self.flavors for q in f.resources}

    def nominal(self, key: FlavorResource) -> Fraction:
        quota = self.quotas.get(key)
        return quota.nominal_quota if quota else Fraction(0)

    @property
    def flavors(self) -> Iterator[FlavorQuotas]:
        return (flavor for group in self.resource_groups for flavor in group.flavors)

    @property
    def covered(self) -> set[str]:
        return {name for group in self.resource_groups for name in group.covered_resources}


class ResourceUsage(View):
    name: str
    total: Quantity = Fraction(0)


class FlavorUsage(View):
    name: str
    resources: tuple[ResourceUsage, ...] = ()


class QueueStatus(View):
    conditions: tuple[Condition, ...] = ()
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    pending_workloads: int = 0
    reserving_workloads: int = 0
    fair_sharing: Manifest | None = None

    @property
    def is_active(self) -> bool:
        """Whether a running Kueue has reported that the queue admits Workloads."""
        return any(each.type == "Active" and each.is_true for each in self.conditions)

    @property
    def inactive(self) -> Condition | None:
        return next((c for c in self.conditions if c.type == "Active" and c.status == "False"), None)

    @property
    def reserved(self) -> Usage:
        return {
            FlavorResource(f.name, r.name): r.total for f in self.flavors_reservation for r in f.resources
        }


class QueueSpec(View):
    stop_policy: str = "None"

    @property
    def stopped(self) -> bool:
        return self.stop_policy != "None"


class Share(View):
    weight: Quantity = Fraction(1)


class LocalQueueSpec(QueueSpec):
    cluster_queue: str = ""
    fair_sharing: Share = empty(Share)


class LocalQueue(Object):
    spec: LocalQueueSpec = empty(LocalQueueSpec)
    status: QueueStatus = empty(QueueStatus)


class Policy(StrEnum):
    """A ClusterQueue's rule for which Workloads a waiting Workload may preempt."""

    NEVER = "Never"
    LOWER_PRIORITY = "LowerPriority"
    LOWER_OR_NEWER = "LowerOrNewerEqualPriority"
    ANY = "Any"


class BorrowWithinCohort(View):
    policy: Policy = Policy.NEVER
    max_priority_threshold: int | None = None


class Preemption(View):
    within_cluster_queue: Policy = Policy.NEVER
    reclaim_within_cohort: Policy = Policy.NEVER
    borrow_within_cohort: BorrowWithinCohort = empty(BorrowWithinCohort)


class FlavorFungibility(View):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"
    preference: str = "BorrowingOverPreemption"


class AdmissionScope(View):
    admission_mode: str = ""


class CheckRule(View):
    name: str
    on_flavors: tuple[str, ...] = ()


class ChecksStrategy(View):
    admission_checks: tuple[CheckRule, ...] = ()


class LabelRequirement(View):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(View):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[LabelRequirement, ...] = ()


class ClusterQueueSpec(QueueSpec, QuotaSpec):
    cohort_name: str = ""
    queueing_strategy: str = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    """The namespaces that may use the queue. Without a selector, no namespace may."""
    preemption: Preemption = empty(Preemption)
    flavor_fungibility: FlavorFungibility = empty(FlavorFungibility)
    admission_scope: AdmissionScope = empty(AdmissionScope)
    admission_checks_strategy: ChecksStrategy = empty(ChecksStrategy)

    @property
    def is_strict(self) -> bool:
        return self.queueing_strategy == "StrictFIFO"

    @property
    def orders_by_usage(self) -> bool:
        """Whether the queue has admission fair sharing, under which a LocalQueue's usage beats priority."""
        return self.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing"


class ClusterQueue(Object):
    spec: ClusterQueueSpec = empty(ClusterQueueSpec)
    status: QueueStatus = empty(QueueStatus)


class CohortSpec(QuotaSpec):
    parent_name: str = ""


class Cohort(Object):
    spec: CohortSpec = empty(CohortSpec)


def usage_of(workload: Workload) -> Usage:
    """Return the quota that Kueue counts for a Workload, which leaves out its reclaimed pods."""
    usage: Usage = defaultdict(Fraction)
    for assignment in workload.assignments:
        charged = workload.charged(assignment)
        for resource, flavor in assignment.flavors.items():
            usage[FlavorResource(flavor, resource)] += charged.get(resource, 0)
    return dict(usage)
