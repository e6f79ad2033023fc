"""Writes a capture."""

import json
import threading
from collections.abc import Iterable
from typing import TextIO

from usher_cli.commands.record.described import redact_any
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.resources import Ref
from usher_functions.standalone.events import RESOURCE_PREFIX, UNLABELLED, Event
from usher_functions.subscriptions import Subscription


class Recorder:
    def __init__(
        self, cluster: Cluster, subscriptions: Iterable[Subscription], output: TextIO, keep_secrets: bool
    ) -> None:
        self.count = 0
        self._cluster = cluster
        self._selected = {
            (s.resource.api_version, s.resource.kind): s.resource for s in subscriptions if s.selector
        }
        self._output = output
        self._keep_secrets = keep_secrets
        self._lock = threading.Lock()
        self._closed = False

    def write(self, event: Event) -> None:
        if event["type"] == RESOURCE_PREFIX + "delete" and self._still_exists(event):
            event = {**event, UNLABELLED: "true"}
        if not self._keep_secrets:
            event = {**event, "data": redact_any(event["data"])}
        with self._lock:
            if not self._closed:
                self._output.write(json.dumps(event, separators=(",", ":")) + "\n")
                self._output.flush()
                self.count += 1

    def close(self) -> None:
        """Waits for the line being written, so that a capture never ends in half of one."""
        with self._lock:
            self._closed = True

    def _still_exists(self, event: Event) -> bool:
        resource = self._selected.get((event["apiversion"], event["kind"]))
        if resource is None:
            return False
        try:
            live = self._cluster.get(Ref(resource, event["namespace"], event["name"]))
        except ClusterError:
            return False
        return bool(live["metadata"]["uid"] == event["data"]["metadata"]["uid"])
