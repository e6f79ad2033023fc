"""Builds a pod's status as the kubelet would write it.

Only Spark's container has a process. An init container is reported as done, and a sidecar as running
until the pod is stopped, so that a sidecar keeps its pod alive as a real one does.
"""

from dataclasses import dataclass
from datetime import datetime

from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import Manifest, timestamp

CANNOT_START = 128
KILLED = 137

_DEADLINE_EXCEEDED = {
    "phase": "Failed",
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


@dataclass(frozen=True)
class Exit:
    code: int
    at: str
    message: str = ""
    """Why the process could not be started, if it could not."""


def waiting(pod: Manifest, message: str, now: datetime) -> Manifest:
    state = {"waiting": {"reason": "ContainerCreating", "message": message}}
    statuses = [_container(each, state) for each in pod["spec"]["containers"]]
    start = pod["status"].get("startTime", timestamp(now))
    return {"phase": "Pending", "startTime": start, "containerStatuses": statuses}


def expired_while_waiting() -> Manifest:
    return dict(_DEADLINE_EXCEEDED)


def is_expired(pod: Manifest, now: datetime) -> bool:
    """Return whether the pod has outlived its `activeDeadlineSeconds`. One that finished in time has not."""
    status, seconds = pod["status"], pod["spec"].get("activeDeadlineSeconds")
    if status["phase"] in ("Succeeded", "Failed"):
        return bool(status.get("reason") == _DEADLINE_EXCEEDED["reason"])
    if seconds is None or "startTime" not in status:
        return False
    return bool((now - datetime.fromisoformat(status["startTime"])).total_seconds() >= seconds)


def started(pod: Manifest, spark: str, since: str, ended: Exit | None, expired: bool) -> Manifest:
    """Return the status of a pod whose container `spark` has, or has had, a process."""
    containers = pod["spec"]["containers"]
    over = ended is not None and (len(containers) == 1 or expired or "deletionTimestamp" in pod["metadata"])
    sidecar = _state(since, Exit(0, ended.at) if ended and over else None)
    statuses = [_container(c, _state(since, ended) if c["name"] == spark else sidecar) for c in containers]
    initial = [
        _container(c, sidecar if c.get("restartPolicy") == "Always" else _state(since, Exit(0, since)))
        for c in pod["spec"].get("initContainers", ())
    ]
    conditions = [
        *(_condition(type_, True, since) for type_ in ("PodScheduled", "Initialized")),
        *(
            _condition(type_, not ended, ended.at if ended else since)
            for type_ in ("ContainersReady", "Ready")
        ),
    ]
    # A kubelet keeps the conditions that others wrote, such as an eviction's DisruptionTarget.
    own = {condition["type"] for condition in conditions}
    conditions += [each for each in pod["status"].get("conditions", ()) if each["type"] not in own]
    outcome = {"phase": "Running"}
    # A kubelet may report the exit before the phase, and Spark then sees a dead executor in a running pod.
    # This node always does, so that tests meet that order.
    if ended and over and _shows_an_exit(pod):
        outcome = _DEADLINE_EXCEEDED if expired else {"phase": "Failed" if ended.code else "Succeeded"}
    return {
        **outcome,
        "conditions": conditions,
        "hostIP": LOOPBACK,
        "podIP": LOOPBACK,
        "startTime": pod["status"].get("startTime", since),
        "containerStatuses": statuses,
        "initContainerStatuses": initial,
    }


def _shows_an_exit(pod: Manifest) -> bool:
    return any("terminated" in each["state"] for each in pod["status"].get("containerStatuses", ()))


def _state(since: str, ended: Exit | None) -> Manifest:
    if ended is None:
        return {"running": {"startedAt": since}}
    reason = "StartError" if ended.message else "Error" if ended.code else "Completed"
    outcome = {"exitCode": ended.code, "reason": reason}
    return {"terminated": {**outcome, "message": ended.message, "startedAt": since, "finishedAt": ended.at}}


def _container(container: Manifest, state: Manifest) -> Manifest:
    running = "running" in state
    identity = {"name": container["name"], "image": container["image"], "imageID": ""}
    return {**identity, "state": state, "ready": running, "started": running, "restartCount": 0}


def _condition(type_: str, true: bool, since: str) -> Manifest:
    return {"type": type_, "status": str(true), "lastTransitionTime": since}
