"""Keeps the sweep's records on its Lease.

Each sweep that meets no fault renews the Lease, so that a dead or failing Usher can be noticed. Annotations
hold the last failure, the bookmarks of unfinished sweeps, and the next page of finished jobs.
"""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import AwareDatetime, RootModel, ValidationError

from usher_core import __version__
from usher_core.client.cluster import Cluster
from usher_core.engine.census import Census
from usher_core.model import errors, names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import LEASES, Ref
from usher_core.model.settings import Settings
from usher_core.model.view import View
from usher_core.sweep.health import Health
from usher_core.sweep.paging import Page

FAILURE_ANNOTATION = "kueue-usher.dev/failure"
"""The annotation that says why the last sweep did not renew the Lease."""
HOLDER_PREFIX = f"{names.FIELD_MANAGER}/"
"""What comes before the version in the Lease's holder. An earlier release's sweep overwrites both."""
FINISHED_JOBS_ANNOTATION = "kueue-usher.dev/finished-jobs"
MAX_TOKEN_FAILURES = 3
# Even with the longest texts, this many bookmarks fit the 256 KiB that annotations may take.
MAX_BOOKMARKS = 40

_BOOKMARK_PREFIX = "bookmark.kueue-usher.dev/"

LASTING_FAULTS = (errors.Forbidden, errors.NotFound, errors.Refused)

log = logging.getLogger("usher")


def lease_ref(settings: Settings) -> Ref:
    return Ref(LEASES, settings.system_namespace, names.SWEEP_LEASE)


