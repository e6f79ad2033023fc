"""Judges each of Usher's writes as it lands, by what the rig knows to be true. Uses none of the rules.

Convergence is about many writes: see `Rig.settle`, and `rest.py`.
"""

from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.kind import SuspendEffect
from usher_core.model.manifest import dig

# Each flavor's pool, and the tolerations that it gives.
FLAVORS = {"spot": [{"key": "spot", "operator": "Exists"}], "on-demand": [], "dedicated": []}
# On a job with this label, a policy replaces the workers' tolerations at every write.
REWRITE_LABEL = "example.com/house-tolerations"


def uid(manifest):
    return dig(manifest, "metadata", "uid")


def owner(workload):
    """A block in client mode has none."""
    return next((each["uid"] for each in workload["metadata"].get("ownerReferences", ())), "")


def is_true(workload, type_):
    return (condition(workload, type_) or ("",))[0] == "True"


def deleting(manifest):
    return "deletionTimestamp" in manifest["metadata"]


def has_quota(workload):
    gone = workload is None or (deleting(workload) and not workload["metadata"].get("finalizers"))
    return not gone and is_true(workload, "QuotaReserved") and not is_true(workload, "Finished")


def admissible(workload):
    if workload is None or deleting(workload) or not workload["spec"].get("active", True):
        return False
    conditions = dig(workload, "status", "conditions") or ()
    on_hold = any(c["reason"] == "OnHold" for c in conditions)
    return not (on_hold or is_true(workload, "QuotaReserved") or is_true(workload, "Finished"))


def pool_asked_for(workload):
    return dig(workload["spec"]["podSets"][-1], "template", "spec", "nodeSelector", "pool")


def lands_on(pool, selector, tolerations):
    return selector.get("pool") == pool and all(each in tolerations for each in FLAVORS[pool])


def is_sized_as(job, grant):
    return (job.rig.sizes[job.workers], job.pinned) == (grant.size, grant.pinned)


def size(workload):
    return [
        (
            pod_set["name"],
            pod_set["count"],
            [c.get("resources") for c in dig(pod_set, "template", "spec")["containers"]],
        )
        for pod_set in workload["spec"]["podSets"]
    ]


def judge_precondition(call, seen):
    if call.method == "POST":
        return
    version = (call.body.get("preconditions") or call.body.get("metadata") or {}).get("resourceVersion")
    assert version, "5: a write without a precondition"
    assert (call.name, version) in seen, "5: a write that rests on no live read"


def judge_job_write(job, before, after, seen):
    rig = job.rig
    was_suspended, suspended = rig.ns.kind.observe(before).suspended, rig.ns.kind.observe(after).suspended
    assert before.get("status") == after.get("status"), "the status is the operator's"
    if job.submitting == job.uid and rig.operator.statuses.loses_conflicts:
        assert suspended, "7: the operator loses its status write, and not to a stop"
    if was_suspended and not suspended:
        judge_start(job, after, seen)
        job.started_under, job.excused, job.submissions = job.granted, False, 0
        # A policy may have rewritten the start.
        job.check_cover(after)
        rig.tally["start"] += 1
    elif suspended and not was_suspended and not job.over:
        workload = job.workload()
        lost = not has_quota(workload) or deleting(workload) or is_true(workload, "Evicted")
        assert lost or job.excused, "7: stopped without a cause"
        rig.tally["stop"] += 1
    elif not suspended:
        assert before["spec"] == after["spec"], "7: edited the spec of a run"


def judge_start(job, after, seen):
    workload = job.workload()
    assert has_quota(workload), "1: started without quota"
    # Kueue may evict between the read and the write. The quota then stands until the job has stopped.
    read = seen["workloads", workload["metadata"]["name"]]
    assert uid(read) == uid(workload), "1: started on the admission of another Workload"
    assert is_true(read, "Admitted"), "1: started without an admission"
    assert not is_true(read, "Evicted"), "1: started although evicted"
    assert is_sized_as(job, job.granted), "1: admitted as something else"
    assert job.queue == job.granted.queue, "1: admitted in another queue"
    assert job.is_placed(after, job.granted) or job.wishes.get(REWRITE_LABEL), "1: started off its flavor"
    resumed = job.started_under is job.granted
    assert resumed or not job.wishes.get(names.ADMISSION_GATES_ANNOTATION), "1: started although gated"
    assert job.phase != "hung", "7: resumed an operator that only a whole stop can free"
    # A cause that falls between a read and the start ends that start, and calls for one more.
    job.unprompted_starts += 1
    assert job.unprompted_starts <= 2, "6: it is started in a loop"


