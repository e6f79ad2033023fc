"""Builds what decisions about executors read: one executor, its block, its job, and the rest of its group."""

from dataclasses import dataclass, field, replace

from tests.harness.elastic import dynamic
from tests.rules.decisions.situation import HOUR, NOW, Situation, a_job, ago, merged
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.manifest import digest
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, WORKLOADS, Ref
from usher_core.model.workload import Workload, workload_name
from usher_core.rules.records.block import Block, Group, Rank
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.slots import Slots
from usher_core.rules.snapshot import ExecutorSnapshot, GroupSnapshot
from usher_core.rules.steps import Get
from usher_core.rules.workload.workload_spec import new_block

NAME = "job-exec-7"
REF = Ref(PODS, "team", NAME)
GATE, TOPOLOGY_GATE = {"name": names.QUOTA_GATE}, {"name": names.TOPOLOGY_GATE}
MANAGED = {names.MANAGED_LABEL: "true"}


@dataclass(frozen=True)
class Executor:
    """It is decided for as its own event would be: with its group while it is gated, and otherwise alone."""

    run: Situation
    pod: dict | None
    group: Group
    block: Situation | None = None
    """Only its Workload counts, on which a `Situation` can play Kueue."""
    newer_pod: dict | None = None
    """What a second read of the pod finds, if that differs."""
    refusals: dict = field(default_factory=dict)
    reported: dict | None = None
    """The pod as its event showed it."""
    group_view: dict | None = None
    """The fields of a `GroupSnapshot` by which to decide, whatever the state of the pod."""
    page_size: int = 1000
    is_block_listed: bool = True
    """False if the block was made after the list of its group's blocks."""

    # What the rules see.

    @property
    def snapshot(self):
        is_waiting = self.pod and self._pod.gated and self._pod.live
        if self.group_view is not None or is_waiting:
            return GroupSnapshot(self.group, **self.group_view or {}, refusals=self.refusals)
        reported = self.reported and Pod.model_validate(self.reported)
        return ExecutorSnapshot(self.group, REF, self._block_names, reported, refusals=self.refusals)

    def read(self, read):
        if isinstance(read, Get):
            return (read.ref == REF and read.after and self.newer_pod) or self.stored.read(read)
        found = (self if self.is_block_listed else self.without_block()).stored.read(read)
        if not read.first_page:
            return found
        token = "more" if len(found) > self.page_size else ""
        return {"items": found[: self.page_size], "metadata": {"continue": token}}

    @property
    def stored(self):
        """The job's own situation, with the pod and its block stored beside it."""
        own = {REF: self.pod} if self.pod else {}
        own |= {Ref(WORKLOADS, "team", name): self.block.workload for name in self._block_names}
        return replace(self.run, objects=self.run.objects | own)

    def with_its_group(self, **view):
        """As its block's event or a sweep sees it."""
        return replace(self, group_view=view)

    def arriving(self):
        """As a warm replica sees a new executor: with no list, and only the block that it remembers."""
        return self.with_its_group(arrivals=(NAME,), likely_blocks=self._block_names)

    def refusing(self, action_or_pod):
        return replace(self, refusals={action_or_pod: Refused("No.")})

    def refusing_its_block(self):
        return self.refusing(f"{Action.CREATE_WORKLOAD} {self._pod.shape}")

    # The job.

    def whose_run(self, change):
        return replace(self, run=change(self.run))

    def with_slots(self, *holders, last_claim="another"):
        record = str(Slots.of(holders, last_claim))
        return self.whose_run(lambda run: run.workload_annotated({names.SLOTS_ANNOTATION: record}))

    def with_no_slot_free(self):
        return self.with_slots("job-exec-1", "job-exec-2")

    def claimed(self):
        """It has a slot in the guarantee."""
        return self.with_slots("job-exec-1", NAME, last_claim=claim_of(self._pod.metadata.uid))

    def with_record(self, **annotations):
        """Each argument is the name of an annotation of the job's Workload, without its prefix."""
        record = {f"kueue-usher.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
        return self.whose_run(lambda run: run.workload_annotated(record))

    def having(self, resource, name, **fields):
        return self.whose_run(lambda run: run.having(resource, name, **fields))

    def in_queue(self, *flavors, **options):
        return self.whose_run(lambda run: run.in_queue(*flavors or [("any", 8)], **options))

    def beside(self, cpus, *, name="other", priority=10, reason="WaitingForQuota", has_quota=False, **patch):
        """Another job's Workload is in the same queue, and waits unless it has quota."""
        pod = {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}
        assigned = {"flavors": {"cpu": "any"}, "resourceUsage": {"cpu": str(cpus)}}
        said = {"type": "QuotaReserved", "status": str(has_quota), "reason": reason, "message": "Words"}
        admission = {"clusterQueue": "shared", "podSetAssignments": [assigned]} if has_quota else None
        workload = {
            "metadata": {"labels": MANAGED | names.FORMAT, "resourceVersion": "1"},
            "spec": {
                "queueName": "team",
                "priority": priority,
                "podSets": [{"count": cpus, "template": pod}],
            },
            "status": {"conditions": [said], "admission": admission},
        }
        return self.having(WORKLOADS, name, **merged(workload, patch))

    def with_driver(self, phase="Running", uid="driver"):
        """The pod gets the driver of the UID `driver` as its owner."""
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "pod-0", "uid": "driver"}
        stored = self.run.objects[Ref(PODS, "team", "pod-0")]
        driver = merged(
            stored, {"metadata": {"uid": uid, "resourceVersion": "1"}, "status": {"phase": phase}}
        )
        return self.having(PODS, "pod-0", **driver).with_pod(metadata={"ownerReferences": [owner]})

    def in_session(self, app_id="session"):
        """It is in client mode."""
        session = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.SPARK_APP_LABEL: app_id}
        executor = self.with_pod(metadata={"labels": session | {names.QUEUE_LABEL: "team"}})
        return replace(executor, group=Group.of(executor._pod))

    # The rest of its group.

    def with_others(self, *numbers):
        """These executors are just as it is now. The UID of each is its number."""
        others = {}
        for number in numbers:
            name = f"job-exec-{number}"
            pod = merged(self.pod, {"metadata": {"name": name, "uid": str(number)}})
            if self._pod.ungated_as_extra:
                proof = f"{self.block.workload['metadata']['uid']} {number}"
                pod = merged(pod, {"metadata": {"annotations": {names.WORKLOAD_UID_ANNOTATION: proof}}})
            others[Ref(PODS, "team", name)] = pod
        return self.whose_run(lambda run: replace(run, objects=run.objects | others))

    def after_block(self, size, grade=1, *, job_priority=None):
        """Its job has one more running block, which is full. The block's pods are left out."""
        queued = self.queued(size, grade, job_priority=job_priority)
        name = queued.block.workload["metadata"]["name"]
        full = queued.admitted().with_block_slots(*(f"{name}-{n}" for n in range(1, size + 1)))
        return self.having(WORKLOADS, name, **full.block.workload)

    # Its block.

    def queued(self, size=1, grade=1, *, job_priority=None):
        """It waits for a block, which is its job's newest."""
        job = None if self.group.in_client_mode else Workload.model_validate(self.run.workload)
        if job_priority is None:
            job_priority = Guarantee.of(job).priority_for(has_quota=False) if job else 0
        name = (
            f"{self.group.name}-{1 + sum(ref.name.startswith(self.group.name) for ref in self.run.objects)}"
        )
        stamps = {"metadata": {"uid": f"{name}-uid", "generation": 1, "resourceVersion": "200"}}
        workload = merged(new_block(name, self._pod, "team", Rank(job_priority, grade), size, job), stamps)
        return replace(self, block=replace(self.run, workload=workload))

    def queued_by_version_2(self, grade=1, **options):
        """It has a Workload of its own, with no shape, grade or application label."""
        metadata = {
            "name": workload_name(REF, self._pod.metadata.uid),
            "labels": {names.FORMAT_LABEL: "2", names.GRADE_LABEL: None, names.SPARK_APP_LABEL: None},
            "annotations": {names.SHAPE_ANNOTATION: None},
        }
        return self.queued(1, grade, **options).whose_block(lambda b: b.with_workload(metadata=metadata))

    def whose_block(self, change):
        return replace(self, block=change(self.block))

    def keeping(self, usual_size):
        """The block asks for more than its usual size."""
        return self.whose_block(
            lambda b: b.workload_annotated({names.USUAL_SIZE_ANNOTATION: str(usual_size)})
        )

    def admitted(self, **options):
        return self.whose_block(lambda block: block.admitted(**options))

    def told(self, reason):
        """Kueue has said why the block waits."""
        return self.whose_block(lambda block: block.with_condition("QuotaReserved", False, reason))

    def evicted(self):
        return self.whose_block(Situation.evicted)

    def with_block_slots(self, *holders, last_claim="another", seconds_ago=HOUR):
        record = {
            names.SLOTS_ANNOTATION: str(Slots.of(holders, last_claim)),
            names.CLAIMED_AT_ANNOTATION: ago(seconds_ago),
        }
        return self.whose_block(lambda block: block.workload_annotated(record))

    def claimed_in_block(self, seconds_ago=0):
        return self.with_block_slots(
            NAME, last_claim=claim_of(self._pod.metadata.uid), seconds_ago=seconds_ago
        )

    def without_block(self):
        return replace(self, block=None)

    # The pod.

    def with_pod(self, **patch):
        return replace(self, pod=merged(self.pod, patch))

    def requesting(self, **requests):
        return self.with_pod(spec={"containers": [{"name": "spark", "resources": {"requests": requests}}]})

    def ungated_for(self, workload):
        name = workload and workload["metadata"]["name"]
        marks = {"labels": {names.UNGATED_FOR_LABEL: name}, "annotations": {names.WORKLOAD_ANNOTATION: name}}
        return self.with_pod(metadata=marks, spec={"schedulingGates": None})

    def ungated(self):
        """It is ungated for its block, in which it has a slot, or else for the guarantee."""
        if not self.block:
            return self.ungated_for(self.run.workload)
        ungated, block = self.ungated_for(self.block.workload), Block.parse(self.block.workload)
        if block.is_of_version_2:
            return ungated.with_pod(metadata={"labels": {names.UNGATED_FOR_LABEL: None}})
        proof = {names.WORKLOAD_UID_ANNOTATION: f"{block.workload.metadata.uid} {self._pod.metadata.uid}"}
        ungated = ungated if NAME in block.slots else ungated.claimed_in_block(HOUR)
        return ungated.with_pod(metadata={"annotations": proof})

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
        fresh = {"uid": "successor", "labels": {names.UNGATED_FOR_LABEL: None}, "annotations": None}
        return self.with_pod(metadata=fresh, spec={"schedulingGates": [GATE]}, status=None)

    @property
    def _pod(self):
        return Pod.model_validate(self.pod)

    @property
    def _block_names(self):
        return (self.block.workload["metadata"]["name"],) if self.block else ()


