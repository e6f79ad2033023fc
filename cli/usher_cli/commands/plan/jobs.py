"""Sorts the input into jobs, the objects that bear on them, and what cannot be read."""

from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from usher_cli.commands.plan.as_stored import stored
from usher_cli.commands.plan.input_objects import InputObjects, first_fault, resource_of
from usher_cli.commands.plan.misspellings import unknown_keys_on
from usher_cli.commands.plan.schemas import CustomResourceDefinition
from usher_cli.console.manifests import Document, Input, UnreadableManifest
from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Resource
from usher_core.model.yaml_loader import Location

_SCHEDULED = ("sparkoperator.k8s.io", "scheduledsparkapplication")
_TEMPLATE = ("spec", "template")


@dataclass(frozen=True)
class WrittenJob:
    kind: Kind
    document: Document
    written: Document
    """The object in the file. It is the job itself, or the schedule that the job is a run of."""
    resource: Resource
    """The resource of the object in the file."""
    spec_at: Location = ("spec",)
    """Where its spec stands in the file."""

    def place(self, at: Location) -> str:
        return ".".join(map(str, (*self.spec_at, *at[1:]) if at[:1] == ("spec",) else at))


@dataclass
class Sorted:
    jobs: list[WrittenJob] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Faults in objects that no plan depends on."""
    errors: list[str] = field(default_factory=list)


def sort(found: Input, inputs: InputObjects) -> Sorted:
    """Hands the objects that bear on a job to `inputs`."""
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
    result.warnings += (f"{document.origin}: {each}" for each in unknown_keys_on(document.manifest))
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
    """The operator gives each run the labels of the schedule, and none of its annotations."""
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
    """Whatever the version or the case, so that a near miss is reported and not passed over."""
    return api_version.partition("/")[0].strip().lower(), name.strip().lower()
