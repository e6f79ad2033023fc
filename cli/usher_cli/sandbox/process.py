"""Makes child processes and scratch directories that never outlive this process, even if it is killed.

Each has a guard: a shell that waits on a pipe which only this process writes to. The kernel closes
the pipe however this process ends, and the guard then cleans up. Unlike PR_SET_PDEATHSIG, that also
reaches grandchildren, works outside Linux, and does not fire when the starting thread ends.
"""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import click

LOOPBACK = "127.0.0.1"

_POLL_SECONDS = 0.05
_PORT_ATTEMPTS = 5
_QUOTED_LOG_LINES = 15

Command = Sequence[str | os.PathLike[str]]


class SandboxError(click.ClickException):
    """A failure of the sandbox, with its cause and remedy. Click prints it without a traceback."""


class PortTaken(SandboxError):
    """Another program bound a port after it was found free."""


class Process:
    """Runs `command` for the length of a `with` block, with its output in the file `log`.

    `env` is the child's whole environment, and defaults to this process's. On leaving the block the
    child is killed, along with whatever it started.
    """

    def __init__(
        self,
        name: str,
        command: Command,
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._env = env
        self._cwd = cwd
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup, self.log.open("wb") as output:
            group = cleanup.enter_context(process_group())
            try:
                self._child = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=self._env,
                    cwd=self._cwd,
                    process_group=group,
                )
            except (OSError, ValueError) as fault:
                raise SandboxError(f"Cannot run {self.name}: {fault}") from fault
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._child.kill()
        self._child.wait()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def status(self) -> int | None:
        """The child's exit status, negative for a signal, or None while it runs."""
        return self._child.poll()

    def terminate(self) -> None:
        self._child.terminate()

    def check(self) -> None:
        """Raise `SandboxError` if the child has exited, quoting the end of its log."""
        if (status := self.status) is not None:
            tail = log_tail(self.log)
            error = PortTaken if "address already in use" in tail.lower() else SandboxError
            raise error(f"{self.name} exited with status {status}. Its log ends:\n{tail}")

    def wait_until(self, ready: Callable[[], bool], seconds: float = 120) -> None:
        """Wait until `ready()` is true. Raise `SandboxError` if the child exits or the time runs out."""

        def alive_and_ready() -> bool:
            self.check()
            return ready()

        if not poll(alive_and_ready, seconds):
            raise SandboxError(
                f"{self.name} was not ready after {seconds:g} s. Its log ends:\n{log_tail(self.log)}"
            )


@contextmanager
def listening(build: Callable[[int], Process], ready: Callable[[int], bool]) -> Iterator[tuple[Process, int]]:
    """Run `build(port)` on a free loopback port, and on another if it loses the race to bind it.

    `ready(port)` should recognise this very process, since the winner of a race may answer too.
    """
    for attempts_left in reversed(range(_PORT_ATTEMPTS)):
        port = free_port()
        with build(port) as process:
            try:
                process.wait_until(partial(ready, port))
            except PortTaken:
                if attempts_left:
                    continue
                raise
            yield process, port
            return


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def poll(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for `condition()` to come true, and return whether it did in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def log_tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-_QUOTED_LOG_LINES:])


@contextmanager
def process_group() -> Iterator[int]:
    """Yield the ID of a new process group, whose members are killed when the block or this process ends.

    One signal so ends a child with all that it started. Ctrl-C in the terminal reaches only this process,
    which then stops its children in order.
    """
    with _guard("kill -s KILL 0") as leader:
        yield leader.pid


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Yield a temporary directory that only this user can enter."""
    with ExitStack() as guards, tempfile.TemporaryDirectory(prefix="usher-sandbox-") as directory:
        # The pause lets the other guards kill whatever still writes there.
        guards.enter_context(_guard('[ ! -d "$1" ] || { sleep 1; rm -rf -- "$1"; }', directory))
        yield Path(directory)


@contextmanager
def _guard(script: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run the shell `script` when the block or this process ends, whichever is first."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", "usher-guard", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as guard:
        try:
            yield guard
        finally:
            # Closing the pipe is not enough while a fork of this process has a copy.
            guard.communicate(b"\n")
