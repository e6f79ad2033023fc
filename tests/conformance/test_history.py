"""The judge of the other tests, on written histories. It needs no real program."""

import pytest

from tests.conformance.history import Change, first_excess, is_gated, most_pods, pods_without_quota
from usher_core.model import names


def pod(uid, phase="Running", cpu="1", labels=None, **metadata):
    labels = {"job": "a", "spark-role": "executor", **(labels or {})}
    return {
        "kind": "Pod",
        "metadata": {"uid": uid, "labels": labels, **metadata},
        "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]},
        "status": {"phase": phase},
    }


def elastic(uid, **options):
    return pod(uid, labels={names.GUARANTEE_LABEL: "workload"}, **options)


def gated(uid):
    return elastic(uid, phase="Pending") | {"spec": {"schedulingGates": [{"name": names.QUOTA_GATE}]}}


def workload(count, **status):
    assignment = {"name": "executor", "count": count, "resourceUsage": {"cpu": count}}
    admission = {"podSetAssignments": [assignment]} if count else None
    metadata = {"uid": "workload", "ownerReferences": [{"kind": "Job", "name": "a"}]}
    return {"kind": "Workload", "metadata": metadata, "status": {"admission": admission, **status}}


def extra(uid, count=1):
    metadata = {"uid": f"extra-{uid}", "ownerReferences": [{"kind": "Pod", "uid": uid}]}
    return workload(count) | {"metadata": metadata}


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
    "a place and an extra": ([workload(1), elastic("x"), extra("y"), elastic("y")], None),
    "an extra moves into a place": ([workload(1), extra("x"), elastic("x"), extra("x", 0)], None),
    "an extra outlasts its job's quota": ([workload(1), extra("x"), elastic("x"), workload(0)], None),
    "a place is given again too soon": ([workload(1), elastic("x", **ENDING), elastic("y")], 2),
    "ungated before its admission": ([extra("x", 0), elastic("x")], 1),
    "ungated for another pod's extra": ([extra("y"), elastic("x")], 1),
    "larger than its extra": ([extra("x"), elastic("x", cpu="2")], 1),
    "released under a terminating extra": ([extra("x"), elastic("x", **ENDING), extra("x", 0)], 2),
}


@pytest.mark.parametrize(("writes", "first"), HISTORIES.values(), ids=list(HISTORIES))
def test_the_first_moment_without_quota_is_found(writes, first):
    assert pods_without_quota(changes(writes), "job").get(("a", "executor")) == first


def driver(name, **options):
    return pod(name, labels={"spark-role": "driver", names.QUEUED_AS_LABEL: "driver"}, name=name, **options)


def executor_of(name, uid):
    return elastic(uid, ownerReferences=[{"kind": "Pod", "name": name, "uid": name}])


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
    "and an extra": ([*RUNNING, extra("y"), executor_of("d", "y")], []),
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
