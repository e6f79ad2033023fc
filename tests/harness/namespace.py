"""A test's namespace on a real API server: what a user does in it, and what is stored there."""

import json
from contextlib import suppress
from uuid import uuid4

from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig, merge_patch
from usher_core.model.pod import Pod
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    EVENTS,
    LOCAL_QUEUES,
    NAMESPACES,
    PODS,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
)
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.losses import Losses
from usher_core.rules.records.slots import Slots


class Namespace:
    """A namespace for one kind of job. It is created on entry, and its jobs are deleted on exit.

    A `mirror` answers the reads of jobs and Workloads in place of the API server. With `absent_ok`, a job
    that does not exist reads as empty, for tests in which other programs create and delete it.
    """

    def __init__(self, sandbox, jobs, *, name=None, admin=None, mirror=None, absent_ok=False):
        self.sandbox, self.jobs, self.kind = sandbox, jobs, jobs.kind
        self.name, self.admin = name or f"test-{uuid4().hex[:10]}", admin or sandbox.cluster
        self._mirror, self._absent_ok, self._cluster_wide = mirror, absent_ok, []

    def __enter__(self):
        self.admin.create(NAMESPACES, {"metadata": {"name": self.name}})
        return self

    def __exit__(self, *_):
        jobs = [self.ref(job["metadata"]["name"]) for job in self.admin.list(self.kind.resource, self.name)]
        workloads = [Ref(WORKLOADS, self.name, w["metadata"]["name"]) for w in self.workloads()]
        for ref in (*jobs, *workloads, *self._cluster_wide):
            with suppress(NotFound):
                self.admin.delete(ref, None)
                if ref.resource == WORKLOADS:
                    self.admin.patch(ref, {"metadata": {"finalizers": None}}, None)

    def own(self, name):
        """Return a name for a cluster-wide object that no other test has."""
        return f"{self.name}-{name}"

    # What a user does.

    def create(self, resource, name, metadata=None, **fields):
        ref = Ref(resource, self.name if resource.namespaced else "", name)
        if not resource.namespaced:
            self._cluster_wide.append(ref)
        metadata = {"name": name, "namespace": ref.namespace, **(metadata or {})}
        manifest = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
        return self.admin.create(resource, manifest)

    def workload_priority_class(self, name, value):
        return self.create(WORKLOAD_PRIORITY_CLASSES, name, value=value)

    def priority_class(self, name, value, default=False):
        return self.create(PRIORITY_CLASSES, name, value=value, globalDefault=default)

    def flavor(self, name, **spec):
        return self.create(RESOURCE_FLAVORS, name, spec=spec)

    def queue(self, flavors, cpu=1000):
        """Create the LocalQueue `team`, and the ClusterQueue that the scripted Kueue admits by."""
        quotas = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "1000Gi"}]
        group = {
            "coveredResources": ["cpu", "memory"],
            "flavors": [{"name": flavor, "resources": quotas} for flavor in flavors],
        }
        self.create(CLUSTER_QUEUES, "shared", spec={"namespaceSelector": {}, "resourceGroups": [group]})
        self.create(LOCAL_QUEUES, "team", spec={"clusterQueue": "shared"})

    def activate_queue(self, **status):
        """Report on the ClusterQueue as a running Kueue does. Usher then expects it to answer at once."""
        active = {"type": "Active", "status": "True", "reason": "Ready", "message": ""}
        conditions = [active | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]
        patch = {"status": {"conditions": conditions, **status}}
        self.admin.patch(Ref(CLUSTER_QUEUES, "", "shared"), patch, None, "status")

    def submit(self, name="job", **options):
        """Create a job. A kind that needs more than one manifest, such as a driver pod, submits itself."""
        if hasattr(self.jobs, "submit"):
            return self.jobs.submit(self, name, **options)
        return self._submit_manifest(name, **options)

    def _submit_manifest(
        self, name, *, workers=2, priority=None, labels=None, annotations=None, spec=None, suspended=True
    ):
        labels = {names.QUEUE_LABEL: "team", names.PRIORITY_CLASS_LABEL: priority, **(labels or {})}
        metadata = {
            "labels": {k: v for k, v in labels.items() if v is not None},
            "annotations": annotations or {},
        }
        job = self.kind.with_suspend({"spec": _merged(self.jobs.spec(workers), spec or {})}, suspended)
        return self.create(self.kind.resource, name, metadata, spec=job["spec"])

    def edit(self, spec, name="job"):
        return self.admin.patch(self.ref(name), {"spec": spec}, None)

    def label(self, key, value, name="job"):
        return self.admin.patch(self.ref(name), {"metadata": {"labels": {key: value}}}, None)

    def annotate(self, key, value, name="job"):
        return self.admin.patch(self.ref(name), {"metadata": {"annotations": {key: value}}}, None)

    def set_suspend(self, suspended, name="job"):
        job = self.job(name)
        return self.admin.patch(
            self.ref(name), merge_patch(job, self.kind.with_suspend(job, suspended)), None
        )

    def delete(self, name="job"):
        job = self.job(name)
        self.admin.delete(self.ref(name), None)
        return job

    def edit_workload(self, patch, name="job"):
        return self.admin.patch(self.workload_ref(name), patch, None)

    # What is stored.

    def ref(self, name="job"):
        return Ref(self.kind.resource, self.name, name)

    def job(self, name="job"):
        try:
            return self._mirror.job(name) if self._mirror else self.admin.get(self.ref(name))
        except NotFound:
            if self._absent_ok:
                return {}
            raise

    def suspended(self, name="job"):
        return self.kind.observe(self.job(name)).suspended

    def state(self, name="job"):
        return dig(self.job(name), "metadata", "labels", names.STATE_LABEL)

    def message(self, name="job"):
        return dig(self.job(name), "metadata", "annotations", names.MESSAGE_ANNOTATION)

    def reasons(self, name="job"):
        """Return the reasons of the notices that are stored on the job."""
        stored = dig(self.job(name), "metadata", "annotations", names.REASONS_ANNOTATION) or "[]"
        return [notice["reason"] for notice in json.loads(stored)]

    def workloads(self):
        return self._mirror.workloads() if self._mirror else list(self.admin.list(WORKLOADS, self.name))

    def workload(self, name="job"):
        """Return the Workload of the job of this name, or None. It may also name a block or an extra."""
        if self._mirror:
            return self._mirror.workload(name)
        workloads = self.workloads()
        owned = [
            w for w in workloads if any(o["name"] == name for o in w["metadata"].get("ownerReferences", ()))
        ]
        assert len(owned) <= 1
        if owned:
            return owned[0]
        block = self.block_of(name)
        named = block.workload.name if block else name
        return next((w for w in workloads if w["metadata"]["name"] == named), None)

    def blocks(self):
        """Return the blocks of extras, the oldest first."""
        found = filter(None, (Block.of(Workload.model_validate(each)) for each in self.workloads()))
        return sorted(found, key=lambda block: block.age)

    def block_of(self, executor):
        """Return the block in which an executor has a slot, or else the one that it waits for, or None."""
        blocks = self.blocks()
        if held := [block for block in blocks if executor in block.slots]:
            return held[0]
        if not (manifest := self.pod(executor)) or not (pod := Pod.model_validate(manifest)).gated:
            return None
        alike = (each for each in blocks if (each.group, each.shape) == (Group.of(pod), pod.shape))
        return next((block for block in alike if not block.is_claimed), None)

    def workload_ref(self, name="job"):
        return Ref(WORKLOADS, self.name, self.workload(name)["metadata"]["name"])

    def counts(self, name="job"):
        return [pod_set["count"] for pod_set in self.workload(name)["spec"]["podSets"]]

    def has_quota(self, name="job"):
        status = dig(self.workload(name), "status") or {}
        finished = any(
            c["type"] == "Finished" and c["status"] == "True" for c in status.get("conditions", ())
        )
        return "admission" in status and not finished

    def events(self, name="job", type_=None):
        fields = f"involvedObject.name={name}" + (f",type={type_}" if type_ else "")
        return list(self.admin.list(EVENTS, self.name, fields=fields))

    def warnings(self, name="job"):
        return sorted(event["reason"] for event in self.events(name, "Warning"))

    def pod_ref(self, name):
        return Ref(PODS, self.name, name)

    def pod(self, name):
        try:
            return self.admin.get(self.pod_ref(name))
        except NotFound:
            return None

    def gated(self, executor):
        return Pod.model_validate(self.pod(executor)).gated

    def slots(self, name="job"):
        record = dig(self.workload(name), "metadata", "annotations", names.SLOTS_ANNOTATION) or ""
        return sorted(Slots.parse(record).holders)

    def losses(self, name="job"):
        return Losses.of(Workload.model_validate(self.workload(name)))

    def extras(self):
        """Return the names of the executors that have a slot in a block."""
        return sorted(name for block in self.blocks() for name in block.slots.holders)


def _merged(base, patch):
    both = {key for key in patch if isinstance(patch[key], dict) and isinstance(base.get(key), dict)}
    return base | {key: _merged(base[key], value) if key in both else value for key, value in patch.items()}
