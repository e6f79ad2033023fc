"""Runs the functions under functions-framework on loopback, so that only this machine or pod reaches them."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import usher_functions

ROUTER = "on_event"
HOST = "127.0.0.1"
# gunicorn gives a request this long to finish when it is told to stop.
STOP_SECONDS = 30

# The Deployment's startup probe allows as long.
_START_SECONDS = 180
_SOURCE = Path(usher_functions.__file__).with_name("main.py")
# functions-framework also reads these common variables. DEBUG would start Flask's interactive debugger.
_SWITCHES = ("DEBUG", "ENTRY_POINT", "FUNCTION_USE_ASGI", "FUNCTION_SIGNATURE_TYPE")


class ServerFailed(Exception):
    """The server has exited, or did not start in time. The text is a predicate: "exited with status 1"."""


@dataclass(frozen=True)
class FunctionServer:
    url: str
    process: subprocess.Popen[bytes]

    def check(self) -> None:
        """Raise `ServerFailed` if the server has exited."""
        if (status := self.process.poll()) is not None:
            raise ServerFailed(f"exited with status {status}")


@contextmanager
def function_server(
    environment: Mapping[str, str],
    target: str = ROUTER,
    port: int = 0,
    *,
    stop_seconds: float = STOP_SECONDS,
    log: BinaryIO | None = None,
    process_group: int | None = None,
) -> Iterator[FunctionServer]:
    """Start the server, yield once it listens, and stop it afterwards.

    Port 0 means any free port. Without `log`, the server shares this process's output.
    """
    if not port:
        with socket.create_server((HOST, 0)) as free:
            port = free.getsockname()[1]
    # -P keeps the working directory, and any `main.py` or `flask.py` in it, off the import path.
    command = [sys.executable, "-P", "-u", "-m", "functions_framework", f"--source={_SOURCE}"]
    command += [f"--target={target}", f"--host={HOST}", f"--port={port}"]
    env = {name: value for name, value in environment.items() if name not in _SWITCHES}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, process_group=process_group
    ) as process:
        try:
            server = FunctionServer(f"http://{HOST}:{port}", process)
            deadline = time.monotonic() + _START_SECONDS
            while not _accepts(port):
                server.check()
                if time.monotonic() > deadline:
                    raise ServerFailed(f"was not ready after {_START_SECONDS} s")
                time.sleep(0.05)
            yield server
        finally:
            try:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(stop_seconds)
            finally:
                process.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