def report(cluster: Cluster, settings: Settings, failure: str) -> None:
    """Renew the Lease, or record the failure on it if there is one."""
    renewal = {} if failure else {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    spec = {"holderIdentity": HOLDER_PREFIX + __version__, **renewal}
    try:
        _write(cluster, lease_ref(settings), {FAILURE_ANNOTATION: failure or None}, spec)
    except LASTING_FAULTS as fault:
        # Sweeping again would not help, and the Lease's age is the alert.
        log.warning("Cannot write the sweep's Lease: %s", fault)


def read_annotations(cluster: Cluster, settings: Settings) -> dict[str, str]:
    try:
        return dig(cluster.get(lease_ref(settings)), "metadata", "annotations") or {}
    except errors.NotFound:
        return {}


def annotate(cluster: Cluster, settings: Settings, annotations: Mapping[str, str | None]) -> None:
    _write(cluster, lease_ref(settings), annotations, {})


def _write(cluster: Cluster, ref: Ref, annotations: Mapping[str, str | None], spec: Manifest) -> None:
    """Patch the Lease, and create it first if it is missing.

    The patch needs no precondition, since nothing in it rests on what the Lease held.
    """
    patch = {"metadata": {"annotations": dict(annotations)}, "spec": spec}
    try:
        cluster.patch(ref, patch, None)
    except errors.NotFound:
        metadata = {"namespace": ref.namespace, "name": ref.name}
        # A conflict means that another replica has just created it.
        with suppress(errors.Conflict):
            cluster.create(
                LEASES, {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
            )
        cluster.patch(ref, patch, None)


class Position(View):
    """How far a sweep has come. Both `listing` and the `key` within it only rise."""

    listing: str = ""
    """The name of the list that is being read."""
    key: str = ""
    """The `namespace/name` of the last object that was visited."""
    token: str = ""
    """The token that asks the API server for the page with that object."""
    relabelled: int = 0
    """The number of Workloads so far that may have lacked only their finished label."""

    def at(self, key: str, token: str) -> "Position":
        return self.model_copy(update={"key": key, "token": token})


class Bookmark(View):
    """Where a sweep that ran out of time goes on, and what it has met so far.

    It names jobs and says whether the sweep has gone well. Any pod can call the function and read its reply,
    so the bookmark stays on the Lease, and the reply carries only its ID.
    """

    after: Position = Position()
    health: Health = Health()
    census: Census | None = None
    """The count of the jobs up to `after`, or None if some were not counted."""
    next_due: AwareDatetime | None = None
    """The time by which the next request of a sweep of everything ends, unless its event was lost."""


def load_bookmark(annotations: Mapping[str, str], id_: str) -> Bookmark | None:
    """Return the bookmark from the Lease's annotations, or None if its sweep has ended."""
    try:
        return Bookmark.model_validate_json(annotations[_BOOKMARK_PREFIX + id_].partition(" ")[2])
    except (KeyError, ValidationError):
        return None


def is_sweep_under_way(annotations: Mapping[str, str], now: datetime) -> bool:
    stored = (
        load_bookmark(annotations, key.removeprefix(_BOOKMARK_PREFIX))
        for key in annotations
        if key.startswith(_BOOKMARK_PREFIX)
    )
    return any(each and each.next_due and now < each.next_due for each in stored)


def save_bookmark(
    cluster: Cluster, settings: Settings, id_: str, bookmark: Bookmark, previous: Bookmark | None
) -> bool:
    """Store the bookmark in place of `previous`, and return whether that was done.

    It is not done if another request has already gone on from `previous`, as when an event comes twice.
    """
    annotations = read_annotations(cluster, settings)
    if load_bookmark(annotations, id_) != previous:
        return False
    # A lost event leaves its bookmark behind. Each text starts with its time, so the oldest sort first.
    stored = {key: text for key, text in annotations.items() if key.startswith(_BOOKMARK_PREFIX)}
    abandoned = sorted(stored, key=stored.__getitem__)[: 1 - MAX_BOOKMARKS]
    text = f"{datetime.now(UTC).isoformat()} {bookmark.model_dump_json(exclude_defaults=True)}"
    annotate(cluster, settings, {**dict.fromkeys(abandoned), _BOOKMARK_PREFIX + id_: text})
    return True


def remove_bookmark(cluster: Cluster, settings: Settings, id_: str) -> None:
    annotate(cluster, settings, {_BOOKMARK_PREFIX + id_: None})


class Round(View):
    """The progress of one pass through a list of finished jobs, at one page for each sweep."""

    token: str = ""
    counted: int = 0
    """The number of jobs on the pages before `token`."""
    total: int = 0
    """The number of jobs in the last whole round."""
    unseen: int = 0
    """The number of jobs that were not on the latest page."""
    failures: int = 0
    """The number of times in a row that `token` has failed."""


class _Rounds(RootModel[dict[str, Round]]):
    model_config = {"defer_build": True}


class FinishedJobs:
    """Tracks which page of finished jobs is next, since each sweep looks at only one page of each list.

    A list that fits one page needs no record.
    """

    def __init__(self, annotations: Mapping[str, str], listings: Collection[str]) -> None:
        self._listings = listings
        self._stored: dict[str, Round] = {}
        if FINISHED_JOBS_ANNOTATION in annotations:
            with suppress(ValidationError):
                self._stored = _Rounds.model_validate_json(annotations[FINISHED_JOBS_ANNOTATION]).root
        self._changed: dict[str, Round | None] = {}

    @property
    def are_few(self) -> bool:
        """Whether the finished jobs are so few that each sweep sees them all."""
        return not self._rounds

    def token(self, listing: str) -> str:
        return self._stored.get(listing, Round()).token

    @property
    def unseen(self) -> int:
        """The approximate number of finished jobs that the latest sweep passed over."""
        return sum(each.unseen for each in self._rounds.values())

    def advance(self, listing: str, token: str, page: Page) -> None:
        """Note that the token's page has been visited, unless an earlier request has noted that."""
        before = self._stored.get(listing, Round())
        if token != before.token:
            return
        counted = (before.counted if page.token else 0) + len(page.items)
        total = before.total if page.next_token else counted
        unseen = max(counted, total) - len(page.items)
        after = Round(token=page.next_token, counted=counted, total=total, unseen=unseen)
        self._changed[listing] = after if page.token or page.next_token else None

    def note_failure(self, listing: str) -> None:
        """Count a failure of the stored token, and start the round over after several in a row.

        A round takes hours, so one fault does not end it. But a token from another cluster never works.
        """
        before = self._stored.get(listing, Round())
        again = before.model_copy(update={"failures": before.failures + 1})
        self._changed[listing] = again if again.failures < MAX_TOKEN_FAILURES else Round(total=before.total)

    def save(self, cluster: Cluster, settings: Settings) -> None:
        if self._changed and self._rounds != self._stored:
            text = _Rounds(self._rounds).model_dump_json(exclude_defaults=True) if self._rounds else None
            try:
                annotate(cluster, settings, {FINISHED_JOBS_ANNOTATION: text})
            except LASTING_FAULTS as fault:
                log.warning("Cannot write the sweep's Lease, so some finished jobs go unchecked: %s", fault)

    @property
    def _rounds(self) -> dict[str, Round]:
        rounds = self._stored | self._changed
        return {listing: each for listing, each in rounds.items() if each and listing in self._listings}