def judge_write(rig, call, before, after, seen):
    """Judge a write of Usher's on a job, a Workload or a pod."""
    if call.plural == "pods":
        judge_pod_write(rig, call, before)
    elif call.plural == "workloads":
        judge_workload_write(rig, before, after, seen)
        if before and after and before["spec"] != after["spec"] and not has_quota(before):
            rig.job_of(before).cached = before
    else:
        judge_job_write(rig.tracked[call.name], before, after, seen)


def judge_workload_write(rig, before, after, seen):
    """`before` is None for a create, and `after` is None once it is gone."""
    assert dig(before or after, "metadata", "labels", names.MANAGED_LABEL), "3: not Usher's Workload"
    job = rig.job_of(before or after)
    if before is None:
        judge_new_workload(rig, after)
    if has_quota(before) and not has_quota(after):
        _judge_release(job, before)
        rig.tally["release"] += 1
    elif after and _reclaimed(after) != _reclaimed(before):
        _judge_reclaim(job, after)
    if after and (before is None or dig(before, "spec", "priority") != dig(after, "spec", "priority")):
        _judge_priority(rig, after, before is None, seen)


def judge_new_workload(rig, workload):
    assert [owner(w) for w in rig.workloads()].count(owner(workload)) == 1, "3: a second Workload"


def judge_pod_write(rig, call, pod):
    assert call.method == "DELETE", "7: edited a pod that is no elastic executor"
    job = rig.tracked[pod["metadata"]["labels"][rig.ns.kind.pod_label]]
    own = job.pods.get(job.uid, [])
    assert uid(pod) in map(uid, own), "7: deleted a pod of an earlier job"
    assert job.over, "7: deleted a pod of a job that has not ended"
    assert is_true(job.workload(), "Evicted"), "7: deleted a pod without an eviction"
    own[:] = [each for each in own if uid(each) != uid(pod)]


def _judge_release(job, workload):
    job_uid = owner(workload)
    assert not job.pods.get(job_uid), "2: released while pods remain"
    # Nothing is left to tell of a restart that Usher had not yet seen when the job was deleted.
    unknowable = job_uid != job.uid and job.restarting and is_true(workload, "PodsReady")
    assert job.submitting != job_uid or unknowable, "2: released while the operator is creating a pod"
    if job_uid == job.uid and not job.over:
        assert job.suspended(), "2: released while the job may create pods"
        drains = job.rig.ns.kind.suspend_effect is SuspendEffect.DRAINS
        assert drains or job.phase not in ("submitted", "running"), "2: released before the operator stopped"


def _reclaimed(workload):
    return {entry["name"]: entry["count"] for entry in dig(workload, "status", "reclaimablePods") or ()}


def _judge_reclaim(job, workload):
    for role, count, _ in size(workload):
        labels = job.rig.ns.jobs.pod_labels(job.name, role)
        pods = job.pods.get(owner(workload), ())
        live = [p for p in pods if labels.items() <= p["metadata"]["labels"].items()]
        assert _reclaimed(workload).get(role, 0) <= max(0, count - len(live)), "2: a live pod lost its quota"


def _judge_priority(rig, workload, new, seen):
    # A reconcile that cleans up after an earlier job reads this one twice, and may see two labels.
    jobs = [each for each in seen.values() if uid(each) == owner(workload)]
    asked = {job["metadata"]["labels"].get(names.PRIORITY_CLASS_LABEL) for job in jobs}
    priority = workload["spec"].get("priority")
    reads = (
        seen.get(("workloadpriorityclasses", name) if name else ("priorityclasses", "")) for name in asked
    )
    if not (values := [read.get("value", 0) for read in reads if read is not None]):
        assert (new, None in asked, priority) == (True, True, None), "4: a priority from a failed read"
    else:
        assert priority in values, "4: not the priority of its class"
        rig.tally["priority change"] += not new
