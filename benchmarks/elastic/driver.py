"""A scripted driver with Spark's dynamic allocation. Its tasks compute nothing, and only take time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Spark's defaults, but for the idle timeout. With its 60 s, no executor of so short a job would ever leave.
BACKLOG_SECONDS = 1
IDLE_SECONDS = 1
BATCH_SECONDS, BATCH_SIZE = 1, 10


class Stage(NamedTuple):
    tasks: int
    seconds: float


@dataclass
class Executor:
    created: float
    idle_since: float | None = None
    """None until its pod runs."""
    task_since: float | None = None


class Driver:
    """Each executor runs one task at a time. The caller makes and deletes the pods."""

    def __init__(self, name: str, stages: Sequence[Stage], least: int, most: int, most_pending: int) -> None:
        self.executors: dict[str, Executor] = {}
        self.lost_seconds = 0.0
        self._name, self._stages = name, list(stages)
        self._least, self._most, self._most_pending = least, most, most_pending
        self._unfinished = stages[0].tasks
        self._target, self._to_add = least, 1
        self._add_at: float | None = None
        self._batch_at, self._numbered = 0.0, 0

    @property
    def done(self) -> bool:
        return not self._stages

    @property
    def busy(self) -> int:
        return sum(each.task_since is not None for each in self.executors.values())

    def registers(self, pod: str, now: float) -> None:
        if (executor := self.executors.get(pod)) and executor.idle_since is None:
            executor.idle_since = now

    def loses(self, pod: str, now: float) -> None:
        """Its task has to start over."""
        if (executor := self.executors.pop(pod, None)) and executor.task_since is not None:
            self.lost_seconds += now - executor.task_since

    def step(self, now: float) -> tuple[list[str], list[str]]:
        """The pods to create, and those to delete."""
        self._run_tasks(now)
        if self.done:
            unwanted, self.executors = list(self.executors), {}
            return [], unwanted
        self._set_target(now)
        return self._request(now), self._release(now)

    def _run_tasks(self, now: float) -> None:
        for executor in self.executors.values():
            if executor.task_since is not None and now >= executor.task_since + self._stages[0].seconds:
                executor.task_since, executor.idle_since = None, now
                self._unfinished -= 1
        if not self._unfinished:
            del self._stages[0]
            self._unfinished = self._stages[0].tasks if self._stages else 0
        idle = [e for e in self.executors.values() if e.idle_since is not None and e.task_since is None]
        for executor in idle[: self._unfinished - self.busy]:
            executor.task_since = now

    def _set_target(self, now: float) -> None:
        """It grows by 1, 2, 4 and so on while tasks wait, and falls at once to the number of tasks."""
        needed = max(self._least, min(self._unfinished, self._most))
        if self._unfinished == self.busy or needed <= self._target:
            self._target, self._to_add, self._add_at = min(self._target, needed), 1, None
        elif self._add_at is None:
            self._add_at = now + BACKLOG_SECONDS
        elif now >= self._add_at:
            self._target = min(self._target + self._to_add, needed)
            self._to_add, self._add_at = 2 * self._to_add, now + BACKLOG_SECONDS

    def _request(self, now: float) -> list[str]:
        pending = sum(each.idle_since is None for each in self.executors.values())
        count = min(self._target - len(self.executors), self._most_pending - pending, BATCH_SIZE)
        if count <= 0 or now < self._batch_at:
            return []
        pods = [f"{self._name}-exec-{self._numbered + n + 1}" for n in range(count)]
        self._numbered, self._batch_at = self._numbered + count, now + BATCH_SECONDS
        self.executors |= {pod: Executor(now) for pod in pods}
        return pods

    def _release(self, now: float) -> list[str]:
        """Pending pods first, and then idle executors."""
        unused = {pod: each for pod, each in self.executors.items() if each.task_since is None}
        expired = [pod for pod, e in unused.items() if now >= (e.idle_since or e.created) + IDLE_SECONDS]
        expired.sort(key=lambda pod: unused[pod].idle_since is not None)
        pods = expired[: max(len(self.executors) - self._target, 0)]
        for pod in pods:
            del self.executors[pod]
        return pods
