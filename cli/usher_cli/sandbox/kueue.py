"""Runs a real Kueue manager and its webhooks in a sandbox. The caller supplies the program and its CRDs."""

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from usher_cli.sandbox.apply import apply
from usher_cli.sandbox.definitions import load_crds
from usher_cli.sandbox.process import LOOPBACK, Process, SandboxError, listening
from usher_cli.sandbox.webhooks import WebhookServer, configuration
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    CRDS,
    PODS,
    RESOURCE_FLAVORS,
    WORKLOADS,
    Ref,
    Resource,
)
from usher_core.model.yaml_loader import InvalidYaml, load

GROUP = WORKLOADS.group
NAMESPACE = "kueue-system"
# Kueue derives the names of the webhook configurations from this one.
SERVICE = "kueue-webhook-service"
SECRET = Ref(Resource("", "v1", "Secret", "secrets"), NAMESPACE, "kueue-webhook-server-cert")
KUEUE_USER = f"system:serviceaccount:{NAMESPACE}:kueue-controller-manager"

_NEEDED_CRDS = (
    "admissionchecks",
    "clusterqueues",
    "cohorts",
    "localqueues",
    "multikueueclusters",
    "multikueueconfigs",
    "provisioningrequestconfigs",
    "resourceflavors",
    "topologies",
    "workloadpriorityclasses",
    "workloads",
)
_HEADER = {"apiVersion": f"config.{GROUP}/v1beta2", "kind": "Configuration"}
_DEFAULT_FRAMEWORKS = ("batch/job",)
_OFF = "0"
_CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")
_BUILT_IN_FRAMEWORKS = {
    "batch/job": Resource("batch", "v1", "Job", "jobs"),
    "pod": PODS,
    "deployment": Resource("apps", "v1", "Deployment", "deployments"),
    "statefulset": Resource("apps", "v1", "StatefulSet", "statefulsets"),
}
# Kueue manages these kinds through their pods, and also defaults them on update.
_SERVING_KINDS = ("Deployment", "StatefulSet", "LeaderWorkerSet")


@dataclass(frozen=True)
class Kueue:
    """The Kueue manager that a sandbox should run.

    `config` is the text of a Kueue configuration file, and `frameworks` and `feature_gates` add to it. The
    sandbox sets the listeners, certificates, namespace and leader election itself.
    """

    binary: Path
    config: str | bytes = ""
    frameworks: Sequence[str] = ()
    feature_gates: Mapping[str, bool] = field(default_factory=dict)

    def check(self, crds: Sequence[Manifest]) -> None:
        """Raise `SandboxError` for a fault that can be seen before anything starts."""
        if not (self.binary.is_file() and os.access(self.binary, os.X_OK)):
            raise SandboxError(f"{self.binary} is not an executable file. Name Kueue's manager program.")
        self._parsed_config()
        built_in = load_crds(())
        supplied = {crd["metadata"]["name"] for crd in crds if crd not in built_in}
        if missing := [name for plural in _NEEDED_CRDS if (name := f"{plural}.{GROUP}") not in supplied]:
            raise SandboxError(
                f"Kueue needs its own CRDs, and these were not given: {', '.join(missing)}. "
                "Pass --crds with manifests.yaml of the same release, from "
                "https://github.com/kubernetes-sigs/kueue/releases, or with config/components/crd/bases "
                "of its source."
            )

    def configuration(self, port: int, certificates: Path) -> Manifest:
        config = _HEADER | self._parsed_config()
        frameworks = [*(dig(config, "integrations", "frameworks") or ()), *self.frameworks]
        settings: dict[tuple[str, ...], object] = {
            ("integrations", "frameworks"): list(dict.fromkeys(frameworks or _DEFAULT_FRAMEWORKS)),
            **{("featureGates", gate): enabled for gate, enabled in self.feature_gates.items()},
            # Each of these listeners would be on every interface.
            ("featureGates", "VisibilityOnDemand"): False,
            ("health", "healthProbeBindAddress"): _OFF,
            ("metrics", "bindAddress"): _OFF,
            ("pprofBindAddress",): _OFF,
            ("webhook",): {"host": LOOPBACK, "port": port, "certDir": str(certificates)},
            ("namespace",): NAMESPACE,
            ("leaderElection",): {"leaderElect": False},
            # Without this, Kueue insists on certificates under /etc, even with metrics off.
            ("internalCertManagement",): {
                "enable": True,
                "webhookServiceName": SERVICE,
                "webhookSecretName": SECRET.name,
            },
        }
        for path, value in settings.items():
            config = with_value(config, path, value)
        return config

    def _parsed_config(self) -> Manifest:
        try:
            config = load(self.config) or _HEADER
        except InvalidYaml as fault:
            raise SandboxError(fault.message("Kueue's configuration")) from fault
        if not isinstance(config, dict) or config.get("kind", "Configuration") != "Configuration":
            raise SandboxError(
                "Kueue's configuration must be a mapping of kind Configuration. "
                "From a ConfigMap, take the value of controller_manager_config.yaml."
            )
        for section in ("featureGates", "health", "integrations", "metrics"):
            if not isinstance(config.get(section) or {}, dict):
                raise SandboxError(f"In Kueue's configuration, {section} must be a mapping. Correct it.")
        frameworks = dig(config, "integrations", "frameworks") or []
        if not (isinstance(frameworks, list) and all(isinstance(name, str) for name in frameworks)):
            raise SandboxError("In Kueue's configuration, integrations.frameworks must be a list of names.")
        return config


