"""The long lists of a sweep, which can be taken up again later."""

from collections.abc import Iterator
from dataclasses import dataclass

from usher_core.cluster import Cluster
from usher_core.model import errors
from usher_core.model.manifest import Manifest
from usher_core.model.resources import Resource
from usher_core.model.selector import ALL, Selector


@dataclass(frozen=True)
class Page:
    items: list[Manifest]
    token: str
    """Asks for this page again."""
    next_token: str
    """Empty on the last page."""


@dataclass(frozen=True)
class Query:
    resource: Resource
    namespace: str
    selector: Selector
    fields: Selector = ALL
    cached: bool = True

    def pages(self, cluster: Cluster, token: str = "", *, metadata_only: bool = False) -> Iterator[Page]:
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
                # A token lasts some minutes. Without one in its place, the list starts over.
                if token := expired.token:
                    yield Page([], token, token)
            except errors.TimedOut:
                if not selector:
                    raise
                # Before Kubernetes 1.34, etcd serves every page but the first, and reads on until it is full.
                selector = ALL

    def _selects(self, item: Manifest) -> bool:
        return self.selector.selects(item["metadata"].get("labels") or {})


def key_of(item: Manifest) -> str:
    """Lists are in the order of these."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"
