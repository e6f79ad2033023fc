"""Checks that Kueue, the operators' CRDs and the stored format are versions that this release works with."""

import re
from collections.abc import Iterator

from usher_cli.commands.doctor.installation import APACHE, Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import FETCH_KINDS, KINDS, VERSION_LABEL, described_kinds
from usher_cli.installation.installed import find_installed
from usher_cli.installation.newer_state import is_newer, why_too_new
from usher_core import __version__
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.kinds import description_of, installed_kinds
from usher_core.model import resources
from usher_core.model.kind import Kind
from usher_core.model.manifest import FieldPath, Manifest, dig
from usher_core.model.names import FORMAT_LABEL, FORMAT_VERSION
from usher_core.model.resources import Resource
from usher_core.model.selector import ALL
from usher_core.sweep.lease import HOLDER_PREFIX, lease_ref

_KUEUE = (
    resources.WORKLOADS,
    resources.LOCAL_QUEUES,
    resources.CLUSTER_QUEUES,
    resources.RESOURCE_FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
)


def check_kueue_api(installation: Installation) -> Iterator[Finding]:
    version = resources.WORKLOADS.api_version
    if missing := [each.plural for each in _KUEUE if not _served(installation.definition(each), each)]:
        yield failed(f"{version} does not serve {first_few(missing)}.", "Install or upgrade Kueue.")
    else:
        yield ok(f"{version} is served.")


def check_kinds(installation: Installation) -> Iterator[Finding]:
    yield from (_check_kind(installation, kind) for kind in installed_kinds())
    deployed = described_kinds(installation.namespace, installation.get)
    if unseen := deployed - {kind.resource.qualified_name for kind in installed_kinds()}:
        yield warning(
            f"{first_few(unseen)}: described in the cluster but not here, so not checked.", FETCH_KINDS
        )
    elif not (installation.enabled_kinds or installation.has_spark_submit):
        remedy = "Install an operator and Usher's component for it, or run `usher install --spark-submit`."
        yield failed("No kind of job can be queued.", remedy)
    described = {kind.resource.qualified_name for kind in installation.enabled_kinds if description_of(kind)}
    if lacking := described - deployed:
        remedy = "Apply the output of `usher kind manifests` for every description."
        yield failed(
            f"The ConfigMap {KINDS} lacks {first_few(lacking)}, so Usher starts none of them.", remedy
        )


def _check_kind(installation: Installation, kind: Kind) -> Finding:
    name, definition = kind.resource.qualified_name, installation.definition(kind.resource)
    if definition is None:
        return skipped(f"{name}: its operator is not installed.")
    if kind not in installation.enabled_kinds:
        absent = f"{name}: Usher's component for it is not installed"
        if next(installation.queued(kind), None):
            return warning(f"{absent}, yet jobs name a queue.", "Add it, unless something else queues them.")
        return skipped(f"{absent}.")
    return suspendable(kind, definition)


def suspendable(kind: Kind, definition: Manifest) -> Finding:
    """Check that the kind's CRD stores the field by which Usher suspends a job."""
    name = kind.resource.qualified_name
    upgrade = "Upgrade the operator and its CRD; Helm does not upgrade CRDs."
    version, path = _served(definition, kind.resource), kind.suspend_field.path
    if version is None:
        return failed(f"{name} does not serve {kind.resource.version}.", upgrade)
    # A field that the storage version lacks is lost, whichever version was written.
    stored = next(each for each in definition["spec"]["versions"] if each["storage"])
    converted = dig(definition, "spec", "conversion", "strategy") == "Webhook"
    if not _stores_field(version, path) or not (converted or _stores_field(stored, path)):
        return failed(f"{name} has no {'.'.join(path)}, so its jobs cannot be suspended.", upgrade)
    if kind.resource.group == APACHE and not _has_suspended_state(version):
        return failed(f"{name} has no state Suspended, so its operator never stops a running job.", upgrade)
    return ok(f"{name} has {'.'.join(path)}.")


def _served(definition: Manifest | None, resource: Resource) -> Manifest | None:
    versions = dig(definition, "spec", "versions") or ()
    return next((each for each in versions if each["name"] == resource.version and each["served"]), None)


def _has_suspended_state(version: Manifest) -> bool:
    schema = dig(version, "schema", "openAPIV3Schema")
    for key in ("status", "currentState", "currentStateSummary"):
        schema = dig(schema, "properties", key)
    states = dig(schema, "enum")
    return states is None or "Suspended" in states


def _stores_field(version: Manifest, path: FieldPath) -> bool:
    """Return whether this version of a CRD stores the field at `path`, instead of pruning it."""
    schema = dig(version, "schema", "openAPIV3Schema") or {}
    for key in path:
        if (child := dig(schema, "properties", key)) is None:
            return bool(
                schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties")
            )
        schema = child
    return True


