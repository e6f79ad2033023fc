"""The classes, LimitRanges, default queues and namespaces in the input, standing in for a cluster's."""

from pydantic import ValidationError

from usher_cli.common.manifests import UnreadableManifest
from usher_cli.plan.as_stored import with_limit_defaults
from usher_core.model import names, resources
from usher_core.model.classes import PriorityClass
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod_defaults import LimitRange, RuntimeClass
from usher_core.model.resources import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, Ref, Resource
from usher_core.model.text import clean
from usher_core.model.view import Object
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent, Answer, Get, Read
from usher_core.rules.workload import priority

_VIEWS: dict[Resource, type[Object]] = {
    resources.WORKLOAD_PRIORITY_CLASSES: PriorityClass,
    PRIORITY_CLASSES: PriorityClass,
    RUNTIME_CLASSES: RuntimeClass,
    LIMIT_RANGES: LimitRange,
    resources.LOCAL_QUEUES: Object,
    resources.NAMESPACES: Object,
}


class InputObjects:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace or "default"
        self._objects: dict[Ref, Manifest] = {}

    def add(self, manifest: Manifest, origin: str) -> bool:
        """Whether the object bears on a plan. Of two with one name the later stands, as when applied."""
        group, kind = str(manifest.get("apiVersion")).rpartition("/")[0], manifest.get("kind")
        resource = next((known for known in _VIEWS if (known.group, known.kind) == (group, kind)), None)
        if resource is None or not _matters(resource, manifest):
            return False
        try:
            view = _VIEWS[resource].model_validate(manifest)
        except ValidationError as invalid:
            raise UnreadableManifest(f"{origin}: in the {kind}, {first_fault(invalid)}") from None
        if isinstance(view, PriorityClass) and "value" not in manifest:
            raise UnreadableManifest(f"{origin}: the {kind} has no value. Add one, beside metadata.")
        namespace = (view.metadata.namespace or self._namespace) if resource.namespaced else ""
        defaulted = with_limit_defaults(manifest) if resource == LIMIT_RANGES else manifest
        self._objects[Ref(resource, namespace, view.name)] = defaulted
        return True

    def namespace_of(self, job: Job) -> str:
        return job.metadata.namespace or self._namespace

    def get(self, ref: Ref) -> Manifest | None:
        return self._objects.get(ref)

    def all(self, resource: Resource, namespace: str) -> list[Manifest]:
        return [
            manifest
            for ref, manifest in self._objects.items()
            if ref.resource == resource and ref.namespace in ("", namespace or self._namespace)
        ]


class InputReader:
    """Answers the rules' reads as a cluster would that had one job, the input's objects and no more."""

    def __init__(self, job: Job, inputs: InputObjects) -> None:
        self._job, self._inputs = job, inputs
        self.assumed: list[Ref] = []
        """The classes that were asked for and are not in the input. Each was given as an empty one."""

    def __call__(self, read: Read) -> Answer:
        if isinstance(read, Get):
            return self._get(read.ref)
        found = self._inputs.all(read.resource, read.namespace)
        if read.resource == PRIORITY_CLASSES and not any(read.parse(each).global_default for each in found):
            # The cluster may have a default all the same, so the priority is unknown and not 0.
            return Absent.FORBIDDEN
        return found

    def _get(self, ref: Ref) -> Manifest | Absent:
        if ref == self._job.ref:
            return self._job.manifest
        if found := self._inputs.get(ref):
            return found
        # A class that the input lacks may well be in the cluster. Few have one named default, though.
        if ref.resource not in _VIEWS or ref == priority.DEFAULT_CLASS:
            return Absent.MISSING
        self.assumed.append(ref)
        return {"metadata": {"name": ref.name}}


def _matters(resource: Resource, manifest: Manifest) -> bool:
    return resource != resources.LOCAL_QUEUES or dig(manifest, "metadata", "name") == names.DEFAULT_QUEUE


def first_fault(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    fault = error["msg"].removeprefix("Value error, ")
    return clean(f"{'.'.join(map(str, error['loc']))} is not valid: {fault}. Correct it.")
