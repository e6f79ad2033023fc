"""Checks that RBAC allows the functions every request that they make."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, warning
from usher_cli.installation.deployed import NAME
from usher_core.fair_sharing.names import DEPLOYMENTS, POLICIES
from usher_core.model import resources
from usher_core.model.kind import Kind
from usher_core.model.names import SWEEP_LEASE
from usher_core.model.resources import CONFIG_MAPS, LEASES, WORKLOADS, Resource
from usher_core.model.settings import Settings


class Need(NamedTuple):
    resource: Resource
    verbs: tuple[str, ...]
    subresource: str = ""
    name: str = ""
    namespace: str = ""


def needs(kinds: Iterable[Kind], system_namespace: str) -> Iterator[Need]:
    yield Need(WORKLOADS, ("get", "list", "create", "patch", "delete"))
    yield Need(WORKLOADS, ("patch",), "status")
    yield Need(resources.WORKLOAD_PRIORITY_CLASSES, ("get", "list"))
    yield Need(resources.RESOURCE_FLAVORS, ("get",))
    for queues in (resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES, resources.COHORTS):
        yield Need(queues, ("get", "list"))
    yield Need(resources.PRIORITY_CLASSES, ("get", "list"))
    yield Need(resources.RUNTIME_CLASSES, ("get", "list"))
    yield Need(resources.LIMIT_RANGES, ("list",))
    yield Need(resources.RESOURCE_QUOTAS, ("list",))
    yield Need(resources.PODS, ("get", "list", "patch", "delete"))
    yield Need(resources.EVENTS, ("create",))
    yield Need(LEASES, ("create",), namespace=system_namespace)
    yield Need(LEASES, ("get", "patch"), name=SWEEP_LEASE, namespace=system_namespace)
    for kind in kinds:
        yield Need(kind.resource, ("get", "list", "patch"))
        yield Need(kind.resource, ("update",), "finalizers")


def fair_sharing_needs(settings: Settings) -> Iterator[Need]:
    yield Need(POLICIES, ("get", "list"))
    yield Need(POLICIES, ("patch",), "status")
    yield Need(
        CONFIG_MAPS, ("get", "patch"), name=settings.kueue_config_map, namespace=settings.kueue_namespace
    )
    yield Need(
        DEPLOYMENTS, ("get", "patch"), name=settings.kueue_deployment, namespace=settings.kueue_namespace
    )


def check(installation: Installation) -> Iterator[Finding]:
    account, lacking = f"ServiceAccount {installation.namespace}/{NAME}", False
    wanted = list(needs(installation.enabled_kinds, installation.settings.system_namespace))
    if installation.has_fair_sharing:
        wanted += fair_sharing_needs(installation.settings)
    if installation.has_spark_submit:
        wanted.append(Need(CONFIG_MAPS, ("get",)))
    if installation.deployment:
        wanted += [Need(each.resource, ("watch",)) for each in installation.subscriptions]
    for need in wanted:
        if denied := [verb for verb in need.verbs if not _is_granted(installation, verb, need)]:
            lacking = True
            target = f"{need.resource.qualified_name}/{need.subresource}".rstrip("/")
            # Only clusters that enforce the permissions of owner references need the right to finalizers.
            finding = warning if need.subresource == "finalizers" else failed
            yield finding(f"{account} may not {', '.join(denied)} {target}.", "Apply Usher's RBAC again.")
    if not lacking:
        yield ok(f"{account} may do all that the functions need.")


def _is_granted(installation: Installation, verb: str, need: Need) -> bool:
    where = {"subresource": need.subresource, "name": need.name}
    if need.namespace:
        return installation.may(verb, need.resource, need.namespace, **where)
    return installation.grants(NAME, verb, need.resource, **where)
