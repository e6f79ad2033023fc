"""Builds what a decision reads: one job, its Workload, its pods and the classes, as plain manifests.

Each method gives a new situation, and refuses one that no cluster could be in.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from tests.harness.jobs import ApacheApplications
from usher_core.engine.shortcuts import EventSnapshot
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.flavors import ResourceFlavor
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import dig, timestamp
from usher_core.model.names import State
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    LOCAL_QUEUES,
    PODS,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
)
from usher_core.model.settings import Settings
from usher_core.model.workload import Workload
from usher_core.rules.decide import decide_with
from usher_core.rules.job import Job
from usher_core.rules.records.start import PlacementRecord, StartRecord
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Get
from usher_core.rules.workload import placement, priority, workload_spec

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
HOUR = 3600
APACHE = ApacheApplications()
SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def ago(seconds):
    return timestamp(NOW - timedelta(seconds=seconds))


class Impossible(Exception):
    pass


def _require(condition, rule):
    if not condition:
        raise Impossible(rule)


@dataclass(frozen=True)
class Situation:
    jobs: object
    """How its kind is written, as in `tests.harness.jobs`."""
    job: dict | None
    workload: dict | None = None
    objects: dict = field(default_factory=dict)
    """Everything else, by `Ref`."""
    newer_job: dict | None = None
    """What a second read of the job finds, if that differs."""
    forbidden: tuple = ()
    refusals: dict = field(default_factory=dict)
    snapshot_class: type = Snapshot
    named_workloads: tuple = ()
    settings: Settings = field(default_factory=Settings)

    # What the rules see.

    @property
    def snapshot(self):
        kind = self.jobs.kind
        ref = Ref(kind.resource, "team", "job")
        return self.snapshot_class(kind, ref, self.settings, self.named_workloads, refusals=self.refusals)

    def read(self, read):
        stored = dict(self.objects)
        if self.workload:
            stored[Ref(WORKLOADS, "team", self.workload["metadata"]["name"])] = self.workload
        if (read.ref if isinstance(read, Get) else read).resource in self.forbidden:
            return Absent.FORBIDDEN
        if not isinstance(read, Get):
            found = (manifest for ref, manifest in stored.items() if ref.resource == read.resource)
            return [each for each in found if read.selector.selects(each["metadata"].get("labels", {}))]
        if read.ref == self.snapshot.ref:
            return (read.after and self.newer_job) or self.job or Absent.MISSING
        return stored.get(read.ref, Absent.MISSING)

    def quick(self):
        """As an event's reconcile sees it. The default is a sweep's."""
        return replace(self, snapshot_class=EventSnapshot)

    def told_of(self, workload):
        """By the event or the sweep."""
        return replace(self, named_workloads=(workload,))

    def configured(self, **settings):
        return replace(self, settings=Settings(**settings))

    def sized_by(self, pod_sets):
        """After an upgrade of Usher that brings other sizing rules."""
        jobs = copy(self.jobs)
        jobs.kind = copy(jobs.kind)
        jobs.kind.pod_sets = pod_sets
        return replace(self, jobs=jobs)

    def unsizable_by_new_rules(self):
        def refuse(_):
            raise InvalidJob("A new rule refuses it.", "Change it.")

        return self.sized_by(refuse)

    def forbidding(self, *resources):
        return replace(self, forbidden=resources)

    def refusing(self, *actions, error=Refused):
        return replace(self, refusals=dict.fromkeys(actions, error("No.")))

    def changed_meanwhile(self):
        return replace(self, newer_job=self.annotated({"edited": "since"}).job)

    def having(self, resource, name, **fields):
        namespace = "team" if resource.namespaced else ""
        manifest = merged({"metadata": {"name": name, "namespace": namespace}}, fields)
        return replace(self, objects={**self.objects, Ref(resource, namespace, name): manifest})

    def in_queue(self, *flavors, cohort=None, preemption=None, strategy=None, name="shared", **spec):
        """Its LocalQueue feeds a ClusterQueue with these flavors, each a name and its nominal CPUs."""
        quotas = [
            {"name": flavor, "resources": [{"name": "cpu", "nominalQuota": n}]} for flavor, n in flavors
        ]
        spec |= {
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": quotas}],
            "cohortName": cohort,
            "preemption": {"withinClusterQueue": preemption},
            "queueingStrategy": strategy,
        }
        queue = self.having(CLUSTER_QUEUES, name, spec=spec)
        return queue.having(LOCAL_QUEUES, "team", spec={"clusterQueue": "shared"})

    def lacking(self, resource):
        return replace(self, objects={ref: o for ref, o in self.objects.items() if ref.resource != resource})

    # What a user does.

    def labelled(self, labels):
        return self.with_job(metadata={"labels": labels})

    def unlabelled(self):
        return self.labelled({names.QUEUE_LABEL: None})

    def annotated(self, annotations):
        return self.with_job(metadata={"annotations": annotations})

    def edited(self, spec):
        return self.with_job(spec=spec)

    def resized(self, workers):
        return self.edited(self.jobs.resized(workers))

    def suspended(self):
        return self._stored(self.jobs.kind.with_suspend(self.job, True))

    def unsuspended(self):
        return self._stored(self.jobs.kind.with_suspend(self.job, False))

    def without_marks(self):
        return self._stored(marks.without_marks(self.job))

    def deleted(self):
        return replace(self, job=None)

    def created_again(self):
        """Deleted, and submitted anew under the same name a minute ago."""
        successor = a_job(self.jobs).with_job(metadata={"uid": "successor", "creationTimestamp": ago(60)})
        return replace(self, job=successor.job)

    def deactivated(self):
        return self.with_workload(spec={"active": False})

    def workload_deleted(self, seconds_ago=0):
        return self.with_workload(metadata={"deletionTimestamp": ago(seconds_ago)})

    def workload_gone(self):
        return replace(self, workload=None)

    # What Kueue does.

    def reserved(
        self, *, flavor=None, workers=None, checks=(), generation=None, seconds_ago=HOUR, with_usage=False
    ):
        """`flavor` and `workers` are for the last pod set. `generation` is the one that Kueue saw."""
        _require(self.workload, "Kueue reserves quota for a Workload")
        _require(not self._workload.reserved, "quota is reserved once")
        *leaders, last = ({"name": p["name"], "count": p["count"]} for p in self.workload["spec"]["podSets"])
        last = merged(last, {"count": workers or last["count"], "flavors": flavor and {"cpu": flavor}})
        assignments = [*leaders, last]
        if with_usage:
            assignments = [each | {"resourceUsage": {"cpu": str(each["count"])}} for each in assignments]
        admission = {"clusterQueue": "shared", "podSetAssignments": assignments}
        reserved = self.with_workload(status={"admission": admission, "admissionChecks": list(checks)})
        if self._workload.condition("Evicted"):
            reserved = reserved.with_condition("Evicted", False, "QuotaReserved")
        return reserved.with_condition("QuotaReserved", True, "QuotaReserved", seconds_ago, generation)

    def admitted(self, seconds_ago=HOUR, **reservation):
        reserved = self.reserved(seconds_ago=seconds_ago, **reservation)
        return reserved.with_condition("Admitted", True, "Admitted", seconds_ago)

    def evicted(self, reason="Preempted"):
        _require(self._workload and self._workload.has_quota, "Kueue evicts a Workload that has quota")
        return self.with_condition("Evicted", True, reason)

    # What the operator does.

    def reporting(self, phase):
        return self._stored({**self.job, "status": self.jobs.status(phase)})

    def running(self, workers=2):
        """With every pod ready, which the Workload shows if it is admitted."""
        _require(not self._job.progress.suspended, "an operator runs no job that is held")
        running = self.reporting("running").with_pods(workers=workers)
        admitted = self._workload and self._workload.admitted
        return running.with_condition("PodsReady", True, "Started") if admitted else running

    def with_pods(self, leaders=1, workers=2, *, phase="Running", cpu="1", **metadata):
        """In place of those that it had."""
        situation = self.without_pods()
        if self.workload and self._workload.annotation(names.PLACEMENT_ANNOTATION):
            metadata.setdefault("annotations", {names.WORKLOAD_ANNOTATION: self._workload.name})
        for number, role in enumerate([self.jobs.leader] * leaders + [self.jobs.workers] * workers):
            labels = self.jobs.pod_labels("job", role)
            situation = situation.having(
                PODS,
                f"pod-{number}",
                metadata={"labels": labels, "creationTimestamp": ago(HOUR / 2), **metadata},
                spec={"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]},
                status={"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]},
            )
        return situation

    def without_pods(self):
        return self.lacking(PODS)

    # What Usher has done before.

    def queued(self, *, unresolved=False):
        """`unresolved` is for one that was queued while the default priority could not be read."""
        job = self._job
        _require(not self.workload, "a job has one Workload")
        _require(job.queue and job.progress.suspended, "only a held job with a queue label is queued")
        _require(isinstance(job.demand, Demand), "only a job that can be sized is queued")
        resolved = priority.Priority(priority.DEFAULT_SOURCE, 0)
        if unresolved:
            resolved = priority.Priority(priority.UNRESOLVED_SOURCE, None)
        elif asked := priority.class_asked_for(job):
            _require(asked in self.objects, "a job is queued once its class exists")
            source = f"{asked.resource.kind}/{asked.name}"
            resolved = priority.Priority(source, self.objects[asked]["value"], asked)
        stamps = {"metadata": {"uid": "workload", "generation": 1, "resourceVersion": "100"}}
        workload = merged(workload_spec.new_workload(job, job.demand, resolved), stamps)
        return replace(self, workload=workload).in_state(State.PENDING)

    def dequeued(self):
        _require(not self._workload.reserved, "only a Workload without quota is kept out of the queue")
        return self.with_condition("QuotaReserved", False, "OnHold")

    def queued_before_elastic(self, min_count=None):
        """By an Usher that reserved every job's maximum, and let Kueue grant as few as `min_count`."""
        queued = self.annotated({names.EXECUTORS_ANNOTATION: "reserved"}).queued()
        *leaders, last = queued.workload["spec"]["podSets"]
        pod_sets = [*leaders, merged(last, {"minCount": min_count})]
        stored = replace(queued, workload=merged(queued.workload, {"spec": {"podSets": pod_sets}}))
        return stored.annotated({names.EXECUTORS_ANNOTATION: None})

    def start_recorded(self, seconds_ago=HOUR, caps=None, **details):
        """With `caps`, a patch of the spec that may be empty, it is a start by that earlier Usher."""
        _require(self._workload and self._workload.admitted, "a start needs an admission")
        _require(self._job.progress.suspended, "only a held job is started")
        job = self._to_run
        mode = {
            "elastic": job.elastic,
            "annotations": (job.start and job.start.annotations) or job.executor_annotations,
        }
        record = StartRecord(
            **dict(self._placement(caps)[1]),
            job_generation=self.job["metadata"]["generation"],
            job_status=self._job.status_digest,
            reserved_at=self._workload.reserved_at,
            started_at=NOW - timedelta(seconds=seconds_ago),
            **(mode if caps is None else {}),
            **details,
        )
        settled = None if record.is_reserved else str(self._workload.spec.priority or 0)
        text = record.model_dump_json(by_alias=True)
        return self.workload_annotated(
            {names.PLACEMENT_ANNOTATION: text, names.EXTRAS_PRIORITY_ANNOTATION: settled}
        )

    def started(self, seconds_ago=HOUR, caps=None, **details):
        recorded = self.start_recorded(seconds_ago, caps, **details)
        placed, record = self._placement(caps)
        started = recorded._stored(self.jobs.kind.with_suspend(placed, False)).in_state(State.RUNNING)
        return started.annotated({names.PLACEMENT_ANNOTATION: record.model_dump_json()})

    def spec_accepted(self):
        return self.workload_annotated(self._job.sized_from)

    def start_barred(self, ending):
        _require(self._workload.has_quota, "only a Workload with quota could start a job")
        return self.workload_annotated({names.RELEASING_ANNOTATION: f"{ending}: of a cause"})

    def suspension_noted(self, seconds_ago):
        return self.workload_annotated({names.SUSPENDED_AT_ANNOTATION: ago(seconds_ago)})

    def blocking_no_admission(self):
        """Its Workload, which is not ready, has the condition by which Kueue admits others all the same."""
        reason = "StoppingBeforeRecovery" if self._workload.has_lost_pods else "StoppingBeforeStart"
        return self.with_condition("PodsReady", True, reason)

    def stopping(self):
        """Held by Usher, and fenced against the Workload as it is now."""
        has_quota = self._workload and self._workload.has_quota
        fence = self.workload["metadata"]["resourceVersion"] if has_quota else None
        return self.suspended().in_state(State.STOPPING).labelled({names.FENCE_LABEL: fence})

    def stopped(self):
        return self.stopping().reporting("stopped").without_pods()

    def restored(self):
        _require(
            self._job.progress.suspended and self._job.placed, "only a held job with a placement is restored"
        )
        return self._stored(self._job.original).annotated({names.PLACEMENT_ANNOTATION: None})

    def released(self):
        _require(self._workload.if_true("Evicted"), "only an evicted Workload is released")
        return (
            self.with_workload(status={"admission": None})
            .with_condition("QuotaReserved", False, "PendingEvaluation")
            .with_condition("Admitted", False, "NoReservation")
            .with_condition("PodsReady", False, "WaitForStart")
        )

    def run_forgotten(self):
        _require(not self._job.placed, "a run is forgotten once its start is undone")
        return self.workload_annotated(dict.fromkeys(names.RUN_ANNOTATIONS))

    def workload_finished(self, reason):
        return self.with_condition("Finished", True, reason)

    def with_finalizers(self, *finalizers):
        _require(finalizers or not self._workload.deleting, "a deleted object goes with its last finalizer")
        return self.with_workload(metadata={"finalizers": list(finalizers)})

    def retired(self):
        """Its finished Workload, after Usher's last write."""
        return self.with_finalizers().with_workload(metadata={"labels": {names.FINISHED_LABEL: "true"}})

    def marked(self):
        """With the marks that Usher has for it now."""
        _, step = decide_with(self.snapshot, self.read, lambda: NOW)
        # No refusal here: a broken rule must fail its rows, and not the import of their table.
        return self._stored(marks.with_marks(self.job, step.report)) if step.report else self

    def in_state(self, state):
        return self.labelled({names.STATE_LABEL: state and state.value})

    # Any other change.

    def with_job(self, **patch):
        _require(self.job, "the job is gone")
        return self._stored(merged(self.job, patch))

    def with_workload(self, **patch):
        _require(self.workload, "it has no Workload")
        return replace(self, workload=_next_version(self.workload, merged(self.workload, patch)))

    def workload_annotated(self, annotations):
        return self.with_workload(metadata={"annotations": annotations})

    def with_condition(self, type_, status, reason, seconds_ago=0, generation=None):
        _require(self.workload, "it has no Workload")
        others = [c for c in dig(self.workload, "status", "conditions") or () if c["type"] != type_]
        condition = {
            "type": type_,
            "status": str(status),
            "reason": reason,
            "message": f"Words about {reason}",
            "observedGeneration": generation or self.workload["metadata"]["generation"],
            "lastTransitionTime": ago(seconds_ago),
        }
        return self.with_workload(status={"conditions": [*others, condition]})

    @property
    def _workload(self):
        return self.workload and Workload.model_validate(self.workload)

    @property
    def _job(self):
        return Job(self.jobs.kind, self.job).under(self._workload)

    @property
    def _to_run(self):
        job = self._job
        return job if job.start else job.with_gated_executors

    def _stored(self, job):
        return replace(self, job=_next_version(self.job, job))

    def _placement(self, caps):
        snapshot, original = self.snapshot, self._job.original
        for ref, manifest in self.objects.items():
            if ref.resource == RESOURCE_FLAVORS:
                snapshot = snapshot.knowing(Get(ref, ResourceFlavor.model_validate), manifest)
        elastic = self._to_run.elastic if caps is None else None
        placements = placement.placements(
            snapshot, self._workload, {}, elastic, most=self._to_run.most_executors, labelled=caps is None
        )
        placed = merged(self.jobs.kind.with_placement(original, placements), {"spec": caps or {}})
        return placed, PlacementRecord.of(self._workload.admission_key, original["spec"], placed["spec"])