def claim_of(*uids):
    """Return what a record of slots begins with, after these pods have claimed together."""
    return digest(sorted(uids))


def with_topology(situation, **level):
    """Kueue has given the last pod set one node."""
    *others, last = situation.workload["status"]["admission"]["podSetAssignments"]
    domain = {"domainCount": 1, "valuesPerLevel": [level or {"universal": "node-1"}]}
    last = {**last, "topologyAssignment": {"levels": ["kubernetes.io/hostname"], "slices": [domain]}}
    return situation.with_workload(status={"admission": {"podSetAssignments": [*others, last]}})


def ready(block):
    return block.with_condition("PodsReady", True, "Started")


def an_executor(guarantee=2, **admission):
    """Just created, for a run of priority 10 whose slots are all free. Each is of 1 CPU and 1408Mi."""
    spec = merged(dynamic(guarantee, most=2000), {"sparkConf": {"spark.executor.memoryOverhead": None}})
    queued = (
        a_job(spec=spec, priority="low", min_workers=str(guarantee)).having(RESOURCE_FLAVORS, "any").queued()
    )
    # Only format version 2 made a Workload with no slot.
    driver, executors = queued.workload["spec"]["podSets"]
    queued = queued.with_workload(spec={"podSets": [driver, executors | {"count": guarantee}]})
    run = queued.admitted(**admission).started().running(workers=0)
    group = Group("team", run.workload["metadata"]["name"])
    labels = run.jobs.pod_labels("job", "executor") | group.labels | MANAGED
    metadata = {"namespace": "team", "name": NAME, "uid": "pod", "resourceVersion": "1", "labels": labels}
    pod = {"metadata": metadata | {"creationTimestamp": NOW.isoformat()}, "spec": {"schedulingGates": [GATE]}}
    return Executor(run, pod, group).requesting(cpu="1", memory="1408Mi")


NEW = an_executor()
IN_SLOT = NEW.claimed().ungated().in_phase("Running")
BEYOND = NEW.with_no_slot_free()
WAITING = BEYOND.queued()
STARTING = WAITING.admitted().ungated()
EXTRA = STARTING.in_phase("Running").whose_block(ready)
