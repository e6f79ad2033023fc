"""Judges one namespace of a soak from the API server's history alone.

The players label each pod that they make, so the judge does not find a job's pods the way Usher does.
"""

from collections import Counter

from tests.conformance.history import (
    charged,
    evictions,
    first_excess,
    is_block,
    pod_size,
    pods_without_quota,
    revision,
)
from usher_core.model.manifest import dig
from usher_core.model.names import JOB_UID_LABEL

JOB_LABEL, STRAY_LABEL = "soak.example/job", "soak.example/stray"


def violations(changes):
    """Returns a sentence for each broken promise, with the revision at which it first broke."""
    queued = [change for change in changes if not _is_outside_the_queue(change.manifest)]
    excused = _has_lost_its_queued_driver(changes)
    found = [
        f"At {moment}, a live {role} of {job} had no quota."
        for (job, role), moment in pods_without_quota(queued, JOB_LABEL, excused).items()
    ]
    if moment := first_excess(queued, excused):
        found.append(f"At {moment}, live pods requested more than the ClusterQueue has.")
    found += [
        f"At {moment}, the stray pod {name} was deleted." for name, moment in _deleted_strays(changes).items()
    ]
    return found + [
        f"The eviction of {name} at {began} never completed."
        for name, began, ended in evictions(changes)
        if ended is None
    ]


def cpu_seconds(changes, seen_at):
    """Return the CPU-seconds that Kueue has charged, by job UID and part, timed by each change's arrival."""
    total, last = Counter(), {}
    for manifest, deleted in changes:
        metadata, now = manifest["metadata"], seen_at[revision(manifest)]
        if manifest["kind"] != "Workload":
            continue
        cpus, since = last.get(metadata["uid"], (0, now))
        key = dig(metadata, "labels", JOB_UID_LABEL), "extra" if is_block(manifest) else "guaranteed"
        total[key] += float(cpus) * (now - since)
        counts = {} if deleted else charged(manifest)
        last[metadata["uid"]] = sum(n * pod_size(manifest, role)["cpu"] for role, n in counts.items()), now
    return total


def _deleted_strays(changes):
    found = {}
    for manifest, deleted in changes:
        metadata = manifest["metadata"]
        if dig(metadata, "labels", STRAY_LABEL) and (deleted or "deletionTimestamp" in metadata):
            found.setdefault(metadata["name"], revision(manifest))
    return found


def _is_outside_the_queue(manifest):
    """Is true of a stray, and of a session's own pod."""
    labels = manifest["metadata"].get("labels", {})
    return manifest["kind"] == "Pod" and not (JOB_LABEL in labels and "spark-role" in labels)


def _has_lost_its_queued_driver(changes):
    """Returns the test for promise 2's exception: Kueue drops the usage of a driver pod that is gone."""
    queued_drivers = {
        owner["uid"]
        for manifest, _ in changes
        if manifest["kind"] == "Workload"
        for owner in manifest["metadata"].get("ownerReferences", ())
        if owner["kind"] == "Pod" and manifest["spec"]["podSets"][0]["name"] == "driver"
    }

    def excused(pod, stored):
        owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences", ()))
        return any(uid in queued_drivers and uid not in stored for uid in owners)

    return excused
