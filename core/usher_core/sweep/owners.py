"""Tells which Workloads have an owner, by reading the owners' list in step with that of the Workloads.

A Workload's name begins with its owner's, so the two lists have nearly the same order, and only a few pages
need be held. That is more where many names are alike up to the point at which a Workload's cuts them.
"""

from collections import deque
from collections.abc import Iterator

from usher_core.engine.screening import is_marked_finished
from usher_core.model.resources import Ref, Resource
from usher_core.model.workload import workload_names
from usher_core.sweep.paging import Page, key_of


class Owners:
    def __init__(self, resource: Resource, pages: Iterator[Page], token: str) -> None:
        self._resource, self._pages, self._first_token = resource, pages, token
        self._reached = ""
        self._held: deque[tuple[str, list[str]]] = deque()
        """Each page's token, and the sorted keys that its owners' Workloads may have."""
        self._marked_finished: dict[str, bool] = {}

    @property
    def token(self) -> str:
        """Of the first page that later Workloads may need."""
        return self._held[0][0] if self._held else self._first_token

    def marked_finished(self, workload: str, owner: Ref) -> bool | None:
        """Of the owner of the Workload with this key, or None if it is not listed. The keys must rise."""
        while self._reached < f"{owner.namespace}/{owner.name}" and (page := next(self._pages, None)):
            self._hold(page)
            self._drop_before(workload)
        return self._marked_finished.get(workload)

    def _hold(self, page: Page) -> None:
        keys = []
        for item in page.items:
            metadata, self._reached = item["metadata"], key_of(item)
            if "deletionTimestamp" in metadata:
                continue
            owner = Ref(self._resource, metadata["namespace"], metadata["name"])
            for name in workload_names(owner, metadata["uid"]):
                keys.append(f"{owner.namespace}/{name}")
                self._marked_finished[keys[-1]] = is_marked_finished(item)
        self._held.append((page.token, sorted(keys)))

    def _drop_before(self, workload: str) -> None:
        while len(self._held) > 1 and all(key < workload for key in self._held[0][1][-1:]):
            for key in self._held.popleft()[1]:
                self._marked_finished.pop(key, None)
