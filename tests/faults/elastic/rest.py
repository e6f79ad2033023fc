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
    name,
    places,
)
from tests.faults.elastic.promises import judge_cover
from tests.faults.promises import deleting, has_quota, is_true, owner, uid
from usher_core.model import names
from usher_core.model.manifest import dig


def check_executors(world):
    workloads, live = world.workloads(), list(filter(is_live, world.executors.pods()))

    def is_leaving(pod):
        """One that lost its Workload is deleted, unless its whole run is ending anyway."""
        return uid(pod) in world.executors.lost and (
            deleting(pod) or not (in_client_mode(pod) or is_usable(guarantee_of(pod, workloads)))
        )

    judge_cover(world, excused=is_leaving)
    for extra in world.executors.extras():
        assert owner(extra) in map(uid, live), f"6: {name(extra)} outlives its pod"
    for pod in live:
        check = _check_waiting if is_gated(pod) else _check_ungated
        if not deleting(pod):
            check(pod, extra_of(pod, workloads), guarantee_of(pod, workloads))
    for guarantee in workloads:
        started = dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION)
        if not is_extra(guarantee) and started and is_usable(guarantee):
            _check_places(guarantee, [pod for pod in live if guarantee_of(pod, [guarantee])], workloads)


def _check_waiting(pod, extra, guarantee):
    if not (in_client_mode(pod) or is_usable(guarantee)):
        assert extra is None, f"6: {name(pod)} is queued for a run that is ending"
        assert guarantee is None or has_quota(guarantee), f"6: {name(pod)} is left gated after its run"
    elif in_client_mode(pod) or dig(guarantee, "metadata", "annotations", names.PLACEMENT_ANNOTATION):
        assert extra, f"6: {name(pod)} waits outside the queue"
        assert not is_usable(extra), f"6: {name(pod)} is admitted and still gated"
        assert not (has_quota(extra) and is_true(extra, "Evicted")), f"6: {name(pod)} keeps evicted quota"
        _check_priority(extra, guarantee)


def _check_ungated(pod, extra, guarantee):
    if extra:
        assert could_cover(extra, pod), f"6: {name(pod)} has a Workload that it does not use"
        assert not is_true(extra, "Evicted"), f"6: {name(pod)} outlives its eviction"
        assert is_true(extra, "PodsReady") == (pod["status"]["phase"] == "Running"), "6: wrong PodsReady"
        _check_priority(extra, guarantee)


def _check_priority(extra, guarantee):
    if is_usable(guarantee):
        assert extra["spec"]["priority"] == guarantee["spec"].get("priority", 0) - 1, "6: wrong priority"


def _check_places(guarantee, pods, workloads):
    holders = [pod for pod in pods if not is_gated(pod) and not extra_of(pod, workloads)]
    # One that is terminating may have been moving into a place, or have lost its Workload.
    leaving = set(map(name, filter(deleting, pods)))
    assert set(places(guarantee)) - leaving == set(map(name, holders)) - leaving, "6: wrong record of places"
    if len(places(guarantee)) < executors_granted(guarantee):
        fitting = [
            name(p) for p in pods if p not in holders and not deleting(p) and could_cover(guarantee, p)
        ]
        assert fitting == [], "6: a place is empty, and these would fit"
