"""Checks a kind's description against the cluster: its CRD, its fields and its admission policies."""

from collections.abc import Iterator

from usher_cli.commands.kind.fields import check_fields
from usher_cli.commands.kind.policy import unfit_for_policy, validating_policies
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import ADMISSION_POLICIES
from usher_cli.installation.references import watched_as
from usher_core.client.cluster import Cluster
from usher_core.kinds.described import DescribedKind
from usher_core.kinds.described.description import Description, PlacementPaths
from usher_core.model.errors import Forbidden, NotFound, Refused
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CRDS, Ref, Resource
from usher_core.model.selector import ALL
from usher_core.model.text import sentence, suggestion


def check(cluster: Cluster, kind: DescribedKind) -> Iterator[Finding]:
    try:
        definition = cluster.get(Ref(CRDS, "", kind.resource.qualified_name))
    except NotFound:
        yield _without_definition(cluster, kind.resource)
    else:
        yield from _against(definition["spec"], kind)
    if not watched_as(kind.resource):
        yield warning(
            f"resource: Knative guesses a plural from a kind, and cannot arrive at {kind.resource.plural}.",
            "It would send no events about these jobs. Use `usher install --without-knative`.",
        )
    yield from _placement(kind.description)
    yield from _policy(cluster, kind)


def _placement(description: Description) -> Iterator[Finding]:
    for position, pod_set in enumerate(description.pod_sets):
        paths = pod_set.placement or PlacementPaths.model_construct(template=pod_set.template)
        needed = {
            "nodeSelector": paths.node_selector,
            "tolerations": paths.tolerations,
            "annotations": paths.annotations,
        }
        if not paths.template and (lacking := [name for name, path in needed.items() if not path]):
            yield warning(
                f"podSets[{position}].placement: the {pod_set.name} pods have no field for "
                f"{', '.join(lacking)}. A job whose flavor or admission check sets any is admitted, and "
                "then fails to start.",
                "Give the paths in `placement`, or use only queues that set none.",
            )


def _without_definition(cluster: Cluster, resource: Resource) -> Finding:
    name = resource.qualified_name
    try:
        served = cluster.request("GET", f"/apis/{resource.api_version}")["resources"]
    except NotFound:
        served = []
    if any((e["name"], e["kind"], e["namespaced"]) == (resource.plural, resource.kind, True) for e in served):
        return skipped(f"resource: {name} is served without a CRD, so no path is verified.")
    near = suggestion(name, (each["metadata"]["name"] for each in cluster.search(CRDS, "", ALL)))
    return failed(f"resource: there is no CRD {name}.", f"{near}Install it, or correct group and plural.")


def _against(crd: Manifest, kind: DescribedKind) -> Iterator[Finding]:
    resource, name = kind.resource, kind.resource.qualified_name
    if (actual := crd["names"]["kind"]) != resource.kind:
        yield failed(f"resource.kind: {name} is not of kind {resource.kind}.", f"Write {actual}.")
    if crd["scope"] != "Namespaced":
        yield failed(f"resource: {name} is cluster-scoped.", "Only a job in a namespace can have a Workload.")
    served = {each["name"]: each for each in crd["versions"] if each["served"]}
    if version := served.get(resource.version):
        yield ok(f"resource: {name} serves {resource.version}.")
    else:
        yield failed(
            f"resource.version: {name} does not serve {resource.version}.",
            f"It serves {first_few(served) or 'none'}.",
        )
        # The stored version is the likeliest to be meant, and lets the other mistakes show now.
        version = next(each for each in crd["versions"] if each["storage"])
    if dig(version, "subresources", "status") is None:
        yield warning(
            f"resource: {name} has no status subresource, so whoever may edit a job can mark it finished.",
            "That frees its quota. Give the right to edit only to those you trust with that.",
        )
    yield from check_fields(kind.description, dig(version, "schema", "openAPIV3Schema") or {})


def _policy(cluster: Cluster, kind: DescribedKind) -> Iterator[Finding]:
    remedy = "Write status.succeeded, status.failed and hold.applies in the CEL that Kubernetes has."
    if mistakes := unfit_for_policy(kind.description):
        yield from (failed(mistake, remedy) for mistake in mistakes)
        return
    manifests = validating_policies([kind])
    try:
        for policy in (each for each in manifests if each["kind"] == ADMISSION_POLICIES.kind):
            # The dry run uses another name, so that it does not conflict with an installed policy.
            cluster.create(ADMISSION_POLICIES, policy | {"metadata": {"name": "usher-dry-run"}}, dry_run=True)
    except Refused as refused:
        cause = str(refused).rpartition("compilation failed: ")[2].splitlines()[0]
        yield failed(f"status: the API server refuses the admission policy: {sentence(cause)}", remedy)
    except (Forbidden, NotFound):
        yield skipped("status: the admission policy is not verified, as you cannot create one here.")
    else:
        yield ok("status: the API server accepts the admission policy.")
