"""However a sandbox ends, its processes and its directory go with it."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest

from usher_cli.sandbox import Sandbox, SandboxError, process
from usher_cli.sandbox.process import Process, poll
from usher_core.client.cluster import Cluster
from usher_core.model.resources import NAMESPACES, WORKLOADS, Ref

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")

HANGS = "sleep 600 & wait"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where sandboxes put their directories."""
    directory = tmp_path / "scratch dir"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    return directory


@pytest.fixture
def family(monkeypatch):
    """Lists the live processes that the test started, at any depth, by a variable that they inherit."""
    mark = uuid4().hex
    monkeypatch.setenv("SANDBOX_TEST_FAMILY", mark)

    def members():
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark.encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "comm").read_text().strip()
        return found

    yield members
    for pid in members():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Replaces the servers with shell scripts."""

    def install(apiserver):
        scripts = {"etcd": f"touch etcd.sock:0; {HANGS}", "kube-apiserver": apiserver, "kubectl": ""}
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))

    return install


@contextmanager
def usher_sandbox():
    # A test runner in the background, or under nohup, would pass on that it ignores these signals.
    script = (
        "from signal import *; signal(SIGINT, default_int_handler); signal(SIGHUP, SIG_DFL); "
        "from usher_cli.main import usher; usher(['sandbox'])"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as command:
        try:
            yield command
        finally:
            command.kill()


def test_the_command_prints_a_working_kubeconfig_and_stops_cleanly(scratch, family):
    with usher_sandbox() as command:
        export, setting = shlex.split(command.stdout.readline())
        assert export == "export"
        assert list(Cluster.from_kubeconfig(setting.removeprefix("KUBECONFIG=")).list(WORKLOADS)) == []
        assert {"etcd", "kube-apiserver"} <= set(family().values())

        command.terminate()
        rest, progress = command.communicate(timeout=60)

    assert (command.returncode, rest) == (0, "")
    assert "Starting etcd and kube-apiserver" in progress
    assert (family(), list(scratch.iterdir())) == ({}, [])


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_during_the_start_leaves_nothing(name, scratch, family, stand_ins):
    stand_ins(apiserver=HANGS)
    with usher_sandbox() as command:
        assert poll(lambda: list(family().values()).count("sleep") == 2, 60)
        command.send_signal(signal.Signals[name])
        assert "Traceback" not in command.communicate(timeout=60)[1]

    assert poll(lambda: not family(), 30), family()
    assert list(scratch.iterdir()) == []


def test_a_failed_start_quotes_the_log_and_leaves_nothing(scratch, family, stand_ins):
    stand_ins(apiserver="echo unknown flag; exit 3")
    with pytest.raises(SandboxError, match=r"kube-apiserver exited with status 3.*\nunknown flag"), Sandbox():
        pass

    assert poll(lambda: not family(), 30), family()
    assert list(scratch.iterdir()) == []


def test_a_sandbox_that_loses_its_port_takes_another(scratch, family, monkeypatch):
    with socket.create_server((process.LOOPBACK, 0)) as winner:
        taken = winner.getsockname()[1]
        ports, free_port = [taken], process.free_port
        monkeypatch.setattr(process, "free_port", lambda: ports.pop() if ports else free_port())
        with Sandbox() as box:
            assert not ports
            assert not box.cluster.host.endswith(f":{taken}")
            assert box.cluster.get(Ref(NAMESPACES, "", "default"))["status"] == {"phase": "Active"}
            assert box.directory.stat().st_mode & 0o777 == 0o700
            with pytest.raises(SandboxError, match="audit=True"):
                box.audit_mark()

    assert (family(), list(scratch.iterdir())) == ({}, [])


def test_a_process_outlives_the_thread_that_started_it(tmp_path, family):
    script = f"while [ ! -e go ]; do sleep 0.05; done; echo alive; {HANGS}"
    child = Process("sh", ["sh", "-c", script], tmp_path / "log", cwd=tmp_path)
    with ExitStack() as stack:
        starter = threading.Thread(target=stack.enter_context, args=(child,))
        starter.start()
        starter.join()
        (tmp_path / "go").touch()
        child.wait_until(lambda: child.log.read_text() == "alive\n")

    assert poll(lambda: not family(), 30), family()


def test_a_program_that_cannot_run_is_named(tmp_path, family):
    with (
        pytest.raises(SandboxError, match="Cannot run etcd"),
        Process("etcd", [tmp_path / "absent"], tmp_path / "log"),
    ):
        pass

    assert family() == {}
