"""A real Kueue manager inside a sandbox. The program and its CRDs are the caller's."""

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from usher_cli.sandbox import kueue_webhooks
from usher_cli.sandbox.apply import apply
from usher_cli.sandbox.definitions import load_crds
from usher_cli.sandbox.errors import SandboxError
from usher_cli.sandbox.kueue_webhooks import GROUP, NAMESPACE, SECRET, SERVICE
from usher_cli.sandbox.process import LOOPBACK, Process, listening
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import RESOURCE_FLAVORS
from usher_core.model.yaml_loader import InvalidYaml, load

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


@dataclass(frozen=True)
class Kueue:
    """`config` is the text of a Kueue configuration file. `frameworks` and `feature_gates` add to it.

    Its listeners, certificates, namespace and leader election are the sandbox's to set.
    """

    binary: Path
    config: str | bytes = ""
    frameworks: Sequence[str] = ()
    feature_gates: Mapping[str, bool] = field(default_factory=dict)

    def check(self, crds: Sequence[Manifest]) -> None:
        """Raises for what can be known to fail before anything starts."""
        if not (self.binary.is_file() and os.access(self.binary, os.X_OK)):
            raise SandboxError(f"{self.binary} is not an executable file. Name Kueue's manager program.")
        self._written()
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
        config = _HEADER | self._written()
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

    def _written(self) -> Manifest:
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
    """Returns once the API server gets answers from Kueue's webhooks."""
    certificates, config_file = directory / "kueue-certificates", directory / "kueue.yaml"
    certificates.mkdir()

    def build(port: int) -> Process:
        config = kueue.configuration(port, certificates)
        config_file.write_text(yaml.safe_dump(config))
        apply(cluster, kueue_webhooks.manifests(config["integrations"]["frameworks"], crds, port))
        kueue_webhooks.route_conversions(cluster, port)
        command = [str(kueue.binary.absolute()), f"--config={config_file}", f"--kubeconfig={kubeconfig}"]
        return Process("kueue", command, directory / "kueue.log", cwd=directory)

    def ready(_: int) -> bool:
        return _mount_certificate(cluster, certificates) and _webhooks_answer(cluster)

    with listening(build, ready) as (process, _):
        yield process


def _mount_certificate(cluster: Cluster, directory: Path) -> bool:
    """Plays the kubelet: Kueue writes its certificate to a Secret, and waits for it to appear as files."""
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
    """Kueue's webhook adds a finalizer, and no other program on the port has its certificate."""
    probe = {"apiVersion": RESOURCE_FLAVORS.api_version, "kind": RESOURCE_FLAVORS.kind}
    try:
        flavor = cluster.create(RESOURCE_FLAVORS, probe | {"metadata": {"name": "probe"}}, dry_run=True)
    except ClusterError:
        return False
    return bool(dig(flavor, "metadata", "finalizers"))
