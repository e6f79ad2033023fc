"""What events cost, as counted by the API server's audit log."""

import pytest

from tests.harness.jobs import JOBS
from tests.harness.starts import DEFAULTS, requests_to_start
from tests.harness.usher import at_most


def finished(steps):
    steps.running()
    steps.operator.stop(phase="failed")
    steps.reconcile()


SETTLED = {
    "pending": (lambda steps: steps.queued(), ["get workloads"]),
    "running": (lambda steps: steps.running(), ["get workloads"]),
    "finished": (finished, []),
}


@pytest.mark.parametrize(("reach", "allowed"), SETTLED.values(), ids=list(SETTLED))
@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_an_event_that_changes_nothing_costs_at_most_one_request(ns, usher, steps, reach, allowed):
    reach(steps)
    assert at_most(usher.requests_during(steps.reconcile), *allowed)
    assert len(usher.requests_during(lambda: usher.notify(ns.workload()))) <= 1


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_a_start_that_was_not_planned_takes_at_most_five_writes(ns, usher, steps):
    plural = ns.kind.resource.plural
    writes = usher.writes_during(steps.started)
    assert at_most(writes, "create workloads", "patch workloads", *[f"patch {plural}"] * 2, "create events")


ABSENCES = {
    "with a class and a LimitRange": [],
    "with a class": ["list limitranges"],
    "with neither": ["list limitranges", "get workloadpriorityclasses", "list priorityclasses"],
}


@pytest.mark.parametrize("case", DEFAULTS)
def test_a_warm_start_takes_three_writes_and_reads_the_job_and_its_workload_twice(ns, kueue, steps, case):
    requests = requests_to_start(ns, kueue, DEFAULTS[case](steps.ns))
    both = ["get sparkapplications", "get workloads"]
    reads = [each for each in requests if each.startswith(("get ", "list "))]
    assert at_most(reads, *both, *both, "list workloads", *ABSENCES[case])
    assert [each for each in requests if each not in reads] == [
        "create workloads",
        "patch sparkapplications",
        "create events",
    ]


def test_an_application_as_large_as_etcd_takes_is_queued_and_started(ns, steps):
    steps.started(spec={"driverArgs": ["x" * (1536 - 8) * 1024]})
    assert ns.state() == "Running"
