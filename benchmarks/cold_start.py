"""From starting the process to the first reconciled event, against a function that does nothing."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import yaml

from benchmarks import rig
from benchmarks.rig import JOBS, Row
from usher_cli.installation import deployed
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.control_plane import serving_certificate
from usher_cli.sandbox.process import LOOPBACK, Process, free_port
from usher_core.model.manifest import Manifest
from usher_functions.standalone.events import NO_ANSWER, Message, Sink, change_event

STARTS = 21
_EMPTY = (
    'import functions_framework\n\n@functions_framework.http\ndef on_event(request):\n    return "", 204\n'
)


def measure(sandbox: Sandbox) -> Iterator[Row]:
    kubeconfig = sandbox.kubeconfig_for(deployed.USER)
    yield _compare(sandbox, "in a pod", *_as_in_a_pod(sandbox, kubeconfig))
    yield _compare(sandbox, "with a kubeconfig", [], {"KUBECONFIG": str(kubeconfig)})


def _as_in_a_pod(sandbox: Sandbox, kubeconfig: Path) -> tuple[list[str], dict[str, str]]:
    """A ServiceAccount's files have a fixed path, so the command gets a mount namespace of its own."""
    account = sandbox.directory / "run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    (account / "token").write_text(yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"])
    shutil.copy(serving_certificate(sandbox.directory), account / "ca.crt")
    mount = ["sh", "-c", 'mount --bind "$0" /var/run && exec "$@"', str(sandbox.directory / "run")]
    port = str(urlsplit(sandbox.cluster.host).port)
    environment = {"KUBERNETES_SERVICE_HOST": LOOPBACK, "KUBERNETES_SERVICE_PORT": port}
    return ["unshare", "--map-root-user", "--mount", *mount], environment


def _compare(sandbox: Sandbox, case: str, wrapper: list[str], environment: dict[str, str]) -> Row:
    namespace = rig.namespace(sandbox, f"cold-{case.split()[-1]}")
    empty = sandbox.directory / "empty.py"
    empty.write_text(_EMPTY)

    def first_answer(source: Path, job: Manifest) -> float:
        port, event = free_port(), Message.of(change_event("benchmark", "add", JOBS, job))
        command = [*wrapper, sys.executable, "-m", "functions_framework", f"--source={source}"]
        command += ["--target=on_event", f"--host={LOOPBACK}", f"--port={port}"]
        sink, began = Sink(f"http://{LOOPBACK}:{port}"), time.perf_counter()
        variables = {"PATH": os.environ["PATH"], **environment}
        with Process("function", command, sandbox.directory / "cold.log", env=variables) as process:
            while sink.send(event).status == NO_ANSWER:
                process.check()
                time.sleep(0.005)
            return time.perf_counter() - began

    jobs = rig.submit(sandbox, [rig.job(namespace, f"job-{n}") for n in range(STARTS)])
    sources = (rig.ROOT / "functions/usher_functions/main.py", empty)
    pairs = [[first_answer(source, job) for source in sources] for job in jobs]
    if rig.count(sandbox, namespace, "Pending") != STARTS:
        raise RuntimeError("A first event was answered but not reconciled.")
    ours, theirs = map(median, zip(*pairs, strict=True))
    return Row(
        f"Cold start to the first reconciled event, {case}",
        "at most 2.3 times an empty function",
        f"{ours / theirs:.2f} times ({ours:.2f} s against {theirs:.2f} s)",
        ours <= 2.3 * theirs,
    )
