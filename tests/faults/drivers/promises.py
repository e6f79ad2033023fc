"""Judges each of Usher's writes on a driver pod that is a job."""

from tests.faults import promises
from tests.faults.elastic.facts import is_gated, is_live, name, slots
from tests.faults.promises import deleting, has_quota, is_true, lands_on


def judge_driver_write(job, call, before, after, seen):
    if call.method == "DELETE":
        _judge_deletion(job, before)
    elif is_gated(before) and not is_gated(after):
        promises.judge_start(job, after, seen)
        job.started_under = job.granted
        job.rig.tally["start"] += 1
    else:
        assert before["spec"] == after["spec"], "7: edited a driver's spec, and not to start it"


def _judge_deletion(job, pod):
    assert not is_gated(pod), "7: deleted a driver that can still wait"
    assert is_live(pod), "7: deleted a driver that has ended, and its logs with it"
    workloads = [each for each in job.rig.workloads() if promises.owner(each) == promises.uid(pod)]
    assert all(deleting(w) or is_true(w, "Evicted") for w in workloads), "7: deleted a driver for no eviction"
    holders = {holder for workload in workloads if has_quota(workload) for holder in slots(workload)}
    running = (each for each in job.rig.executors.pods() if is_live(each) and not is_gated(each))
    left = [each for each in running if name(each) in holders and promises.owner(each) == promises.uid(pod)]
    assert not left, "2: deleted a driver before its executors, whose quota Kueue may then take"
    job.rig.tally["pod deletion"] += 1
    job.rig.tally["stop"] += 1


def judge_cover(job):
    """Promises 1 and 2 for the driver itself, until it has terminated."""
    if job.pods:
        spec = job.pod["spec"]
        assert has_quota(job.workload()), "1, 2: a driver has no quota"
        assert job.granted is job.started_under, "1: a driver runs under a later admission"
        assert lands_on(job.granted.pool, spec["nodeSelector"], spec.get("tolerations", ())), (
            "1: off its flavor"
        )