@contextmanager
def run_kueue(
    kueue: Kueue, cluster: Cluster, crds: Sequence[Manifest], kubeconfig: Path, directory: Path
) -> Iterator[Process]:
    """Start Kueue, and yield its process once the API server gets answers from its webhooks."""
    certificates, config_file = directory / "kueue-certificates", directory / "kueue.yaml"
    certificates.mkdir()

    def build(port: int) -> Process:
        config = kueue.configuration(port, certificates)
        config_file.write_text(yaml.safe_dump(config))
        apply(cluster, _webhook_manifests(config["integrations"]["frameworks"], crds, port))
        _route_conversions(cluster, port)
        command = [str(kueue.binary.absolute()), f"--config={config_file}", f"--kubeconfig={kubeconfig}"]
        return Process("kueue", command, directory / "kueue.log", cwd=directory)

    def ready(_: int) -> bool:
        return _mount_certificate(cluster, certificates) and _webhooks_answer(cluster)

    with listening(build, ready) as (process, _):
        yield process


def _mount_certificate(cluster: Cluster, directory: Path) -> bool:
    """Copy Kueue's certificate from its Secret into files, and return whether it is there yet.

    Kueue writes the Secret, and then waits for a kubelet to mount it.
    """
    if (directory / "tls.crt").exists():
        return True
    data = cluster.get(SECRET).get("data") or {}
    if "tls.crt" not in data:
        return False
    # The certificate is what Kueue looks for, so it comes last, and whole.
    for name in ("tls.key", "tls.crt"):
        (directory / "partial").write_bytes(base64.b64decode(data[name]))
        (directory / "partial").replace(directory / name)
    return True


def _webhooks_answer(cluster: Cluster) -> bool:
    """Return whether Kueue's webhook adds its finalizer in a dry run. Only Kueue has its certificate."""
    probe = {"apiVersion": RESOURCE_FLAVORS.api_version, "kind": RESOURCE_FLAVORS.kind}
    try:
        flavor = cluster.create(RESOURCE_FLAVORS, probe | {"metadata": {"name": "probe"}}, dry_run=True)
    except ClusterError:
        return False
    return bool(dig(flavor, "metadata", "finalizers"))


def _webhook_manifests(frameworks: Sequence[str], crds: Sequence[Manifest], port: int) -> Iterator[Manifest]:
    defaulted = [WORKLOADS, CLUSTER_QUEUES, RESOURCE_FLAVORS, *_job_resources(frameworks, crds)]
    server = WebhookServer(NAMESPACE, SERVICE, port)
    mutating = [_webhook(server, "mutate", resource) for resource in defaulted]
    validating = [_webhook(server, "validate", resource) for resource in (*defaulted, COHORTS)]
    yield from server.manifests()
    yield {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": SECRET.name}}
    yield configuration("Mutating", "kueue-mutating-webhook-configuration", mutating)
    yield configuration("Validating", "kueue-validating-webhook-configuration", validating)


def _route_conversions(cluster: Cluster, port: int) -> None:
    """Give Kueue's CRDs a conversion webhook. Kueue does not start until it has put its CA into them."""
    client = WebhookServer(NAMESPACE, SERVICE, port).client("/convert")
    webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
    patch = {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    for plural in _CONVERTED:
        cluster.patch(Ref(CRDS, "", f"{plural}.{GROUP}"), patch, None)


def _job_resources(frameworks: Sequence[str], crds: Sequence[Manifest]) -> list[Resource]:
    """Return the resources of these frameworks. One whose CRD is absent has no objects to intercept."""
    known = _BUILT_IN_FRAMEWORKS | {f"{r.group}/{r.kind.lower()}": r for r in map(_stored_resource, crds)}
    resources = {known[name] for name in frameworks if name in known}
    if any(resource.kind in _SERVING_KINDS for resource in resources):
        resources.add(PODS)
    return sorted(resources)


def _stored_resource(crd: Manifest) -> Resource:
    spec = crd["spec"]
    version = next(version["name"] for version in spec["versions"] if version["storage"])
    return Resource(spec["group"], version, spec["names"]["kind"], spec["names"]["plural"])


def _webhook(server: WebhookServer, verb: str, resource: Resource) -> Manifest:
    validates = verb == "validate"
    subresources = ["status"] if validates and resource == WORKLOADS else []
    on_update = validates or resource.kind in _SERVING_KINDS
    return server.webhook(verb, resource, on_update=on_update, subresources=subresources)
