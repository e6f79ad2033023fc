"""The function's peak memory beside the largest and the most objects, with every thread busy."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from benchmarks import rig
from benchmarks.rig import Row
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import event_about
from usher_cli.sandbox.functions import Functions
from usher_core.model import names
from usher_core.model.resources import PODS, WORKLOADS
from usher_functions.standalone.events import Event, ping_event

THREADS, REDELIVERIES, LIMIT_MEBIBYTES = 8, 3, 512
LARGE, LARGE_BYTES, FOREIGN = 120, 1_400_000, 20_000


def measure() -> Iterator[Row]:
    for case in (_large_jobs, _many_collections, _large_pods, _foreign_workloads):
        # A control plane for each, so that none meets what the last one left.
        with rig.control_plane() as sandbox:
            steps = Steps.of(Namespace(sandbox, ApacheApplications()).__enter__())
            yield case(steps)


def _large_jobs(steps: Steps) -> Row:
    jobs = [steps.ns.submit(f"job-{n}", spec={"driverArgs": [_noise()]}) for n in range(LARGE)]
    events = [ping_event(), *map(event_about, jobs)]
    return _peak(steps, f"A sweep and the events of {LARGE} jobs of 1.4 MB", events, "Pending", LARGE)


def _many_collections(steps: Steps) -> Row:
    spec = {"driverSpec": {"extra": [[]] * (LARGE_BYTES // 3)}}
    jobs = [steps.ns.submit(f"job-{n}", spec=spec) for n in range(THREADS)]
    events = [event_about(job | {"spec": job["spec"] | spec}) for job in jobs]
    return _peak(steps, f"{THREADS} jobs of 460,000 empty lists", events, "SchedulingFailure", THREADS)


def _large_pods(steps: Steps) -> Row:
    steps.running()
    steps.kueue.evict()

    def create(n: int) -> None:
        labels = steps.ns.jobs.pod_labels("job", "executor")
        container = {"name": "main", "image": "none", "env": [{"name": "PADDING", "value": _noise()}]}
        steps.ns.create(PODS, f"pod-{n}", {"labels": labels}, spec={"containers": [container]})

    _each(create, range(LARGE))
    return _peak(steps, f"An evicted job with {LARGE} pods of 1.4 MB", _pings(), "Stopping", 1)


def _foreign_workloads(steps: Steps) -> Row:
    spec = {"podSets": [{"name": "main", "template": {"spec": {"containers": [{"name": "main"}]}}}]}

    def create(n: int) -> None:
        steps.ns.create(WORKLOADS, f"other-{n}", {"labels": {names.JOB_UID_LABEL: f"{n:036}"}}, spec=spec)

    _each(create, range(FOREIGN))
    # These never get a Workload, so the sweep and each event have to look for a rival.
    jobs = [steps.ns.submit(f"job-{n}", priority="absent") for n in range(THREADS - 1)]
    events = [ping_event(), *map(event_about, jobs)]
    return _peak(steps, f"{FOREIGN:,} Workloads of other integrations", events, "Waiting", len(jobs))


def _peak(steps: Steps, case: str, events: list[Event], state: str, jobs: int) -> Row:
    with rig.functions(steps.ns.sandbox) as served, ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(partial(_deliver, served), events))
        peak = rig.peak_mebibytes(served)
    reached = sum(
        1
        for _ in steps.ns.admin.search(steps.ns.kind.resource, steps.ns.name, f"{names.STATE_LABEL}={state}")
    )
    return Row(
        f"{case}, {THREADS} requests at once",
        f"under {LIMIT_MEBIBYTES} MiB",
        f"{peak:.0f} MiB; {reached} {state}",
        peak < LIMIT_MEBIBYTES and reached == jobs,
    )


def _deliver(served: Functions, event: Event) -> None:
    """Tries again as the Broker would, since requests this heavy can time out on a small machine."""
    for _ in range(REDELIVERIES):
        with suppress(RuntimeError):
            rig.deliver(served, event)
            return
    rig.deliver(served, event)


def _pings() -> list[Event]:
    return [ping_event() for _ in range(THREADS)]


def _noise() -> str:
    """Text that does not compress away."""
    return os.urandom(LARGE_BYTES // 2).hex()


def _each(action: Callable[[int], object], numbers: range) -> None:
    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(action, numbers):
            pass
