"""Jobs that move on Knative's own deliveries, retries and replies."""

import os
import signal

import pytest

from tests.conformance.knative.network import DISPATCHER
from tests.harness.scripted import condition


def test_a_job_runs_to_its_end(world):
    world.queue(cpus=3)
    world.submit()
    world.runs()
    world.operator.stop(phase="succeeded")
    world.has("Finished", "True", "Succeeded")
    assert not world.has_quota()


def test_the_events_of_pods_alone_ungate_executors_and_free_an_extras_quota(world):
    world.queue(cpus=3)
    (placed,) = world.starts_dynamic()
    extra, waiting = world.grows(), world.asks()
    world.waits_for_quota(waiting)
    world.settles()

    world.exits(extra)
    world.executor_runs(waiting)
    world.until(lambda: world.extra_has(waiting, "PodsReady") == "True")
    assert list(world.extras()) == [waiting]
    assert all("done" in world.outcomes_for_pod(pod) for pod in (placed, extra, waiting))


def preempted_with_pods_left(world):
    """No event will tell of the pods' end: they lack Usher's label, as those of an earlier release do."""
    world.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit("low", priority=world.priority("low", 1))
    world.reaches("Running", "low")
    for role, count in {world.jobs.leader: 1, world.jobs.workers: 2}.items():
        world.operator.add_pods("low", role, count, labels=world.jobs.pod_labels("low", role))
    world.operator.report("running", "low")
    world.has("PodsReady", "True", "Started", "low")
    world.submit("high", priority=world.priority("high", 100))
    world.reaches("Stopping", "low")
    world.operator.report("stopped", "low")
    world.settles()
    world.until(lambda: any(len(outcomes) > 1 for outcomes in world.retried("low")), "low")
    assert condition(world.workload("low"), "Evicted") == ("True", "Preempted")
    assert (world.has_quota("low"), world.suspended("high")) == (True, True)


def test_the_brokers_retries_finish_a_preemption(world):
    preempted_with_pods_left(world)
    world.operator.remove_pods("low")
    world.runs("high")
    world.reaches("Pending", "low")
    world.until(lambda: any(outcomes[-1] == "done" for outcomes in world.retried("low")), "low")


def test_the_sweep_makes_up_for_the_retries_that_a_restarted_dispatcher_forgot(world, knative):
    preempted_with_pods_left(world)
    old = knative.kubelet.pod(DISPATCHER)
    os.kill(old.process.pid, signal.SIGKILL)
    knative.until(lambda: knative.kubelet.pod(DISPATCHER) not in (None, old))
    world.until_events_arrive()

    world.operator.remove_pods("low")
    world.settles()
    assert (world.state("low"), world.suspended("high")) == ("Stopping", True)
    world.sweep()
    world.runs("high")


@pytest.fixture
def _one_job_for_each_request(knative):
    knative.install("--set=USHER_WORK_SECONDS=0")
    yield
    knative.install("--set=USHER_WORK_SECONDS=")


@pytest.mark.usefixtures("_one_job_for_each_request")
def test_a_sweep_goes_on_by_reply_events(world):
    for name in "abc":
        world.submit(name)
        world.reaches("Pending", name)
    *earlier, last = world.sweep()
    assert (set(earlier), last) == ({"continue"}, "done")
    assert len(earlier) >= 2
