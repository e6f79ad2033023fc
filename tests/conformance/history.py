"""Every version of each job, Workload, pod and ClusterQueue, and what can be judged from them."""

import re
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.quantity import add_amounts, parse_amounts, parse_quantity
from usher_core.model.resources import CLUSTER_QUEUES, PODS, WORKLOADS
from usher_functions.subscriptions import Subscription, subscriptions

# The marks of Kueue's pod integration.
_KUEUES_GATE, _KUEUES_LABEL = "kueue.x-k8s.io/admission", "kueue.x-k8s.io/managed"


class Change(NamedTuple):
    manifest: dict
    deleted: bool


class History:
    def __init__(self):
        self._changes = []
        self.seen_at = {}
        """When each change arrived, by its revision."""

    @staticmethod
    def subscriptions():
        """Every pod, since one that lacks Usher's label needs quota too."""
        others = (each for each in subscriptions() if each.resource != PODS)
        return [*others, Subscription(PODS), Subscription(CLUSTER_QUEUES)]

    def record(self, event):
        self.seen_at.setdefault(revision(event["data"]), time.time())
        self._changes.append(Change(event["data"], event["type"].endswith(".delete")))

    def of(self, namespace):
        """Return its changes in etcd's order, with those of the ClusterQueues that are named after it."""
        seen = (c for c in list(self._changes) if _belongs_to(c.manifest, namespace))
        return sorted(seen, key=lambda change: revision(change.manifest))


def _belongs_to(manifest, namespace):
    if manifest["kind"] == CLUSTER_QUEUES.kind:
        return f"{manifest['metadata']['name']}-".startswith(f"{namespace}-")
    return manifest["metadata"].get("namespace") == namespace


def revision(manifest):
    return int(manifest["metadata"]["resourceVersion"])


def moments(changes):
    """The revision of each change, with all that was stored after it, by UID."""
    stored = {}
    for manifest, deleted in changes:
        stored[manifest["metadata"]["uid"]] = manifest
        if deleted:
            del stored[manifest["metadata"]["uid"]]
        yield revision(manifest), stored


def pods_without_quota(changes, job_label, excused=lambda pod, stored: False):
    """Each job and role that ever had a live pod beyond what Workloads held, with the first such revision.

    A pod needs a slot in a block, or else room in its job's Workload, and either must be large enough for it.
    Executors that are larger than their job said may share its quota among fewer. A pod that is `excused`
    at some moment needs no room then.
    """
    found = {}
    for moment, stored in moments(changes):
        shared = {
            (workload["metadata"]["ownerReferences"][0]["name"], role): (count, pod_size(workload, role))
            for workload in _of_kind(stored, WORKLOADS)
            if not is_block(workload)
            for role, count in charged(workload).items()
        }
        taken, requested = Counter(), defaultdict(dict)
        for pod in filter(needs_quota, _of_kind(stored, PODS)):
            metadata = pod["metadata"]
            if _KUEUES_LABEL in metadata["labels"] and "spark-role" not in metadata["labels"]:
                # A session's own pod has a Workload of Kueue's, and the history has only Usher's.
                continue
            key = _job_of(pod, job_label, shared), metadata["labels"]["spark-role"]
            if block := _block_of(pod, stored):
                taken[uid := block["metadata"]["uid"]] += 1
                covered = taken[uid] <= charged(block)["executor"] and _fits(pod, pod_size(block, "executor"))
            elif excused(pod, stored):
                continue
            else:
                count, size = shared.get(key, (0, {}))
                taken[key] += not _may_share(pod, stored)
                together = add_amounts(requested[key], _requests(pod))
                requested[key] = requested[key] if _may_share(pod, stored) else together
                in_total = all(n <= count * size.get(name, 0) for name, n in together.items())
                is_elastic = names.GUARANTEE_LABEL in metadata["labels"]
                covered = max(taken[key], 1) <= count and (in_total if is_elastic else _fits(pod, size))
            if not covered:
                found.setdefault(key, moment)
    return found


def _block_of(pod, stored):
    """Return the block that this very pod was ungated for, if it is its job's, has quota and lists it."""
    metadata = pod["metadata"]
    block_uid, _, pod_uid = (dig(metadata, "annotations", names.WORKLOAD_UID_ANNOTATION) or "").partition(" ")
    block = stored.get(block_uid)
    if not (block and pod_uid == metadata["uid"] and is_block(block) and charged(block)):
        return None
    is_its_jobs = block["metadata"]["labels"][names.GUARANTEE_LABEL] == metadata["labels"].get(
        names.GUARANTEE_LABEL
    )
    return block if is_its_jobs and metadata["name"] in slot_holders(block) else None


def slot_holders(workload):
    """Yield the names in a record of slots, which reads like `fingerprint job-exec-[1-3,7] other`."""
    for word in (dig(workload, "metadata", "annotations", names.SLOTS_ANNOTATION) or "").split(" ")[1:]:
        prefix, _, ranges = word.partition("[")
        if not ranges:
            yield word
        for first, last in re.findall(r"(\d+)-?(\d*)", ranges):
            yield from (f"{prefix}{number}" for number in range(int(first), int(last or first) + 1))


def _job_of(pod, job_label, shared):
    """A driver that is a job is found as Spark finds it, by ownership, and not by Usher's labels."""
    metadata = pod["metadata"]
    owners = (each.get("name") for each in metadata.get("ownerReferences", ()) if each.get("kind") == "Pod")
    own = [metadata["name"]] if is_queued_driver(pod) else [o for o in owners if (o, "driver") in shared]
    return own[0] if own else metadata["labels"].get(job_label)


