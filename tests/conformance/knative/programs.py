"""Knative Eventing and Serving in a sandbox, from their own manifests, each program under its own roles.

Kubernetes' own controllers and scheduler make and place their pods, and `node` runs them.
"""

import json
import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conformance.installation import program
from tests.conformance.knative.node.kubelet import NODE
from tests.conformance.knative.node.network import API_SOCKET, socket_of
from usher_cli.sandbox.binaries import find_binaries, find_controller_manager
from usher_cli.sandbox.control_plane import serving_certificate
from usher_cli.sandbox.private_network import UNSHARE, relay, require_namespaces
from usher_cli.sandbox.process import LOOPBACK, Process, scratch_directory
from usher_core.model.manifest import dig, with_value
from usher_core.model.resources import Ref, Resource
from usher_core.model.yaml_loader import load_all

EVENTING, SERVING = "knative-eventing", "knative-serving"
NODE_CPUS = 10_000

_NODES = Resource("", "v1", "Node", "nodes", namespaced=False)
# The other files in the projects' folders `config` are links to these, or are optional.
_FILES = {
    "USHER_KNATIVE_MANIFESTS": (
        *("core/*.yaml", "core/*/*.yaml"),
        *("brokers/mt-channel-broker/*/*.yaml", "channels/in-memory-channel/**/*.yaml"),
    ),
    "USHER_SERVING_MANIFESTS": ("core/*.yaml", "core/*/*.yaml"),
}
_UNUSED = ("job-sink.yaml", "request-reply.yaml", "hpa.yaml")
_WEBHOOKS = ((EVENTING, "eventing-webhook"), (EVENTING, "inmemorychannel-webhook"), (SERVING, "webhook"))
_CONTROLLERS = ("deployment", "replicaset", "endpoints", "endpointslice", "clusterrole-aggregation")


class Programs:
    """Finds the programs and their manifests, or skips the test."""

    def __init__(self):
        self._folders = {
            "ko://knative.dev/eventing/": str(program("USHER_KNATIVE_BIN", "Knative Eventing").absolute()),
            "ko://knative.dev/serving/": str(program("USHER_SERVING_BIN", "Knative Serving").absolute()),
        }
        self._scheduler = program("USHER_SCHEDULER_BIN", "Knative")
        files = [file for variable in _FILES for file in _files(variable)]
        files.append(Path(__file__).with_name("cluster.yaml"))
        self._manifests = [manifest for file in files for manifest in load_all(file.read_bytes()) if manifest]
        require_namespaces("Knative")

    @contextmanager
    def running(self, sandbox):
        """Yield the node's folder and the processes to watch at once, while the pods start."""
        with ExitStack() as cleanup:
            directory, api_port = (
                cleanup.enter_context(scratch_directory()),
                urlsplit(sandbox.cluster.host).port,
            )
            cleanup.enter_context(relay(str(directory / API_SOCKET), (LOOPBACK, api_port)))
            relays = {
                each: relay((LOOPBACK, 0), socket_of(directory, _twin(each), 443)) for each in _WEBHOOKS
            }
            ports = {
                service: cleanup.enter_context(each).getsockname()[1] for service, each in relays.items()
            }
            sandbox.apply(each for manifest in self._manifests for each in _on_loopback(manifest, ports))
            _make_node_ready(sandbox.cluster)
            shutil.copy(serving_certificate(sandbox.directory), directory / "ca.crt")
            variables = {"PATH": os.environ["PATH"], "PYTHONPATH": os.pathsep.join(sys.path)}
            processes = [
                cleanup.enter_context(Process(name, command, directory / f"{name}.log", env=variables))
                for name, command in self._commands(directory, sandbox.kubeconfig, api_port).items()
            ]
            yield directory, processes

    def _commands(self, directory, kubeconfig, api_port):
        common = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        controllers = ",".join(f"{name}-controller" for name in _CONTROLLERS)
        manager = find_controller_manager(find_binaries(print), print)
        node = [sys.executable, "-u", "-m", "tests.conformance.knative.node"]
        return {
            "controllers": [manager, *common, f"--controllers={controllers}"],
            "scheduler": [self._scheduler, *common],
            "node": [
                *UNSHARE,
                "--mount",
                *node,
                directory,
                kubeconfig,
                str(api_port),
                json.dumps(self._folders),
            ],
        }


def _files(variable):
    config = program(variable, "Knative")
    files = [file for pattern in _FILES[variable] for file in sorted(config.glob(pattern))]
    if not files:
        pytest.fail(f"{config} has no core/*.yaml. Set {variable} to the project's folder config.")
    return [file for file in files if not file.name.endswith(_UNUSED)]


def _twin(service):
    return service[0], f"{service[1]}-pods"


def _on_loopback(manifest, ports):
    """Lead the API server to the webhooks. A Service's name has to stay, since the certificate is for it."""
    service = manifest["metadata"].get("namespace"), manifest["metadata"]["name"]
    if manifest["kind"] == "Service" and service in ports:
        external = manifest | {"spec": {"type": "ExternalName", "externalName": LOOPBACK}}
        return [external, with_value(manifest, ("metadata", "name"), _twin(service)[1])]
    clients = [webhook["clientConfig"] for webhook in manifest.get("webhooks", ())]
    for client in filter(None, [*clients, dig(manifest, "spec", "conversion", "webhook", "clientConfig")]):
        client["service"]["port"] = ports[client["service"]["namespace"], client["service"]["name"]]
    return [manifest]


def _make_node_ready(cluster):
    ref, room = Ref(_NODES, "", NODE), {"cpu": NODE_CPUS, "memory": "1Pi", "pods": 10_000}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.patch(ref, {"status": status}, None, "status")
    cluster.patch(ref, {"spec": {"taints": None}}, None)