def a_job(jobs=APACHE, *, workers=2, spec=None, priority=None, min_workers=None):
    """Just submitted to the queue `team`, and suspended. Its cluster has four classes and one flavor."""
    labels = {names.QUEUE_LABEL: "team", names.PRIORITY_CLASS_LABEL: priority}
    metadata = {
        "namespace": "team",
        "name": "job",
        "uid": "first",
        "generation": 1,
        "resourceVersion": "1",
        "creationTimestamp": ago(2 * HOUR),
        "labels": labels,
        "annotations": {names.MIN_EXECUTORS_ANNOTATION: min_workers and str(min_workers)},
    }
    job = merged({"spec": jobs.spec(workers)}, {"metadata": metadata, "spec": spec or {}})
    return (
        Situation(jobs, job)
        .having(WORKLOAD_PRIORITY_CLASSES, "low", value=10)
        .having(WORKLOAD_PRIORITY_CLASSES, "high", value=1000)
        .having(PRIORITY_CLASSES, "batch", value=5)
        .having(PRIORITY_CLASSES, "critical", value=500)
        .having(RESOURCE_FLAVORS, "spot", spec={"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]})
    )


def a_running_job(jobs=APACHE, **options):
    return a_job(jobs, **options).queued().admitted().started().running()


def merged(manifest, patch):
    """As by a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    base = manifest if isinstance(manifest, dict) else {}
    changed = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in changed.items() if value is not None}


def _next_version(old, new):
    metadata = {
        "resourceVersion": str(int(old["metadata"]["resourceVersion"]) + 1),
        "generation": old["metadata"]["generation"] + (old["spec"] != new["spec"]),
    }
    return {**new, "metadata": new["metadata"] | metadata}


NEW = a_job()
QUEUED = NEW.queued()
ADMITTED = QUEUED.admitted()
STARTED = ADMITTED.started()
RUNNING = STARTED.running()
ON_SPOT = QUEUED.admitted(flavor="spot").started().running()
CAPPED = (
    a_job(workers=4, min_workers=2)
    .queued_before_elastic(min_count=2)
    .admitted(flavor="spot", workers=2)
    .started(caps=APACHE.resized(2))
    .running()
)

UNSIZABLE = {"sparkConf": {"spark.executor.memory": "lots"}}
"""An edit of the spec."""
