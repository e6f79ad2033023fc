"""The shipped PySpark example with nothing scripted: real Kueue, operator, spark-submit and Spark."""

import os
from pathlib import Path

import pytest

from tests.conformance.kubeflow.real_operator import install_with_operator
from tests.conformance.kubeflow.real_spark import (
    answers,
    driver_log,
    installed_spark,
    submit_example,
)
from tests.conformance.listeners import listening_addresses
from tests.conformance.waiting import Wait
from tests.harness.scripted import condition

# The known counts of the primes below a million, and below a thousand.
ANSWER = "There are 78498 primes below 1000000."
URGENT_ANSWER = "There are 168 primes below 1000."


@pytest.fixture
def installation():
    with install_with_operator(installed_spark()) as installed:
        yield installed


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation, patience_seconds=600)


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def test_a_pyspark_job_is_preempted_and_readmitted_and_prints_the_right_answer(
    ns, quota, wait, judge, app, capsys
):
    quota.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    submit_example(ns, "routine", quota.priority("routine", 1))
    app.runs("routine")
    wait.until(lambda: "Starting task" in driver_log(ns, "routine"), "routine")
    listeners = [address for pid in descendants(os.getpid()) for address in listening_addresses(pid)]
    assert set(listeners) == {"127.0.0.1"}

    one_executor = {"instances": 1, "cores": 1, "memory": "512m"}
    submit_example(ns, "urgent", quota.priority("urgent", 100), arguments=["1000"], executor=one_executor)
    wait.reaches("Running", "urgent")
    app.waits("routine")
    assert condition(ns.workload("routine"), "Evicted") == ("True", "Preempted")
    assert answers(ns, "routine") == []

    app.finishes("COMPLETED", "urgent")
    assert answers(ns, "urgent") == [URGENT_ANSWER]
    app.finishes("COMPLETED", "routine")
    printed = answers(ns, "routine")
    with capsys.disabled():
        print(f"\nStarted {', '.join(judge.started_in_order())}. The last driver printed: {printed}")
    assert printed == [ANSWER]
    assert judge.started_in_order() == ["routine", "urgent", "routine"]
    assert len(app.drivers("routine")) == 2
