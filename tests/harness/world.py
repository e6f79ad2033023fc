"""One namespace on a real API server, with a user, Usher, and scripted stand-ins for the rest."""

import json
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import yaml

from tests.harness.scripted import ScriptedKueue, ScriptedOperator
from tests.harness.usher import Usher
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig, merge_patch
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    EVENTS,
    LOCAL_QUEUES,
    NAMESPACES,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
    Resource,
)

_DEPLOY = Path(__file__).parents[2] / "deploy"
_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", namespaced=False)
_BINDINGS = Resource(_ROLES.group, "v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


class World:
    def __init__(self, sandbox, jobs):
        self.sandbox, self.admin, self.jobs, self.kind = sandbox, sandbox.cluster, jobs, jobs.kind
        self.namespace = f"test-{uuid4().hex[:10]}"
        self.kueue, self.operator = ScriptedKueue(self), ScriptedOperator(self)
        self._cluster_wide = []

    def __enter__(self):
        self.admin.create(NAMESPACES, {"metadata": {"name": self.namespace}})
        self.usher = self.replica()
        return self

    def __exit__(self, *_):
        jobs = [
            self.ref(job["metadata"]["name"]) for job in self.admin.list(self.kind.resource, self.namespace)
        ]
        workloads = [Ref(WORKLOADS, self.namespace, w["metadata"]["name"]) for w in self.workloads()]
        for ref in (*jobs, *workloads, *self._cluster_wide):
            with suppress(NotFound):
                self.admin.delete(ref, None)
                if ref.resource == WORKLOADS:
                    self.admin.patch(ref, {"metadata": {"finalizers": None}}, None)

    def replica(self, **options):
        return Usher(self.sandbox, [self.kind], **{"namespaces": [self.namespace], **options})

    def replica_forbidden(self, *plurals):
        """Usher under the shipped RBAC, less every rule about these resources."""
        user = f"{self.namespace}-{uuid4().hex[:5]}"
        documents = (d for path in _DEPLOY.rglob("rbac.yaml") for d in yaml.safe_load_all(path.read_text()))
        roles = (
            d for d in documents if d["kind"] == "ClusterRole" and "sources" not in d["metadata"]["name"]
        )
        rules = [
            {**rule, "resources": kept}
            for role in roles
            for rule in role["rules"]
            if (kept := [resource for resource in rule["resources"] if resource not in plurals])
        ]
        self.create(_ROLES, user, rules=rules)
        role = {"apiGroup": _ROLES.group, "kind": _ROLES.kind, "name": user}
        self.create(_BINDINGS, user, roleRef=role, subjects=[{"kind": "User", "name": user}])
        kept = "pods" if "limitranges" in plurals else "limitranges"
        review = {"spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": kept}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        assert poll(lambda: self.admin.request("POST", path, body=review)["status"]["allowed"], 10)
        return self.replica(user=user)

    # What a user does.

    def create(self, resource, name, metadata=None, **fields):
        ref = Ref(resource, self.namespace if resource.namespaced else "", name)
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

    def submit(
        self,
        name="job",
        *,
        workers=2,
        priority=None,
        labels=None,
        annotations=None,
        spec=None,
        suspended=True,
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

    # Shortcuts through the lifecycle.

    def reconcile(self, name="job"):
        """Delivers the event that the job's latest change causes."""
        return self.usher.notify(self.job(name))

    def queued(self, name="job", **options):
        self.submit(name, **options)
        assert self.reconcile(name) == 204
        assert self.state(name) == "Pending", self.message(name)
        return self.workload(name)

    def started(self, name="job", *, admission=None, **options):
        self.queued(name, **options)
        self.kueue.admit(name, **(admission or {}))
        assert self.usher.notify(self.workload(name)) == 204
        assert not self.suspended(name), self.message(name)

    def running(self, name="job", **options):
        self.started(name, **options)
        self.operator.run(name, options.get("workers", 2))
        assert self.reconcile(name) == 204

    # What is stored.

    def ref(self, name="job"):
        return Ref(self.kind.resource, self.namespace, name)

    def job(self, name="job"):
        return self.admin.get(self.ref(name))

    def suspended(self, name="job"):
        return self.kind.observe(self.job(name)).suspended

    def state(self, name="job"):
        return dig(self.job(name), "metadata", "labels", names.STATE_LABEL)

    def message(self, name="job"):
        return dig(self.job(name), "metadata", "annotations", names.MESSAGE_ANNOTATION)

    def reasons(self, name="job"):
        """Of the notices that hold, as they are stored on the job."""
        stored = dig(self.job(name), "metadata", "annotations", names.REASONS_ANNOTATION) or "[]"
        return [notice["reason"] for notice in json.loads(stored)]

    def workloads(self):
        return list(self.admin.list(WORKLOADS, self.namespace))

    def workload(self, name="job"):
        """The one Workload that a job of this name owns, or None."""
        owned = [
            w
            for w in self.workloads()
            if any(o["name"] == name for o in w["metadata"].get("ownerReferences", ()))
        ]
        assert len(owned) <= 1
        return owned[0] if owned else None

    def workload_ref(self, name="job"):
        return Ref(WORKLOADS, self.namespace, self.workload(name)["metadata"]["name"])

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
        return list(self.admin.list(EVENTS, self.namespace, fields=fields))

    def warnings(self, name="job"):
        return sorted(event["reason"] for event in self.events(name, "Warning"))


def _merged(base, patch):
    both = {key for key in patch if isinstance(patch[key], dict) and isinstance(base.get(key), dict)}
    return base | {key: _merged(base[key], value) if key in both else value for key, value in patch.items()}
