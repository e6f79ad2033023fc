"""Builds what the decision about one executor reads: its pod, its own Workload and its job's."""

from dataclasses import dataclass, field, replace

from tests.harness.elastic import dynamic
from tests.rules.decisions.situation import NOW, Situation, a_job, ago, merged
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.slots import Slots
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Absent, Get
from usher_core.rules.workload.workload_spec import new_extra

NAME = "job-exec-7"
GATE, TOPOLOGY_GATE = {"name": names.QUOTA_GATE}, {"name": names.TOPOLOGY_GATE}


@dataclass(frozen=True)
class Executor:
    run: Situation
    pod: dict | None
    extra: Situation | None = None
    """Only its Workload counts, on which a `Situation` can play Kueue."""
    newer_pod: dict | None = None
    """What a second read of the pod finds, if that differs."""
    guarantee: str = ""
    refusals: dict = field(default_factory=dict)
    reported: dict | None = None
    """The pod as its event showed it."""

    @property
    def snapshot(self):
        named = (self.extra.workload["metadata"]["name"],) if self.extra else ()
        reported = self.reported and Pod.model_validate(self.reported)
        return ExecutorSnapshot(
            Ref(PODS, "team", NAME), self.guarantee, named, reported, refusals=self.refusals
        )

    def read(self, read):
        if not isinstance(read, Get):
            return self.run.read(read)
        if read.ref == self.snapshot.ref:
            return (read.after and self.newer_pod) or self.pod or Absent.MISSING
        if self.extra and read.ref == Ref(WORKLOADS, "team", self.extra.workload["metadata"]["name"]):
            return self.extra.workload
        return self.run.read(read)

    def refusing(self, action):
        return replace(self, refusals={action: Refused("No.")})

    # The job.

    def whose_run(self, change):
        return replace(self, run=change(self.run))

    def with_slots(self, *holders, last_claim="another"):
        record = str(Slots.of(holders, last_claim))
        return self.whose_run(lambda run: run.workload_annotated({names.SLOTS_ANNOTATION: record}))

    def with_no_slot_free(self):
        return self.with_slots("job-exec-1", "job-exec-2")

    def claimed(self):
        return self.with_slots("job-exec-1", NAME, last_claim=self.pod["metadata"]["uid"])

    def with_record(self, **annotations):
        """Each argument is the name of an annotation of the job's Workload, without its prefix."""
        record = {f"kueue-usher.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
        return self.whose_run(lambda run: run.workload_annotated(record))

    def promoted(self):
        return self.with_record(promoted=str(Slots.of([NAME], "pod")))

    def having(self, resource, name, **fields):
        return self.whose_run(lambda run: run.having(resource, name, **fields))

    def with_driver(self, phase="Running", uid="driver"):
        """The pod gets the driver of the UID `driver` as its owner."""
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "pod-0", "uid": "driver"}
        stored = self.run.objects[Ref(PODS, "team", "pod-0")]
        driver = merged(
            stored, {"metadata": {"uid": uid, "resourceVersion": "1"}, "status": {"phase": phase}}
        )
        return self.having(PODS, "pod-0", **driver).with_pod(metadata={"ownerReferences": [owner]})

    # Its own Workload.

    def queued(self):
        guarantee = Guarantee.of(Workload.model_validate(self.run.workload))
        stamps = {"metadata": {"uid": "extra", "generation": 1, "resourceVersion": "200"}}
        workload = merged(
            new_extra(Pod.model_validate(self.pod), guarantee.queueing(NAME, has_quota=False)), stamps
        )
        return replace(self, extra=replace(self.run, workload=workload))

    def whose_extra(self, change):
        return replace(self, extra=change(self.extra))

    def admitted(self, **options):
        return self.whose_extra(lambda extra: extra.admitted(**options))

    def evicted(self):
        return self.whose_extra(Situation.evicted)

    def without_extra(self):
        return replace(self, extra=None)

    # The pod.

    def with_pod(self, **patch):
        return replace(self, pod=merged(self.pod, patch))

    def requesting(self, **requests):
        return self.with_pod(spec={"containers": [{"name": "spark", "resources": {"requests": requests}}]})

    def ungated_for(self, workload):
        annotations = {names.WORKLOAD_ANNOTATION: workload and workload["metadata"]["name"]}
        return self.with_pod(metadata={"annotations": annotations}, spec={"schedulingGates": None})

    def ungated(self):
        return self.ungated_for((self.extra or self.run).workload)

    def in_phase(self, phase):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        return self.with_pod(status={"phase": phase, "conditions": [ready]})

    def terminating(self, seconds_ago=0):
        return self.with_pod(metadata={"deletionTimestamp": ago(seconds_ago)})

    def exited(self, code, reason="Error", started=20):
        state = {"terminated": {"exitCode": code, "reason": reason, "finishedAt": ago(1)}}
        status = {"startTime": ago(started), "containerStatuses": [{"state": state}]}
        return self.in_phase("Failed" if code else "Succeeded").with_pod(status=status)

    def known_only_from_its_event(self):
        return replace(self, pod=None, reported=self.pod)

    def gone(self):
        return replace(self, pod=None)

    def created_again(self):
        return self.with_pod(metadata={"uid": "successor"}, spec={"schedulingGates": [GATE]})


def with_topology(situation, **level):
    """Kueue has given the last pod set one node."""
    *others, last = situation.workload["status"]["admission"]["podSetAssignments"]
    domain = {"domainCount": 1, "valuesPerLevel": [level or {"universal": "node-1"}]}
    last = {**last, "topologyAssignment": {"levels": ["kubernetes.io/hostname"], "slices": [domain]}}
    return situation.with_workload(status={"admission": {"podSetAssignments": [*others, last]}})


def an_executor(guarantee=2, **admission):
    """Just created, for a run whose places are all free. Each is of 1 CPU and 1408Mi."""
    spec = merged(dynamic(guarantee), {"sparkConf": {"spark.executor.memoryOverhead": None}})
    queued = (
        a_job(spec=spec, priority="low", min_workers=str(guarantee)).having(RESOURCE_FLAVORS, "any").queued()
    )
    # Only format version 2 made a Workload with no place.
    driver, executors = queued.workload["spec"]["podSets"]
    queued = queued.with_workload(spec={"podSets": [driver, executors | {"count": guarantee}]})
    run = queued.admitted(**admission).started().running(workers=0)
    name = run.workload["metadata"]["name"]
    labels = run.jobs.pod_labels("job", "executor") | {names.GUARANTEE_LABEL: name}
    metadata = {"namespace": "team", "name": NAME, "uid": "pod", "resourceVersion": "1", "labels": labels}
    pod = {"metadata": metadata | {"creationTimestamp": NOW.isoformat()}, "spec": {"schedulingGates": [GATE]}}
    return Executor(run, pod, guarantee=name).requesting(cpu="1", memory="1408Mi")


NEW = an_executor()
IN_SLOT = NEW.claimed().ungated().in_phase("Running")
WAITING = NEW.with_no_slot_free().queued()
STARTING = WAITING.admitted().ungated()
EXTRA = STARTING.in_phase("Running").whose_extra(lambda e: e.with_condition("PodsReady", True, "Started"))
