"""Stand-ins for Kueue and for a job's operator. They decide nothing: each move is a scripted write."""

import itertools
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tests.harness.operators import status_keeper
from usher_core.model import names
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import dig, timestamp
from usher_core.model.resources import PODS, WORKLOADS, Ref

SECRET = "hunter2"
"""In the environment of each executor."""


class ScriptedKueue:
    """Writes Workload status the way Kueue's scheduler and controllers do."""

    def __init__(self, ns):
        self.ns = ns

    def admit(
        self,
        name="job",
        *,
        flavors=None,
        counts=None,
        usage=None,
        checks=None,
        generation=None,
        topology=False,
        ago=0,
        at=None,
    ):
        """`generation` plays an admission from a cache that is behind."""
        workload = self.ns.workload(name)
        assignments = [
            {
                "name": pod_set["name"],
                "resourceUsage": (usage or {}).get(pod_set["name"], {}),
                "count": (counts or {}).get(pod_set["name"], pod_set["count"]),
                **_flavors((flavors or {}).get(pod_set["name"]), (usage or {}).get(pod_set["name"], {})),
                **({"topologyAssignment": _one_node(pod_set["count"])} if topology else {}),
            }
            for pod_set in workload["spec"]["podSets"]
        ]
        status = {"admission": {"clusterQueue": "shared", "podSetAssignments": assignments}}
        if checks is not None:
            status["admissionChecks"] = [
                {"message": "", "lastTransitionTime": _time(), **check} for check in checks
            ]
        ready = all(check["state"] == "Ready" for check in checks or ())
        conditions = [("QuotaReserved", True, "QuotaReserved"), ("Admitted", ready, "Admitted")]
        if condition(workload, "Evicted"):
            conditions.append(("Evicted", False, "QuotaReserved"))
        self.write(name, conditions, status, generation=generation, ago=ago, at=at)

    def evict(self, name="job", reason="Preempted", message="Preempted to accommodate another workload"):
        self.write(name, [("Evicted", True, reason, message)])

    def explain(self, message, name="job", reason="WaitingForQuota"):
        self.write(name, [("QuotaReserved", False, reason, message)])

    def write(self, name, changes, status=None, *, generation=None, ago=0, at=None):
        workload = self.ns.workload(name)
        conditions = {entry["type"]: entry for entry in dig(workload, "status", "conditions") or ()}
        changed_at = timestamp(at) if at else _time(ago)
        for type_, value, reason, *message in changes:
            conditions[type_] = {
                "type": type_,
                "status": str(value),
                "reason": reason,
                "message": "".join(message),
                "observedGeneration": generation or workload["metadata"]["generation"],
                "lastTransitionTime": changed_at,
            }
        patch = {"status": {**(status or {}), "conditions": list(conditions.values())}}
        ref = Ref(WORKLOADS, self.ns.name, workload["metadata"]["name"])
        self.ns.admin.patch(ref, patch, None, "status")


