"""How far the sweeps have come through the finished jobs, of which each one looks at a single page.

A list that fits one page needs no record. Those of the others are kept on the Lease.
"""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress

from pydantic import RootModel, ValidationError

from usher_core.client.cluster import Cluster
from usher_core.model.settings import Settings
from usher_core.model.view import View
from usher_core.sweep import heartbeat
from usher_core.sweep.paging import Page

ANNOTATION = "kueue-usher.dev/finished-jobs"
MAX_FAILURES = 3

log = logging.getLogger("usher")


class Round(View):
    """One pass through a list."""

    token: str = ""
    counted: int = 0
    """The jobs before that token."""
    total: int = 0
    """Those of the last whole round."""
    unseen: int = 0
    failures: int = 0
    """In a row, with that token."""


class _Stored(RootModel[dict[str, Round]]):
    model_config = {"defer_build": True}


class FinishedJobs:
    def __init__(self, lease: Mapping[str, str], listings: Collection[str]) -> None:
        """`lease` is its annotations."""
        self._listings = listings
        self._stored: dict[str, Round] = {}
        if ANNOTATION in lease:
            with suppress(ValidationError):
                self._stored = _Stored.model_validate_json(lease[ANNOTATION]).root
        self._changed: dict[str, Round | None] = {}

    @property
    def are_few(self) -> bool:
        """Whether each sweep sees them all."""
        return not self._rounds

    def token(self, listing: str) -> str:
        return self._stored.get(listing, Round()).token

    @property
    def unseen(self) -> int:
        """About how many of them the latest sweep passed over."""
        return sum(each.unseen for each in self._rounds.values())

    def advance(self, listing: str, token: str, page: Page) -> None:
        """Notes the page that the token gave, unless an earlier request has."""
        before = self._stored.get(listing, Round())
        if token != before.token:
            return
        counted = (before.counted if page.token else 0) + len(page.items)
        total = before.total if page.next_token else counted
        unseen = max(counted, total) - len(page.items)
        after = Round(token=page.next_token, counted=counted, total=total, unseen=unseen)
        self._changed[listing] = after if page.token or page.next_token else None

    def note_failure(self, listing: str) -> None:
        """A round takes hours, so one fault does not end it. But a token from another cluster never works."""
        before = self._stored.get(listing, Round())
        again = before.model_copy(update={"failures": before.failures + 1})
        self._changed[listing] = again if again.failures < MAX_FAILURES else Round(total=before.total)

    def save(self, cluster: Cluster, settings: Settings) -> None:
        if self._changed and self._rounds != self._stored:
            text = _Stored(self._rounds).model_dump_json(exclude_defaults=True) if self._rounds else None
            try:
                heartbeat.annotate(cluster, settings, {ANNOTATION: text})
            except heartbeat.LASTING_FAULTS as fault:
                log.warning("Cannot write the sweep's Lease, so some finished jobs go unchecked: %s", fault)

    @property
    def _rounds(self) -> dict[str, Round]:
        rounds = self._stored | self._changed
        return {listing: each for listing, each in rounds.items() if each and listing in self._listings}
