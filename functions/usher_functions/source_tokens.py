"""Issues and checks the random tokens by which Usher knows the events of its own Knative sources.

Each source keeps its token in `spec.ceOverrides`, from where Knative copies it into every event. A
manifest can hold no secret, so Usher writes the tokens itself, and needs no other store for them.
"""

import hmac
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, NotFound
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import Ref, Resource
from usher_functions.logs import log

API_SERVER_SOURCES = Resource("sources.knative.dev", "v1", "ApiServerSource", "apiserversources")
PING_SOURCES = Resource("sources.knative.dev", "v1", "PingSource", "pingsources")
ATTRIBUTE = "ushertoken"
HEADER = f"ce-{ATTRIBUTE}"
"""The header with the token. Knative delivers in binary mode, so it is checked before the body is read."""
TOKEN_FIELD = ("spec", "ceOverrides", "extensions", ATTRIBUTE)
REMEMBERED_SECONDS = 60
REREAD_SECONDS = 1

_SINK = "usher"
_TOKEN_BYTES = 16


class SourceTokens:
    """Caches the sources' tokens for one process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: tuple[list[str], float] = ([], -float("inf"))

    def accepts(self, cluster: Cluster, namespace: str, token: str) -> bool:
        """Return whether a source has this token. Unknown tokens cause at most one reread a second."""
        if not self._has(token):
            self.refresh(cluster, namespace)
        return self._has(token)

    def refresh(self, cluster: Cluster, namespace: str) -> None:
        with self._lock:
            if time.monotonic() - self._known[1] >= REREAD_SECONDS:
                self._known = (issue_tokens(cluster, namespace), time.monotonic())

    def _has(self, token: str) -> bool:
        tokens, read_at = self._known
        given = token.encode(errors="replace")
        matches = [hmac.compare_digest(given, each.encode()) for each in tokens]
        return any(matches) and time.monotonic() - read_at < REMEMBERED_SECONDS


def issue_tokens(cluster: Cluster, namespace: str) -> list[str]:
    """Give a token to each of Usher's sources that lacks one, and return the tokens of all.

    If two replicas write at once, the later token wins, and the other replica reads it at the next event.
    """
    tokens = []
    for ref, source in _sources(cluster, namespace):
        if not (token := token_of(source)):
            token = secrets.token_hex(_TOKEN_BYTES)
            try:
                cluster.patch(ref, with_value({}, TOKEN_FIELD, token), None)
            except ClusterError as fault:
                # The API server's own words may quote the token.
                cause = f"Cannot give {ref} a token ({type(fault).__name__}), so its events are refused."
                log.error("%s Check Knative's webhook, and run `usher doctor`.", cause)
                continue
        tokens.append(token)
    return tokens


def token_of(source: Manifest) -> str:
    """Return the source's token. A token that is short enough to guess counts as none."""
    token = str(dig(source, *TOKEN_FIELD) or "")
    return token if len(token) >= 2 * _TOKEN_BYTES else ""


def _sources(cluster: Cluster, namespace: str) -> Iterator[tuple[Ref, Manifest]]:
    """Yield the sources that send to Usher's Broker or Service. Any other would give its token away."""
    for resource in (API_SERVER_SOURCES, PING_SOURCES):
        with suppress(NotFound):
            for source in cluster.list(resource, namespace):
                sink = dig(source, "spec", "sink", "ref") or {}
                if (sink.get("name"), sink.get("namespace") or namespace) == (_SINK, namespace):
                    yield Ref(resource, namespace, source["metadata"]["name"]), source
