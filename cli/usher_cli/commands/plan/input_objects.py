"""The queues, classes and other objects in the input. They stand in for a cluster's, or add to them."""

from pydantic import ValidationError

from usher_cli.commands.plan.as_stored import in_current_version, with_limit_defaults
from usher_cli.commands.plan.schemas import Schema
from usher_cli.console.manifests import UnreadableManifest
from usher_cli.forecast.kueue_config import config_map
from usher_cli.inspection.user_client import Memo, UserClient
from usher_core.client.cluster import Cluster
from usher_core.model import resources
from usher_core.model.classes import LimitRange, PriorityClass, RuntimeClass
from usher_core.model.flavors import ResourceFlavor, Topology
from usher_core.model.manifest import Manifest, dig
from usher_core.model.queues import ClusterQueue, Cohort, LocalQueue, QuotaSpec
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    CONFIG_MAPS,
    LIMIT_RANGES,
    PRIORITY_CLASSES,
    Ref,
    Resource,
)
from usher_core.model.text import clean
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent, Answer, Get, Read
from usher_core.rules.workload import priority

_VIEWS: dict[Resource, type[Object]] = {
    resources.WORKLOAD_PRIORITY_CLASSES: PriorityClass,
    resources.PRIORITY_CLASSES: PriorityClass,
    resources.RUNTIME_CLASSES: RuntimeClass,
    LIMIT_RANGES: LimitRange,
    resources.NAMESPACES: Object,
    resources.LOCAL_QUEUES: LocalQueue,
    resources.CLUSTER_QUEUES: ClusterQueue,
    resources.COHORTS: Cohort,
    resources.RESOURCE_FLAVORS: ResourceFlavor,
    resources.TOPOLOGIES: Topology,
    resources.ADMISSION_CHECKS: Object,
    resources.WORKLOADS: Workload,
}


class InputObjects:
    """Reads objects from the cluster, if there is one, and from the input where the cluster shows none."""

    def __init__(self, namespace: str, cluster: Cluster | None = None) -> None:
        self._namespace, self.cluster = namespace or "default", cluster
        self._client = UserClient(cluster) if cluster else None
        self.schemas: dict[tuple[str, str], Schema] = {}
        """The schemas of the CRDs in the input, by apiVersion and kind."""
        self._objects: dict[Ref, Manifest] = {}
        self.memo = Memo()

    @property
    def is_live(self) -> bool:
        return self._client is not None

    def add(self, manifest: Manifest, origin: str) -> bool:
        """Keep the object if it bears on a plan, and return whether it does.

        Of two objects with one name the later wins, as it would with `kubectl apply`.
        """
        kind = str(manifest.get("kind"))
        if kind == CONFIG_MAPS.kind and dig(manifest, "metadata", "name") == config_map().name:
            self._objects[config_map()] = manifest
            return True
        if (resource := resource_of(str(manifest.get("apiVersion")), kind)) is None:
            return False
        manifest = in_current_version(manifest)
        try:
            view = _VIEWS[resource].model_validate(manifest)
        except ValidationError as invalid:
            raise UnreadableManifest(f"{origin}: in the {kind}, {first_fault(invalid)}") from None
        if isinstance(view, PriorityClass) and "value" not in manifest:
            raise UnreadableManifest(f"{origin}: the {kind} has no value. Add one, beside metadata.")
        namespace = (view.metadata.namespace or self._namespace) if resource.namespaced else ""
        manifest = manifest | {"metadata": manifest["metadata"] | {"name": view.name, "namespace": namespace}}
        defaulted = with_limit_defaults(manifest) if resource == LIMIT_RANGES else manifest
        self._objects[Ref(resource, namespace, view.name)] = defaulted
        return True

    def overruled(self) -> list[Ref]:
        """Return the ClusterQueues and Cohorts whose quota in the cluster differs from the input's."""
        return [
            ref
            for ref, written in self._objects.items()
            if ref.resource in (CLUSTER_QUEUES, resources.COHORTS)
            and isinstance(live := self.get(ref), dict)
            and _quotas(live) != _quotas(written)
        ]

    def namespace_of(self, job: Job) -> str:
        return job.metadata.namespace or self._namespace

    def get(self, ref: Ref) -> Manifest | Absent:
        live = self._client.get(ref) if self._client else Absent.MISSING
        # A ClusterQueue in a file has no usage, so it must not stand in for a live one that may be full.
        stands_in = live is Absent.MISSING or (live is Absent.FORBIDDEN and ref.resource != CLUSTER_QUEUES)
        return self._objects.get(ref, live) if stands_in else live

    def all(self, resource: Resource, namespace: str = "") -> list[Manifest]:
        return self._with_input_objects(
            self._client.all(resource, namespace) if self._client else [], resource, namespace
        )

    def visible(self, resource: Resource, namespace: str) -> list[Manifest]:
        return self._with_input_objects(
            self._client.visible(resource, namespace) if self._client else [], resource, ""
        )

    def may_list(self, resource: Resource, namespace: str = "") -> bool:
        return self._client is None or self._client.may_list(resource, namespace)

    def names(self, resource: Resource, namespace: str = "") -> list[str]:
        return [found["metadata"]["name"] for found in self.all(resource, namespace)]

    def aside(self) -> "InputObjects":
        return self

    def _with_input_objects(self, live: list[Manifest], resource: Resource, namespace: str) -> list[Manifest]:
        taken = {
            Ref(resource, each["metadata"].get("namespace", ""), each["metadata"]["name"]) for each in live
        }
        return live + [
            manifest
            for ref, manifest in self._objects.items()
            if ref.resource == resource and namespace in ("", ref.namespace) and ref not in taken
        ]


