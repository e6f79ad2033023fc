"""Runs the functions for a command such as `usher serve`, and reads their log."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from usher_cli.sandbox.process import SandboxError, log_tail, process_group, scratch_directory
from usher_core.model.manifest import Manifest
from usher_functions.standalone.function_server import (
    HOST,
    ROUTER,
    FunctionServer,
    ServerFailed,
    function_server,
)

_INTERPRETER_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "HOME")
_FLUSH_GRACE_SECONDS = 10


@dataclass
class Functions:
    server: FunctionServer
    _log: BinaryIO

    @property
    def url(self) -> str:
        return self.server.url

    @property
    def pid(self) -> int:
        return self.server.process.pid

    def check(self) -> None:
        """Raise `SandboxError` if the server has exited."""
        with _quoting(Path(self._log.name)):
            self.server.check()

    def new_log_lines(self) -> Iterator[str]:
        """Yield the whole lines that were logged since the last call."""
        while (line := self._log.readline()).endswith(b"\n"):
            yield line.decode(errors="replace").rstrip("\n")
        self._log.seek(-len(line), os.SEEK_CUR)

    def new_log_entries(self) -> list[Manifest]:
        return [json.loads(line) for line in self.new_log_lines() if is_log_entry(line)]


def is_log_entry(line: str) -> bool:
    """Return whether a function wrote the line, and not the server around it."""
    return line.startswith("{") and line.endswith("}")


@contextmanager
def confined_functions(kubeconfig: Path) -> Iterator[Functions]:
    """Run `on_event` with none of the user's settings, and no way to reach any cluster but this one.

    Variables are let in by name, so in-cluster credentials, proxies and `USHER_*` settings stay out. The
    described kinds are passed on, since the caller sends their events.
    """
    inherited = {name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ}
    if folder := os.environ.get("USHER_KINDS_DIR", "").strip():
        inherited["USHER_KINDS_DIR"] = str(Path(folder).absolute())
    # No operator runs in such a sandbox, so there is no answer to a suspension to wait for.
    own = {"KUBECONFIG": str(kubeconfig), "USHER_HOLD_ANSWER_SECONDS": "0"}
    with run_functions(inherited | own) as functions:
        yield functions


@contextmanager
def run_functions(environment: Mapping[str, str], target: str = ROUTER, port: int = 0) -> Iterator[Functions]:
    """Run a function server that logs to a file and never outlives this process. Port 0 means any."""
    if port:
        _require_free(port)
    # If the server were killed at once, it would lose the telemetry that it has not yet sent.
    grace = _FLUSH_GRACE_SECONDS if any(name.startswith("OTEL_") for name in environment) else 0
    with (
        scratch_directory() as directory,
        (directory / "log").open("wb") as log,
        (directory / "log").open("rb") as reader,
        process_group() as group,
        _quoting(directory / "log"),
        function_server(
            environment, target, port, stop_seconds=grace, log=log, process_group=group
        ) as server,
    ):
        yield Functions(server, reader)


@contextmanager
def _quoting(log: Path) -> Iterator[None]:
    """Turn the server's failure into a `SandboxError` that quotes the end of its log."""
    try:
        yield
    except ServerFailed as fault:
        raise SandboxError(f"functions-framework {fault}. Its log ends:\n{log_tail(log)}") from fault


def _require_free(port: int) -> None:
    # Another program on the port would be taken for the server, and be sent the cluster's objects.
    try:
        socket.create_server((HOST, port)).close()
    except OSError as fault:
        cause = os.strerror(fault.errno or 0)
        raise SandboxError(f"Cannot listen on {HOST}:{port}: {cause}. Choose another --port.") from fault
