"""Sweeps over many live jobs and beside many finished ones, and a class that many jobs wait for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from benchmarks import copies, rig
from benchmarks.rig import Row
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.installation import deployed
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES
from usher_functions.standalone.events import change_event, ping_event

FEW, MANY, FINISHED, WAITING = 2_000, 20_000, 100_000, 5_000
# So long that the names of the Workloads are shortened, and sort otherwise than those of their jobs.
_ALIKE = "nightly-revenue-report-for-every-region"


@dataclass(frozen=True)
class Sweep:
    seconds: float
    events: int
    requests: int
    mebibytes: float


def measure() -> Iterator[Row]:
    yield from _live_jobs()
    yield from _finished_jobs()
    yield _late_class()


def _live_jobs() -> Iterator[Row]:
    with _new_namespace() as steps:
        steps.queued("live")
        copies.add(steps.ns, "live", _names(_ALIKE, range(1, FEW)))
        few = _settled_sweep(steps, rounds=3)
        copies.add(steps.ns, "live", _names(_ALIKE, range(FEW, MANY)))
        many = _settled_sweep(steps, rounds=1)
    yield Row(
        f"A sweep of {MANY:,} live jobs against {FEW:,}",
        "within 12 times",
        f"{many.seconds / few.seconds:.1f} times ({many.seconds:.1f} s against {few.seconds:.1f} s)",
        many.seconds <= 12 * few.seconds,
    )
    yield Row(
        "Its requests",
        "within 12 times",
        f"{many.requests} over {many.events} events, against {few.requests} over {few.events}",
        many.requests <= 12 * few.requests,
    )
    memory = f"{many.mebibytes:.0f} MiB against {few.mebibytes:.0f} MiB"
    yield Row("Its memory", "under 120 MiB", memory, many.mebibytes < 120)


def _finished_jobs() -> Iterator[Row]:
    with _new_namespace() as steps:
        steps.queued("live")
        copies.add(steps.ns, "live", _names(_ALIKE, range(1, FEW)))
        none = _settled_sweep(steps, rounds=3)
        steps.running("finished")
        steps.operator.stop("finished", "succeeded")
        steps.reconcile("finished")
        copies.add(steps.ns, "finished", _names("finished", range(1, FEW)))
        few = _settled_sweep(steps, rounds=3)
        copies.add(steps.ns, "finished", _names("finished", range(FEW, FINISHED)))
        many = _settled_sweep(steps, rounds=3)
    yield Row(
        f"A sweep of {FEW:,} live jobs beside {FINISHED:,} finished ones",
        "at most 2 more requests than beside none",
        f"{many.requests} against {none.requests}; {many.seconds:.1f} s against {none.seconds:.1f} s",
        many.requests <= none.requests + 2,
    )
    memory = f"{many.mebibytes:.0f} MiB; beside {FEW:,} {few.mebibytes:.0f}; beside none {none.mebibytes:.0f}"
    yield Row("Its memory", "flat", memory, many.mebibytes <= 1.05 * few.mebibytes)


def _late_class() -> Row:
    with _new_namespace() as steps:
        steps.usher.notify(steps.ns.submit("waiting", priority="late"))
        copies.add(steps.ns, "waiting", _names("waiting", range(1, WAITING)))
        with rig.functions(steps.ns.sandbox) as served:
            created = steps.ns.workload_priority_class("late", 1)
            requests = rig.deliver(
                served, change_event("benchmark", "add", WORKLOAD_PRIORITY_CLASSES, created)
            )
        queued = rig.count(steps.ns.sandbox, steps.ns.name, "Pending")
    return Row(
        f"A class that {WAITING:,} jobs wait for is created",
        "all queued; no request over 30 s",
        f"{queued:,} queued in {sum(requests):.0f} s; the longest request took {max(requests):.1f} s",
        queued == WAITING and max(requests) <= 30,
    )


@contextmanager
def _new_namespace() -> Iterator[Steps]:
    """It is never tidied up, since its control plane ends with it."""
    with rig.control_plane(audit=True) as sandbox:
        yield Steps.of(Namespace(sandbox, KubeflowApplications()).__enter__())


def _names(prefix: str, numbers: range) -> list[str]:
    return [f"{prefix}-{number:06}" for number in numbers]


def _settled_sweep(steps: Steps, rounds: int) -> Sweep:
    sandbox, times, requests = steps.ns.sandbox, [], []
    with rig.functions(sandbox) as served:
        for _ in range(rounds):
            mark = sandbox.audit_mark()
            times.append(rig.deliver(served, ping_event()))
            requests = sandbox.requests(deployed.USER, mark)
            if others := [each for each in requests if each.verb != "list" and each.resource != "leases"]:
                raise RuntimeError(f"The jobs were not settled: {others[0]}")
        return Sweep(median(map(sum, times)), len(times[-1]), len(requests), rig.peak_mebibytes(served))
