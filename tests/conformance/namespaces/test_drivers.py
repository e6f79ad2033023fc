"""Drivers that compete for a queue. spark-submit is real, and creates each driver and its ConfigMap.

Spark is played: a pod is a shell that waits, and the test creates the executors of each running driver.
"""

import pytest

from tests.conformance.history import is_queued_driver, most_pods, needs_quota
from tests.conformance.live import PREEMPTION, granted
from tests.conformance.namespaces.tenant import default_queue, pods_of, running_executors
from tests.deploy.spark_pods import GUIDE
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS

PROGRAM = ["--class", "org.example.Report", "local:///opt/report.jar"]
SETTINGS = {"spark.executor.instances": 2, "spark.kubernetes.submission.waitAppCompletion": "false"}
PRIORITY = f"spark.kubernetes.driver.label.{names.PRIORITY_CLASS_LABEL}"


@pytest.fixture(autouse=True)
def played(tenant):
    tenant.play_spark()


def submit(tenant, name, settings=None):
    tenant.succeeds(tenant.spark_submit("cluster", PROGRAM, SETTINGS | (settings or {}), name))


def running_drivers(ns):
    return {
        pod["metadata"]["name"] for pod in pods_of(ns, "driver") if dig(pod, "status", "phase") == "Running"
    }


def gets_its_executors(ns, wait, tenant, name, **metadata):
    wait.until(lambda: name in running_drivers(ns), name)
    tenant.play_executors(name, 2, **metadata)
    wait.until(lambda: sum(pod.startswith(f"{name}-exec") for pod in running_executors(ns)) == 2, name)
    wait.has("PodsReady", "True", "Started", name)


def ends(ns, wait, tenant, name):
    tenant.runtime.stand_in.end(ns.job(name), 0)
    wait.finishes(name)


def test_ten_submissions_pass_through_a_queue_with_room_for_three(ns, wait, judge, tenant):
    """Charged pod by pod, nine drivers would fill this queue, and wait for executors for ever."""
    default_queue(ns, wait, cpus=9)
    left = [f"job-{number}" for number in range(10)]
    for name in left:
        submit(tenant, name)

    working = set()
    while left:
        wait.until(lambda: len(running_drivers(ns)) == min(3, len(left)), left[0])
        for name in running_drivers(ns) - working:
            gets_its_executors(ns, wait, tenant, name)
            working.add(name)
        oldest = next(name for name in left if name in working)
        ends(ns, wait, tenant, oldest)
        left.remove(oldest)

    assert [granted(workload) for _, workload in judge.starts()] == [{"driver": 1, "executor": 2}] * 10
    assert most_pods(judge.changes(), lambda pod: is_queued_driver(pod) and needs_quota(pod)) == 3
    assert [pod["status"]["phase"] for pod in pods_of(ns, "driver")] == ["Succeeded"] * 10


def test_an_evicted_driver_is_deleted_and_the_preemptor_starts(ns, quota, wait, judge, tenant):
    default_queue(ns, wait, cpus=3, preemption=PREEMPTION)
    submit(tenant, "routine", {PRIORITY: quota.priority("routine", 1)})
    gets_its_executors(ns, wait, tenant, "routine")
    victim = ns.workload("routine")["metadata"]["uid"]

    submit(tenant, "urgent", {PRIORITY: quota.priority("urgent", 100)})
    gets_its_executors(ns, wait, tenant, "urgent")
    wait.until(lambda: not ns.job("routine") and not ns.workload("routine"), "routine")
    versions = (each for each in judge.versions(WORKLOADS) if each["metadata"]["uid"] == victim)
    assert ("True", "Preempted") in [condition(each, "Evicted") for each in versions]
    assert len(pods_of(ns, "executor")) == 2
    ends(ns, wait, tenant, "urgent")
    assert judge.started_in_order() == ["routine", "urgent"]


def test_the_flags_of_kueues_guide_are_charged_once(ns, wait, tenant):
    default_queue(ns, wait, cpus=3)
    submit(tenant, "job", {f"spark.kubernetes.driver.label.{names.QUEUE_LABEL}": "team"})
    gets_its_executors(ns, wait, tenant, "job", **GUIDE)
    assert len(ns.workloads()) == 1
    ends(ns, wait, tenant, "job")
