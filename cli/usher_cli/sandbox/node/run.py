"""Runs the process of one pod, from its start to its exit."""

import math
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from usher_cli.sandbox.node.container import MAIN_PID, Program
from usher_cli.sandbox.node.status import CANNOT_START, KILLED, Exit
from usher_cli.sandbox.process import Process, SandboxError
from usher_core.model.manifest import Manifest, dig, timestamp, utc_now

# A kubelet leaves at least this long between SIGTERM and SIGKILL, however long the hook took.
_MINIMUM_GRACE_SECONDS = 2


class Run:
    def __init__(self, name: str, program: Program, directory: Path, log: Path) -> None:
        self.since = _now()
        self.ended: Exit | None = None
        self._program, self._directory = program, directory
        self._grace_seconds = math.inf
        self._stopping_since: float | None = None
        self._terminated_at: float | None = None
        self._hook_has_ended: Callable[[], bool] = lambda: True
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        self.process = Process(name, program.command, log, env=program.env, cwd=directory)
        try:
            self._cleanup.enter_context(self.process)
        except SandboxError as fault:
            self._end(CANNOT_START, fault.message)

    def poll(self) -> None:
        if not self.ended and (status := self.process.status) is not None:
            # A container that a signal ends reports it as a shell would.
            self._end(status if status >= 0 else 128 - status)

    def stop(self, grace_seconds: float, pre_stop: Manifest | None) -> None:
        """Take the next step that is due: the preStop hook, then SIGTERM, then SIGKILL.

        It never waits, so call it until the run has ended. A later call can only shorten the grace period.
        """
        if self.ended:
            return
        now = time.monotonic()
        self._grace_seconds = min(self._grace_seconds, grace_seconds)
        if self._stopping_since is None:
            self._stopping_since = now
            if pre_stop and grace_seconds:
                self._start_hook(pre_stop)
        out_of_time = now >= self._stopping_since + self._grace_seconds
        if self._terminated_at is None:
            if out_of_time or self._hook_has_ended():
                self._terminated_at = now
                self.process.terminate()
        elif out_of_time and now >= self._terminated_at + _MINIMUM_GRACE_SECONDS:
            self.kill()

    def kill(self) -> None:
        if not self.ended:
            self._end(KILLED)

    def _start_hook(self, handler: Manifest) -> None:
        """Start an `exec` or `sleep` hook. Its processes are killed when the run ends."""
        if seconds := dig(handler, "sleep", "seconds"):
            wakes_at = time.monotonic() + seconds
            self._hook_has_ended = lambda: time.monotonic() >= wakes_at
        elif words := dig(handler, "exec", "command"):
            command = [self._program.localize(word) for word in words]
            env = {**self._program.env, MAIN_PID: str(self.process.pid)}
            log = self.process.log.with_suffix(".prestop")
            hook = Process("the preStop hook", command, log, env=env, cwd=self._directory)
            try:
                self._cleanup.enter_context(hook)
            except SandboxError as fault:
                log.write_text(f"{fault.message}\n")
            else:
                self._hook_has_ended = lambda: hook.status is not None

    def _end(self, code: int, message: str = "") -> None:
        self._cleanup.close()
        self.ended = Exit(code, _now(), message)


def _now() -> str:
    return timestamp(utc_now())
