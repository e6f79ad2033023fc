"""Carries over what an administrator changed, in fields that the manifests also set."""

from collections.abc import Container

from usher_cli.commands.install.previous import Previous, is_setting, is_settings
from usher_cli.installation.deployed import HOLD_POLICY, INSTALLED_LABEL
from usher_cli.installation.installed import ref_of
from usher_core.model.manifest import FieldPath, Manifest, dig, with_value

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
# What an earlier release's kustomization set is no choice of the administrator's.
_FORMER_DEFAULTS = ["*/5 * * * *"]
# These belong to one way of running the functions, and would be wrong in the other.
_OWN_VARIABLES = ("FUNCTION_TARGET", "POD_IP")


def with_tuning(manifest: Manifest, previous: Previous, given: Container[str]) -> Manifest:
    """`given` are the variables that are being set now, which no old value may override."""
    live = previous.objects.get(ref_of(manifest))
    defaults = [] if dig(live, "metadata", "labels", INSTALLED_LABEL) else _FORMER_DEFAULTS
    for path in _KEPT.get(manifest["kind"], ()):
        # Zero replicas would be an installation that does nothing.
        if (value := dig(live, *path)) and value not in defaults:
            manifest = with_value(manifest, path, value)
    if dig(manifest, *_POD) and previous.functions:
        return _with_pod_of(manifest, live or previous.functions, given)
    # A policy that is new in this release exempts those whom the installed ones do.
    holds = (each for ref, each in previous.objects.items() if ref.name.startswith(HOLD_POLICY))
    return _with_exemptions_of(manifest, live or next(holds, None))


def _with_exemptions_of(manifest: Manifest, live: Manifest | None) -> Manifest:
    """An overlay may name another break-glass group, or Kueue in another namespace."""
    kept = {each["name"]: each for each in dig(live, *_CONDITIONS) or () if each["name"] == _EXEMPTIONS}
    if not kept or not (conditions := dig(manifest, *_CONDITIONS)):
        return manifest
    return with_value(manifest, _CONDITIONS, [kept.get(each["name"], each) for each in conditions])


def _with_pod_of(manifest: Manifest, live: Manifest, given: Container[str]) -> Manifest:
    pod, old_pod = dig(manifest, *_POD), dig(live, *_POD)
    (container,), (old, *sidecars) = pod["containers"], old_pod["containers"]
    env = [each for each in old.get("env", ()) if not is_setting(each) and each["name"] not in _OWN_VARIABLES]
    container = container | {
        "env": _joined(container["env"], [each for each in env if each["name"] not in given]),
        "envFrom": [
            *container["envFrom"],
            *(each for each in old.get("envFrom", ()) if not is_settings(each)),
        ],
        "volumeMounts": _joined(container["volumeMounts"], old.get("volumeMounts", [])),
    }
    if manifest["kind"] == live["kind"]:
        container["resources"] = old.get("resources") or container["resources"]
        for key, value in (dig(live, *_ANNOTATIONS) or {}).items():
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
