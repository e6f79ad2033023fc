"""Carries Kueue's decisions on a capture's blocks over to the blocks that Usher makes in the sandbox.

The two do not match: a block's size depends on the ClusterQueue, which no capture has, and earlier releases
made a Workload for each extra. So a decision goes by the executor. Its block here is admitted if its captured
block ever was, and is evicted when that is.
"""

from collections import defaultdict
from collections.abc import Mapping

from usher_cli.commands.replay.counterparts import Counterpart, is_newer
from usher_cli.commands.replay.recorded_kueue import RecordedKueue
from usher_cli.inspection.executors import block_for
from usher_cli.sandbox.job_status import condition, is_true
from usher_core.client.cluster import Cluster
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS
from usher_core.rules.records.block import Block, Group
from usher_core.rules.snapshot import blocks_read

_OF_A_GRANT = (ConditionType.QUOTA_RESERVED, ConditionType.ADMITTED)


class RecordedBlocks:
    def __init__(self, cluster: Cluster, kueue: RecordedKueue) -> None:
        self._cluster, self._kueue = cluster, kueue
        self._grants: Mapping[str, Manifest] = {}
        self._played: dict[str, Manifest] = {}
        self._extras: dict[str, list[str]] = defaultdict(list)

    def expect(self, grants: Mapping[str, Manifest]) -> None:
        """Learn each extra's block as Kueue admitted it, by the captured UID of the pod."""
        self._grants = grants
        for pod, block in grants.items():
            self._extras[block["metadata"]["uid"]].append(pod)

    def note(self, captured: Manifest) -> list[str]:
        """Remember the captured state of a block, and return the captured UIDs of its executors."""
        uid = captured["metadata"]["uid"]
        if is_newer(captured, self._played.setdefault(uid, captured)):
            self._played[uid] = captured
        return self._extras[uid]

    def eviction_of(self, pod: Counterpart) -> Manifest | None:
        """Return the pod's captured block, if the events so far show that as evicted."""
        grant = self._grants.get(pod.captured["metadata"]["uid"])
        block = self._played.get(grant["metadata"]["uid"]) if grant else None
        return block if block and is_true(block, ConditionType.EVICTED) else None

    def admit(self, pod: Counterpart) -> Manifest | None:
        """Admit the block that the pod waits for, if it had one in the capture. Return it if it changed."""
        grant = self._grants.get(pod.captured["metadata"]["uid"])
        block = self._block_of(pod) if grant and Pod.model_validate(pod.live).gated else None
        if not (grant and block and block.waits):
            return None
        live = self._cluster.get(block.workload.ref)
        return self._kueue.carry_status({}, _granted(grant, block), live)

    def evict(self, pod: Counterpart) -> Manifest | None:
        """Evict the block that the pod runs in, if its captured one is evicted. Return it if it changed."""
        eviction = self.eviction_of(pod)
        block = self._block_of(pod) if eviction else None
        if not (eviction and block and block.takes_executors):
            return None
        live = self._cluster.get(block.workload.ref)
        return self._kueue.carry_status(live, eviction, live)

    def _block_of(self, pod: Counterpart) -> Block | None:
        executor = Pod.model_validate(pod.live)
        found = self._cluster.list(WORKLOADS, pod.ref.namespace, blocks_read(Group.of(executor)).selector)
        return block_for(executor, [*map(Block.parse, found)])


def _granted(captured: Manifest, block: Block) -> Manifest:
    """Return a Workload that has only the captured admission, with the same flavors for this block's size."""
    admission = dig(captured, "status", "admission") or {}
    assignments = [
        {key: value for key, value in each.items() if key != "resourceUsage"} | {"count": block.size}
        for each in admission.get("podSetAssignments", ())
    ]
    status = {
        "admission": {**admission, "podSetAssignments": assignments},
        "conditions": [*filter(None, (condition(captured, name) for name in _OF_A_GRANT))],
    }
    return {"status": status}
