"""Stands in for Knative's ApiServerSource, with one watch for each subscription."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from usher_core.client.cluster import Cluster
from usher_core.model import errors
from usher_core.model.manifest import Manifest
from usher_core.model.resources import WORKLOADS, Resource
from usher_functions.standalone.events import Event, Verb, change_event
from usher_functions.subscriptions import Subscription

_VERBS: dict[str, Verb] = {"ADDED": "add", "MODIFIED": "update", "DELETED": "delete"}
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 15.0
_WATCH_SECONDS = 60


@dataclass
class Source:
    """Turns watches into events. A failing watch is retried, since a CRD or a permission may come later."""

    cluster: Cluster
    emit: Callable[[Event], None]
    """Takes each event, from several threads. While it blocks, that thread's watch waits."""
    warn: Callable[[str], None]
    existing: bool = False
    """Whether listed objects are sent as `add` events. Knative sends nothing for them."""
    after_gap: Callable[[], None] = lambda: None
    """Is called when a watch that may have missed changes is sure to see every later one."""
    faults: dict[Resource, errors.ClusterError] = field(default_factory=dict, init=False)
    """The latest fault of each watch that is failing now."""
    _stopped: threading.Event = field(default_factory=threading.Event, init=False)
    _crash: Exception | None = field(default=None, init=False)

    def start(self, subscriptions: Iterable[Subscription]) -> None:
        """Start the watches. On return, every later change will be seen, except for those in `faults`."""
        versions: dict[Subscription, str] = {}
        # Resources are listed in the order of need: classes, then jobs, then their Workloads.
        for wanted in sorted(subscriptions, key=lambda s: (s.resource.namespaced, s.resource == WORKLOADS)):
            try:
                versions[wanted] = self._list(wanted)
            except errors.ClusterError as fault:
                if not versions and isinstance(fault, errors.Unavailable):
                    # The API server is unreachable, and each further list would wait for the same timeout.
                    raise
                versions[wanted] = ""
                self._note_fault(wanted.resource, fault)
        if not any(versions.values()):
            raise errors.Forbidden(f"Nothing can be watched at {self.cluster.host}. Check your permissions.")
        for wanted, version in versions.items():
            threading.Thread(target=self._run, args=(wanted, version), daemon=True).start()

    def wait(self, seconds: float) -> None:
        """Sleep for that long or until the source stops. Raise the exception that stopped it, if one did."""
        self._stopped.wait(seconds)
        if self._crash is not None:
            raise self._crash

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, wanted: Subscription, version: str) -> None:
        try:
            self._follow(wanted, version)
        except Exception as fault:
            # The whole source stops. Otherwise one kind would go unwatched while all looked healthy.
            self._crash = fault
            self.stop()

    def _follow(self, wanted: Subscription, version: str) -> None:
        resource, pause = wanted.resource, _FIRST_PAUSE_SECONDS
        while not self._stopped.is_set():
            try:
                if not version:
                    version = self._list(wanted)
                    self.after_gap()
                # A quiet watch shows that it works only by ending well, so a failing one is kept short.
                seconds = 1 if resource in self.faults else _WATCH_SECONDS
                for change, manifest in self.cluster.watch(resource, version, "", wanted.selector, seconds):
                    version, pause = manifest["metadata"]["resourceVersion"], _FIRST_PAUSE_SECONDS
                    if self._stopped.is_set():
                        return
                    if change in _VERBS:
                        self._send(_VERBS[change], wanted, manifest)
                self._note_success(resource)
                pause = _FIRST_PAUSE_SECONDS
            except errors.ClusterError as fault:
                if self._stopped.is_set():
                    return
                if isinstance(fault, errors.Expired | errors.NotFound):
                    version = ""
                if self._note_fault(resource, fault):
                    pause = _FIRST_PAUSE_SECONDS
                self._stopped.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _note_success(self, resource: Resource) -> None:
        if self.faults.pop(resource, None):
            self.warn(f"The watch of {resource.qualified_name} works now.")

    def _note_fault(self, resource: Resource, fault: errors.ClusterError) -> bool:
        """Record the fault and return whether it is new. A lasting fault is warned of only once."""
        is_new = type(self.faults.get(resource)) is not type(fault)
        self.faults[resource] = fault
        if is_new:
            self.warn(_describe(resource.qualified_name, fault))
        return is_new

    def _list(self, wanted: Subscription) -> str:
        """List the resource, and return the resource version to watch from."""
        for page in self.cluster.pages(wanted.resource, selector=wanted.selector):
            if not self.existing:
                break
            for manifest in page["items"] or ():
                self._send("add", wanted, manifest)
        return str(page["metadata"]["resourceVersion"])

    def _send(self, verb: Verb, wanted: Subscription, manifest: Manifest) -> None:
        self.emit(change_event(self.cluster.host, verb, wanted.resource, manifest))


def _describe(name: str, fault: errors.ClusterError) -> str:
    match fault:
        case errors.NotFound():
            return f"Skipping {name} until its CRD is installed."
        case errors.Forbidden():
            return f"Skipping {name} until RBAC allows list and watch in all namespaces."
        case errors.Expired():
            return f"The watch of {name} fell behind and starts over. Some changes were missed."
        case _:
            return f"The watch of {name} broke, and is tried again: {fault}"
