"""What Spark, the kubelet, Kueue and an administrator do to executors and blocks. All are scripted."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.faults.elastic.facts import (
    in_client_mode,
    is_block,
    is_claimed,
    is_executor,
    is_gated,
    is_live,
    is_made_for,
    name,
    number,
    slots,
    usage,
)
from tests.faults.promises import FLAVORS, deleting, is_true, owner, pool_asked_for, uid
from usher_core.kinds import DRIVER_POD
from usher_core.model.resources import PODS, WORKLOADS, Ref

EMPTY_SLOTS_STAY = timedelta(seconds=4)


def _real_time():
    return datetime.now(UTC).replace(microsecond=0)


class Executors:
    """A pod or a block is passed as any version of its manifest."""

    def __init__(self, rig):
        self.rig, self._numbers = rig, count(1)
        self._job_label = "spark-app-selector" if rig.ns.kind is DRIVER_POD else rig.ns.kind.pod_label
        self.ungated_for = {}
        """The UID of the Workload that the judge saw each pod ungated for, by the pod's UID."""
        self.claims, self.claimed_at = {}, {}
        """The pod as its claimer had read it, by Workload UID and name, and the time of each last claim."""
        self.evicted, self.deleted = set(), set()
        """The slots that were held when their block was evicted or deleted, as block UID and pod UID."""
        self.lost = set()
        """The UIDs of the pods whose job's Workload Kueue has finished under them."""
        self.preempted, self.crashed, self.counted = {}, set(), set()
        """The holders in each preempted block, the crashed pods, and what Usher has counted. All by UID."""
        self.names_used, self.any_oversized = [], False
        self.set_clock()

    def pods(self):
        return [pod for pod in self.rig.store.all("pods") if is_executor(pod)]

    def blocks(self):
        return sorted(filter(is_block, self.rig.workloads()), key=number)

    def holders(self, block):
        """Return the pods that were ungated for the block, and still have their slot in it."""
        return [
            pod for pod in self.pods() if self._slot_of(pod)[0] == uid(block) and name(pod) in slots(block)
        ]

    def block_of(self, pod):
        """Return the block that an extra runs in, or that a gated pod has claimed or waits for."""
        blocks = self.blocks()
        if not is_gated(pod):
            return next((each for each in blocks if uid(pod) in map(uid, self.holders(each))), None)
        claimed = [each for each in blocks if name(pod) in slots(each)]
        unused = [each for each in blocks if is_made_for(each, pod) and not is_claimed(each)]
        return next(iter(claimed + unused), None)

    def was_evicted(self, pod):
        return self._slot_of(pod) in self.evicted

    def has_lost_its_quota(self, pod):
        return uid(pod) in self.lost or self._slot_of(pod) in self.deleted

    def is_open(self, block):
        """Whether the block may still keep its empty slots."""
        return self.now - self.claimed_at[uid(block)] < EMPTY_SLOTS_STAY

    def job_of(self, pod):
        if in_client_mode(pod):
            return self.rig.notebook
        return self.rig.tracked[pod["metadata"]["labels"][self._job_label]]

    def drivers(self):
        """Return the drivers that can still ask for executors."""
        clients = [*self.rig.tracked.values(), self.rig.notebook]
        return [each.driver for each in clients if each and each.driver]

    def goes_before_its_driver(self, pod, guarantee):
        ending = guarantee and (deleting(guarantee) or is_true(guarantee, "Evicted"))
        return self.rig.ns.kind is DRIVER_POD and ending and name(pod) in slots(guarantee)

    def has_outlived_its_driver(self, pod):
        return not in_client_mode(pod) and owner(pod) not in map(uid, self.rig.store.all("pods"))

    def has_lost_its_driver(self, pod):
        """Whether the executor's driver pod has ended or is gone."""
        return not in_client_mode(pod) and owner(pod) not in map(
            uid, filter(is_live, self.rig.store.all("pods"))
        )

    # Usher's clock, which stands still between these two moves.

    def set_clock(self):
        self.now = _real_time()

    def pass_time(self):
        """Let the time pass for which empty slots stay. The Broker then tries its events again."""
        store = self.rig.store
        self.now = max(self.now + EMPTY_SLOTS_STAY, _real_time())
        store.events += store.retries
        store.retries.clear()

    # Spark.

    def request(self, job, pod_name=None, oversized=False):
        """An oversized one has a sidecar that a webhook injected."""
        template, driver = deepcopy(job.template), job.driver["metadata"]
        spec, metadata = template["spec"], template["metadata"]
        spec["containers"][-1] |= {"name": "spark", "image": "none"}
        if oversized:
            self.any_oversized = True
            spec["containers"].append(
                {"name": "mesh", "image": "none", "resources": {"requests": {"cpu": "1"}}}
            )
        metadata |= {
            "name": pod_name or f"{job.name}-exec-{next(self._numbers)}",
            "namespace": self.rig.ns.name,
            "labels": metadata["labels"] | self.rig.ns.jobs.pod_labels(job.name, "executor"),
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": driver["name"], "uid": driver["uid"]}
            ],
        }
        self.names_used.append(metadata["name"])
        return self.rig.ns.admin.create(PODS, {"apiVersion": "v1", "kind": "Pod", **template})

    def delete(self, pod):
        """One that has a node is then terminating, until `remove`."""
        self.rig.ns.admin.delete(self._ref(PODS, pod), None)

    # The scheduler and the kubelet.

    def run(self, pod):
        binding = {"metadata": {"name": name(pod)}, "target": {"kind": "Node", "name": "node-1"}}
        self.rig.ns.admin.request("POST", f"{self._path(pod)}/binding", body=binding)
        self.rig.operator.set_phase(pod, "Running")

    def end(self, pod, phase="Succeeded"):
        if phase == "Failed":
            self.crashed.add(uid(pod))
        self.rig.operator.set_phase(pod, phase)

    def remove(self, pod):
        self.rig.ns.admin.request("DELETE", self._path(pod), body={"gracePeriodSeconds": 0})

    # Kueue.

    def admit(self, block, pool="spot", check="Ready", granted=None):
        """With `granted`, Kueue has room for only that many of its slots.

        A block with an admission check keeps all its slots. Without one, a small job's block keeps only one.
        """
        pinned = pool_asked_for(block)
        flavors = {"executor": f"faults-{pinned if pinned in FLAVORS else pool}"}
        checks = [{"name": "capacity", "state": check}] if check else []
        (pod_set,) = block["spec"]["podSets"]
        counts = {"executor": granted or pod_set["count"]}
        charged = {"executor": usage(pod_set, counts["executor"])}
        self.rig.kueue.admit(name(block), flavors=flavors, checks=checks, counts=counts, usage=charged)

    def preempt_for(self, block):
        """Usher then enlarges the block, to ask for all the job's waiting executors at once."""
        self.rig.kueue.explain("Pending the preemption of 1 workload(s)", name(block), "Pending")

    def refuse(self, block):
        self.rig.kueue.explain("insufficient unused quota for cpu", name(block))

    def evict(self, block, reason="Preempted"):
        self.evicted |= (held := self._slots_held(block))
        if reason == "Preempted":
            self.preempted[uid(block)] = len(held)
        self.rig.kueue.evict(name(block), reason)

    def finish(self, workload):
        """As it does with a Workload whose owner is gone."""
        self.rig.kueue.write(name(workload), [("Finished", True, "OwnerNotFound")])

    # An administrator.

    def set_active(self, block, active):
        self.rig.ns.admin.patch(self._ref(WORKLOADS, block), {"spec": {"active": active}}, None)

    def delete_block(self, block):
        """The admission policy refuses this while it has quota, but a cluster may be without the policy."""
        self.deleted |= self._slots_held(block)
        self.rig.ns.admin.delete(self._ref(WORKLOADS, block), None)

    def _slot_of(self, pod):
        return self.ungated_for.get(uid(pod)), uid(pod)

    def _slots_held(self, block):
        held = slots(self.rig.workload(name(block)))
        return {(uid(block), uid(pod)) for pod in self.pods() if name(pod) in held}

    def _ref(self, resource, manifest):
        return Ref(resource, self.rig.ns.name, name(manifest))

    def _path(self, pod):
        return f"/api/v1/namespaces/{self.rig.ns.name}/pods/{name(pod)}"
