"""Elastic executors with nothing scripted: real Kueue, operator, spark-submit and Spark."""

from pathlib import Path

import pytest

from tests.conformance.history import is_gated, most_pods, needs_quota
from tests.conformance.kubeflow import real_spark
from tests.conformance.kubeflow.real_operator import install_with_operator
from tests.conformance.kubeflow.real_spark import answers, driver_log, submit_example, version_of
from tests.conformance.waiting import Wait
from usher_core.model import names
from usher_core.model.resources import PODS

SCRIPT = Path(__file__).with_name("primes_in_steps.py").absolute()
ANSWER = "There are 9592 primes below 100000."
# The guarantee and 50. The job has 80 tasks and no maximum, so nothing else stops Spark there.
MOST_GATED = 51
DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.minExecutors": "1",
    "spark.dynamicAllocation.executorIdleTimeout": "3s",
}
SMALL = {"cores": 1, "memory": "512m"}


@pytest.fixture(params=[real_spark.installed_spark, real_spark.second_spark])
def real(request):
    return request.param()


@pytest.fixture
def installation(real):
    with install_with_operator(real) as installed:
        yield installed


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation, patience_seconds=600)


def executors(app, counts=needs_quota):
    return {pod["metadata"]["name"] for pod in app.pods(role="executor") if counts(pod)}


def works_on(ns, wait, app, count):
    """Waits until the job has exactly that many executors, and its driver has given each a task."""

    def all_working():
        pods, log = list(filter(needs_quota, app.pods(role="executor"))), driver_log(ns, "job")
        numbers = [pod["metadata"]["labels"]["spark-exec-id"] for pod in pods]
        return len(numbers) == count and all(f"executor {number}, partition" in log for number in numbers)

    wait.until(all_working)
    return executors(app)


def test_a_job_grows_gives_way_grows_back_and_shrinks_in_one_run(
    ns, quota, wait, judge, app, real, tmp_path, capsys
):
    version, priority = version_of(real), quota.priority("same", 10)
    quota.queue(cpus=5, preemption={"withinClusterQueue": "LowerPriority"})
    script = {"mainApplicationFile": f"local://{SCRIPT}", "arguments": [str(tmp_path)]}
    spec = {"sparkVersion": version, "sparkConf": DYNAMIC, "executor": SMALL, **script}
    submit_example(ns, "job", priority, {names.MIN_EXECUTORS_ANNOTATION: "1"}, **spec)
    wait.has("PodsReady", "True", "Started")
    mark = ns.sandbox.audit_mark()
    grown = works_on(ns, wait, app, 4)
    wait.until(lambda: len(executors(app, is_gated)) >= MOST_GATED)
    assert ns.counts() == [1, 1]

    # The newcomer needs two CPUs, so one extra is spared.
    one = SMALL | {"instances": 1}
    submit_example(ns, "newcomer", priority, sparkVersion=version, arguments=["1000"], executor=one)
    wait.reaches("Running", "newcomer")
    assert len(executors(app) & grown) == 2
    app.finishes("COMPLETED", "newcomer")
    assert answers(ns, "newcomer") == ["There are 168 primes below 1000."]
    assert len(works_on(ns, wait, app, 4) & grown) == 2
    counted = "new failed executors" in driver_log(ns, "job")

    (tmp_path / "work").touch()
    wait.until(lambda: answers(ns, "job"))
    wait.until(lambda: len(app.pods(role="executor")) == len(executors(app)) == 1 and not ns.blocks())
    assert judge.writes_on_the_job(mark) == []

    (tmp_path / "end").touch()
    app.finishes("COMPLETED")
    wait.until(lambda: not ns.blocks() and not app.live_pods())
    # Those that Spark let go when they were idle are no losses.
    assert "2 executors were preempted" in ns.message()
    assert f"for SparkApplication {ns.name}/newcomer" in ns.message()
    assert "crashed" not in ns.message()
    assert f"Spark {version} says: {ANSWER}" in driver_log(ns, "job")
    assert (judge.started_in_order(), len(app.drivers())) == (["job", "newcomer"], 1)
    # The operator has Warnings of its own, such as one for each executor that was preempted.
    assert [e["reason"] for e in ns.events(type_="Warning") if e["source"].get("component") == "usher"] == []
    # Spark goes by its own view of the pods, and 3.5 has been seen one over on a busy machine.
    assert MOST_GATED <= most_pods(judge.changes(), is_gated) <= MOST_GATED + 2
    made = {pod["metadata"]["uid"] for pod in judge.versions(PODS) if is_gated(pod)}
    with capsys.disabled():
        print(f"\nSpark {version} created {len(made)} executors, and printed: {answers(ns, 'job')}")
        print(f"It {'counted' if counted else 'did not count'} the preempted ones as failures.")
