"""Small jobs beside a giant, as in the benchmark, but with real Spark under its operator and a real Kueue."""

import time
from pathlib import Path
from statistics import fmean

import pytest

from tests.conformance.kubeflow.real_operator import install_with_operator
from tests.conformance.kubeflow.real_spark import driver_log, installed_spark, submit_example, version_of
from tests.conformance.waiting import Wait
from usher_core.model import names
from usher_core.model.manifest import dig

SCRIPT = Path(__file__).with_name("sleeping_tasks.py").absolute()
# Each job's second of arrival, most executors and number of tasks.
MIX = {"giant": (0, 7, 105), "first": (70, 2, 4), "second": (120, 2, 4)}


@pytest.fixture
def installation():
    with install_with_operator(installed_spark()) as installed:
        yield installed


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation, patience_seconds=900)


def submit(ns, name, priority, annotations, most, tasks):
    settings = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": str(most)}
    script = {"mainApplicationFile": f"local://{SCRIPT}", "arguments": [str(tasks)]}
    spec = {"sparkConf": settings, "executor": {"cores": 1, "memory": "512m"}, **script}
    submit_example(ns, name, priority, annotations, sparkVersion=version_of(installed_spark()), **spec)


def job_times(ns, wait, priority, arm, annotations):
    """Play the mix, and return the seconds from each job's submission until it has completed."""
    began, future, running, seconds = time.monotonic(), dict(MIX), set(), {}

    def all_completed():
        now = time.monotonic() - began
        for job in [job for job, (arrives, *_) in future.items() if arrives <= now]:
            submit(ns, f"{arm}-{job}", priority, annotations, *future.pop(job)[1:])
            running.add(job)
        for job in sorted(running):
            state = dig(ns.job(f"{arm}-{job}"), "status", "applicationState", "state")
            assert state != "FAILED", driver_log(ns, f"{arm}-{job}")
            if state == "COMPLETED":
                running.remove(job)
                seconds[job] = round(now - MIX[job][0])
        return not (future or running)

    wait.until(all_completed)
    for job, (*_, tasks) in MIX.items():
        assert f"The sum is {sum(range(tasks))}." in driver_log(ns, f"{arm}-{job}")
    return seconds


def test_the_mean_job_finishes_sooner_than_when_each_reserves_its_maximum(ns, quota, wait, judge, capsys):
    priority = quota.priority("same", 100)
    quota.queue(cpus=8, preemption={"withinClusterQueue": "LowerPriority"})
    elastic = job_times(ns, wait, priority, "elastic", {})
    reserved = job_times(ns, wait, priority, "reserved", {names.EXECUTORS_ANNOTATION: "reserved"})
    sooner = fmean(reserved.values()) / fmean(elastic.values())
    with capsys.disabled():
        print(
            f"\nSeconds: elastic {elastic}, reserved {reserved}. The mean job is {sooner:.2f} times sooner."
        )
    assert sooner > 1
    assert "executors were preempted" in ns.message("elastic-giant")
