"""Promise 6 for a driver pod: what must hold whenever a sweep has nothing more to write."""

from tests.faults.elastic.facts import (
    guarantee_of,
    in_client_mode,
    is_block,
    is_gated,
    is_live,
    is_usable,
    name,
    slots,
)
from tests.faults.promises import deleting, has_quota, is_true, owner, size
from tests.faults.rig import CLASSES


def check_driver(job):
    rig, workload = job.rig, job.workload()
    for each in rig.workloads():
        has_ended = owner(each) != job.uid or job.over
        if has_ended and each != rig.rival.workload() and not is_block(each) and not _holders(rig, each):
            assert not has_quota(each), f"6: {name(each)} keeps quota that no pod uses"
            assert owner(each) == job.uid, f"6: {name(each)} outlives its driver"
    for pod in filter(is_live, rig.executors.pods()):
        is_charged_alone = is_gated(pod) or rig.executors.block_of(pod) or in_client_mode(pod)
        assert is_charged_alone or deleting(pod) or owner(pod) == job.uid, (
            f"6: {name(pod)} outlives its driver"
        )
    if job.pod is None or deleting(job.pod):
        return
    if job.over:
        assert job.state() == ("Stopping" if has_quota(workload) else "Finished")
    elif not job.suspended():
        _check_started(job, workload)
    elif job.has_settings:
        spec = workload["spec"]
        assert (job.state(), has_quota(workload)) == ("Pending", False), f"6: not queued: {job.message()}"
        assert size(workload) == rig.sizes[job.workers]
        assert (spec["queueName"], spec["priority"]) == (job.queue, CLASSES[job.priority])
        assert not is_true(workload, "Finished")
    else:
        assert workload is None, "1: queued without its executors"


def _check_started(job, workload):
    if is_usable(workload):
        assert job.state() == "Running"
        return
    live = filter(is_live, job.rig.executors.pods())
    holders = [pod for pod in live if has_quota(workload) and name(pod) in slots(workload)]
    assert holders, "6: it outlives its admission"
    assert all(map(deleting, holders)), "6: its executors outlive its admission"
    assert job.state() == "Stopping"


def _holders(rig, workload):
    """The pods that may still use its quota."""
    job = rig.job_of(workload)
    own = [pod for pod in rig.executors.pods() if is_live(pod) and guarantee_of(pod, [workload])]
    holders = [
        pod
        for pod in own
        if name(pod) in slots(workload) or not (is_gated(pod) or rig.executors.block_of(pod))
    ]
    return holders + job.pods.get(owner(workload), [])
