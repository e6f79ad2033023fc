"""The real spark-submit with no operator. Nothing is scripted: the drivers and executors are Spark's."""

from tests.conformance.history import is_extra, most_pods, needs_quota
from tests.conformance.live_world import granted
from tests.conformance.namespaces.primes import ANSWER, SCRIPT, let_it_finish
from usher_cli.sandbox.process import LOOPBACK
from usher_core.model import names
from usher_core.model.resources import PODS, WORKLOADS

DRIVER_LABEL = "spark.kubernetes.driver.label."


def submit(world, mode, settings):
    return world.spark_submit(mode, [f"local://{SCRIPT}", str(world.directory)], settings)


def test_a_job_that_names_no_queue_waits_as_a_gang_and_then_runs(world):
    # The driver alone would fit, and so would one of its executors.
    world.default_queue(cpus=2)
    priority = {DRIVER_LABEL + names.PRIORITY_CLASS_LABEL: world.priority("high", 70)}
    process = submit(world, "cluster", {"spark.executor.instances": 2, **priority})
    world.waits_for_quota()
    world.settles()
    spec = world.workload()["spec"]
    assert (spec["queueName"], spec["priority"], world.counts()) == ("default", 70, [1, 2])
    assert (process.status, world.suspended(), world.pods("executor")) == (None, True, [])

    world.set_quota(3)
    world.until(lambda: len(world.running_executors()) == 2)
    world.has("PodsReady", "True", "Started")
    assert granted(world.workload()) == {"driver": 1, "executor": 2}

    let_it_finish(world, process)
    world.finishes()
    assert ANSWER in world.log("job")
    assert not any(map(is_extra, world.versions(WORKLOADS)))
    assert (world.started_in_order(), world.warnings()) == (["job"], [])


def test_a_job_with_dynamic_allocation_gets_an_extra_in_the_queue_that_it_names(world):
    world.default_queue(cpus=2, labels={names.QUEUEING_LABEL: names.QUEUEING_REQUIRED})
    settings = {
        DRIVER_LABEL + names.QUEUE_LABEL: "team",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.dynamicAllocation.minExecutors": 1,
        "spark.dynamicAllocation.maxExecutors": 3,
    }
    process = submit(world, "cluster", settings)
    # The default guarantee would be all three executors, but the queue holds only one beside the driver.
    world.reaches("Running")
    world.set_quota(3)
    world.until(lambda: (len(world.running_executors()), len(world.gated_executors())) == (2, 1))
    (extra,) = (workload for pod, workload in world.extras().items() if pod in world.running_executors())
    assert (world.workload()["spec"]["queueName"], world.counts()) == ("team", [1, 1])
    assert (extra["spec"]["queueName"], extra["spec"]["priority"]) == ("team", -1)

    let_it_finish(world, process)
    world.finishes()
    world.until(lambda: not world.extras())
    assert ANSWER in world.log("job")
    assert world.warnings() == []


def test_in_client_mode_each_executor_is_charged_by_itself(world):
    world.default_queue(cpus=1)
    on_loopback = {"spark.driver.host": LOOPBACK, "spark.driver.bindAddress": LOOPBACK}
    # Spark would otherwise wait 30 seconds for the second executor.
    eager = {"spark.scheduler.minRegisteredResourcesRatio": 0.5}
    process = submit(world, "client", {"spark.executor.instances": 2, **on_loopback, **eager})
    world.until(lambda: (len(world.running_executors()), len(world.extras())) == (1, 2))
    world.settles()
    assert (len(world.gated_executors()), most_pods(world.changes(), needs_quota)) == (1, 1)

    world.set_quota(2)
    world.until(lambda: len(world.running_executors()) == 2)
    charged = [(w["spec"]["queueName"], w["spec"]["priority"], granted(w)) for w in world.workloads()]
    # A session's first executors rank with other jobs' drivers, and not below them.
    assert charged == [("default", 0, {"executor": 1})] * 2

    let_it_finish(world, process)
    world.until(lambda: not world.workloads())
    assert ANSWER in process.log.read_text()
    assert len({pod["metadata"]["uid"] for pod in world.versions(PODS)}) == 2
