"""The functions' process, which shares this one's environment and standard output."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from usher_functions.standalone import framework

# As long as gunicorn lets a request finish.
STOP_SECONDS = 30


class Exited(Exception):
    pass


@dataclass(frozen=True)
class FunctionServer:
    url: str
    _process: subprocess.Popen[bytes]

    def check(self) -> None:
        if (status := self._process.poll()) is not None:
            raise Exited(f"The functions' process exited with status {status}. Its lines above may say why.")


@contextmanager
def function_server() -> Iterator[FunctionServer]:
    """Returns once it listens. The startup probe bounds the wait."""
    with socket.create_server((framework.HOST, 0)) as free:
        port = free.getsockname()[1]
    command = framework.command(framework.ROUTER, port)
    with subprocess.Popen(command, env=framework.without_switches(os.environ)) as process:
        try:
            server = FunctionServer(f"http://{framework.HOST}:{port}", process)
            while not framework.accepts(port):
                server.check()
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
