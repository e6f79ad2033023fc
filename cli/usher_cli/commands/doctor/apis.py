"""Whether the cluster serves what Usher builds on."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import APACHE, Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import FETCH_KINDS, KINDS, described_kinds
from usher_core.kinds import description_of, installed_kinds
from usher_core.model import resources
from usher_core.model.kind import Kind
from usher_core.model.manifest import FieldPath, Manifest, dig
from usher_core.model.resources import Resource

_KUEUE = (
    resources.WORKLOADS,
    resources.LOCAL_QUEUES,
    resources.CLUSTER_QUEUES,
    resources.RESOURCE_FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
)


def kueue(installation: Installation) -> Iterator[Finding]:
    version = resources.WORKLOADS.api_version
    if missing := [each.plural for each in _KUEUE if not _served(installation.definition(each), each)]:
        yield failed(f"{version} does not serve {first_few(missing)}.", "Install or upgrade Kueue.")
    else:
        yield ok(f"{version} is served.")


def kinds(installation: Installation) -> Iterator[Finding]:
    yield from (_kind(installation, kind) for kind in installed_kinds())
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


def _kind(installation: Installation, kind: Kind) -> Finding:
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
    name = kind.resource.qualified_name
    upgrade = "Upgrade the operator and its CRD; Helm does not upgrade CRDs."
    version, path = _served(definition, kind.resource), kind.suspend_field.path
    if version is None:
        return failed(f"{name} does not serve {kind.resource.version}.", upgrade)
    # What the stored version lacks is lost, whichever version was written.
    stored = next(each for each in definition["spec"]["versions"] if each["storage"])
    converted = dig(definition, "spec", "conversion", "strategy") == "Webhook"
    if not _keeps(version, path) or not (converted or _keeps(stored, path)):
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


def _keeps(version: Manifest, path: FieldPath) -> bool:
    schema = dig(version, "schema", "openAPIV3Schema") or {}
    for key in path:
        if (child := dig(schema, "properties", key)) is None:
            return bool(
                schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties")
            )
        schema = child
    return True
