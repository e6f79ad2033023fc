"""What is worked out from a client's answers. It is kept by the client, and so lasts as long as they do.

Reads with the user's credentials, and remembers what those did not reach.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar, cast

from usher_core.client.cluster import Cluster
from usher_core.engine.reconcile import read_live
from usher_core.model.errors import Forbidden
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.queues import ClusterQueue
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    CONFIG_MAPS,
    EVENTS,
    LOCAL_QUEUES,
    PODS,
    RESOURCE_FLAVORS,
    RESOURCE_QUOTAS,
    Ref,
    Resource,
)
from usher_core.model.selector import ALL, Selector
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent, Answer, Find, Get, Read

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The key has to name all that the value depends on, other than the client."""
        if key not in self._values:
            self._values[key] = compute()
        return cast(T, self._values[key])


class UserClient:
    """Each thing is read once, so that the parts of one answer agree."""

    is_live = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._answers: dict[Read, Answer] = {}
        self.memo = Memo()

    def aside(self) -> "UserClient":
        """For a read that most answers can do without, so that its refusal is not worth telling."""
        return self.memo.get("aside", lambda: UserClient(self._cluster))

    def get(self, ref: Ref) -> Manifest | Absent:
        answer = self.read(Get(ref, dict))
        return answer if isinstance(answer, Absent | dict) else Absent.MISSING

    def all(self, resource: Resource, namespace: str = "") -> list[Manifest]:
        """Nothing, if they cannot be listed."""
        answer = self.read(Find(resource, dict, namespace))
        return answer if isinstance(answer, list) else []

    def may_list(self, resource: Resource, namespace: str = "") -> bool:
        return self.read(Find(resource, dict, namespace)) is not Absent.FORBIDDEN

    def visible(self, resource: Resource, namespace: str) -> list[Manifest]:
        """From every namespace, or failing that from this one."""
        return self.all(resource, "" if self.may_list(resource) else namespace)

    def names(self, resource: Resource, namespace: str = "") -> list[str]:
        return [found["metadata"]["name"] for found in self.all(resource, namespace)]

    def events(self, namespace: str, fields: Selector) -> list[Manifest] | None:
        """None if they cannot be listed. That is left out of `forbidden`, for the caller to tell of."""
        try:
            return list(self._cluster.list(EVENTS, namespace, fields=fields))
        except Forbidden:
            return None

    def unscheduled_pods(self, namespace: str, selector: Selector) -> list[Pod]:
        """Return the pods that have no node, with all of their gates. Nothing, if they cannot be listed."""

        def read() -> list[Pod]:
            try:
                found = self._cluster.list(PODS, namespace, selector, ALL.equals("spec.nodeName", ""))
                return [*map(Pod.model_validate, found)]
            except Forbidden:
                return []

        return self.memo.get(("unscheduled", namespace, str(selector)), read)

    def for_rules(self, read: Read) -> Answer | None:
        """The rules take a 403 for Usher's own, so the user's reaches them as no answer at all.

        Nor do they get a driver's ConfigMap, which has credentials. Usher's marks say what it made of that.
        A 403 for a queue or a ResourceQuota does reach them, since they then go by the job's Workload.
        """
        resource = read.ref.resource if isinstance(read, Get) else read.resource
        if resource == CONFIG_MAPS:
            return None
        if resource == RESOURCE_QUOTAS:
            return self.aside().read(read)
        answer = self.read(read)
        if resource == CLUSTER_QUEUES and isinstance(answer, dict) and not self._sees_all_quota_of(answer):
            return Absent.FORBIDDEN
        return (
            None if answer is Absent.FORBIDDEN and resource not in (LOCAL_QUEUES, CLUSTER_QUEUES) else answer
        )

    def _sees_all_quota_of(self, cluster_queue: Manifest) -> bool:
        """Whether its flavors and cohort are in sight. From a part, the rules would fit another guarantee."""
        spec = ClusterQueue.model_validate(cluster_queue).spec
        if spec.cohort_name and not (self.may_list(COHORTS) and self.may_list(CLUSTER_QUEUES)):
            return False
        return all(
            self.get(Ref(RESOURCE_FLAVORS, "", each.name)) is not Absent.FORBIDDEN for each in spec.flavors
        )

    @property
    def forbidden(self) -> list[str]:
        refused = (read for read, answer in self._answers.items() if answer is Absent.FORBIDDEN)
        return list(dict.fromkeys(map(_describe, refused)))

    def read(self, read: Read) -> Answer:
        if read not in self._answers:
            self._answers[read] = read_live(self._cluster, read)
        return self._answers[read]


@dataclass(frozen=True, kw_only=True)
class LiveReads(Reads):
    """Reads on demand, so that one rule can be asked outside a decision."""

    client: UserClient

    def get(self, read: Get[T]) -> T | Absent:
        return Reads.get(self.knowing(read, self.client.read(read)), read)

    def find(self, read: Find[T]) -> tuple[T, ...] | Absent:
        return Reads.find(self.knowing(read, self.client.read(read)), read)


def _describe(read: Read) -> str:
    if isinstance(read, Get):
        return f"get {read.ref}"
    where = f" in {read.namespace or 'all namespaces'}" if read.resource.namespaced else ""
    return f"list {read.resource.qualified_name}{where}"
