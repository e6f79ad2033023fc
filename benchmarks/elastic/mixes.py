"""The mixes of jobs that run both elastic and reserved. Times are Spark's, and an executor has one CPU."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.elastic.driver import Stage

POD_START_SECONDS = 10


class Job(NamedTuple):
    most: int
    stages: Sequence[Stage]
    arrives: float = 0
    driver_cpus: float = 1

    @property
    def task_seconds(self) -> float:
        return sum(stage.tasks * stage.seconds for stage in self.stages)

    @property
    def cpu_seconds(self) -> float:
        """What its tasks and its driver would use, if it had the queue to itself."""
        waves = sum(math.ceil(stage.tasks / self.most) * stage.seconds for stage in self.stages)
        return self.task_seconds + self.driver_cpus * (2 * POD_START_SECONDS + waves)


class Mix(NamedTuple):
    name: str
    jobs: Sequence[Job]
    cpus: int = 42
    """The default is exactly two reserved jobs of 20 executors, so that reserving leaves nothing over."""


def _arrivals(load: float, seed: int, count: int = 24, cpus: int = 42) -> Mix:
    """Return mostly small jobs and a few large ones, with wide and narrow stages, that arrive at random."""
    rng, jobs = random.Random(seed), []
    for _ in range(count):
        (scale,) = rng.choices((1, 5, 25), (70, 24, 6))
        stages = [
            Stage(rng.choice((1, 4, 20 * scale, 40 * scale)), rng.choice((10, 20, 60))) for _ in range(3)
        ]
        jobs.append(Job(rng.choice((10, 20, 40)), [*stages, Stage(1, rng.choice((10, 60, 300)))]))
    gaps = [rng.expovariate(1) for _ in jobs]
    stretch = sum(job.cpu_seconds for job in jobs) / (load * cpus) / sum(gaps)
    timed = [job._replace(arrives=stretch * sum(gaps[:number])) for number, job in enumerate(jobs)]
    return Mix(f"Mixed arrivals, load {load}", timed, cpus)


def mixes(seed: int) -> list[Mix]:
    parallel, tail = [Stage(200, 20)], Stage(1, 600)
    narrow_and_wide = [Stage(1, 120), Stage(100, 20), Stage(1, 200), Stage(100, 20)]
    small = [Job(20, [Stage(100, 20)], arrives=300 + 200 * number) for number in range(8)]
    # These tasks outlast the grace period, and each job takes executors from the one before.
    long_tasks = [Job(40, [Stage(120, 120), Stage(120, 120)], arrives=600 * number) for number in range(4)]
    return [
        Mix("Parallel, then a long tail", [Job(20, [*parallel, tail])] * 12),
        Mix("Backlog of parallel jobs", [Job(20, parallel)] * 20),
        Mix("Narrow, wide, narrow, wide", [Job(20, narrow_and_wide)] * 12),
        Mix("Small jobs beside a giant", [Job(40, [Stage(4000, 20)]), *small]),
        _arrivals(0.4, seed),
        _arrivals(0.7, seed),
        Mix("Long tasks with a shuffle, arriving in turn", long_tasks),
        Mix("Backlog, with drivers of 4 CPUs", [Job(20, parallel, driver_cpus=4)] * 12, cpus=48),
        Mix("Backlog, with drivers of 0.25 CPUs", [Job(20, parallel, driver_cpus=0.25)] * 12, cpus=41),
    ]