def first_excess(changes, excused=lambda pod, stored: False):
    """The first revision at which live pods requested more CPUs than the ClusterQueues have, or None.

    Their highest quota so far counts, since Kueue evicts nothing when a quota is lowered.
    """
    quota = 0
    for moment, stored in moments(changes):
        quota = max(quota, sum(map(_cpu_quota, _of_kind(stored, CLUSTER_QUEUES))))
        pods = (pod for pod in _of_kind(stored, PODS) if needs_quota(pod) and not _may_share(pod, stored))
        if sum(_requests(pod).get("cpu", 0) for pod in pods if not excused(pod, stored)) > quota:
            return moment
    return None


def evictions(changes):
    """Return each eviction as its Workload's name, its revision, and the one that gave the quota back."""
    found, under_way = [], {}
    for manifest, deleted in changes:
        if manifest["kind"] != "Workload":
            continue
        name = manifest["metadata"]["name"]
        if charged(manifest) and not deleted and "Evicted" in _true_conditions(manifest):
            under_way.setdefault(name, revision(manifest))
        elif name in under_way:
            found.append((name, under_way.pop(name), revision(manifest)))
    return found + [(name, began, None) for name, began in under_way.items()]


def most_pods(changes, counts):
    """The most pods at any one time of which `counts` is true."""
    return max(sum(map(counts, _of_kind(stored, PODS))) for _, stored in moments(changes))


def charged(workload):
    """Return the pods that Kueue charges for, by pod set.

    Kueue takes the reclaimable pods off the count that was asked for, and not off the count that it granted.
    """
    status = workload.get("status", {})
    if "Finished" in _true_conditions(workload):
        return {}
    reclaimed = {entry["name"]: entry["count"] for entry in status.get("reclaimablePods", ())}
    assignments = dig(status, "admission", "podSetAssignments") or ()
    left = {
        each["name"]: each["count"] - reclaimed.get(each["name"], 0) for each in workload["spec"]["podSets"]
    }
    return {each["name"]: min(each["count"], left[each["name"]]) for each in assignments}


def is_block(workload):
    return names.GUARANTEE_LABEL in (workload["metadata"].get("labels") or ())


def is_queued_driver(pod):
    return dig(pod, "metadata", "labels", names.QUEUED_AS_LABEL) == names.QUEUED_AS_DRIVER


def is_live(pod):
    return dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def is_gated(pod):
    return {"name": names.QUOTA_GATE} in (dig(pod, "spec", "schedulingGates") or ())


def needs_quota(pod):
    is_kueues = {"name": _KUEUES_GATE} in (dig(pod, "spec", "schedulingGates") or ())
    return is_live(pod) and not (is_gated(pod) or is_kueues)


def _may_share(pod, stored):
    """Whether its replacement may overlap it. Only a gate could prevent that, so no elastic executor may."""
    metadata = pod["metadata"]
    orphaned = any(owner["uid"] not in stored for owner in metadata.get("ownerReferences", ()))
    return (orphaned or "deletionTimestamp" in metadata) and names.GUARANTEE_LABEL not in metadata["labels"]


def _of_kind(stored, resource):
    return [each for each in stored.values() if each["kind"] == resource.kind]


def _requests(pod):
    containers = dig(pod, "spec", "containers") or ()
    return add_amounts(*(parse_amounts(dig(each, "resources", "requests")) for each in containers))


def pod_size(workload, role):
    """What Kueue charges for one pod."""
    (assignment,) = (a for a in workload["status"]["admission"]["podSetAssignments"] if a["name"] == role)
    usage = parse_amounts(assignment.get("resourceUsage"))
    return {name: amount / max(assignment["count"], 1) for name, amount in usage.items()}


def _fits(pod, size):
    return all(amount <= size.get(name, 0) for name, amount in _requests(pod).items())


def _cpu_quota(queue):
    flavors = (flavor for group in queue["spec"]["resourceGroups"] for flavor in group["flavors"])
    quotas = (each for flavor in flavors for each in flavor["resources"] if each["name"] == "cpu")
    return sum(parse_quantity(each["nominalQuota"]) for each in quotas)


def story(changes):
    """One line for each change, for a failed test to show."""
    return "\n".join(
        f"{revision(m)} {m['kind']} {m['metadata']['name']}: {'deleted' if deleted else _summary(m)}"
        for m, deleted in changes
        if m["kind"] != CLUSTER_QUEUES.kind
    )


def _summary(manifest):
    metadata = manifest["metadata"]
    if manifest["kind"] == "Pod":
        notes = {"gated": is_gated(manifest), "terminating": "deletionTimestamp" in metadata}
        state = dig(metadata, "labels", names.STATE_LABEL)
        marks = [f"queued: {state}"] if state else []
        return ", ".join([dig(manifest, "status", "phase"), *filter(notes.get, notes), *marks])
    if manifest["kind"] == "Workload":
        slots = dig(metadata, "annotations", names.SLOTS_ANNOTATION) or ""
        counts, priority = (
            [each["count"] for each in manifest["spec"]["podSets"]],
            manifest["spec"].get("priority"),
        )
        return f"{counts} at {priority}, {' '.join(_true_conditions(manifest))} {charged(manifest)} {slots}"
    status = manifest.get("status")
    reported = dig(status, "applicationState", "state") or dig(status, "currentState", "currentStateSummary")
    state = dig(metadata, "labels", names.STATE_LABEL)
    message = dig(metadata, "annotations", names.MESSAGE_ANNOTATION) or ""
    spec = f"generation {metadata['generation']}, suspend {manifest['spec'].get('suspend')}"
    return f"{spec}, {reported}, {state} ({message[:70]})"


def _true_conditions(workload):
    return [c["type"] for c in dig(workload, "status", "conditions") or () if c["status"] == "True"]
