"""Recreates a capture's pods in the sandbox, standing in for the operator, Spark and the kubelet.

Ungating a pod, and deleting an evicted pod, are left to Usher.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from usher_cli.commands.replay.counterparts import Counterpart, is_newer
from usher_cli.inspection.pod_outline import outline
from usher_cli.inspection.spark_pods import is_a_job
from usher_cli.sandbox import kubelet
from usher_cli.sandbox.job_status import is_true
from usher_core.client.cluster import Cluster
from usher_core.kinds import DRIVER_POD
from usher_core.model import errors, names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig, merge_patch, with_value
from usher_core.model.resources import PODS, Ref, Resource
from usher_core.model.workload import workload_name
from usher_core.rules.job import Job
from usher_functions.standalone.events import Verb

_GATE = {"name": names.QUOTA_GATE}
_GUARANTEE_LABEL = ("metadata", "labels", names.GUARANTEE_LABEL)
_WORKLOAD = ("metadata", "annotations", names.WORKLOAD_ANNOTATION)
_USHERS_LABELS = (names.FENCE_LABEL, names.POD_SET_LABEL, names.LOCAL_QUEUE_LABEL, names.CLUSTER_QUEUE_LABEL)
# Earlier releases had the marks of yielding on the pod.
_EXECUTORS_LABELS = (*_USHERS_LABELS, names.UNGATED_FOR_LABEL, names.YIELDS_IN_LABEL)
_EXECUTORS_ANNOTATIONS = (
    names.WORKLOAD_ANNOTATION,
    names.WORKLOAD_UID_ANNOTATION,
    names.YIELDED_FLAVORS_ANNOTATION,
)
_DRIVERS_LABELS = (*_USHERS_LABELS, *names.MARK_LABELS, names.OWNER_LABEL)
_DRIVERS_ANNOTATIONS = (
    *names.MARK_ANNOTATIONS,
    *(names.WORKLOAD_ANNOTATION, names.EXECUTOR_SIZES_ANNOTATION),
    *(names.MAX_PENDING_ANNOTATION, names.MAX_FAILURES_ANNOTATION, *names.SETTING_ANNOTATIONS),
)
SIZES = ("metadata", "annotations", names.EXECUTOR_SIZES_ANNOTATION)


class RecordedPods:
    def __init__(
        self,
        cluster: Cluster,
        counterparts: dict[str, Counterpart],
        kinds: Mapping[Resource, Kind],
        tell: Callable[[str], None],
        eviction_of: Callable[[Counterpart], Manifest | None],
    ) -> None:
        self._cluster = cluster
        self._counterparts = counterparts
        self._kinds = kinds
        self._tell = tell
        self._by_ref: dict[Ref, Counterpart] = {}
        self._eviction_of = eviction_of
        self._evicted: set[str] = set()

    def create(self, captured: Manifest, job: Counterpart) -> bool:
        """Create the pod as it was before Usher or a node had it. Return False if its job is not started."""
        if job.deleted or self._kinds[job.ref.resource].observe(self._cluster.get(job.ref)).suspended:
            return False
        pod = self._as_created(captured)
        name = workload_name(job.ref, job.live["metadata"]["uid"])
        if dig(pod, *_GUARANTEE_LABEL):
            pod = self._gated(with_value(pod, _GUARANTEE_LABEL, name))
        elif dig(pod, *_WORKLOAD):
            pod = with_value(pod, _WORKLOAD, name)
        self._store(captured, pod)
        return True

    def create_standalone(self, captured: Manifest, sizes: str | None) -> bool:
        """Create a driver that is a job, or a client-mode executor. Return False if a driver has no sizes.

        A capture has no ConfigMaps, so a driver is created with the sizes that Usher had read from its own.
        """
        is_driver = is_a_job(captured)
        pod = with_value(self._as_created(captured), SIZES, sizes)
        ended = is_driver and DRIVER_POD.observe(outline(captured)).finished
        if is_driver and not ended:
            if DRIVER_POD.config_maps(pod):
                return False
            unplaced = Job(DRIVER_POD, {**pod, "metadata": captured["metadata"]}).own_spec
            pod = {**pod, "spec": unplaced}
        counterpart = self._store(captured, pod if ended else self._gated(pod))
        if ended:
            self._run(counterpart)
            self.exists(counterpart)
        return True

    def _gated(self, pod: Manifest) -> Manifest:
        if is_gated(pod):
            return pod
        self._tell("it had been ungated before the capture began: recreated with its gate")
        return with_value(pod, ("spec", "schedulingGates"), [*_gates(pod), _GATE])

    def _store(self, captured: Manifest, pod: Manifest) -> Counterpart:
        ref = Ref(PODS, captured["metadata"].get("namespace", ""), captured["metadata"]["name"])
        if (earlier := self._by_ref.get(ref)) and self.exists(earlier):
            self._tell("the capture missed the deletion of an earlier pod of this name")
            self._remove(earlier)
        counterpart = Counterpart(ref, captured, self._cluster.create(PODS, pod))
        self._counterparts[captured["metadata"]["uid"]] = self._by_ref[ref] = counterpart
        return counterpart

    def change(self, verb: Verb, captured: Manifest, *, unlabelled: bool) -> Verb:
        """Make the captured change to the pod in the sandbox, and return the verb to deliver."""
        pod = self._counterparts[captured["metadata"]["uid"]]
        if not self.exists(pod):
            return "delete"
        if verb != "delete" and not is_newer(captured, pod.captured):
            self._tell("a repeated or late event: delivered, with nothing to change")
            return verb
        before, pod.captured = pod.captured, captured
        if unlabelled:
            self._tell(f"it only lost the label {names.MANAGED_LABEL}")
            self._cluster.patch(pod.ref, {"metadata": {"labels": {names.MANAGED_LABEL: None}}}, None)
            return "delete"
        if is_gated(before) and not is_gated(captured):
            self._tell("ungated by the cluster's own Usher: not copied")
        elif patch := merge_patch(*map(_editable, (before, captured))):
            pod.live = self._cluster.patch(pod.ref, {"metadata": patch}, None)
        self.catch_up(pod)
        if verb == "delete":
            self._remove(pod)
        return "delete" if pod.deleted else verb

    def note_workload(self, driver: Counterpart, captured: Manifest) -> None:
        """Remember whether the driver's Workload is evicted, in which case it was Usher that deleted it."""
        note = self._evicted.add if is_true(captured, ConditionType.EVICTED) else self._evicted.discard
        note(driver.captured["metadata"]["uid"])

    def catch_up(self, pod: Counterpart) -> bool:
        """Bring the pod to its captured state, unless it is gated. Return whether anything was written."""
        if not self.exists(pod):
            return False
        version = pod.live["metadata"]["resourceVersion"]
        if not is_gated(pod.live):
            self._run(pod)
        elif dig(pod.captured, "spec", "nodeName"):
            self._tell("its status waits until Usher ungates it here")
        if _is_terminating(pod.captured) and not _is_terminating(pod.live):
            is_evicted = pod.captured["metadata"]["uid"] in self._evicted or self._eviction_of(pod)
            if is_evicted and not is_gated(pod.captured):
                self._tell("deleted by the cluster's own Usher: not copied")
            else:
                self._cluster.delete(pod.ref, None)
        return not self.exists(pod) or pod.live["metadata"]["resourceVersion"] != version

    def _run(self, pod: Counterpart) -> None:
        captured = outline(pod.captured)
        # Gates other than Usher's are removed when the capture shows that their owners removed them.
        if (gates := [gate for gate in _gates(pod.live) if gate in _gates(captured)]) != _gates(pod.live):
            self._cluster.patch(pod.ref, {"spec": {"schedulingGates": gates}}, None)
        node = dig(captured, "spec", "nodeName")
        if node and not (gates or dig(pod.live, "spec", "nodeName") or _is_terminating(pod.live)):
            kubelet.bind(self._cluster, pod.ref, node)
        status = captured.get("status")
        if status and not is_gated(captured) and status != outline(pod.live).get("status"):
            self._cluster.patch(pod.ref, {"status": status}, None, "status")

    def _as_created(self, captured: Manifest) -> Manifest:
        metadata = {key: captured["metadata"].get(key) for key in ("name", "namespace")} | _editable(captured)
        metadata["ownerReferences"] = [
            {**owner, "uid": known.live["metadata"]["uid"]}
            if (known := self._counterparts.get(owner["uid"]))
            else owner
            for owner in captured["metadata"].get("ownerReferences", ())
        ]
        pod = with_value(outline({**captured, "metadata": metadata}), ("status",), None)
        return with_value(pod, ("spec", "nodeName"), None)

    def exists(self, pod: Counterpart) -> bool:
        """Read the pod again into `pod.live`, and return whether it still exists."""
        if not pod.deleted:
            try:
                pod.live = self._cluster.get(pod.ref)
            except errors.NotFound:
                pod.deleted = True
        return not pod.deleted

    def _remove(self, pod: Counterpart) -> None:
        with suppress(errors.NotFound):
            kubelet.remove(self._cluster, pod.ref)
        pod.deleted = True


def _editable(captured: Manifest) -> Manifest:
    """Return the pod's labels and annotations, less those that Usher writes on executors and drivers."""
    labels, annotations = (captured["metadata"].get(key, {}) for key in ("labels", "annotations"))
    if names.GUARANTEE_LABEL in labels:
        labels = {key: value for key, value in labels.items() if key not in _EXECUTORS_LABELS}
        annotations = {key: value for key, value in annotations.items() if key not in _EXECUTORS_ANNOTATIONS}
    elif is_a_job(captured):
        labels = {key: value for key, value in labels.items() if key not in _DRIVERS_LABELS}
        annotations = {key: value for key, value in annotations.items() if key not in _DRIVERS_ANNOTATIONS}
    return {"labels": labels, "annotations": annotations}


def is_gated(pod: Manifest) -> bool:
    return _GATE in _gates(pod)


def _gates(pod: Manifest) -> list[Manifest]:
    gates = dig(pod, "spec", "schedulingGates")
    return gates if isinstance(gates, list) else []


def _is_terminating(pod: Manifest) -> bool:
    return dig(pod, "metadata", "deletionTimestamp") is not None
