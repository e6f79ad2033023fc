"""Jobs that move on Knative's own deliveries, retries and replies."""

import os
import signal

import pytest

from tests.conformance.knative.installation import DISPATCHER
from tests.conformance.live import block_has
from tests.harness.scripted import condition


def test_a_job_runs_to_its_end(ns, operator, steps, quota, wait):
    quota.queue(cpus=3)
    ns.submit()
    steps.runs()
    operator.stop(phase="succeeded")
    wait.has("Finished", "True", "Succeeded")
    assert not ns.has_quota()


def test_the_events_of_pods_alone_ungate_executors_and_free_an_extras_quota(
    ns, spark, quota, wait, deliveries
):
    quota.queue(cpus=3)
    (placed,) = spark.starts_dynamic()
    extra, waiting = spark.grows(), spark.asks()
    wait.executor_lacks_quota(waiting)
    wait.settles()

    spark.exits(extra)
    spark.executor_runs(waiting)
    wait.until(lambda: block_has(ns, waiting, "PodsReady") == "True")
    assert ns.extras() == [waiting]
    assert all("done" in deliveries.outcomes_for_pod(pod) for pod in (placed, extra, waiting))


def preempted_with_pods_left(ns, operator, quota, wait, deliveries):
    """No event will tell of the pods' end: they lack Usher's label, as those of an earlier release do."""
    quota.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    ns.submit("low", priority=quota.priority("low", 1))
    wait.reaches("Running", "low")
    for role, count in {ns.jobs.leader: 1, ns.jobs.workers: 2}.items():
        operator.add_pods("low", role, count, labels=ns.jobs.pod_labels("low", role))
    operator.report("running", "low")
    wait.has("PodsReady", "True", "Started", "low")
    ns.submit("high", priority=quota.priority("high", 100))
    wait.reaches("Stopping", "low")
    operator.report("stopped", "low")
    wait.settles()
    wait.until(lambda: any(len(outcomes) > 1 for outcomes in deliveries.retried("low")), "low")
    assert condition(ns.workload("low"), "Evicted") == ("True", "Preempted")
    assert (ns.has_quota("low"), ns.suspended("high")) == (True, True)


def test_the_brokers_retries_finish_a_preemption(ns, operator, steps, quota, wait, deliveries):
    preempted_with_pods_left(ns, operator, quota, wait, deliveries)
    operator.remove_pods("low")
    steps.runs("high")
    wait.reaches("Pending", "low")
    wait.until(lambda: any(outcomes[-1] == "done" for outcomes in deliveries.retried("low")), "low")


def test_the_sweep_makes_up_for_the_retries_that_a_restarted_dispatcher_forgot(
    installation, ns, operator, steps, quota, wait, deliveries, knative
):
    preempted_with_pods_left(ns, operator, quota, wait, deliveries)
    os.kill(old := knative.pid_of(DISPATCHER), signal.SIGKILL)
    knative.until(lambda: knative.pid_of(DISPATCHER) not in (None, old))
    deliveries.until_events_arrive()

    operator.remove_pods("low")
    wait.settles()
    assert (ns.state("low"), ns.suspended("high")) == ("Stopping", True)
    installation.sweep()
    steps.runs("high")


@pytest.fixture
def _one_job_for_each_request(knative):
    knative.install("--set=USHER_WORK_SECONDS=0")
    yield
    knative.install("--set=USHER_WORK_SECONDS=")


@pytest.mark.usefixtures("_one_job_for_each_request")
def test_a_sweep_goes_on_by_reply_events(installation, ns, wait):
    for name in "abc":
        ns.submit(name)
        wait.reaches("Pending", name)
    *earlier, last = installation.sweep()
    assert (set(earlier), last) == ({"continue"}, "done")
    assert len(earlier) >= 2
