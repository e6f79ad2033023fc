"""Sorts the input into jobs, the objects that bear on them, and what cannot be read."""

from dataclasses import dataclass, field

from usher_cli.common.manifests import Document, Input, UnreadableManifest
from usher_cli.plan.as_stored import stored
from usher_cli.plan.input_objects import InputObjects, resource_of
from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.manifest import dig
from usher_core.model.yaml_loader import Location

_SCHEDULED = ("sparkoperator.k8s.io", "scheduledsparkapplication")
_TEMPLATE = ("spec", "template")


@dataclass(frozen=True)
class WrittenJob:
    kind: Kind
    document: Document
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
        result.jobs.append(WrittenJob(kind, document))
    elif _type(version, name) == _SCHEDULED and (kind := _kind(version, "SparkApplication")):
        result.jobs.append(WrittenJob(kind, _run_of(document, kind), _TEMPLATE))
    elif not inputs.add(stored(document), document.origin):
        result.passed_over.append(f"{name} ({document.origin})")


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