# The first patch of each minor release of Kueue that has `OnHold`. Every later minor release has it too.
_FIRST_PATCH = {(0, 17): 7, (0, 18): 3, (0, 19): 0}
_SUPPORTED = "0.17.7, 0.18.3, 0.19.0 or a later patch or release"
_MANAGER = ALL.equals("control-plane", "controller-manager")
_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?P<early>-(?:rc|alpha|beta|devel))?(?!\d)")


def check_kueue_version(installation: Installation) -> Iterator[Finding]:
    """Check that Kueue is recent enough to keep a Workload that is `OnHold` out of its queues."""
    namespace = installation.kueue_config_map.namespace
    managers = [
        each for each in installation.find(DEPLOYMENTS, namespace, _MANAGER) if _is_kueue(installation, each)
    ]
    yield from map(_check_version, managers)
    if not managers:
        yield _unknown_version(f"the namespace {namespace} has no Deployment of Kueue's")


def _is_kueue(installation: Installation, deployment: Manifest) -> bool:
    """Return whether the Deployment mounts Kueue's ConfigMap. Other controllers have the same label."""
    volumes = dig(deployment, "spec", "template", "spec", "volumes") or ()
    return any(dig(volume, "configMap", "name") == installation.kueue_config_map.name for volume in volumes)


def _check_version(deployment: Manifest) -> Finding:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    manager = next((each for each in containers if each["name"] == "manager"), containers[0])
    tag = manager.get("image", "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    # The label is the chart's version, which says nothing of an image with another tag.
    stated = tag or dig(deployment, "metadata", "labels", "app.kubernetes.io/version") or ""
    if not (match := _VERSION.match(stated)):
        return _unknown_version(f"the image of {deployment['metadata']['name']} is not tagged with a version")
    minor, patch = (int(match[1]), int(match[2])), int(match[3])
    if minor < min(_FIRST_PATCH) or patch < _FIRST_PATCH.get(minor, 0):
        cause = f"Kueue {stated} has no OnHold, so a job that cannot start would preempt others in a loop."
        return failed(cause, f"Upgrade it to {_SUPPORTED}.")
    if match["early"] and patch == _FIRST_PATCH.get(minor):
        return _unknown_version(f"{stated} comes before a release")
    return ok(f"Kueue {stated} is recent enough.")


def _unknown_version(why: str) -> Finding:
    return warning(f"Cannot tell Kueue's version: {why}.", f"Make sure that it is {_SUPPORTED}.")


def check_version(installation: Installation) -> Iterator[Finding]:
    """Check that this command, the installed objects and the running functions are of one release."""
    functions, lease = (
        installation.deployment or installation.service,
        installation.get(lease_ref(installation.settings)),
    )
    installed = dig(functions, "metadata", "labels", VERSION_LABEL) or _UNLABELLED
    running = (dig(lease, "spec", "holderIdentity") or "").partition(HOLDER_PREFIX)[2] or _UNLABELLED
    if functions is None:
        yield skipped(f"This command is version {__version__}, and the functions are not installed.")
    elif installed != __version__:
        cause = f"This command is version {__version__}, and the cluster has {installed}."
        yield warning(cause, f"Upgrade the older of the two, or use the command of {installed}.")
    elif dig(lease, "spec", "renewTime") and running != installed:
        cause = f"The installed objects are version {installed}, and the last sweep was by {running}."
        yield warning(
            cause, f"Just after an upgrade, wait two minutes. Otherwise install the image of {installed}."
        )
    else:
        yield ok(f"This command and the cluster have version {__version__}.")


_UNLABELLED = "0.1.0"
_USE_IT = "Use that release's `usher` command and image."


def check_format(installation: Installation) -> Iterator[Finding]:
    """Check that no later release of Usher has written the installation, or the marks on a job."""
    if cause := why_too_new(installation.cluster, find_installed(installation.cluster)):
        yield failed(cause, _USE_IT)
    elif jobs := list(_newer_jobs(installation)):
        cause = f"The label {FORMAT_LABEL} says that a later release of Usher marked {first_few(jobs)}."
        yield warning(cause, f"{_USE_IT} If the label was copied from elsewhere, remove it.")
    else:
        yield ok(f"This release can read all stored data, up to format version {FORMAT_VERSION}.")


def _newer_jobs(installation: Installation) -> Iterator[str]:
    selector = ALL.has(FORMAT_LABEL).differs(FORMAT_LABEL, str(FORMAT_VERSION))
    for kind in installation.enabled_kinds:
        for job in filter(is_newer, installation.find(kind.resource, selector=selector)):
            yield f"{kind.resource.kind} {job['metadata']['namespace']}/{job['metadata']['name']}"
