"""The API resources that Usher reads or writes, and references to single objects."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def qualified_name(self) -> str:
        """The name that kubectl and RBAC errors use, such as `workloads.kueue.x-k8s.io`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


@dataclass(frozen=True, order=True)
class Ref:
    resource: Resource
    namespace: str
    name: str

    def __str__(self) -> str:
        namespace = f"{self.namespace}/" if self.namespace else ""
        return f"{self.resource.kind} {namespace}{self.name}"


def _kueue(kind: str, plural: str, *, namespaced: bool) -> Resource:
    return Resource("kueue.x-k8s.io", "v1beta2", kind, plural, namespaced)


WORKLOADS = _kueue("Workload", "workloads", namespaced=True)
LOCAL_QUEUES = _kueue("LocalQueue", "localqueues", namespaced=True)
CLUSTER_QUEUES = _kueue("ClusterQueue", "clusterqueues", namespaced=False)
ADMISSION_CHECKS = _kueue("AdmissionCheck", "admissionchecks", namespaced=False)
COHORTS = _kueue("Cohort", "cohorts", namespaced=False)
TOPOLOGIES = _kueue("Topology", "topologies", namespaced=False)
RESOURCE_FLAVORS = _kueue("ResourceFlavor", "resourceflavors", namespaced=False)
WORKLOAD_PRIORITY_CLASSES = _kueue("WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses", namespaced=False)
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "RuntimeClass", "runtimeclasses", namespaced=False)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
PODS = Resource("", "v1", "Pod", "pods")
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
EVENTS = Resource("", "v1", "Event", "events")
RESOURCE_QUOTAS = Resource("", "v1", "ResourceQuota", "resourcequotas")
LIMIT_RANGES = Resource("", "v1", "LimitRange", "limitranges")

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?")


def is_object_name(text: str) -> bool:
    """Return whether an object could have this name, which must be a DNS subdomain."""
    return len(text) <= 253 and _OBJECT_NAME.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    """Return whether a label could have this value, which also makes it safe inside a selector."""
    return len(text) <= 63 and _LABEL_VALUE.fullmatch(text) is not None


def is_qualified_name(text: str) -> bool:
    """Return whether the text could be a label's key or a resource's name, such as `nvidia.com/gpu`."""
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_object_name(prefix))