class ScriptedOperator:
    """Writes a job's status and its pods. No kubelet runs, so it writes the pods' status too.

    A submission takes two moves, so that a test can act while it is under way.
    """

    def __init__(self, ns):
        self.ns, self.statuses = ns, status_keeper(ns.jobs)
        self._submitting, self._hung = {}, {}
        self._executor_ids = defaultdict(lambda: itertools.count(1))

    def report(self, phase, name="job"):
        return self._write(name, self.statuses.reported(self.ns.job(name), phase))

    def notice_edit(self, name="job"):
        """Kubeflow's operator discards the run at any edit of the spec. Returns the job if it did."""
        edited = self.statuses.would_invalidate(self.ns.job(name))
        return self.report("INVALIDATING", name) if edited else None

    def begin_submit(self, name="job"):
        """Returns the job as the operator read it."""
        assert not self.hangs(name), "the operator lost a status write, and waits for its own driver to go"
        job = self.notice_edit(name) or self.ns.job(name)
        if status := self.statuses.about_to_submit(job):
            job = self._write(name, status)
        self._submitting[name] = job
        return job

    def finish_submit(self, name="job", **pod):
        """Creates the leader's pod, even if the job is held by now. Says whether its status write landed."""
        read = self._submitting.pop(name)
        self.add_pods(name, self.ns.jobs.leader, 1, **pod)
        if not self.statuses.loses_conflicts:
            self._write(name, self.statuses.submitted(self.ns.job(name)))
            return True
        try:
            self._write(name, self.statuses.submitted(read), read["metadata"]["resourceVersion"])
        except Conflict:
            self._hung[name] = _revision(read)
            return False
        return True

    def hangs(self, name="job"):
        """After a lost status write, only a hold or another edit of the spec moves the operator."""
        return name in self._hung and self._hung[name] == _revision(self.ns.job(name))

    def run(self, name="job", workers=2, **pod):
        self.begin_submit(name)
        assert self.finish_submit(name, **pod), "the operator lost its status write"
        self.add_pods(name, self.ns.jobs.workers, workers, **pod)
        self.report("running", name)

    def stop(self, name="job", phase="stopped"):
        self.report(phase, name)
        self.remove_pods(name)

    def add_pods(self, name, role, count, requests=None, **metadata):
        """Running pods, which have Usher's label and name their Workload if the job's template does."""
        ns, made = self.ns, []
        placed = self._template(name, role).get("metadata")
        managed = {names.MANAGED_LABEL: "true"} if dig(placed, "labels", names.MANAGED_LABEL) else {}
        if workload := dig(placed, "annotations", names.WORKLOAD_ANNOTATION):
            metadata = {"annotations": {names.WORKLOAD_ANNOTATION: workload}, **metadata}
        for _ in range(count):
            labels = ns.jobs.pod_labels(name, role) | managed
            pod = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "namespace": ns.name,
                    "generateName": f"{name}-",
                    "labels": labels,
                    **metadata,
                },
                "spec": {
                    "containers": [{"name": "main", "image": "none", "resources": _resources(requests)}]
                },
            }
            made.append(ns.admin.create(PODS, pod))
            self.set_phase(made[-1], "Running")
        return made

    def request_executors(self, name="job", count=1, requests=None, **spec):
        """Plays a Spark driver: pending pods from the job's template, gates included, numbered from 1."""
        ns, template, made = self.ns, self._template(name, "executor"), []
        *others, spark = template["spec"]["containers"]
        spark = {**spark, "name": "spark", "image": "none", "env": [{"name": "TOKEN", "value": SECRET}]}
        containers = [*others, spark | ({"resources": _resources(requests)} if requests else {})]
        drivers = [pod["metadata"] for pod in self.pods(name, "driver")]
        for number in itertools.islice(self._executor_ids[name], count):
            labels = ns.jobs.pod_labels(name, "executor") | {"spark-exec-id": str(number)}
            metadata = {
                "namespace": ns.name,
                "name": f"{name}-exec-{number}",
                "labels": (dig(template, "metadata", "labels") or {}) | labels,
                "annotations": dig(template, "metadata", "annotations") or {},
                "ownerReferences": [
                    {"apiVersion": "v1", "kind": "Pod", "name": driver["name"], "uid": driver["uid"]}
                    for driver in drivers
                ],
            }
            pod = {"metadata": metadata, "spec": {**template["spec"], "containers": containers, **spec}}
            made.append(ns.admin.create(PODS, {"apiVersion": "v1", "kind": "Pod", **pod}))
        return made

    def set_phase(self, pod, phase):
        ready = [{"type": "Ready", "status": str(phase == "Running")}]
        return self.ns.admin.patch(
            self._ref(pod), {"status": {"phase": phase, "conditions": ready}}, None, "status"
        )

    def crash(self, pod, exit_code, reason, ago):
        """Plays the kubelet for a pod that ran for a second, and ended that many seconds ago."""
        ended = {"exitCode": exit_code, "reason": reason, "message": SECRET, "finishedAt": _time(ago)}
        container = {"name": pod["spec"]["containers"][-1]["name"], "state": {"terminated": ended}}
        status = {"phase": "Failed", "startTime": _time(ago + 1), "containerStatuses": [container]}
        return self.ns.admin.patch(self._ref(pod), {"status": status}, None, "status")

    def pods(self, name="job", role=None):
        jobs = self.ns.jobs
        labels = jobs.pod_labels(name, role) if role else {jobs.kind.pod_label: name}
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return list(self.ns.admin.list(PODS, self.ns.name, selector))

    def remove_pods(self, name="job", role=None):
        for pod in self.pods(name, role):
            # A real garbage collector may take an executor first.
            with suppress(NotFound):
                self.ns.admin.delete(self._ref(pod), None)

    def _template(self, name, role):
        """Empty if the job is gone or cannot be sized."""
        with suppress(NotFound, InvalidJob):
            pod_sets = self.ns.kind.pod_sets(self.ns.job(name))
            return next((pod_set.template for pod_set in pod_sets if pod_set.name == role), {})
        return {}

    def _write(self, name, status, version=None):
        return self.ns.admin.patch(self.ns.ref(name), {"status": status}, version, "status")

    def _ref(self, pod):
        return Ref(PODS, self.ns.name, pod["metadata"]["name"])


def condition(workload, type_):
    """A condition as (status, reason), or None."""
    conditions = dig(workload, "status", "conditions") or ()
    return next(((c["status"], c["reason"]) for c in conditions if c["type"] == type_), None)


def _flavors(flavor, usage):
    return {"flavors": dict.fromkeys(["cpu", *usage], flavor)} if flavor else {}


def _revision(job):
    return job["metadata"]["uid"], job["metadata"]["generation"]


def _resources(requests):
    """The API server wants a limit equal to the request for a GPU and the like."""
    requests = requests or {}
    return {"requests": requests, "limits": {name: n for name, n in requests.items() if "/" in name}}


def _one_node(count):
    node = {"domainCount": 1, "valuesPerLevel": [{"universal": "node-1"}], "podCounts": {"universal": count}}
    return {"levels": ["kubernetes.io/hostname"], "slices": [node]}


def _time(seconds_ago=0):
    return f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"
