"""Gathers the facts of the pod's health, so that a probe waits for no request."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds
from usher_core.model.errors import ClusterError, Unavailable
from usher_core.model.manifest import dig
from usher_core.model.settings import Settings
from usher_core.sweep.heartbeat import FAILURE_ANNOTATION, lease_ref
from usher_functions.logs import log
from usher_functions.standalone.feed import Feed
from usher_functions.standalone.health import SWEEP_SECONDS, Health


@dataclass
class Monitor:
    cluster: Cluster
    settings: Settings
    feed: Feed
    _last_sweep: tuple[float | None, bool] = (None, False)
    """When it ended, and whether it failed."""
    _logged: list[str] = field(default_factory=list)

    def update(self) -> None:
        if (ended := self.feed.sweeper.ended) != self._last_sweep[0]:
            try:
                self._last_sweep = ended, not self._lease_was_renewed()
            except Unavailable:
                time.sleep(1)
            except ClusterError:
                self._last_sweep = ended, True
        # The kubelet reports only a probe's status code.
        if (causes := self.health().why_not_ready) != self._logged:
            self._logged = causes
            if causes:
                log.warning("Not ready. %s", " ".join(causes))
            else:
                log.info("Ready.")

    def health(self) -> Health:
        now, (ended, failed) = time.monotonic(), self._last_sweep
        return Health(
            watch_faults=self.feed.source.faults.copy(),
            job_resources=frozenset(kind.resource for kind in installed_kinds()),
            seconds_since_sweep=None if ended is None else now - ended,
            seconds_unanswered=now - (self.feed.sweeper.unanswered_since or now),
            sweep_failed=failed,
        )

    def _lease_was_renewed(self) -> bool:
        """A sweep that could not write a single job still replies that it is done. Only its Lease tells."""
        lease = self.cluster.get(lease_ref(self.settings))
        renewed = dig(lease, "spec", "renewTime")
        if renewed is None or dig(lease, "metadata", "annotations", FAILURE_ANNOTATION):
            return False
        return (datetime.now(UTC) - datetime.fromisoformat(renewed)).total_seconds() < SWEEP_SECONDS
