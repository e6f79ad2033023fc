"""Plays a Spark driver with dynamic allocation and Spark's default timers. Its tasks only take time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

BACKLOG_SECONDS = 1
IDLE_SECONDS = 60
BATCH_SECONDS, BATCH_SIZE = 1, 10
KILL_SECONDS = 25
"""How long a preempted executor may go on. Usher sets this to the default grace period less 5 s."""
MOVE_SECONDS = 1
"""How long it takes to hand on one task's shuffle data: 128 MB at 1 Gbit/s."""


class Stage(NamedTuple):
    tasks: int
    seconds: float


@dataclass
class Executor:
    created: float
    idle_since: float | None = None
    """None until its pod runs."""
    task: int | None = None
    """The stage of the task that it runs."""
    task_since: float = 0
    outputs: deque[int] = field(default_factory=deque)
    """The stage of each task whose shuffle data it has. With shuffle tracking, any of them pins it."""
    preempted_at: float | None = None
    moved_until: float = 0


class Driver:
    """Each executor runs one task at a time. Each stage but the last writes shuffle data for the next one."""

    def __init__(self, name: str, stages: Sequence[Stage], least: int, most: int, most_pending: int) -> None:
        self.executors: dict[str, Executor] = {}
        self.lost_seconds = 0.0
        self._name, self._stages, self._stage = name, stages, 0
        self._least, self._most, self._most_pending = least, most, most_pending
        self._pending = deque([0] * stages[0].tasks)
        self._target, self._to_add = least, 1
        self._add_at: float | None = None
        self._batch_at, self._numbered = 0.0, 0

    @property
    def done(self) -> bool:
        return self._stage == len(self._stages)

    @property
    def busy(self) -> int:
        return sum(each.task is not None for each in self.executors.values())

    @property
    def working(self) -> list[Executor]:
        """The executors that run and take tasks."""
        return [e for e in self.executors.values() if e.idle_since is not None and e.preempted_at is None]

    def registers(self, pod: str, now: float) -> None:
        if (executor := self.executors.get(pod)) and executor.idle_since is None:
            executor.idle_since = now

    def decommissions(self, pod: str, now: float) -> None:
        """Have an executor finish its task and hand on its data, since its pod is being deleted."""
        if (executor := self.executors.get(pod)) and executor.preempted_at is None:
            executor.preempted_at = executor.moved_until = now

    def step(self, now: float) -> tuple[list[str], list[str]]:
        """Return the pods to create, and those whose executors have ended."""
        self._finish_tasks(now)
        if self.done:
            ended, self.executors = list(self.executors), {}
            return [], ended
        ended = [pod for pod, executor in self.executors.items() if self._has_left(executor, now)]
        for pod in ended:
            self._lose(self.executors.pop(pod), now)
        for executor in self.working:
            if executor.task is None and self._pending:
                executor.task, executor.task_since = self._pending.popleft(), now
        self._set_target(now)
        return self._request(now), ended + self._release(now)

    def _finish_tasks(self, now: float) -> None:
        for executor in self.executors.values():
            if executor.task is not None and now >= executor.task_since + self._stages[executor.task].seconds:
                if executor.task < len(self._stages) - 1:
                    executor.outputs.append(executor.task)
                executor.task, executor.idle_since = None, now
        if not (self._pending or self.busy or self.done):
            self._stage += 1
            self._pending.extend([] if self.done else [self._stage] * self._stages[self._stage].tasks)

    def _has_left(self, executor: Executor, now: float) -> bool:
        """Move a preempted executor's data, and return whether it has exited or was killed."""
        if executor.preempted_at is None:
            return False
        while executor.outputs and self.working and now >= executor.moved_until + MOVE_SECONDS:
            min(self.working, key=lambda each: len(each.outputs)).outputs.append(executor.outputs.popleft())
            executor.moved_until += MOVE_SECONDS
        if not (executor.outputs and self.working):
            executor.moved_until = now
        return (executor.task is None and not executor.outputs) or now >= executor.preempted_at + KILL_SECONDS

    def _lose(self, executor: Executor, now: float) -> None:
        """Start its task over, and those whose data it had and the job still needs."""
        if executor.task is not None:
            self.lost_seconds += now - executor.task_since
            self._pending.appendleft(executor.task)
        for stage in (each for each in executor.outputs if each >= self._stage - 1):
            self.lost_seconds += self._stages[stage].seconds
            self._pending.appendleft(stage)

    def _set_target(self, now: float) -> None:
        """Raise the target by 1, 2, 4 and so on while tasks wait. It falls to the number of tasks."""
        needed = max(self._least, min(len(self._pending) + self.busy, self._most))
        if not self._pending or needed <= self._target:
            self._target, self._to_add, self._add_at = min(self._target, needed), 1, None
        elif self._add_at is None:
            self._add_at = now + BACKLOG_SECONDS
        elif now >= self._add_at:
            self._target = min(self._target + self._to_add, needed)
            self._to_add, self._add_at = 2 * self._to_add, now + BACKLOG_SECONDS

    @property
    def _staying(self) -> dict[str, Executor]:
        return {pod: each for pod, each in self.executors.items() if each.preempted_at is None}

    def _request(self, now: float) -> list[str]:
        staying = len(self._staying)
        count = min(self._target - staying, self._most_pending - staying + len(self.working), BATCH_SIZE)
        if count <= 0 or now < self._batch_at:
            return []
        pods = [f"{self._name}-exec-{self._numbered + n + 1}" for n in range(count)]
        self._numbered, self._batch_at = self._numbered + count, now + BATCH_SECONDS
        self.executors |= {pod: Executor(now) for pod in pods}
        return pods

    def _release(self, now: float) -> list[str]:
        """Drop the executors beyond the target that have long been unused, the pending ones first."""
        staying = self._staying
        unused = {pod: each for pod, each in staying.items() if each.task is None and not each.outputs}
        expired = [pod for pod, e in unused.items() if now >= (e.idle_since or e.created) + IDLE_SECONDS]
        expired.sort(key=lambda pod: unused[pod].idle_since is not None)
        pods = expired[: max(len(staying) - self._target, 0)]
        for pod in pods:
            del self.executors[pod]
        return pods
