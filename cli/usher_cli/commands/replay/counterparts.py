"""Keeps a sandbox's objects in step with a capture's, without copying the writes that Usher should make."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig, merge_patch, with_value
from usher_core.model.resources import NAMESPACES, Ref, Resource
from usher_functions.standalone.events import Verb

_MARKS = (
    *(("metadata", "labels", label) for label in names.MARK_LABELS),
    *(("metadata", "annotations", annotation) for annotation in names.MARK_ANNOTATIONS),
)
_PLACEMENT = ("metadata", "annotations", names.PLACEMENT_ANNOTATION)
_STARTED = (names.State.RUNNING, names.State.STOPPING)


@dataclass
class Counterpart:
    """The sandbox's counterpart of one captured object."""

    ref: Ref
    captured: Manifest
    """The newest version of the object in the capture so far."""
    live: Manifest
    """The sandbox's version as last seen. It is kept after a deletion, for the event that reports that."""
    deleted: bool = False


class Counterparts:
    def __init__(self, cluster: Cluster, kinds: Mapping[Resource, Kind], tell: Callable[[str], None]) -> None:
        self.by_uid: dict[str, Counterpart] = {}
        """Each counterpart, by the UID that its object has in the capture."""
        self._cluster = cluster
        self._kinds = kinds
        self._tell = tell
        self._namespaces = {""}
        self._by_ref: dict[Ref, Counterpart] = {}

    def change(self, verb: Verb, resource: Resource, captured: Manifest) -> tuple[Verb, Manifest]:
        """Make the captured change in the sandbox, and return the verb and the object to deliver."""
        counterpart = self.by_uid.get(captured["metadata"]["uid"])
        if counterpart is None:
            counterpart = self._create(resource, captured)
        elif counterpart.deleted or not is_newer(captured, counterpart.captured):
            self._tell("a repeated or late event: delivered, with nothing to change")
            return verb, counterpart.live
        else:
            self._update(counterpart, captured)
        if verb == "delete" or dig(captured, "metadata", "deletionTimestamp"):
            self._delete(counterpart)
            return "delete", counterpart.live
        if not self.catch_up(counterpart) and _status(counterpart.live) != _status(captured):
            self._tell("its status waits until Usher starts it here")
        return verb, counterpart.live

    def unlabel(self, resource: Resource, captured: Manifest) -> tuple[Verb, Manifest]:
        """Remove the job's queue label, and return a deletion of the labelled job, as a watch would."""
        counterpart = self.by_uid.get(captured["metadata"]["uid"]) or self._create(resource, captured)
        if counterpart.deleted or (
            counterpart.captured is not captured and not is_newer(captured, counterpart.captured)
        ):
            return "delete", counterpart.live
        labelled = self._cluster.get(counterpart.ref)
        self._update(counterpart, with_value(captured, ("metadata", "labels", names.QUEUE_LABEL), None))
        self._tell("it only lost its queue label")
        return "delete", labelled

    def catch_up(self, counterpart: Counterpart) -> bool:
        """Copy the captured status, as the object's operator would. Return whether anything was written."""
        if counterpart.deleted or _status(counterpart.live) == _status(counterpart.captured):
            return False
        counterpart.live = self._cluster.get(counterpart.ref)
        kind = self._kinds.get(counterpart.ref.resource)
        if kind and _was_started(kind, counterpart.captured) and kind.observe(counterpart.live).suspended:
            return False
        patch = {"status": merge_patch(_status(counterpart.live), _status(counterpart.captured))}
        try:
            counterpart.live = self._cluster.patch(counterpart.ref, patch, None, "status")
        except errors.NotFound:
            # Some CRDs have no status subresource.
            counterpart.live = self._cluster.patch(counterpart.ref, patch, None)
        return True

    def _create(self, resource: Resource, captured: Manifest) -> Counterpart:
        ref = Ref(resource, captured["metadata"].get("namespace", ""), captured["metadata"]["name"])
        if (earlier := self._by_ref.get(ref)) and not earlier.deleted:
            self._tell("the capture missed the deletion of an earlier object of this name")
            self._delete(earlier)
        self.ensure_namespace(ref.namespace)
        # The record of a start's placement stays, so that Usher can undo what is still in the spec.
        manifest = with_value(_as_submitted(captured), _PLACEMENT, dig(captured, *_PLACEMENT))
        if (kind := self._kinds.get(resource)) and _was_started(kind, captured):
            self._tell("it had been started before the capture began: recreated as held")
            manifest = kind.with_suspend(manifest, True)
        try:
            live = self._cluster.create(resource, manifest)
        except errors.Conflict:
            # Every cluster has its own system PriorityClasses.
            live = self._cluster.get(ref)
        counterpart = Counterpart(ref, captured, live)
        self.by_uid[captured["metadata"]["uid"]] = self._by_ref[ref] = counterpart
        return counterpart

    def _update(self, counterpart: Counterpart, captured: Manifest) -> None:
        """Apply only what the capture changed, so that the object keeps what Usher wrote in the sandbox."""
        counterpart.live = self._cluster.get(counterpart.ref)
        kind = self._kinds.get(counterpart.ref.resource)
        if kind and _written_by_integration(kind, counterpart, captured):
            self._tell("a write by the cluster's own integration: not copied")
        elif patch := merge_patch(_as_submitted(counterpart.captured), _as_submitted(captured)):
            counterpart.live = self._cluster.patch(counterpart.ref, patch, None)
        counterpart.captured = captured

    def _delete(self, counterpart: Counterpart) -> None:
        self._cluster.delete(counterpart.ref, None)
        counterpart.deleted = True

    def ensure_namespace(self, namespace: str) -> None:
        if namespace not in self._namespaces:
            with suppress(errors.Conflict):
                self._cluster.create(NAMESPACES, {"metadata": {"name": namespace}})
            self._namespaces.add(namespace)


