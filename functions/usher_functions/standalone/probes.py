"""Judges the pod's health and answers the kubelet's probes."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds
from usher_core.model import errors
from usher_core.model.errors import ClusterError, Unavailable
from usher_core.model.manifest import dig
from usher_core.model.resources import Resource
from usher_core.model.settings import Settings
from usher_core.sweep.lease import FAILURE_ANNOTATION, lease_ref
from usher_functions.logs import log
from usher_functions.standalone.feed import Feed

PORT = 8081
LIVENESS = "/healthz"
READINESS = "/readyz"
# These match the period of the shipped PingSource and the threshold of the shipped alert.
SWEEP_SECONDS = 120
STALE_SECONDS = 900
# A request takes up to about 30 s.
UNANSWERED_SECONDS = 300


@dataclass(frozen=True)
class Health:
    """The facts that the probes go by. Anyone in the cluster can ask, so no answer names a job."""

    watch_faults: Mapping[Resource, errors.ClusterError]
    job_resources: frozenset[Resource]
    seconds_since_sweep: float | None
    seconds_unanswered: float
    sweep_failed: bool

    @property
    def why_not_alive(self) -> list[str]:
        """The faults that a restart can repair.

        A refused watch is not among them, since a restart would interrupt the kinds that still work.
        """
        if self.seconds_unanswered > UNANSWERED_SECONDS:
            return [f"The functions have not answered a sweep in {UNANSWERED_SECONDS} s."]
        return []

    @property
    def why_not_ready(self) -> list[str]:
        causes = self.why_not_alive + [
            f"The watch of {resource.qualified_name} fails: {type(fault).__name__}."
            for resource, fault in self.watch_faults.items()
            # Without its CRD, a kind has no jobs to miss.
            if not (isinstance(fault, errors.NotFound) and resource in self.job_resources)
        ]
        if self.seconds_since_sweep is None:
            causes.append("No sweep has ended yet.")
        elif self.seconds_since_sweep > STALE_SECONDS:
            causes.append(f"No sweep has ended in {STALE_SECONDS} s.")
        elif self.sweep_failed:
            causes.append("The last sweep failed. `usher doctor` says why.")
        return causes


@dataclass
class Monitor:
    """Gathers the pod's `Health` ahead of time, so that a probe never waits for the API server."""

    cluster: Cluster
    settings: Settings
    feed: Feed
    _last_sweep: tuple[float | None, bool] = (None, False)
    """When the last sweep ended, and whether it failed."""
    _logged: list[str] = field(default_factory=list)

    def update(self) -> None:
        if (ended := self.feed.sweeper.ended) != self._last_sweep[0]:
            try:
                self._last_sweep = ended, not self._lease_was_renewed()
            except Unavailable:
                time.sleep(1)
            except ClusterError:
                self._last_sweep = ended, True
        # The causes are logged, since the kubelet reports only a probe's status code.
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
        """Return whether the last sweep renewed its Lease.

        The sweep's reply does not tell: it says `done` even if no job could be written.
        """
        lease = self.cluster.get(lease_ref(self.settings))
        renewed = dig(lease, "spec", "renewTime")
        if renewed is None or dig(lease, "metadata", "annotations", FAILURE_ANNOTATION):
            return False
        return (datetime.now(UTC) - datetime.fromisoformat(renewed)).total_seconds() < SWEEP_SECONDS


@contextmanager
def serving_probes(address: str, health: Callable[[], Health]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        # The timeout frees the thread of a caller that sends nothing.
        timeout = 5

        def do_GET(self) -> None:
            if self.path not in (LIVENESS, READINESS):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            causes = health().why_not_alive if self.path == LIVENESS else health().why_not_ready
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if causes else HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write("".join(f"{line}\n" for line in causes or ["ok"]).encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    with Server((address, PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
