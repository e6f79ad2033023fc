"""Reads a sweep's long lists a page at a time, so that a later request can go on from any page."""

from collections.abc import Iterator
from dataclasses import dataclass

from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Resource
from usher_core.model.selector import ALL, NOT_ENDED, Selector


@dataclass(frozen=True)
class Page:
    items: list[Manifest]
    token: str
    """The token that asks the API server for this page again."""
    next_token: str
    """The token of the next page, or empty on the last one."""


@dataclass(frozen=True)
class Query:
    resource: Resource
    namespace: str
    selector: Selector
    fields: Selector = ALL
    cached: bool = True

    def pages(self, cluster: Cluster, token: str = "", *, metadata_only: bool = False) -> Iterator[Page]:
        """Yield the list's pages, beginning with the one that `token` asks for."""
        selector = self.selector
        while True:
            arguments = (self.resource, self.namespace, selector, self.fields)
            try:
                for page in cluster.pages(
                    *arguments, cached=self.cached, many=True, metadata_only=metadata_only, token=token
                ):
                    next_token = page["metadata"].get("continue") or ""
                    yield Page(list(filter(self._selects, page.pop("items") or ())), token, next_token)
                    token = next_token
                return
            except errors.Expired as expired:
                if not token or expired.token == token:
                    raise
                # A token expires after some minutes. Unless the API server offers another, start over.
                if token := expired.token:
                    yield Page([], token, token)
            except errors.TimedOut:
                if not selector:
                    raise
                # Before Kubernetes 1.34, etcd serves every page but the first, and reads on until it is full.
                # Without a selector a page fills at once, and `_selects` filters it here.
                selector = ALL

    def _selects(self, item: Manifest) -> bool:
        return self.selector.selects(item["metadata"].get("labels") or {})


class JobLists:
    """Lists jobs and notes the faults. A failed list just ends, so that the other kinds are still swept."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.faults: dict[Resource, errors.ClusterError] = {}
        self.unlisted: dict[Resource, errors.ClusterError] = {}
        """The faults that fail the sweep: those of kinds that should have been listed and could not be."""

    def pages(self, query: Query, token: str, *, metadata_only: bool = False) -> Iterator[Page]:
        try:
            if query.resource not in self.faults:
                yield from query.pages(self._cluster, token, metadata_only=metadata_only)
        except errors.ClusterError as fault:
            self.note_fault(query.resource, fault)

    def note_fault(self, resource: Resource, fault: errors.ClusterError) -> None:
        self.faults[resource] = fault
        # Each kind's RBAC comes with its own component, so a 403 may only mean that it is not enabled.
        if not isinstance(fault, errors.NotFound | errors.Forbidden):
            self.unlisted[resource] = fault


def live_executors(namespace: str) -> Query:
    """Return the query for elastic executors that have not ended.

    Spark may never delete those that have ended, and the rules treat them as gone.
    """
    return Query(PODS, namespace, ALL.has(names.GUARANTEE_LABEL), NOT_ENDED)


def key_of(item: Manifest) -> str:
    """Return the object's `namespace/name`, by which the API server sorts a list."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"
