"""The webhooks of a Kueue on loopback."""

from collections.abc import Iterator, Sequence

from usher_cli.sandbox.webhooks import WebhookServer, configuration
from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest
from usher_core.model.resources import CLUSTER_QUEUES, CRDS, PODS, RESOURCE_FLAVORS, WORKLOADS, Ref, Resource

GROUP = WORKLOADS.group
NAMESPACE = "kueue-system"
# Kueue derives the names of the webhook configurations from this one.
SERVICE = "kueue-webhook-service"
SECRET = Ref(Resource("", "v1", "Secret", "secrets"), NAMESPACE, "kueue-webhook-server-cert")

_COHORTS = Resource(GROUP, WORKLOADS.version, "Cohort", "cohorts", namespaced=False)
_CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")
_BUILT_IN_FRAMEWORKS = {
    "batch/job": Resource("batch", "v1", "Job", "jobs"),
    "pod": PODS,
    "deployment": Resource("apps", "v1", "Deployment", "deployments"),
    "statefulset": Resource("apps", "v1", "StatefulSet", "statefulsets"),
}
# Kueue manages these through their pods, and also defaults them on update.
_SERVING_KINDS = ("Deployment", "StatefulSet", "LeaderWorkerSet")


def manifests(frameworks: Sequence[str], crds: Sequence[Manifest], port: int) -> Iterator[Manifest]:
    defaulted = [WORKLOADS, CLUSTER_QUEUES, RESOURCE_FLAVORS, *_job_resources(frameworks, crds)]
    server = WebhookServer(NAMESPACE, SERVICE, port)
    mutating = [_webhook(server, "mutate", resource) for resource in defaulted]
    validating = [_webhook(server, "validate", resource) for resource in (*defaulted, _COHORTS)]
    yield from server.manifests()
    yield {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": SECRET.name}}
    yield configuration("Mutating", "kueue-mutating-webhook-configuration", mutating)
    yield configuration("Validating", "kueue-validating-webhook-configuration", validating)


def route_conversions(cluster: Cluster, port: int) -> None:
    """Kueue does not start until it has put its authority into these CRDs."""
    client = WebhookServer(NAMESPACE, SERVICE, port).client("/convert")
    webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
    patch = {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    for plural in _CONVERTED:
        cluster.patch(Ref(CRDS, "", f"{plural}.{GROUP}"), patch, None)


def _job_resources(frameworks: Sequence[str], crds: Sequence[Manifest]) -> list[Resource]:
    """A framework whose CRD is absent has no objects to intercept."""
    known = _BUILT_IN_FRAMEWORKS | {f"{r.group}/{r.kind.lower()}": r for r in map(_stored_resource, crds)}
    resources = {known[name] for name in frameworks if name in known}
    if any(resource.kind in _SERVING_KINDS for resource in resources):
        resources.add(PODS)
    return sorted(resources)


def _stored_resource(crd: Manifest) -> Resource:
    spec = crd["spec"]
    version = next(version["name"] for version in spec["versions"] if version["storage"])
    return Resource(spec["group"], version, spec["names"]["kind"], spec["names"]["plural"])


def _webhook(server: WebhookServer, verb: str, resource: Resource) -> Manifest:
    validates = verb == "validate"
    subresources = ["status"] if validates and resource == WORKLOADS else []
    on_update = validates or resource.kind in _SERVING_KINDS
    return server.webhook(verb, resource, on_update=on_update, subresources=subresources)
