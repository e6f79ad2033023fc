"""A namespace's ResourceQuota. It counts a pod from its creation, even while the pod is gated."""

from fractions import Fraction

from usher_core.model.pod_set import PodSpec, ResourceList
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.view import Object, View, empty

# A Spark pod has requests and no deadline, so these scopes include it.
_SCOPES_OF_SPARK_PODS = ("NotBestEffort", "NotTerminating")


class ScopeRequirement(View):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def includes(self, pod: PodSpec) -> bool:
        if self.scope_name != "PriorityClass":
            return self.scope_name in _SCOPES_OF_SPARK_PODS
        name = pod.priority_class_name
        found = name in self.values if self.operator in ("In", "NotIn") else bool(name)
        return found == (self.operator in ("In", "Exists"))


class ScopeSelector(View):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(View):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = empty(ScopeSelector)


class ResourceQuotaStatus(View):
    used: ResourceList = {}


class ResourceQuota(Object):
    spec: ResourceQuotaSpec = empty(ResourceQuotaSpec)
    status: ResourceQuotaStatus = empty(ResourceQuotaStatus)

    def charge_for(self, pod: PodSpec) -> Amounts:
        """Return what one such pod counts against this quota, by the keys of `spec.hard`."""
        scopes = (ScopeRequirement(scope_name=name) for name in self.spec.scopes)
        if not all(scope.includes(pod) for scope in (*scopes, *self.spec.scope_selector.match_expressions)):
            return {}
        requests = add_amounts(pod.requests, pod.overhead)
        charges = {
            "pods": Fraction(1),
            "count/pods": Fraction(1),
            **requests,
            **{f"requests.{name}": amount for name, amount in requests.items()},
            **{f"limits.{name}": amount for name, amount in pod.limits.items()},
        }
        return {key: amount for key, amount in charges.items() if amount and key in self.spec.hard}

    def most_pods(self, pod: PodSpec) -> int | None:
        """Return how many such pods the quota allows in an empty namespace, or None if it sets no limit."""
        return min((self.spec.hard[key] // each for key, each in self.charge_for(pod).items()), default=None)
