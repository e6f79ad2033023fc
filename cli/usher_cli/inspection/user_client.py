"""Reads a cluster with the user's credentials, caches the answers, and records which reads were refused."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar, cast

from usher_core.client.cluster import Cluster
from usher_core.engine.reconcile import read_live
from usher_core.model.errors import Forbidden
from usher_core.model.manifest import Manifest
from usher_core.model.names import MANAGED_LABEL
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
    WORKLOADS,
    Ref,
    Resource,
)
from usher_core.model.selector import ALL, Selector
from usher_core.model.view import View
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent, Answer, Find, Get, Read

T = TypeVar("T")

_NOTHING = ALL.has(MANAGED_LABEL).lacks(MANAGED_LABEL)


class _Subject(View):
    uid: str = ""


class Event(View):
    involved_object: _Subject
    reason: str = ""
    message: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def times(self) -> list[datetime]:
        """The times at which the Event occurred: to the microsecond from events.k8s.io, else to the second.

        A series counts once, since it joins only Events about one version of an object. The core API's
        recorder joins any that read alike, and keeps the times of the first and the last.
        """
        if self.event_time:
            return [self.event_time]
        return sorted({time for time in (self.first_timestamp, self.last_timestamp) if time})


class Memo:
    """A cache of values computed from a client's answers. The client owns it, so both last as long."""

    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the key's value, computed once. The key must name all of its inputs but the client."""
        if key not in self._values:
            self._values[key] = compute()
        return cast(T, self._values[key])


class UserClient:
    """A client that reads each object once, so that the parts of one answer agree."""

    is_live = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._answers: dict[Read, Answer] = {}
        self.memo = Memo()

    def aside(self) -> "UserClient":
        """Return a second client for optional reads, whose refusals are not reported to the user."""
        return self.memo.get("aside", lambda: UserClient(self._cluster))

    def get(self, ref: Ref) -> Manifest | Absent:
        answer = self.read(Get(ref, dict))
        return answer if isinstance(answer, Absent | dict) else Absent.MISSING

    def all(self, resource: Resource, namespace: str = "") -> list[Manifest]:
        """Return the objects of this resource, or an empty list if the user may not list them."""
        answer = self.read(Find(resource, dict, namespace))
        return answer if isinstance(answer, list) else []

    def may_list(self, resource: Resource, namespace: str = "") -> bool:
        # Workloads are many, so a search that finds none answers for them. Other lists are needed anyway.
        is_probe = resource == WORKLOADS
        find = Find(resource, dict, namespace, _NOTHING if is_probe else ALL, cached=is_probe)
        return self.read(find) is not Absent.FORBIDDEN

    def visible(self, resource: Resource, namespace: str) -> list[Manifest]:
        """Return the objects of all namespaces, or of this one if the user may not list them all."""
        return self.all(resource, "" if self.may_list(resource) else namespace)

    def names(self, resource: Resource, namespace: str = "") -> list[str]:
        return [found["metadata"]["name"] for found in self.all(resource, namespace)]

    def events(self, namespace: str, fields: Selector) -> list[Event] | None:
        """Return the matching Events, or None if refused. The caller reports that: `forbidden` omits it."""
        try:
            return [*map(Event.model_validate, self._cluster.list(EVENTS, namespace, fields=fields))]
        except Forbidden:
            return None

    def unscheduled_pods(self, namespace: str, selector: Selector) -> list[Pod]:
        """Return the pods that have no node, with all of their gates, or none if they cannot be listed."""

        def read() -> list[Pod]:
            try:
                found = self._cluster.list(PODS, namespace, selector, ALL.equals("spec.nodeName", ""))
                return [*map(Pod.model_validate, found)]
            except Forbidden:
                return []

        return self.memo.get(("unscheduled", namespace, str(selector)), read)

    def for_rules(self, read: Read) -> Answer | None:
        """Answer a read of the rules, or return None if the user cannot know what Usher would read.

        The rules would take the user's 403 for Usher's own, so it becomes None. A 403 for a queue or a
        ResourceQuota does reach them, since they then go by the job's Workload. A driver's ConfigMap is never
        read, because it has credentials. The job's marks say what Usher made of it.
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
        """Whether the queue's flavors and cohort are visible. The rules need all to size a guarantee."""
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
    """A `Reads` that fetches on demand, so that one rule can be called outside a decision."""

    client: UserClient

    def _answer(self, read: Read) -> Any:
        return self.knowing(read, self.client.read(read)).answers[read]


def _describe(read: Read) -> str:
    if isinstance(read, Get):
        return f"get {read.ref}"
    where = f" in {read.namespace or 'all namespaces'}" if read.resource.namespaced else ""
    return f"list {read.resource.qualified_name}{where}"
