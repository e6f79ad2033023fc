"""Prints the demo's lines, and waits for Usher between them."""

import textwrap
import time
from collections.abc import Callable
from typing import TypeVar

import click

from usher_cli.commands.demo import objects
from usher_cli.sandbox.functions import Functions
from usher_cli.sandbox.job_status import JobStatus
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import State
from usher_core.model.text import printable

T = TypeVar("T")

TIMEOUT_SECONDS = 20.0
_WIDTH = 110


class Narrator:
    def __init__(self, cluster: Cluster, functions: Functions) -> None:
        self._cluster = cluster
        self._functions = functions
        self._began = time.monotonic()

    def heading(self, text: str) -> None:
        click.secho(f"\n{text}", bold=True)

    def line(self, actor: str, text: str) -> None:
        lead = f"{time.monotonic() - self._began:5.1f}s  {actor:<9}  "
        lines = textwrap.fill(printable(text), _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
        click.secho(lines, fg="green" if actor == "Usher" else None)

    def read(self, name: str) -> JobStatus:
        return JobStatus.read(self._cluster, objects.job_ref(name))

    def await_job(self, name: str, goal: str, reached: Callable[[JobStatus], bool]) -> JobStatus:
        return self.wait(name, goal, lambda: self.read(name), reached)

    def wait(self, name: str, goal: str, read: Callable[[], T], reached: Callable[[T], bool]) -> T:
        seen = read()

        def look() -> bool:
            nonlocal seen
            self._functions.check()
            seen = read()
            return reached(seen)

        if not poll(look, TIMEOUT_SECONDS):
            now = self.read(name)
            log = "\n".join(map(printable, list(self._functions.new_log_lines())[-10:]))
            raise click.ClickException(
                f"{name} was not {goal} after {TIMEOUT_SECONDS:g} s. Its state is {now.state}, and its "
                f"priority {now.priority}. The functions' log ends:\n{log}"
            )
        return seen

    def await_queued(self, name: str, priority: str) -> None:
        goal = f"queued at priority {priority}"
        now = self.await_job(name, goal, lambda s: s.state == State.PENDING and s.priority == priority)
        spec = dig(now.workload, "spec")
        self.line("Usher", f"{name} is {now.state} in queue {spec['queueName']}, priority {now.priority}")
        self.line("Usher", f"its Workload asks for {'; '.join(map(_size, spec['podSets']))}")

    def start(self, name: str) -> JobStatus:
        admitted = objects.admit(self._cluster, self.read(name).workload or {})
        queue = admitted["status"]["admission"]["clusterQueue"]
        self.line("Kueue*", f"admit {admitted['metadata']['name']} to ClusterQueue {queue}")
        now = self.await_job(name, "started", lambda s: s.state == State.RUNNING and suspended(s) == "false")
        self.line("Usher", f"{name} is {now.state}: spec.suspend is {suspended(now)}")
        return now


def suspended(status: JobStatus) -> str:
    return "true" if dig(status.job, "spec", "suspend") else "false"


def _size(pod_set: Manifest) -> str:
    requests = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
    return f"{pod_set['count']} x {pod_set['name']} ({requests['cpu']} CPU, {requests['memory']})"
