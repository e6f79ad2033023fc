"""The real spark-submit with no operator. Nothing is scripted: the drivers and executors are Spark's."""

from tests.conformance.history import is_block, most_pods, needs_quota
from tests.conformance.live import granted
from tests.conformance.namespaces.primes import ANSWER, SCRIPT, let_it_finish
from tests.conformance.namespaces.tenant import (
    default_queue,
    gated_executors,
    pod_log,
    pods_of,
    running_executors,
)
from usher_cli.sandbox.process import LOOPBACK
from usher_core.model import names
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.rules.executors.shares import MAX_GRADES

DRIVER_LABEL = "spark.kubernetes.driver.label."


def submit(tenant, mode, settings):
    return tenant.spark_submit(mode, [f"local://{SCRIPT}", str(tenant.directory)], settings)


def test_a_job_that_names_no_queue_waits_as_a_gang_and_then_runs(ns, quota, wait, judge, tenant):
    # The driver alone would fit, and so would one of its executors.
    default_queue(ns, wait, cpus=2)
    priority = {DRIVER_LABEL + names.PRIORITY_CLASS_LABEL: quota.priority("high", 70)}
    process = submit(tenant, "cluster", {"spark.executor.instances": 2, **priority})
    wait.job_lacks_quota()
    wait.settles()
    spec = ns.workload()["spec"]
    assert (spec["queueName"], spec["priority"], ns.counts()) == ("default", 70, [1, 2])
    assert (process.status, ns.suspended(), pods_of(ns, "executor")) == (None, True, [])

    quota.set_quota(3)
    wait.until(lambda: len(running_executors(ns)) == 2)
    wait.has("PodsReady", "True", "Started")
    assert granted(ns.workload()) == {"driver": 1, "executor": 2}

    let_it_finish(tenant, process)
    wait.finishes()
    assert ANSWER in pod_log(ns, "job")
    assert not any(map(is_block, judge.versions(WORKLOADS)))
    assert (judge.started_in_order(), ns.warnings()) == (["job"], [])


def test_a_job_with_dynamic_allocation_gets_an_extra_in_the_queue_that_it_names(ns, quota, wait, tenant):
    default_queue(ns, wait, cpus=2, labels={names.QUEUEING_LABEL: names.QUEUEING_REQUIRED})
    settings = {
        DRIVER_LABEL + names.QUEUE_LABEL: "team",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.dynamicAllocation.minExecutors": 1,
        "spark.dynamicAllocation.maxExecutors": 3,
    }
    process = submit(tenant, "cluster", settings)
    # The default guarantee would be all three executors, but the queue holds only one beside the driver.
    wait.reaches("Running")
    quota.set_quota(3)
    wait.until(lambda: (len(running_executors(ns)), len(gated_executors(ns))) == (2, 1))
    (extra,) = set(ns.extras()) & running_executors(ns)
    assert (ns.workload()["spec"]["queueName"], ns.counts()) == ("team", [1, 1])
    # With it the job holds the whole queue, so its block has the last grade.
    block = ns.workload(extra)["spec"]
    assert (block["queueName"], block["priority"]) == ("team", -MAX_GRADES)

    let_it_finish(tenant, process)
    wait.finishes()
    wait.until(lambda: not ns.blocks())
    assert ANSWER in pod_log(ns, "job")
    assert ns.warnings() == []


def test_in_client_mode_each_executor_starts_as_soon_as_there_is_quota_for_it(ns, quota, wait, judge, tenant):
    default_queue(ns, wait, cpus=1)
    on_loopback = {"spark.driver.host": LOOPBACK, "spark.driver.bindAddress": LOOPBACK}
    # Spark would otherwise wait 30 seconds for the second executor.
    eager = {"spark.scheduler.minRegisteredResourcesRatio": 0.5}
    process = submit(tenant, "client", {"spark.executor.instances": 2, **on_loopback, **eager})
    wait.until(lambda: (len(running_executors(ns)), len(ns.blocks())) == (1, 2))
    wait.settles()
    assert (len(gated_executors(ns)), most_pods(judge.changes(), needs_quota)) == (1, 1)

    quota.set_quota(2)
    wait.until(lambda: len(running_executors(ns)) == 2)
    charged = [(w["spec"]["queueName"], w["spec"]["priority"], granted(w)) for w in ns.workloads()]
    # A session's first executors rank with other jobs' drivers, and not below them.
    assert charged == [("default", 0, {"executor": 1})] * 2

    let_it_finish(tenant, process)
    wait.until(lambda: not ns.workloads())
    assert ANSWER in process.log.read_text()
    assert len({pod["metadata"]["uid"] for pod in judge.versions(PODS)}) == 2
