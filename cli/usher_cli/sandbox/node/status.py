"""A pod's status as the kubelet would write it.

Only Spark's container has a process. An init container is reported as done, and a sidecar as running
until the pod is deleted, so that a sidecar keeps its pod alive as a real one does.
"""

from dataclasses import dataclass

from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import Manifest

KILLED = 137


@dataclass(frozen=True)
class Exit:
    code: int
    at: str
    message: str = ""


def waiting(pod: Manifest, message: str) -> Manifest:
    state = {"waiting": {"reason": "ContainerCreating", "message": message}}
    statuses = [_container(each, state) for each in pod["spec"]["containers"]]
    return {"phase": "Pending", "containerStatuses": statuses}


def started(pod: Manifest, spark: str, since: str, ended: Exit | None) -> Manifest:
    """`spark` names the container that has the process."""
    containers = pod["spec"]["containers"]
    over = ended is not None and (len(containers) == 1 or "deletionTimestamp" in pod["metadata"])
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
    return {
        "phase": ("Failed" if ended.code else "Succeeded") if ended and over else "Running",
        "conditions": conditions,
        "hostIP": LOOPBACK,
        "podIP": LOOPBACK,
        "startTime": since,
        "containerStatuses": statuses,
        "initContainerStatuses": initial,
    }


def shows_an_exit(pod: Manifest) -> bool:
    return any("terminated" in each["state"] for each in pod["status"].get("containerStatuses", ()))


def _state(since: str, ended: Exit | None) -> Manifest:
    if ended is None:
        return {"running": {"startedAt": since}}
    outcome = {"exitCode": ended.code, "reason": "Error" if ended.code else "Completed"}
    return {"terminated": {**outcome, "message": ended.message, "startedAt": since, "finishedAt": ended.at}}


def _container(container: Manifest, state: Manifest) -> Manifest:
    running = "running" in state
    identity = {"name": container["name"], "image": container["image"], "imageID": ""}
    return {**identity, "state": state, "ready": running, "started": running, "restartCount": 0}


def _condition(type_: str, true: bool, since: str) -> Manifest:
    return {"type": type_, "status": str(true), "lastTransitionTime": since}
