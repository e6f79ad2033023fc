"""Promise 6: whatever the way there, the sweep alone reaches the state that the last wishes call for."""

from tests.faults import moves
from tests.faults.promises import (
    admissible,
    deleting,
    has_quota,
    is_sized_as,
    is_true,
    pool_asked_for,
    size,
)
from tests.faults.rig import CLASSES
from tests.faults.tracked_job import OWN_TOLERATION
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.manifest import dig


def check_convergence(rig):
    rig.restore_classes()
    _come_to_rest(rig)
    jobs = [job for job in rig.tracked.values() if job.uid]
    for job in jobs:
        _check(job)
        _lift_obstacles(job)
    _come_to_rest(rig, admitting=True)
    for job in jobs:
        _check(job)
        if job.queue and not job.over and not _failed_to_start(job.workload()):
            assert not job.suspended(), f"6: it is never started: {job.message()}"
        if job.has_quota():
            job.evict()
    _come_to_rest(rig)
    for job in jobs:
        _check(job)
    rig.check_store()


def _come_to_rest(rig, admitting=False):
    jobs = rig.tracked.values()
    for _ in range(40):
        # Time passes only for an operator that has no submission under way.
        rig.settle(rig.second if any(job.submitting for job in jobs) else rig.much_later)
        due = [next(iter(duties.values())) for job in jobs if (duties := moves.duties(job))]
        if admitting:
            due += [job.admit for job in jobs if job.uid and admissible(job.workload())]
        due += rig.duties(admitting)
        if not due:
            assert rig.orphans() == [], "6: an orphan is left"
            return
        for move in due:
            move()
    raise AssertionError("6: the jobs never come to rest")


def _lift_obstacles(job):
    for section, key in moves.WISHES:
        if job.wishes.get(key) in moves.OBSTACLES:
            job.set(section, key, None)
    if dig(job.workload(), "spec", "active") is False:
        job.set_active(True)


def _check(job):
    workload = job.workload()
    try:
        if job.over:
            assert not has_quota(workload), "6: it keeps its quota after its end"
            assert not dig(workload, "metadata", "finalizers")
            assert job.state() == "Finished" or not (job.queue or workload)
        elif not job.suspended():
            _check_running(job, workload)
        else:
            _check_waiting(job, workload)
    except AssertionError as failure:
        failure.add_note(f"{job.name} is {job.state()}: {job.message()}")
        raise


def _check_running(job, workload):
    assert has_quota(workload), "6: it runs without quota"
    assert not deleting(workload), "6: it outlives its Workload"
    assert not is_true(workload, "Evicted"), "6: it outlives its eviction"
    assert is_sized_as(job, job.granted), "6: it runs in another shape"
    assert size(workload) == job.granted.size
    assert job.is_placed(job.manifest(), job.granted), "6: it runs off the flavor that it is charged to"
    assert (job.state(), is_true(workload, "PodsReady")) == ("Running", True)


def _check_waiting(job, workload):
    assert not has_quota(workload), "6: it keeps quota that it does not use"
    _check_as_written(job)
    if job.queue is None:
        assert (workload, job.state()) == (None, None)
    elif _failed_to_start(workload):
        assert job.displaced, "6: a start failed without a cause"
        assert job.state() == "SchedulingFailure"
    elif _has_obstacle(job):
        assert job.state() in ("Waiting", "SchedulingFailure")
        assert not admissible(workload), "6: it is queued in spite of an obstacle"
    else:
        _check_queued(job, workload)


def _check_as_written(job):
    manifest = job.manifest()
    selector, tolerations = (
        dig(manifest, *job.pod_field(field)) for field in ("nodeSelector", "tolerations")
    )
    own = {"disk": "ssd", **({"pool": job.pinned} if job.pinned else {})}
    assert (selector, tolerations) == (own, [OWN_TOLERATION]), "6: it is not as its user wrote it"
    assert "kueue.x-k8s.io" not in str(manifest["spec"]), "6: it is not as its user wrote it"


def _check_queued(job, workload):
    assert job.state() == "Pending", "6: it is not queued"
    spec = workload["spec"]
    assert (size(workload), pool_asked_for(workload)) == (job.rig.sizes[job.workers], job.pinned)
    assert (spec["queueName"], spec["priority"]) == (job.queue, CLASSES.get(job.priority, 0))
    assert _provisioning(workload["metadata"]["annotations"]) == _provisioning(job.wishes)
    assert admissible(workload) or not spec["active"]


def _has_obstacle(job):
    # Only Spark's kinds read the minimum.
    ignored = names.MIN_EXECUTORS_ANNOTATION if job.rig.ns.kind.resource.group == "example.com" else None
    return any(job.wishes.get(key) in moves.OBSTACLES for _, key in moves.WISHES if key != ignored)


def _failed_to_start(workload):
    return condition(workload, "Finished") == ("True", "FailedToStart")


def _provisioning(annotations):
    return {
        key: value
        for key, value in annotations.items()
        if value and key.startswith(names.PROVISIONING_PREFIX)
    }
