"""Where a sweep that ran out of time goes on.

A bookmark names jobs, and says whether the sweep has gone well so far. Any pod can call the function and read
its reply, so the bookmark is kept on the Lease, and the reply carries only its ID.
"""

from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic import AwareDatetime, ValidationError

from usher_core.client.cluster import Cluster
from usher_core.model.settings import Settings
from usher_core.model.view import View
from usher_core.sweep import heartbeat
from usher_core.sweep.census import Census
from usher_core.sweep.health import Health
from usher_core.sweep.visit import Position

# With the longest texts, these still fit the 256 KiB that annotations may take.
MAX_BOOKMARKS = 40

_PREFIX = "bookmark.kueue-usher.dev/"


class Bookmark(View):
    after: Position = Position()
    health: Health = Health()
    census: Census | None = None
    """Of the jobs up to `after`. None if some were not counted."""
    next_due: AwareDatetime | None = None
    """Of a sweep of everything: when its next request should have ended, unless that event was lost."""


def load(lease: Mapping[str, str], id_: str) -> Bookmark | None:
    """From the Lease's annotations. None if that sweep has ended."""
    try:
        return Bookmark.model_validate_json(lease[_PREFIX + id_].partition(" ")[2])
    except (KeyError, ValidationError):
        return None


def is_sweep_under_way(lease: Mapping[str, str], now: datetime) -> bool:
    stored = (load(lease, key.removeprefix(_PREFIX)) for key in lease if key.startswith(_PREFIX))
    return any(each and each.next_due and now < each.next_due for each in stored)


def save(
    cluster: Cluster, settings: Settings, id_: str, bookmark: Bookmark, previous: Bookmark | None
) -> bool:
    """False if another request has gone on from `previous`, as when an event is delivered twice."""
    lease = heartbeat.annotations(cluster, settings)
    if load(lease, id_) != previous:
        return False
    # A lost event leaves its bookmark behind. Each text starts with its time, so the oldest sort first.
    stored = {key: text for key, text in lease.items() if key.startswith(_PREFIX)}
    abandoned = sorted(stored, key=stored.__getitem__)[: 1 - MAX_BOOKMARKS]
    text = f"{datetime.now(UTC).isoformat()} {bookmark.model_dump_json(exclude_defaults=True)}"
    heartbeat.annotate(cluster, settings, {**dict.fromkeys(abandoned), _PREFIX + id_: text})
    return True


def remove(cluster: Cluster, settings: Settings, id_: str) -> None:
    heartbeat.annotate(cluster, settings, {_PREFIX + id_: None})
