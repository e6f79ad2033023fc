"""Confines a program that can only listen on every interface to a network namespace of its own.

Two ports are carried across, each through a Unix socket in the sandbox's private directory: the
program's own outward, and the API server's inward. Run as a module, this file is the half that runs
inside the namespace.
"""

import fcntl
import shutil
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from usher_cli.sandbox.process import LOOPBACK, SandboxError

_Address: TypeAlias = tuple[str, int] | str

UNSHARE = ("unshare", "--map-root-user", "--net")
_PROGRAM_SOCKET, _API_SOCKET = "program.sock", "api.sock"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def require_namespaces(name: str) -> None:
    if not shutil.which(UNSHARE[0]):
        cause = "There is no `unshare`, which is part of util-linux"
    elif (probe := subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)).returncode:
        cause = probe.stderr.strip()
    else:
        return
    raise SandboxError(
        f"{name} can only listen on every interface, so it needs a network namespace of its own. {cause}. "
        f"Use Linux, as a user for whom `{' '.join(UNSHARE)} true` works."
    )


@contextmanager
def confined(
    command: Sequence[str], port: int, api_port: int, directory: Path
) -> Iterator[tuple[list[str], int]]:
    """Yield a command that runs `command` in the namespace, and the loopback port that leads to `port`."""
    with (
        relay((LOOPBACK, 0), str(directory / _PROGRAM_SOCKET)) as entrance,
        relay(str(directory / _API_SOCKET), (LOOPBACK, api_port)),
    ):
        inner_half = [sys.executable, "-P", "-m", __name__, str(directory), str(port), str(api_port)]
        yield [*UNSHARE, *inner_half, *command], entrance.getsockname()[1]


def bring_up_loopback() -> None:
    """Bring up the loopback interface, which is the only one of a new network namespace and starts down."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _run_inside(directory: str, port: str, api_port: str, *command: str) -> int:
    bring_up_loopback()
    with (
        relay(f"{directory}/{_PROGRAM_SOCKET}", (LOOPBACK, int(port))),
        relay((LOOPBACK, int(api_port)), f"{directory}/{_API_SOCKET}"),
    ):
        return subprocess.call(command)


@contextmanager
def relay(source: _Address, target: _Address) -> Iterator[socket.socket]:
    """Listen at `source`, and carry each connection to `target`. A string is a Unix socket's path."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=_carry, args=(listener.accept()[0], target), daemon=True).start()

    with socket.create_server(source, family=_family(source)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener
        finally:
            # Closing alone does not wake a thread that is in accept().
            listener.shutdown(socket.SHUT_RDWR)


def _carry(client: socket.socket, target: _Address) -> None:
    with client, socket.socket(_family(target)) as server, suppress(OSError):
        server.connect(target)
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        _copy(client, server)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        if target.family == socket.AF_INET:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _family(address: _Address) -> socket.AddressFamily:
    return socket.AF_UNIX if isinstance(address, str) else socket.AF_INET


if __name__ == "__main__":
    sys.exit(_run_inside(*sys.argv[1:]))
