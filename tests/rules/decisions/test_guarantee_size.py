"""How many executors a new job is guaranteed, and how many of its executors may wait."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness.elastic import dynamic
from tests.rules.decisions.decision import decided, rows, writes
from tests.rules.decisions.situation import APACHE, SPOT, a_job, merged
from tests.rules.decisions.test_mode import after
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    LIMIT_RANGES,
    RESOURCE_FLAVORS,
    RESOURCE_QUOTAS,
    WORKLOADS,
    Ref,
)


def job(least=0, most=None, *, min_workers=None, **settings):
    """Its pods are alike, with one CPU each, unless the settings say otherwise."""
    conf = {f"spark.{key.replace('_', '.')}": value for key, value in settings.items()}
    spec = dynamic(least, most, driver={"spark.executor.instances": None, **conf})
    return a_job(spec=spec, min_workers=min_workers)


ALIKE = job()
SIDECAR = APACHE.worker_pods(containers=[{"name": "spark"}, {"name": "logs"}])
ONE_CPU_BY_DEFAULT = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}

GUARANTEES = {
    "four where the pods are alike": (ALIKE, 4),
    "one for a small driver": (job(executor_cores="4", executor_memory="8g"), 1),
    "by the resource in which the driver is largest": (job(executor_cores="4", driver_memory="2g"), 7),
    "never below the job's minimum": (job(6), 6),
    "nor above its maximum": (job(0, 3), 3),
    "the annotation overrides it": (job(min_workers=2), 2),
    "but even 0 gets one executor": (job(min_workers="0"), 1),
    "a large queue changes nothing": (ALIKE.in_queue(("any", 100)), 4),
    "a small one holds fewer": (ALIKE.in_queue(("any", 3)), 2),
    "one that holds none leaves the minimum": (job(2).in_queue(("any", 2)), 2),
    "the executors may have a flavor to themselves": (ALIKE.in_queue(("small", 1), ("any", 3)), 3),
    "but not one that they do not tolerate": (
        ALIKE.in_queue(("any", 3), ("spot", 100)).having(
            RESOURCE_FLAVORS, "spot", spec={"nodeTaints": [SPOT]}
        ),
        2,
    ),
    "a LimitRange's default counts": (
        ALIKE.edited(SIDECAR).in_queue(("any", 4)).having(LIMIT_RANGES, "limits", spec=ONE_CPU_BY_DEFAULT),
        1,
    ),
    "a job that fits the nominal quota does not borrow": (
        ALIKE.in_queue(("any", 3), cohort="all").in_queue(("any", 100), cohort="all", name="other"),
        2,
    ),
    "one that has to borrow gets what the cohort has": (
        ALIKE.in_queue(("any", 0), cohort="all").in_queue(("any", 4), cohort="all", name="other"),
        3,
    ),
    "cohorts that form a cycle lend nothing": (
        ALIKE.in_queue(("any", 0), cohort="a")
        .having(COHORTS, "a", spec={"parentName": "b"})
        .having(COHORTS, "b", spec={"parentName": "a"}),
        1,
    ),
    "a queue that Usher may not read gets the least": (
        ALIKE.in_queue(("any", 9)).forbidding(CLUSTER_QUEUES),
        1,
    ),
}


@rows(GUARANTEES)
def test_the_default_guarantee(situation, want):
    assert decided(situation).spec["podSets"] == {"driver": 1, "executor": want}


@given(st.integers(0, 8), st.integers(1, 30), st.integers(1, 4), st.integers(1, 4))
def test_a_job_that_fits_its_queue_with_its_minimum_fits_with_its_guarantee(least, cpus, driver, executor):
    situation = job(least, driver_cores=str(driver), executor_cores=str(executor)).in_queue(("any", cpus))
    count = decided(situation).spec["podSets"]["executor"]
    assert count == max(1, least) or (count > least and driver + count * executor <= cpus)


SHRUNK = after(ALIKE.queued().in_queue(("any", 3)), Action.UPDATE_WORKLOAD)


def with_credits(situation, quota, recorded, generations_behind=0):
    """Kueue turns each CPU into a credit, and has recorded that many for the executors."""
    credit = "example.com/credits"
    flavor = {"name": "any", "resources": [{"name": credit, "nominalQuota": quota}]}
    spec = {"resourceGroups": [{"coveredResources": [credit], "flavors": [flavor]}]}
    requests = [
        {"name": "driver", "resources": {credit: 1}},
        {"name": "executor", "resources": {credit: recorded}},
    ]
    generation = situation.workload["metadata"]["generation"] - generations_behind
    said = {"type": "QuotaReserved", "status": "False", "reason": "ExceedsMaxQuota", "message": "Words"}
    status = {"resourceRequests": requests, "conditions": [said | {"observedGeneration": generation}]}
    return situation.in_queue().having(CLUSTER_QUEUES, "shared", spec=spec).with_workload(status=status)


CHANGES = {
    "a Workload shrinks to fit the resources that Kueue derives": (
        with_credits(ALIKE.queued(), quota=3, recorded=4),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 2}}),
    ),
    "and stays so until Kueue has looked again": (
        with_credits(SHRUNK, quota=3, recorded=4, generations_behind=1),
        writes(Action.MARK, State.PENDING),
    ),
    "and after that": (with_credits(SHRUNK, quota=3, recorded=2), writes(Action.MARK, State.PENDING)),
    "a waiting Workload shrinks with its queue": (
        ALIKE.queued().in_queue(("any", 3)),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 2}}),
    ),
    "and grows with it": (
        SHRUNK.in_queue(("any", 9)),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 4}}),
    ),
    "it stays as it is while the queue cannot be read": (
        SHRUNK.forbidding(CLUSTER_QUEUES),
        writes(Action.MARK, State.PENDING),
    ),
    "an admitted one starts, though the queue has grown": (
        SHRUNK.admitted().in_queue(("any", 9)),
        writes(Action.RECORD_START),
    ),
    "and runs on": (
        SHRUNK.admitted().started().running().spec_accepted().in_queue(("any", 9)),
        writes(Action.MARK, State.RUNNING),
    ),
}


@rows(CHANGES)
def test_a_change_of_the_queue(situation, want):
    assert decided(situation) == want


def most_waiting(recorded):
    return int(decided(recorded).spec["sparkConf"]["spark.kubernetes.allocation.maxPendingPods"])


def admitted_among(submitted, cpus, others=0, blocks=0):
    """The queue has these CPUs, and that many other jobs and blocks have quota in it."""
    situation = submitted.queued().admitted().in_queue(("any", cpus))
    queue = situation.objects[Ref(CLUSTER_QUEUES, "", "shared")]
    status = {"reservingWorkloads": others + blocks}
    situation = situation.having(CLUSTER_QUEUES, "shared", spec=queue["spec"], status=status)
    for number in range(others + blocks):
        labels = {names.GUARANTEE_LABEL: "other"} if number < blocks else {}
        metadata = {"name": f"other-{number}", "labels": labels, "ownerReferences": None}
        other = merged(situation.workload, {"metadata": metadata})
        other["metadata"]["labels"][names.JOB_UID_LABEL] = "other"
        situation = situation.having(WORKLOADS, f"other-{number}", **other)
    return situation


LARGE_QUEUES = {
    "a small queue changes nothing": (admitted_among(ALIKE, 40), 54),
    "a job that is alone may wait for the whole queue": (admitted_among(ALIKE, 120), 120),
    "but not for more than a page of pods": (admitted_among(ALIKE, 5000), 200),
    "nor for more than its maximum": (admitted_among(job(0, 80), 5000), 80),
    "beside one job it gets half, however many blocks that has": (admitted_among(ALIKE, 300, 1, 9), 150),
    "in a crowded queue its share is small": (admitted_among(ALIKE, 300, 9), 54),
}


@rows(LARGE_QUEUES)
def test_as_many_executors_may_wait_as_are_due_to_the_job(situation, want):
    assert most_waiting(after(situation, Action.RECORD_START)) == want


def test_a_start_keeps_the_share_that_another_replica_has_recorded():
    recorded = after(admitted_among(ALIKE, 120), Action.RECORD_START)
    assert most_waiting(recorded.in_queue(("any", 5000))) == 120


# The ResourceQuota's spec beside a queue of 20 CPUs, and the bound on the job's waiting pods.
WAITING_PODS = {
    "the job's share of half the room above the queue": ({"hard": {"cpu": "60"}}, "5"),
    "by the tightest key": ({"hard": {"requests.cpu": "60", "pods": "36"}}, "2"),
    "at least one": ({"hard": {"cpu": "21"}}, "1"),
    "a tenth of a quota that running pods can fill": ({"hard": {"cpu": "20"}}, "2"),
    "a quota on other objects bounds nothing": ({"hard": {"secrets": "5"}}, "54"),
    "nor does one on other pods": ({"hard": {"pods": "5"}, "scopes": ["BestEffort"]}, "54"),
    "nor one under which the job cannot work": ({"hard": {"pods": "1"}}, "54"),
}


@pytest.mark.parametrize(("quota", "want"), WAITING_PODS.values(), ids=list(WAITING_PODS))
def test_waiting_pods_leave_room_in_a_resource_quota(quota, want):
    admitted = ALIKE.queued().admitted().in_queue(("any", 20)).having(RESOURCE_QUOTAS, "team", spec=quota)
    started = decided(after(admitted, Action.RECORD_START))
    assert started.spec["sparkConf"]["spark.kubernetes.allocation.maxPendingPods"] == want


def started_under(quota, submitted):
    admitted = submitted.queued().admitted().in_queue(("any", 100))
    limited = admitted.having(RESOURCE_QUOTAS, "team", spec={"hard": {"cpu": quota}})
    return decided(after(limited, Action.RECORD_START)).spec["sparkConf"]


@pytest.mark.parametrize(
    ("quota", "is_lifted"), [("100000", False), ("200", False), ("105", True), ("50", True)]
)
def test_sparks_limit_on_failures_is_lifted_only_under_a_resource_quota_that_may_fill(quota, is_lifted):
    assert ("spark.executor.maxNumFailures" in started_under(quota, ALIKE)) == is_lifted


def test_a_tight_resource_quota_lets_the_guarantee_start_in_four_rounds():
    assert started_under("105", job(50))["spark.kubernetes.allocation.maxPendingPods"] == "13"