def _quotas(manifest: Manifest) -> QuotaSpec:
    return QuotaSpec.model_validate(manifest.get("spec") or {})


def resource_of(api_version: str, kind: str) -> Resource | None:
    """Return the resource of that apiVersion and kind, or None if such objects do not bear on a plan."""
    wanted = api_version.rpartition("/")[0], kind
    return next((known for known in _VIEWS if (known.group, known.kind) == wanted), None)


def first_fault(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    fault = error["msg"].removeprefix("Value error, ")
    return clean(f"{'.'.join(map(str, error['loc']))} is not valid: {fault}. Correct it.")


_CLASSES = (resources.WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES, resources.RUNTIME_CLASSES)
_QUEUEING = (resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES, resources.COHORTS, resources.RESOURCE_FLAVORS)


class InputReader:
    """Answers the rules' reads as a cluster would that had the input's objects and only this job."""

    def __init__(self, job: Job, inputs: InputObjects) -> None:
        self._job, self._inputs = job, inputs
        self.assumed: list[Ref] = []
        """The classes that the rules asked for and that could not be read. Each was answered as empty."""

    def __call__(self, read: Read) -> Answer:
        if isinstance(read, Get):
            return self._get(read.ref)
        if read.first_page:
            # Only waiting executors are read by the page, and a planned job has none.
            return {"items": [], "metadata": {}}
        if read.resource == LIMIT_RANGES:
            return self._inputs.all(LIMIT_RANGES, self._inputs.namespace_of(self._job))
        if read.resource in _QUEUEING:
            return self._inputs.all(read.resource)
        if read.resource != PRIORITY_CLASSES:
            return []
        found = self._inputs.all(PRIORITY_CLASSES)
        are_all = self._inputs.is_live and self._inputs.may_list(PRIORITY_CLASSES)
        # A default class may exist unseen in the cluster, so the priority is unknown and not 0.
        return (
            found if are_all or any(read.parse(each).global_default for each in found) else Absent.FORBIDDEN
        )

    def _get(self, ref: Ref) -> Manifest | Absent:
        if ref == self._job.ref:
            return self._job.manifest
        if ref.resource in _QUEUEING:
            namespace = self._inputs.namespace_of(self._job) if ref.resource.namespaced else ""
            queueing = self._inputs.get(Ref(ref.resource, namespace, ref.name))
            # A queue that cannot be read is taken to have room for the whole default guarantee.
            return Absent.MISSING if isinstance(queueing, Absent) else queueing
        if ref.resource not in (*_CLASSES, resources.NAMESPACES):
            return Absent.MISSING
        found = self._inputs.get(ref)
        if not isinstance(found, Absent):
            return found
        # A class that the input lacks may well be in the cluster. A class named default is rare, though.
        if ref == priority.DEFAULT_CLASS or (found is Absent.MISSING and self._inputs.is_live):
            return Absent.MISSING
        self.assumed.append(ref)
        return {"metadata": {"name": ref.name}}
