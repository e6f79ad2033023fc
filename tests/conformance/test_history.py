"""The judge of the other tests, on written histories. It needs no real program."""

import pytest

from tests.conformance.history import Change, first_excess, is_gated, most_pods, pods_without_quota
from usher_core.model import names


def pod(uid, phase="Running", cpu="1", labels=None, **metadata):
    labels = {"job": "a", "spark-role": "executor", **(labels or {})}
    return {
        "kind": "Pod",
        "metadata": {"uid": uid, "name": uid, "labels": labels, **metadata},
        "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]},
        "status": {"phase": phase},
    }


def elastic(uid, **options):
    return pod(uid, labels={names.GUARANTEE_LABEL: "workload"}, **options)


def gated(uid):
    return elastic(uid, phase="Pending") | {"spec": {"schedulingGates": [{"name": names.QUOTA_GATE}]}}


def workload(count, asked=None, **status):
    assignment = {"name": "executor", "count": count, "resourceUsage": {"cpu": count}}
    admission = {"podSetAssignments": [assignment]} if count else None
    return {
        "kind": "Workload",
        "metadata": {"uid": "workload", "ownerReferences": [{"kind": "Job", "name": "a"}]},
        "spec": {"podSets": [{"name": "executor", "count": asked or count}]},
        "status": {"admission": admission, **status},
    }


def block(holders, count=1, job="workload", **options):
    labels, annotations = {names.GUARANTEE_LABEL: job}, {names.SLOTS_ANNOTATION: f"claim {holders}"}
    return workload(count, **options) | {
        "metadata": {"uid": "block", "labels": labels, "annotations": annotations}
    }


def extra(uid, proof=None, **options):
    return elastic(uid, annotations={names.WORKLOAD_UID_ANNOTATION: proof or f"block {uid}"}, **options)


def queue(*cpus):
    flavors = [{"resources": [{"name": "cpu", "nominalQuota": each}]} for each in cpus]
    return {
        "kind": "ClusterQueue",
        "metadata": {"uid": "queue"},
        "spec": {"resourceGroups": [{"flavors": flavors}]},
    }


def changes(writes):
    return [
        Change(write | {"metadata": write["metadata"] | {"resourceVersion": position}}, deleted=False)
        for position, write in enumerate(writes)
    ]


ENDING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
FINISHED = {"conditions": [{"type": "Finished", "status": "True"}]}
RECLAIMED = {"reclaimablePods": [{"name": "executor", "count": 1}]}

# The writes in order, and the position of the first one that leaves a pod without quota.
HISTORIES = {
    "quota outlasts the pod": ([workload(1), pod("x"), pod("x", "Failed"), workload(0)], None),
    "a replacement overlaps": ([workload(1), pod("x", **ENDING), pod("y")], None),
    "a pod comes first": ([pod("x"), workload(1)], 0),
    "a pod too many": ([workload(1), pod("x"), pod("y")], 2),
    "a pod too large": ([workload(2), pod("x", cpu="2")], 1),
    "released under a terminating pod": ([workload(1), pod("x", **ENDING), workload(0)], 2),
    "released under an orphan": ([workload(1), pod("x", ownerReferences=[{"uid": "gone"}]), workload(0)], 2),
    "finished under a pod": ([workload(1), pod("x"), workload(1, **FINISHED)], 2),
    "reclaimed under a pod": ([workload(1), pod("x"), workload(1, **RECLAIMED)], 2),
    "a gated pod needs nothing": ([gated("x")], None),
    "a slot is given again too soon": ([workload(1), elastic("x", **ENDING), elastic("y")], 2),
    "a guaranteed executor and an extra": ([workload(1), elastic("x"), block("y"), extra("y")], None),
    "extras share a block": ([block("x[1-2,10]", 3), extra("x1"), extra("x2"), extra("x10")], None),
    "an extra moves into the guarantee": ([workload(1), block("x"), extra("x"), block("")], None),
    "it moves into a full one": ([workload(1), elastic("y"), block("x"), extra("x"), block("")], 4),
    "an extra outlasts its job's quota": ([workload(1), block("x"), extra("x"), workload(0)], None),
    "ungated before its admission": ([block("x", 0), extra("x")], 1),
    "ungated before its claim": ([block("x[1,3]", 3), extra("x2")], 1),
    "ungated for an earlier block": ([block("x"), extra("x", "earlier x")], 1),
    "in the slot of an earlier pod of its name": ([block("x"), extra("x", "block earlier")], 1),
    "in another job's block": ([block("x", job="other"), extra("x")], 1),
    "more extras than were granted": ([block("x y", asked=2), extra("x"), extra("y")], 2),
    "larger than its slot": ([block("x", 2), extra("x", cpu="2")], 1),
    "released under a terminating extra": ([block("x"), extra("x", **ENDING), block("x", 0)], 2),
    "a slot is reclaimed under an extra": ([block("x y", 2, **RECLAIMED), extra("x"), extra("y")], 2),
    "only what was never granted is reclaimed": ([block("x", asked=2, **RECLAIMED), extra("x")], None),
}


