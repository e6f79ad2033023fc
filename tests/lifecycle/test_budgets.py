"""What events cost, as counted by the API server's audit log."""

import pytest

from tests.harness.starts import DEFAULTS, requests_to_start


def finished(world):
    world.running()
    world.operator.stop(phase="failed")
    world.reconcile()


SETTLED = {
    "pending": (lambda world: world.queued(), ["get workloads"]),
    "running": (lambda world: world.running(), ["get workloads"]),
    "finished": (finished, []),
}


@pytest.mark.parametrize(("reach", "want"), SETTLED.values(), ids=list(SETTLED))
def test_an_event_that_changes_nothing_costs_at_most_one_request(any_kind, reach, want):
    world = any_kind
    reach(world)
    assert world.usher.requests_during(world.reconcile) == want
    # A finished run also looks for executors that are still gated.
    most = 2 if reach is finished else 1
    assert len(world.usher.requests_during(lambda: world.usher.notify(world.workload()))) <= most


def test_submit_to_start_takes_five_writes(any_kind):
    world = any_kind
    plural = world.kind.resource.plural
    writes = world.usher.writes_during(world.started)
    assert writes == [
        "create workloads",
        f"patch {plural}",
        "patch workloads",
        f"patch {plural}",
        "create events",
    ]


ABSENCES = {
    "with a class and a LimitRange": [],
    "with a class": ["list limitranges"],
    "with neither": ["list limitranges", "get workloadpriorityclasses", "list priorityclasses"],
}


@pytest.mark.parametrize("case", DEFAULTS)
def test_a_warm_start_reads_the_job_and_its_workload_twice_and_searches_once(world, case):
    requests = requests_to_start(world, DEFAULTS[case](world))
    both = ["get sparkapplications", "get workloads"]
    reads = [each for each in requests if each.startswith(("get ", "list "))]
    assert reads == [*both, "list workloads", *ABSENCES[case], *both]


def test_an_application_as_large_as_etcd_takes_is_queued_and_started(world):
    world.started(spec={"driverArgs": ["x" * (1536 - 8) * 1024]})
    assert world.state() == "Running"
