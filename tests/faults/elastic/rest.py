"""Promise 6 for executors: what must hold whenever a sweep has nothing more to write."""

from tests.faults.elastic.facts import (
    could_cover,
    executors_granted,
    extra_of,
    guarantee_of,
    in_client_mode,
    is_extra,
    is_gated,
    is_live,
    is_usable,
    is_yielding,
    name,
    promotions,
    reclaimed,
    returned,
    slot_count,
    slots,
)
from tests.faults.elastic.priorities import check_priority
from tests.faults.elastic.promises import judge_cover
from tests.faults.promises import admissible, deleting, has_quota, is_true, owner, uid
from usher_core.model import names
from usher_core.model.manifest import dig


def check_executors(rig):
    workloads, live = rig.workloads(), list(filter(is_live, rig.executors.pods()))

    def is_leaving(pod):
        """One that lost its Workload is deleted, unless its whole run is ending anyway."""
        return uid(pod) in rig.executors.lost and (
            deleting(pod) or not (in_client_mode(pod) or is_usable(guarantee_of(pod, workloads)))
        )

    judge_cover(rig, excused=is_leaving)
    for extra in rig.executors.extras():
        assert owner(extra) in map(uid, live), f"6: {name(extra)} outlives its pod"
    for pod in (each for each in live if not deleting(each)):
        extra, guarantee = extra_of(pod, workloads), guarantee_of(pod, workloads)
        if is_gated(pod):
            _check_waiting(rig, pod, extra, guarantee)
        else:
            _check_ungated(pod, extra, guarantee)
        job = rig.executors.job_of(pod)
        if is_usable(guarantee) and owner(guarantee) == job.uid and job.driver and not job.suspended():
            assert not rig.executors.has_outlived_its_driver(pod), f"6: {name(pod)} is of an earlier attempt"
    for guarantee in workloads:
        started = dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION)
        if not is_extra(guarantee) and started and is_usable(guarantee):
            _check_slots(guarantee, [pod for pod in live if guarantee_of(pod, [guarantee])], workloads)


def _check_waiting(rig, pod, extra, guarantee):
    if not (in_client_mode(pod) or is_usable(guarantee)):
        assert extra is None, f"6: {name(pod)} is queued for a run that is ending"
        assert guarantee is None or has_quota(guarantee), f"6: {name(pod)} is left gated after its run"
    elif is_yielding(pod):
        assert extra is None, f"6: {name(pod)} yields, and keeps its Workload"
        assert rig.rival.uid, f"6: {name(pod)} yields to a job that is gone"
        assert admissible(rig.rival.workload()), f"6: {name(pod)} yields to a job that does not wait"
        assert name(pod) not in promotions(guarantee), f"6: {name(pod)} yields although it is promoted"
    elif in_client_mode(pod) or dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION):
        assert extra, f"6: {name(pod)} waits outside the queue"
        assert not is_usable(extra), f"6: {name(pod)} is admitted and still gated"
        assert not (has_quota(extra) and is_true(extra, "Evicted")), f"6: {name(pod)} keeps evicted quota"
        check_priority(extra, guarantee)


def _check_ungated(pod, extra, guarantee):
    if extra:
        assert could_cover(extra, pod), f"6: {name(pod)} has a Workload that it does not use"
        assert not is_true(extra, "Evicted"), f"6: {name(pod)} outlives its eviction"
        assert is_true(extra, "PodsReady") == (pod["status"]["phase"] == "Running"), "6: wrong PodsReady"
        check_priority(extra, guarantee)


def _check_slots(guarantee, pods, workloads):
    holders = [pod for pod in pods if not is_gated(pod) and not extra_of(pod, workloads)]
    # One that is terminating may have been moving into a place, or have lost its Workload.
    leaving = set(map(name, filter(deleting, pods)))
    assert set(slots(guarantee)) - leaving == set(map(name, holders)) - leaving, "6: wrong record of places"
    if len(slots(guarantee)) < slot_count(guarantee):
        fitting = [
            name(p) for p in pods if p not in holders and not deleting(p) and could_cover(guarantee, p)
        ]
        assert fitting == [], "6: a place is empty, and these would fit"
        waiting = [name(pod) for pod in pods if is_gated(pod) and not deleting(pod)]
        assert waiting == [], "6: it keeps a place that these cannot use"
    assert reclaimed(guarantee)["executor"] == returned(guarantee), "6: Kueue is not told of returned places"
    others = {name(pod) for pod in pods if pod not in holders} - leaving
    assert set(promotions(guarantee)) - leaving <= others, "6: a promotion outlives its extra"
    if len(promotions(guarantee)) < executors_granted(guarantee) - slot_count(guarantee):
        assert others <= set(promotions(guarantee)), "6: a lost place is not made up for by a promotion"
