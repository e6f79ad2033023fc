"""Runs Kubeflow's real Spark operator and its webhook in a sandbox. The caller supplies the program."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from usher_cli.sandbox import private_network
from usher_cli.sandbox.apply import apply
from usher_cli.sandbox.process import LOOPBACK, Process, SandboxError
from usher_cli.sandbox.webhooks import WebhookServer, configuration
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, Resource

_NAMESPACE = "spark-operator"
_GROUP = "sparkoperator.k8s.io"

SPARK_OPERATOR_USER = f"system:serviceaccount:{_NAMESPACE}:spark-operator-controller"
EXTRA_CRDS = Path(__file__).with_name("crds") / "spark-operator"
"""Stand-ins for the other kinds that the operator does not start without."""

_WEBHOOK = "spark-operator-webhook"
# The API server has a port of the kernel's choosing, so this one is free in the webhook's namespace.
_WEBHOOK_PORT = 9443
_APPLICATIONS = Resource(_GROUP, "v1beta2", "SparkApplication", "sparkapplications")
_SCHEDULES = Resource(_GROUP, "v1beta2", "ScheduledSparkApplication", "scheduledsparkapplications")
_CONNECT_SERVERS = Resource(_GROUP, "v1alpha1", "SparkConnect", "sparkconnects")
_COMMON_FLAGS = ("--namespaces=", "--health-probe-bind-address=0", "--metrics-bind-address=0")


@dataclass(frozen=True)
class SparkOperator:
    binary: Path
    environment: Callable[[Path], Mapping[str, str]]
    """Returns the environment for `$SPARK_HOME/bin/spark-submit`, given a folder for its files."""

    def check(self) -> None:
        """Raise `SandboxError` for a fault that can be seen before anything starts."""
        if not (self.binary.is_file() and os.access(self.binary, os.X_OK)):
            raise SandboxError(f"{self.binary} is not an executable file. Name Kubeflow's spark-operator.")
        private_network.require_namespaces("The Spark operator's webhook")


@contextmanager
def run_spark_operator(
    operator: SparkOperator, cluster: Cluster, kubeconfig: Path, sandbox_directory: Path
) -> Iterator[Sequence[Process]]:
    """Start the controller and the webhook, and yield them once the API server gets the webhook's answers."""
    directory = sandbox_directory / "spark-operator"
    directory.mkdir()
    api_port = urlsplit(cluster.host).port or 0

    def command(part: str, *flags: str) -> list[str]:
        binary = str(operator.binary.absolute())
        return [binary, part, "start", f"--kubeconfig={kubeconfig}", *_COMMON_FLAGS, *flags]

    serve = command(
        "webhook",
        f"--webhook-port={_WEBHOOK_PORT}",
        f"--webhook-cert-dir={directory}",
        f"--webhook-secret-namespace={_NAMESPACE}",
        f"--webhook-svc-namespace={_NAMESPACE}",
        f"--webhook-svc-name={_WEBHOOK}",
        f"--mutating-webhook-name={_WEBHOOK}",
        f"--validating-webhook-name={_WEBHOOK}",
    )
    env = {
        **operator.environment(directory),
        "KUBECONFIG": str(kubeconfig),
        "KUBERNETES_SERVICE_HOST": LOOPBACK,
        "KUBERNETES_SERVICE_PORT": str(api_port),
    }
    with ExitStack() as cleanup:
        confined, port = cleanup.enter_context(
            private_network.confined(serve, _WEBHOOK_PORT, api_port, directory)
        )
        apply(cluster, _manifests(WebhookServer(_NAMESPACE, _WEBHOOK, port)))
        controller = Process("spark-operator", command("controller"), directory / "controller.log", env=env)
        webhook = Process(_WEBHOOK, confined, directory / "webhook.log")
        cleanup.enter_context(controller)
        cleanup.enter_context(webhook).wait_until(lambda: _webhook_answers(cluster))
        yield [controller, webhook]


def _manifests(server: WebhookServer) -> Iterator[Manifest]:
    kinds = (_APPLICATIONS, _SCHEDULES, _CONNECT_SERVERS)
    own_pods = {"objectSelector": {"matchLabels": {f"{_GROUP}/launched-by-spark-operator": "true"}}}
    mutating = [server.webhook("mutate", kind, on_update=True) for kind in kinds]
    validating = [server.webhook("validate", kind, on_update=True) for kind in kinds]
    yield from server.manifests()
    yield configuration(
        "Mutating", _WEBHOOK, [*mutating, server.webhook("mutate", PODS, on_update=False) | own_pods]
    )
    yield configuration("Validating", _WEBHOOK, validating)


def _webhook_answers(cluster: Cluster) -> bool:
    """Return whether the webhook fills in a SparkApplication's restart policy in a dry run."""
    spec = {"type": "Scala", "sparkVersion": "4.0.0", "mainApplicationFile": "probe", "image": "probe"}
    probe = {
        "apiVersion": _APPLICATIONS.api_version,
        "kind": _APPLICATIONS.kind,
        "metadata": {"namespace": _NAMESPACE, "name": "probe"},
        "spec": {**spec, "driver": {}, "executor": {}},
    }
    try:
        return bool(dig(cluster.create(_APPLICATIONS, probe, dry_run=True), "spec", "restartPolicy", "type"))
    except ClusterError:
        return False
