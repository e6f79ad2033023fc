"""Measures how soon equal jobs come to equal shares of a full queue, under a real Kueue."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.elastic.driver import Stage
from benchmarks.elastic.mixes import Job, Mix
from benchmarks.elastic.players import PlayedQueue, play
from benchmarks.integrations import Integrations
from benchmarks.rig import Row

GRACE_SECONDS = 30
FAIR = 1.5
SIZES = (22, 105, 300)

_APART_SECONDS = 240
# The tasks outlast the grace period, so each preempted executor takes all the time that it may.
_ENDLESS = [Stage(10_000, 10_000)]


def measure(crds: Path, kueue: Path, adapter: Path | None) -> Iterator[Row]:
    with rig.control_plane([crds]) as sandbox, Integrations(sandbox, [crds], kueue, adapter).usher():
        queues = [PlayedQueue(sandbox, _three_equal_jobs(cpus)) for cpus in SIZES]
        histories: list[list[tuple[float, list[int]]]] = [[] for _ in queues]

        def note_shares() -> None:
            for queue, history in zip(queues, histories, strict=True):
                if queue.done or not queue.now:
                    continue
                history.append((queue.now, queue.executors_with_quota()))
                if queue.now >= 2.4 * _APART_SECONDS:
                    queue.stop()

        play(sandbox, ([queue] for queue in queues), 1, note_shares)
    for cpus, queue, history in zip(SIZES, queues, histories, strict=True):
        for count, job in list(enumerate(queue.jobs.values(), 1))[1:]:
            began, asks = job.spec.arrives, job.driver_runs_since or float("inf")
            turn = [(at, held[:count]) for at, held in history if began <= at < began + _APART_SECONDS]
            fair_at = max(at for at, held in turn if not 0 < max(held) <= FAIR * min(held))
            last = max((at for at in queue.preempted_at if began <= at <= turn[-1][0]), default=began)
            held = " to ".join(map(str, turn[-1][1]))
            figure = (
                f"{held} executors. Its driver runs after {asks - began:.0f} s, the last preemption is after "
                f"{last - began:.0f} s, and the shares are fair after {fair_at - began:.0f} s"
            )
            met = max(fair_at, last) <= asks + 2 * GRACE_SECONDS and fair_at < turn[-1][0]
            target = "within 1.5 to 1 and no preemption, two grace periods after its driver runs"
            yield Row(f"Equal job {count} joins a full queue of {cpus} CPUs", target, figure, met)


def _three_equal_jobs(cpus: int) -> Mix:
    arrivals = (0, 0.4 * _APART_SECONDS, 1.4 * _APART_SECONDS)
    return Mix("Equal jobs", [Job(cpus, _ENDLESS, arrives) for arrives in arrivals], cpus)
