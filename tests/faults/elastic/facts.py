"""What stored pods and Workloads say, read with none of Usher's rules."""

import json
import re
from collections import Counter

from tests.faults.promises import deleting, has_quota, is_true, lands_on
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_quantity


def name(manifest):
    return manifest["metadata"]["name"]


def is_executor(manifest):
    return manifest["kind"] == "Pod" and dig(manifest, "metadata", "labels", "spark-role") == "executor"


def is_block(manifest):
    return manifest["kind"] == "Workload" and manifest["spec"]["podSets"][0]["name"] == "executor"


def in_client_mode(manifest):
    """Of an executor or a block."""
    return manifest["metadata"]["labels"][names.GUARANTEE_LABEL] == names.NO_GUARANTEE


def annotation(manifest, key):
    return dig(manifest, "metadata", "annotations", key) or ""


def is_promoted(block):
    return names.PROMOTED_PRIORITY_LABEL in block["metadata"]["labels"]


def is_yielding(block):
    return names.YIELDS_IN_LABEL in block["metadata"]["labels"]


def is_claimed(block):
    """Whether any executor has ever had a slot in it."""
    return bool(annotation(block, names.SLOTS_ANNOTATION))


def number(pod_or_block):
    return int(name(pod_or_block).rpartition("-")[2])


def group_of(pod_or_block):
    """The name of its job's Workload. The rig has only one session in client mode."""
    return pod_or_block["metadata"]["labels"][names.GUARANTEE_LABEL]


def priority(workload):
    return workload["spec"].get("priority", 0)


def is_live(pod):
    """A terminating pod still is."""
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def is_gated(pod):
    return {"name": names.QUOTA_GATE} in pod["spec"].get("schedulingGates", ())


def is_usable(workload):
    """Admitted, with nothing that says that more quota is to go back than that of unused slots."""
    return bool(
        has_quota(workload)
        and is_true(workload, "Admitted")
        and workload["spec"].get("active", True)
        and not (is_true(workload, "Evicted") or deleting(workload))
        and (is_block(workload) or reclaimed(workload) <= Counter(executor=returned(workload)))
        and not dig(workload, "metadata", "annotations", names.RELEASING_ANNOTATION)
    )


def guarantee_of(manifest, workloads):
    return next((workload for workload in workloads if name(workload) == group_of(manifest)), None)


def is_made_for(block, pod):
    """Whether the block is of the pod's job, and of its size."""
    return group_of(block) == group_of(pod) and size_per_executor(block) == requests(pod["spec"])


def requests(pod_spec):
    total = Counter()
    for container in pod_spec["containers"]:
        asked = dig(container, "resources", "requests") or {}
        total.update({resource: parse_quantity(amount) for resource, amount in asked.items()})
    return total


def usage(pod_set, count):
    """What Kueue records as charged for that many of the set's pods."""
    return {
        key: f"{int(each * count * 1000)}m" for key, each in requests(pod_set["template"]["spec"]).items()
    }


def size_per_executor(workload):
    return requests(workload["spec"]["podSets"][-1]["template"]["spec"])


def executors_asked_for(workload):
    return workload["spec"]["podSets"][-1]["count"]


def pool_of(workload):
    return _assignment(workload)["flavors"]["cpu"].removeprefix("faults-")


def executors_granted(workload):
    return _assignment(workload)["count"]


def reclaimed(workload):
    """The pods of each set whose quota Kueue may give to others."""
    return Counter({each["name"]: each["count"] for each in dig(workload, "status", "reclaimablePods") or ()})


def returned(workload):
    """The number of executors whose quota Usher has decided to give back. Kueue is told later."""
    return int(annotation(workload, names.RETURNED_SLOTS_ANNOTATION) or 0)


def size_per_slot(workload):
    enlarged = json.loads(annotation(workload, names.SLOT_SIZE_ANNOTATION) or "{}")
    return size_per_executor(workload) | Counter({key: parse_quantity(n) for key, n in enlarged.items()})


def slot_count(workload):
    """How many slots fit into the executors' quota that Kueue charges, and that is not going back."""
    if is_block(workload):
        # Kueue takes `reclaimablePods` from the number that was asked for, even if it has granted fewer.
        kept = executors_asked_for(workload) - reclaimed(workload)["executor"]
        return min(executors_granted(workload), kept)
    kept = executors_granted(workload) - max(returned(workload), reclaimed(workload)["executor"])
    granted = size_per_executor(workload)
    return min(kept * granted[key] // amount for key, amount in size_per_slot(workload).items())


def could_cover(workload, pod):
    """Whether it has quota of the pod's size, on the flavor where the pod runs or could still be sent."""
    if not (has_quota(workload) and requests(pod["spec"]) <= size_per_slot(workload)):
        return False
    selector, pool = pod["spec"].get("nodeSelector", {}), pool_of(workload)
    if is_gated(pod):
        return selector.get("pool", pool) == pool
    return lands_on(pool, selector, pod["spec"].get("tolerations", ()))


def slots(workload):
    return _pods_in(annotation(workload, names.SLOTS_ANNOTATION))


def losses(workload):
    return json.loads(annotation(workload, names.LOSSES_ANNOTATION) or "{}")


def _pods_in(record):
    """The record is a fingerprint and then names, of which `a-[1-2,4]` stands for three."""
    _, *words = record.split(" ")
    holders = []
    for word in words:
        prefix, bracket, ranges = word.partition("[")
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            holders += [f"{prefix}{number}" for number in range(int(first), int(last or first) + 1)]
        holders += [] if bracket else [word]
    return holders


def _assignment(workload):
    return workload["status"]["admission"]["podSetAssignments"][-1]
