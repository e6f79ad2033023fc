"""Priority classes, LimitRanges and RuntimeClasses, which set a pod's priority or change its requests."""

from usher_core.model.pod_set import ResourceList
from usher_core.model.view import Object, View, empty


class PriorityClass(Object):
    """Either a PriorityClass or a WorkloadPriorityClass."""

    value: int = 0
    global_default: bool = False


class Limit(View):
    type: str
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(View):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object):
    spec: LimitRangeSpec = empty(LimitRangeSpec)

    def limits_for(self, type_: str) -> list[Limit]:
        return [limit for limit in self.spec.limits or () if limit.type == type_]


class Overhead(View):
    pod_fixed: ResourceList = {}


class RuntimeClass(Object):
    overhead: Overhead = empty(Overhead)
