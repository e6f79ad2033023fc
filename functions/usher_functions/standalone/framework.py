"""How to start the real functions-framework so that only this machine, or this pod, can reach it."""

import socket
import sys
from collections.abc import Mapping
from pathlib import Path

import usher_functions

ROUTER = "on_event"
HOST = "127.0.0.1"

_SOURCE = Path(usher_functions.__file__).with_name("main.py")
# Common names that functions-framework also reads. DEBUG would start Flask's interactive debugger.
_SWITCHES = ("DEBUG", "ENTRY_POINT", "FUNCTION_USE_ASGI", "FUNCTION_SIGNATURE_TYPE")


def command(target: str, port: int) -> list[str]:
    # -P keeps the working directory, and any `main.py` or `flask.py` in it, off the import path.
    program = [sys.executable, "-P", "-u", "-m", "functions_framework"]
    return [*program, f"--source={_SOURCE}", f"--target={target}", f"--host={HOST}", f"--port={port}"]


def without_switches(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _SWITCHES}


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
