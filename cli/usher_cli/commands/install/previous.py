"""Reads the choices of the installation that is in the cluster, and keeps an administrator's tuning."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from usher_cli.commands.install.choices import KINDS_DIR
from usher_cli.installation.deployed import (
    HOLD_POLICY,
    INSTALLED_LABEL,
    KINDS,
    NAME,
    NAMESPACE,
    SERVICES,
    SETTINGS,
    SPARK_SUBMIT,
    VERSION_LABEL,
)
from usher_cli.installation.installed import Installed, ref_of
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.manifest import FieldPath, Manifest, dig, with_value
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_functions.telemetry import PROMETHEUS_HOST

_SETTING_PREFIX = "USHER_"

_SERVICE, _DEPLOYMENT = Ref(SERVICES, NAMESPACE, NAME), Ref(DEPLOYMENTS, NAMESPACE, NAME)


@dataclass(frozen=True)
class Previous:
    objects: Installed

    @cached_property
    def functions(self) -> Manifest | None:
        """The Service or Deployment that runs the functions: the newer, if a failed switch left both."""
        found = [self.objects[ref] for ref in (_SERVICE, _DEPLOYMENT) if ref in self.objects]
        return max(found, key=lambda each: each["metadata"]["creationTimestamp"], default=None)

    @property
    def knative(self) -> bool:
        return self.functions is None or self.functions["kind"] == SERVICES.kind

    @property
    def fair_sharing(self) -> bool:
        return self._has_cluster_role("usher-fair-sharing")

    @property
    def spark_submit(self) -> bool:
        return self._has_cluster_role(SPARK_SUBMIT)

    def _has_cluster_role(self, name: str) -> bool:
        # Any tenant can make a Role of that name.
        return any((ref.resource.kind, ref.name) == ("ClusterRole", name) for ref in self.objects)

    @property
    def descriptions(self) -> dict[str, str]:
        """The text of each installed description of a kind, by its file name."""
        return dig(self.objects.get(Ref(CONFIG_MAPS, NAMESPACE, KINDS)), "data") or {}

    @property
    def settings(self) -> dict[str, str]:
        """The variables in the settings' ConfigMap, and Usher's that an overlay set on the container."""
        container = (dig(self.functions, "spec", "template", "spec", "containers") or [{}])[0]
        settings: dict[str, str] = {}
        for source in filter(_is_settings_source, container.get("envFrom", ())):
            ref = Ref(CONFIG_MAPS, NAMESPACE, source["configMapRef"]["name"])
            settings |= dig(self.objects.get(ref), "data") or {}
        return settings | {
            each["name"]: each["value"] for each in container.get("env", ()) if _is_setting_variable(each)
        }


def _is_settings_source(env_from: Manifest) -> bool:
    return str(dig(env_from, "configMapRef", "name")).startswith(SETTINGS)


def _is_setting_variable(env: Manifest) -> bool:
    return "value" in env and env["name"].startswith(_SETTING_PREFIX) and env["name"] != KINDS_DIR


_POD = ("spec", "template", "spec")
_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_CONDITIONS, _EXEMPTIONS = ("spec", "matchConditions"), "not-exempt"
_PLACEMENT = ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName")
_KEPT: dict[str, list[FieldPath]] = {
    "Service": [(*_POD, "containerConcurrency"), (*_POD, "timeoutSeconds")],
    "Deployment": [("spec", "replicas")],
    "Broker": [("spec", "delivery")],
    # In Reference mode no spec passes through the Broker.
    "ApiServerSource": [("spec", "mode")],
    "PingSource": [("spec", "schedule")],
}
# These values were defaults of an earlier release's kustomization, so no administrator chose them.
_FORMER_DEFAULTS = ["*/5 * * * *"]
_FORMER_SCALE = {"autoscaling.knative.dev/min-scale": "0", "autoscaling.knative.dev/max-scale": "10"}
# These variables belong to one way of running the functions, and would be wrong in the other.
_OWN_VARIABLES = ("FUNCTION_TARGET", "POD_IP", PROMETHEUS_HOST)


def with_tuning(manifest: Manifest, previous: Previous, given: Container[str]) -> Manifest:
    """Return the manifest with the changes that an administrator made to the installed object.

    `given` names the variables that are being set now, which no old value may override.
    """
    live = previous.objects.get(ref_of(manifest))
    defaults = [] if dig(live, "metadata", "labels", INSTALLED_LABEL) else _FORMER_DEFAULTS
    for path in _KEPT.get(manifest["kind"], ()):
        # Zero replicas would be an installation that does nothing.
        if (value := dig(live, *path)) and value not in defaults:
            manifest = with_value(manifest, path, value)
    if dig(manifest, *_POD) and previous.functions:
        return _with_pod_of(manifest, live or previous.functions, given)
    # A policy that is new in this release gets the same exemptions as the installed policies.
    hold_policies = (each for ref, each in previous.objects.items() if ref.name.startswith(HOLD_POLICY))
    return _with_exemptions_of(manifest, live or next(hold_policies, None))


def _with_exemptions_of(manifest: Manifest, live: Manifest | None) -> Manifest:
    """Keep the live policy's exemptions. An overlay may name another break-glass group or Kueue namespace."""
    kept = {each["name"]: each for each in dig(live, *_CONDITIONS) or () if each["name"] == _EXEMPTIONS}
    if not kept or not (conditions := dig(manifest, *_CONDITIONS)):
        return manifest
    return with_value(manifest, _CONDITIONS, [kept.get(each["name"], each) for each in conditions])


def _with_pod_of(manifest: Manifest, live: Manifest, given: Container[str]) -> Manifest:
    pod, old_pod = dig(manifest, *_POD), dig(live, *_POD)
    (container,), (old, *sidecars) = pod["containers"], old_pod["containers"]
    env = [
        each
        for each in old.get("env", ())
        if not _is_setting_variable(each) and each["name"] not in _OWN_VARIABLES
    ]
    container = container | {
        "env": _joined(container["env"], [each for each in env if each["name"] not in given]),
        "envFrom": [
            *container["envFrom"],
            *(each for each in old.get("envFrom", ()) if not _is_settings_source(each)),
        ],
        "volumeMounts": _joined(container["volumeMounts"], old.get("volumeMounts", [])),
    }
    if manifest["kind"] == live["kind"]:
        container["resources"] = old.get("resources") or container["resources"]
        former = {} if dig(live, "metadata", "labels", VERSION_LABEL) else _FORMER_SCALE
        for key, value in (dig(live, *_ANNOTATIONS) or {}).items():
            if value != former.get(key):
                manifest = with_value(manifest, (*_ANNOTATIONS, key), value)
    pod = pod | {key: old_pod[key] for key in _PLACEMENT if key in old_pod}
    pod |= {
        "containers": [container, *sidecars],
        "volumes": _joined(pod["volumes"], old_pod.get("volumes", [])),
    }
    return with_value(manifest, _POD, pod)


def _joined(ours: list[Manifest], theirs: list[Manifest]) -> list[Manifest]:
    taken = {each["name"] for each in ours}
    return [*ours, *(each for each in theirs if each["name"] not in taken)]
