"""Runs the functions under the real functions-framework, on loopback."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from usher_cli.sandbox import SandboxError
from usher_cli.sandbox.process import LOOPBACK, Process, listening, scratch_directory
from usher_core.model.manifest import Manifest
from usher_functions.standalone import framework
from usher_functions.standalone.framework import ROUTER, accepts

_INTERPRETER_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "HOME")
_FLUSH_GRACE_SECONDS = 10


@dataclass
class Functions:
    url: str
    _process: Process
    _log: BinaryIO

    @property
    def pid(self) -> int:
        return self._process.pid

    def check(self) -> None:
        """Raises if the server has exited."""
        self._process.check()

    def new_log_lines(self) -> Iterator[str]:
        """The whole lines that were written since the last call."""
        while (line := self._log.readline()).endswith(b"\n"):
            yield line.decode(errors="replace").rstrip("\n")
        self._log.seek(-len(line), os.SEEK_CUR)

    def new_log_entries(self) -> list[Manifest]:
        return [json.loads(line) for line in self.new_log_lines() if is_log_entry(line)]


def is_log_entry(line: str) -> bool:
    """Whether a function wrote the line, and not the server around it."""
    return line.startswith("{") and line.endswith("}")


@contextmanager
def confined_functions(kubeconfig: Path) -> Iterator[Functions]:
    """The router, with none of the user's settings and no way to reach any cluster but this one.

    Variables are let in by name, so in-cluster credentials, proxies and `USHER_*` settings stay out.
    The described kinds come along, since the caller sends their events.
    """
    inherited = {name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ}
    if folder := os.environ.get("USHER_KINDS_DIR", "").strip():
        inherited["USHER_KINDS_DIR"] = str(Path(folder).absolute())
    # No operator runs in such a sandbox, so there is none whose answer to a hold is worth waiting for.
    own = {"KUBECONFIG": str(kubeconfig), "USHER_HOLD_ANSWER_SECONDS": "0"}
    with run_functions(inherited | own) as functions:
        yield functions


@contextmanager
def run_functions(environment: Mapping[str, str], target: str = ROUTER, port: int = 0) -> Iterator[Functions]:
    """Returns once the server listens. Port 0 means any free one."""
    with ExitStack() as cleanup:
        directory = cleanup.enter_context(scratch_directory())
        variables = framework.without_switches(environment)
        # Killed at once, they would lose the telemetry that they have not yet sent.
        grace = _FLUSH_GRACE_SECONDS if any(name.startswith("OTEL_") for name in variables) else 0

        def build(port: int) -> Process:
            command = framework.command(target, port)
            return Process(
                "functions-framework", command, directory / "log", env=variables, grace_seconds=grace
            )

        if port:
            _require_free(port)
            process = cleanup.enter_context(build(port))
            process.wait_until(lambda: accepts(port))
        else:
            process, port = cleanup.enter_context(listening(build, accepts))
        yield Functions(f"http://{LOOPBACK}:{port}", process, cleanup.enter_context(process.log.open("rb")))


def _require_free(port: int) -> None:
    # Otherwise the program that has the port would pass for ours, and be sent the cluster's objects.
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as fault:
        cause = os.strerror(fault.errno or 0)
        raise SandboxError(f"Cannot listen on {LOOPBACK}:{port}: {cause}. Choose another --port.") from fault
