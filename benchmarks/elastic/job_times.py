"""Runs the same jobs on the same quota elastic and reserved, side by side under one real Kueue."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple, Self

from benchmarks import rig
from benchmarks.elastic.mixes import mixes
from benchmarks.elastic.players import PlayedQueue, play
from benchmarks.integrations import Integrations
from benchmarks.rig import Row

_MIXES_AT_ONCE = 5


class Outcome(NamedTuple):
    mean_job_seconds: float
    last_end: float
    lost_share: float

    @classmethod
    def of(cls, queue: PlayedQueue) -> Self:
        jobs = queue.jobs.values()
        lost = sum(job.driver.lost_seconds for job in jobs if job.driver)
        times = [(job.ended or 0) - job.spec.arrives for job in jobs]
        return cls(fmean(times), queue.now, lost / sum(job.spec.task_seconds for job in jobs))


def compare(crds: Path, kueue: Path, adapter: Path | None, seed: int, plot: Path | None) -> Iterator[Row]:
    if plot:
        # This is imported before the long run, since matplotlib may be missing.
        from benchmarks.elastic.plot import draw

    played = mixes(seed)
    with rig.control_plane([crds]) as sandbox, Integrations(sandbox, [crds], kueue, adapter).usher():
        pairs = [[PlayedQueue(sandbox, mix, is_reserved=each) for each in (False, True)] for mix in played]
        # The mixes that last longest begin first.
        order = sorted(zip(played, pairs, strict=True), key=lambda each: -each[0].jobs[-1].arrives)
        play(sandbox, [pair for _, pair in order], _MIXES_AT_ONCE)
    if plot:
        draw({"Elastic": pairs[0][0].samples, "Reserved": pairs[0][1].samples}, played[0].cpus, plot)
    yield from rows(
        {mix.name: (Outcome.of(a), Outcome.of(b)) for mix, (a, b) in zip(played, pairs, strict=True)}
    )


def rows(outcomes: dict[str, tuple[Outcome, Outcome]]) -> Iterator[Row]:
    sooner, later, lost = {}, {}, {}
    for name, (elastic, reserved) in outcomes.items():
        sooner[name] = reserved.mean_job_seconds / elastic.mean_job_seconds
        later[name], lost[name] = elastic.last_end / reserved.last_end - 1, elastic.lost_share
        mean = f"{elastic.mean_job_seconds:,.0f} s against {reserved.mean_job_seconds:,.0f} s"
        figure = (
            f"{sooner[name]:.2f} times sooner ({mean}); last end {later[name]:+.0%}; {lost[name]:.1%} lost"
        )
        yield Row(f"{name}: the mean job", "", figure)
    overall = geometric_mean(sooner.values())
    yield Row("Mean job time, over all mixes", "2 times sooner", f"{overall:.2f} times sooner", overall >= 2)
    worst = max(later, key=later.__getitem__)
    figure = f"{later[worst]:+.0%} ({worst})"
    yield Row("The last job's end, in the worst mix", "at most 15% later", figure, later[worst] <= 0.15)
    worst = max(lost, key=lost.__getitem__)
    figure = f"{lost[worst]:.1%} ({worst})"
    yield Row("Work lost to preemption, in the worst mix", "under 3%", figure, lost[worst] < 0.03)
