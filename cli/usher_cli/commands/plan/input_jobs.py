"""Sorts the input into jobs, the objects that bear on them, and what cannot be read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from usher_cli.commands.plan.as_stored import stored
from usher_cli.commands.plan.input_objects import InputObjects, first_fault, resource_of
from usher_cli.commands.plan.schemas import CustomResourceDefinition
from usher_cli.console.manifests import Document, Input, UnreadableManifest
from usher_core.kinds import installed_kinds
from usher_core.model import names
from usher_core.model.kind import Declaration, Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Resource
from usher_core.model.yaml_loader import Location
from usher_core.rules.lifecycle.validation import unknown_keys

_SCHEDULED = ("sparkoperator.k8s.io", "scheduledsparkapplication")
_TEMPLATE = ("spec", "template")


@dataclass(frozen=True)
class WrittenJob:
    kind: Kind
    document: Document
    written: Document
    """The object in the file: the job itself, or the ScheduledSparkApplication that the job is a run of."""
    resource: Resource
    """The resource of the object in the file."""
    spec_at: Location = ("spec",)
    """The location of the job's spec within the object in the file."""

    def path_in_file(self, at: Location) -> str:
        """Return the dotted path that a field of the job has in the file."""
        return ".".join(map(str, (*self.spec_at, *at[1:]) if at[:1] == ("spec",) else at))


@dataclass
class Sorted:
    jobs: list[WrittenJob] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """The faults in objects that no plan depends on."""
    errors: list[str] = field(default_factory=list)


def sort(found: Input, inputs: InputObjects) -> Sorted:
    """Return the input's jobs and faults, and add the objects that bear on a plan to `inputs`."""
    result = Sorted()
    for fault in found.faults:
        version, name = fault.api_version, fault.kind
        matters = (
            not name
            or _kind(version, name)
            or _type(version, name) == _SCHEDULED
            or resource_of(version, name)
        )
        (result.errors if matters else result.warnings).append(fault.message)
    for document in found.documents:
        try:
            _take(document, inputs, result)
        except UnreadableManifest as fault:
            result.errors.append(fault.message)
    return result


def _take(document: Document, inputs: InputObjects, result: Sorted) -> None:
    version, name = document.manifest.get("apiVersion"), document.manifest.get("kind")
    if not (version and name and isinstance(version, str) and isinstance(name, str)):
        raise UnreadableManifest(f"{document.origin} lacks apiVersion or kind. Add both, or leave it out.")
    if kind := _kind(version, name):
        result.jobs.append(WrittenJob(kind, document, document, kind.resource))
        return
    result.warnings += (f"{document.origin}: {each}" for each in _unknown_keys_on(document.manifest))
    if _type(version, name) == _SCHEDULED and (kind := _kind(version, "SparkApplication")):
        schedules = replace(
            kind.resource, kind="ScheduledSparkApplication", plural="scheduledsparkapplications"
        )
        result.jobs.append(WrittenJob(kind, _run_of(document, kind), document, schedules, _TEMPLATE))
    elif _is_definition_of_a_job(document.manifest):
        try:
            inputs.schemas |= CustomResourceDefinition.model_validate(stored(document)).schemas()
        except ValidationError as invalid:
            raise UnreadableManifest(f"{document.origin}: in the {name}, {first_fault(invalid)}") from None
    elif not inputs.add(stored(document), document.origin):
        result.passed_over.append(f"{name} ({document.origin})")


def _is_definition_of_a_job(manifest: Manifest) -> bool:
    group, name = str(dig(manifest, "spec", "group")), str(dig(manifest, "spec", "names", "kind"))
    defines_job = _kind(group, name) is not None or _type(group, name) == _SCHEDULED
    return defines_job and manifest["kind"] == "CustomResourceDefinition"


def _run_of(scheduled: Document, kind: Kind) -> Document:
    """Return one run of a schedule. The operator gives it the schedule's labels, but not its annotations."""
    manifest = scheduled.manifest
    name = dig(manifest, "metadata", "name") or dig(manifest, "metadata", "generateName")
    metadata = {key: dig(manifest, "metadata", key) for key in ("namespace", "labels")}
    run = {
        "apiVersion": manifest["apiVersion"],
        "kind": kind.resource.kind,
        "metadata": metadata | {"generateName": f"{name}-" if name else None},
        "spec": dig(manifest, *_TEMPLATE),
    }
    unquoted = {
        ("spec", *at[2:]) if at[:2] == _TEMPLATE else at: text
        for at, text in scheduled.unquoted.items()
        if at[:2] in (_TEMPLATE, ("metadata", "labels"), ("metadata", "namespace"))
    }
    return Document(run, f"{scheduled.origin}, each run of the ScheduledSparkApplication", unquoted)


def _kind(api_version: str, name: str) -> Kind | None:
    wanted = _type(api_version, name)
    return next((k for k in installed_kinds() if (k.resource.group, k.resource.kind.lower()) == wanted), None)


def _type(api_version: str, name: str) -> tuple[str, str]:
    """Return the group and the kind in lower case, so that a wrong version or case is still noticed."""
    return api_version.partition("/")[0].strip().lower(), name.strip().lower()


def _unknown_keys_on(manifest: Manifest) -> Iterator[str]:
    """Yield a warning for each unknown key under Usher's prefix, on an object that is not a job."""
    keys = (each.key for each in Declaration.all_in(manifest, "its"))
    is_namespace = manifest.get("kind") == "Namespace"
    likely = (names.QUEUEING_LABEL, names.HOLD_LABEL) if is_namespace else names.USER_ANNOTATIONS
    return (notice.message for notice in unknown_keys(keys, likely))
