"""Plays the scheduler and the kubelet. A pod takes time to start, and time to obey SIGTERM."""

import time
from dataclasses import dataclass

from tests.conformance.api_requests import bind, delete
from tests.conformance.history import is_live
from usher_cli.sandbox.node import status
from usher_core.model.manifest import timestamp, utc_now
from usher_core.model.resources import PODS, Ref

_START_SECONDS, _STOP_SECONDS = (0.3, 2), (0.5, 4)
_TERMINATED = 143


@dataclass
class Container:
    starts_at: float
    since: str = ""
    exits_at: float = float("inf")
    code: int = 0
    ended: status.Exit | None = None


def ref_of(pod):
    return Ref(PODS, pod["metadata"]["namespace"], pod["metadata"]["name"])


class Kubelet:
    def __init__(self, cluster, random):
        self._cluster, self._random = cluster, random
        self._containers, self._written = {}, {}

    def runs(self, pod):
        container = self._containers.get(pod["metadata"]["uid"])
        return bool(container and container.since and not container.ended)

    def end(self, pod, code, at_once=False):
        """Has the pod's process exit, unless it is already about to."""
        container = self._containers[pod["metadata"]["uid"]]
        if container.exits_at == float("inf"):
            container.code = code
            container.exits_at = time.monotonic() + (0 if at_once else self._random.uniform(*_STOP_SECONDS))

    def step(self, pod):
        metadata, now = pod["metadata"], time.monotonic()
        if "nodeName" not in pod["spec"]:
            if not pod["spec"].get("schedulingGates") and "deletionTimestamp" not in metadata:
                self._containers[metadata["uid"]] = Container(now + self._random.uniform(*_START_SECONDS))
                bind(self._cluster, pod)
        elif is_live(pod):
            self._run(pod, self._containers[metadata["uid"]], now)
        elif metadata.get("deletionGracePeriodSeconds"):
            delete(self._cluster, ref_of(pod), gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})

    def _run(self, pod, container, now):
        metadata, expired = pod["metadata"], status.is_expired(pod, utc_now())
        if now < container.starts_at:
            return
        if expired or "deletionTimestamp" in metadata:
            self.end(pod, _TERMINATED)
        container.since = container.since or timestamp(utc_now())
        if now >= container.exits_at and not container.ended:
            container.ended = status.Exit(container.code, timestamp(utc_now()))
        name = pod["spec"]["containers"][0]["name"]
        pod_status = status.started(pod, name, container.since, container.ended, expired)
        if self._written.get(metadata["uid"]) != pod_status:
            self._cluster.patch(ref_of(pod), {"status": pod_status}, metadata["resourceVersion"], "status")
            self._written[metadata["uid"]] = pod_status