@pytest.mark.parametrize(("writes", "first"), HISTORIES.values(), ids=list(HISTORIES))
def test_the_first_moment_without_quota_is_found(writes, first):
    assert pods_without_quota(changes(writes), "job").get(("a", "executor")) == first


def driver(name, **options):
    return pod(name, labels={"spark-role": "driver", names.QUEUED_AS_LABEL: "driver"}, **options)


def executor_of(name, uid, make=elastic):
    return make(uid, ownerReferences=[{"kind": "Pod", "name": name, "uid": name}])


def gang(name, **status):
    pod_sets = [{"name": role, "count": 1, "resourceUsage": {"cpu": 1}} for role in ("driver", "executor")]
    return {
        "kind": "Workload",
        "metadata": {"uid": f"gang-{name}", "ownerReferences": [{"kind": "Pod", "name": name, "uid": name}]},
        "spec": {"podSets": pod_sets},
        "status": {"admission": {"podSetAssignments": pod_sets}, **status},
    }


RUNNING = [gang("d"), driver("d"), executor_of("d", "x")]
DRIVERS = {
    "a driver and its executor": (RUNNING, []),
    "and an extra": ([*RUNNING, block("y"), executor_of("d", "y", extra)], []),
    "an executor too many": ([*RUNNING, gang("e"), executor_of("d", "y")], [4]),
    "a driver on another's quota": ([gang("d"), driver("e")], [1]),
    "a driver too large": ([gang("d"), driver("d", cpu="2")], [1]),
    "finished under its executor": ([*RUNNING, driver("d", phase="Failed"), gang("d", **FINISHED)], [4]),
}


@pytest.mark.parametrize(("writes", "moments"), DRIVERS.values(), ids=list(DRIVERS))
def test_a_driver_that_is_a_job_shares_its_workload_with_the_pods_that_it_owns(writes, moments):
    assert list(pods_without_quota(changes(writes), "job").values()) == moments


EXCESSES = {
    "the flavors add up": ([queue(1, 2), pod("x"), pod("y", cpu="2")], None),
    "so do the queues": ([queue(1), queue(1) | {"metadata": {"uid": "other"}}, pod("x", cpu="2")], None),
    "gated and finished pods use nothing": ([queue(1), gated("x"), pod("y", "Failed"), pod("z")], None),
    "the quota is lowered under a pod": ([queue(1), pod("x"), queue(0)], None),
    "a replacement overlaps": ([queue(1), pod("x", **ENDING), pod("y")], None),
    "an elastic executor's replacement overlaps": ([queue(1), elastic("x", **ENDING), elastic("y")], 2),
    "a fraction too much": ([queue(2), pod("x"), pod("y", cpu="1001m")], 2),
}


@pytest.mark.parametrize(("writes", "first"), EXCESSES.values(), ids=list(EXCESSES))
def test_the_first_moment_beyond_the_cluster_queue_is_found(writes, first):
    assert first_excess(changes(writes)) == first


def test_a_peak_is_found_after_it_has_passed():
    assert most_pods(changes([gated("x"), gated("y"), elastic("x"), elastic("y")]), is_gated) == 2