def is_newer(manifest: Manifest, than: Manifest) -> bool:
    """Return whether `manifest` has the higher resourceVersion, or True if either is not a number.

    Resource versions are numbers in practice. Where they are not, the order of the file decides.
    """
    new, old = (str(m["metadata"].get("resourceVersion", "")) for m in (manifest, than))
    return (len(new), new) > (len(old), old) if new.isdecimal() and old.isdecimal() else True


def _as_submitted(captured: Manifest) -> Manifest:
    """Return the object without what the API server, its operator and Usher added."""
    metadata = captured["metadata"]
    kept = {key: metadata[key] for key in ("name", "namespace", "ownerReferences") if key in metadata}
    # Both maps are always present, so that a patch removes single keys and never Usher's along with them.
    kept |= {key: metadata.get(key, {}) for key in ("labels", "annotations")}
    manifest = with_value({**captured, "metadata": kept}, ("status",), None)
    for mark in _MARKS:
        manifest = with_value(manifest, mark, None)
    return manifest


def _written_by_integration(kind: Kind, counterpart: Counterpart, captured: Manifest) -> bool:
    before, after = counterpart.captured, captured
    marked = any(dig(after, *mark) not in (None, dig(before, *mark)) for mark in _MARKS)
    # Kueue's built-in integrations leave no marks. Their writes show as a start or stop that Usher made too.
    suspended = kind.observe(after).suspended
    echoed = (
        suspended != kind.observe(before).suspended and suspended == kind.observe(counterpart.live).suspended
    )
    # A gap in the capture can fold a user's edit into the same event. Usher never edits a user's labels.
    return (marked or echoed) and _as_submitted(before)["metadata"] == _as_submitted(after)["metadata"]


def _was_started(kind: Kind, captured: Manifest) -> bool:
    progress = kind.observe(captured)
    marked = dig(captured, "metadata", "labels", names.STATE_LABEL) in _STARTED
    return marked and not progress.suspended and not progress.finished


def _status(manifest: Manifest) -> Manifest:
    return manifest.get("status") or {}
