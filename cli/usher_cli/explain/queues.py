"""Kueue's queues, which only the tools for people read."""

from fractions import Fraction
from typing import Annotated

from pydantic import PlainValidator

from usher_cli.common.inspection import Inspection
from usher_core.model.conditions import Condition
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import parse_quantity
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, Ref
from usher_core.model.view import Object, View
from usher_core.rules.steps import Absent

Quantity = Annotated[Fraction, PlainValidator(parse_quantity)]


class Quota(View):
    name: str
    nominal_quota: Quantity = Fraction(0)
    borrowing_limit: Quantity | None = None


class FlavorQuotas(View):
    name: str
    resources: tuple[Quota, ...] = ()


class ResourceGroup(View):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class Usage(View):
    name: str
    total: Quantity = Fraction(0)


class FlavorUsage(View):
    name: str
    resources: tuple[Usage, ...] = ()


class QueueStatus(View):
    conditions: tuple[Condition, ...] = ()
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    fair_sharing: Manifest | None = None

    @property
    def inactive(self) -> Condition | None:
        return next((c for c in self.conditions if c.type == "Active" and c.status == "False"), None)

    def reserved(self, flavor: str, resource: str) -> Fraction:
        usages = (u for f in self.flavors_reservation if f.name == flavor for u in f.resources)
        return next((usage.total for usage in usages if usage.name == resource), Fraction(0))


class QueueSpec(View):
    stop_policy: str = "None"

    @property
    def stopped(self) -> bool:
        return self.stop_policy != "None"


class Share(View):
    weight: Quantity = Fraction(1)


class LocalQueueSpec(QueueSpec):
    cluster_queue: str = ""
    fair_sharing: Share = Share()


class LocalQueue(Object):
    spec: LocalQueueSpec = LocalQueueSpec()
    status: QueueStatus = QueueStatus()


class AdmissionScope(View):
    admission_mode: str = ""


class ClusterQueueSpec(QueueSpec):
    cohort_name: str = ""
    queueing_strategy: str = "BestEffortFIFO"
    resource_groups: tuple[ResourceGroup, ...] = ()
    admission_scope: AdmissionScope = AdmissionScope()


class ClusterQueue(Object):
    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: QueueStatus = QueueStatus()

    @property
    def covered(self) -> set[str]:
        return {name for group in self.spec.resource_groups for name in group.covered_resources}

    def ceiling(self, quota: Quota) -> Fraction | None:
        """The most that it could ever hold. None if only its cohort's size limits that."""
        if not self.spec.cohort_name:
            return quota.nominal_quota
        return None if quota.borrowing_limit is None else quota.nominal_quota + quota.borrowing_limit


def local_queue_of(inspection: Inspection) -> LocalQueue | Absent:
    found = _get(inspection, Ref(LOCAL_QUEUES, inspection.namespace, inspection.queue))
    return found if isinstance(found, Absent) else LocalQueue.model_validate(found)


def cluster_queue_of(inspection: Inspection) -> ClusterQueue | Absent:
    local = local_queue_of(inspection)
    if isinstance(local, Absent):
        return local
    found = _get(inspection, Ref(CLUSTER_QUEUES, "", local.spec.cluster_queue))
    return found if isinstance(found, Absent) else ClusterQueue.model_validate(found)


def _get(inspection: Inspection, ref: Ref) -> Manifest | Absent:
    return inspection.client.get(ref) if ref.name else Absent.MISSING
