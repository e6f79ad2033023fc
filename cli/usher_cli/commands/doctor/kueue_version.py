"""Whether Kueue is recent enough to keep a Workload that is `OnHold` out of its queues."""

import re
from collections.abc import Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, warning
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.manifest import Manifest, dig
from usher_core.model.selector import ALL

# The first patch of each minor release that has it. Every later minor release has it too.
_FIRST_PATCH = {(0, 17): 7, (0, 18): 3, (0, 19): 0}
_SUPPORTED = "0.17.7, 0.18.3, 0.19.0 or a later patch or release"
_MANAGER = ALL.equals("control-plane", "controller-manager")
_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?P<early>-(?:rc|alpha|beta|devel))?(?!\d)")


def check(installation: Installation) -> Iterator[Finding]:
    namespace = installation.kueue_config_map.namespace
    managers = [
        each for each in installation.find(DEPLOYMENTS, namespace, _MANAGER) if _is_kueue(installation, each)
    ]
    yield from map(_check_version, managers)
    if not managers:
        yield _unknown(f"the namespace {namespace} has no Deployment of Kueue's")


def _is_kueue(installation: Installation, deployment: Manifest) -> bool:
    """Other controllers have the same label, but do not mount its settings."""
    volumes = dig(deployment, "spec", "template", "spec", "volumes") or ()
    return any(dig(volume, "configMap", "name") == installation.kueue_config_map.name for volume in volumes)


def _check_version(deployment: Manifest) -> Finding:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    manager = next((each for each in containers if each["name"] == "manager"), containers[0])
    tag = manager.get("image", "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    # The label is the chart's version, which says nothing of an image with another tag.
    stated = tag or dig(deployment, "metadata", "labels", "app.kubernetes.io/version") or ""
    if not (match := _VERSION.match(stated)):
        return _unknown(f"the image of {deployment['metadata']['name']} is not tagged with a version")
    minor, patch = (int(match[1]), int(match[2])), int(match[3])
    if minor < min(_FIRST_PATCH) or patch < _FIRST_PATCH.get(minor, 0):
        cause = f"Kueue {stated} has no OnHold, so a job that cannot start would preempt others in a loop."
        return failed(cause, f"Upgrade it to {_SUPPORTED}.")
    if match["early"] and patch == _FIRST_PATCH.get(minor):
        return _unknown(f"{stated} comes before a release")
    return ok(f"Kueue {stated} is recent enough.")


def _unknown(why: str) -> Finding:
    return warning(f"Cannot tell Kueue's version: {why}.", f"Make sure that it is {_SUPPORTED}.")
