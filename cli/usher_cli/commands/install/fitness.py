"""Whether a cluster can run Usher, and queue a kind of job. The checks are doctor's, where it has one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import click

from usher_cli.commands.doctor import apis, kueue_version
from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console.findings import Finding, Verdict
from usher_cli.installation.deployed import ADMISSION_POLICIES
from usher_cli.installation.references import watched_as
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.errors import NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import dig
from usher_core.model.resources import Ref
from usher_core.model.settings import Settings
from usher_core.model.text import clean

_KNATIVE = {
    "Serving": [("serving.knative.dev/v1", "Service")],
    "Eventing": [("eventing.knative.dev/v1", "Broker"), ("sources.knative.dev/v1", "ApiServerSource")],
}


class Unfit(click.ClickException):
    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__("\n".join([*(clean(line) for line in lines), "Nothing was changed."]))


def serves(cluster: Cluster, api_version: str, kind: str) -> bool:
    with suppress(NotFound):
        return any(
            each["kind"] == kind for each in cluster.request("GET", f"/apis/{api_version}")["resources"]
        )
    return False


def require_fit(installation: Installation, settings: Settings, *, knative: bool, fair_sharing: bool) -> None:
    if faults := list(_faults(installation, settings, knative, fair_sharing)):
        raise Unfit(faults)


def why_unfit(installation: Installation, kind: Kind, knative: bool) -> str:
    """The cause and the remedy, or nothing."""
    resource = kind.resource
    name = resource.qualified_name
    if definition := installation.definition(resource):
        if faults := list(_failures([apis.suspendable(kind, definition)])):
            return faults[0]
    elif not serves(installation.cluster, resource.api_version, resource.kind):
        return f"{name} has no CRD. Install its operator, and run this again."
    if f"{resource.group}/{resource.kind.lower()}" in _queued_by_kueue(installation):
        remedy = f"To change that, remove it from integrations.frameworks in {installation.kueue_config_map}."
        return f"{name} is queued by Kueue's own integration. {remedy}"
    if knative and not watched_as(resource):
        return f"{name} has a plural that Knative cannot watch. Use --without-knative."
    return ""


def _faults(
    installation: Installation, settings: Settings, knative: bool, fair_sharing: bool
) -> Iterator[str]:
    cluster = installation.cluster
    if not serves(cluster, ADMISSION_POLICIES.api_version, ADMISSION_POLICIES.kind):
        yield "The cluster has no ValidatingAdmissionPolicy, so nothing would hold a job. Upgrade it to 1.30."
    yield from _failures([*apis.kueue(installation), *kueue_version.check(installation)])
    for part, kinds in _KNATIVE.items() if knative else ():
        if not all(serves(cluster, *kind) for kind in kinds):
            yield f"The cluster lacks Knative {part}. Install it, or use --without-knative."
    manager = Ref(DEPLOYMENTS, settings.kueue_namespace, settings.kueue_deployment)
    for ref in (installation.kueue_config_map, manager) if fair_sharing else ():
        if installation.get(ref) is None:
            names = "USHER_KUEUE_NAMESPACE, USHER_KUEUE_CONFIG_MAP and USHER_KUEUE_DEPLOYMENT"
            yield f"Fair sharing edits {ref}, which does not exist. Name Kueue's with --set and {names}."


def _failures(findings: Iterable[Finding]) -> Iterator[str]:
    return (f"{each.message} {each.remedy}" for each in findings if each.verdict is Verdict.FAILED)


def _queued_by_kueue(installation: Installation) -> list[object]:
    # The verdict at the end reports a configuration that cannot be read.
    with suppress(CannotLook):
        return list(dig(installation.kueue_config, "integrations", "frameworks") or ())
    return []
