"""Settles the choices of an installation, and refuses a cluster that cannot run it.

Where `usher doctor` has a check for a requirement, that check is used.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from usher_cli.commands.doctor import compatibility
from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.commands.install.choices import DERIVED_SETTINGS, KINDS_DIR, Choices, Wishes
from usher_cli.commands.install.previous import Previous
from usher_cli.commands.kind.component import built_in_components
from usher_cli.commands.kind.descriptions import deployable
from usher_cli.console.findings import Finding, Verdict
from usher_cli.console.output import note
from usher_cli.installation.deployed import ADMISSION_POLICIES, ENABLE_MUTATING
from usher_cli.installation.references import watched_as
from usher_cli.installation.ungating_policies import served_policies
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.kinds import BUILT_IN, description_of
from usher_core.kinds.described import DescribedKind, load_files
from usher_core.model.errors import NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import dig
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings
from usher_core.model.text import clean

_FEATURES = Ref(CONFIG_MAPS, "knative-eventing", "config-features")


def choose(cluster: Cluster, wishes: Wishes, previous: Previous) -> Choices:
    """Settle each choice by the command line, else the previous installation, else what the cluster has.

    Raises a ClickException if the cluster cannot run such an installation.
    """
    environment = {**previous.settings, **wishes.settings}
    settings = Settings.from_environment(environment)
    knative = previous.knative if wishes.knative is None else wishes.knative
    fair_sharing = previous.fair_sharing if wishes.fair_sharing is None else wishes.fair_sharing
    spark_submit = previous.spark_submit if wishes.spark_submit is None else wishes.spark_submit
    kueue_config_map = Ref(CONFIG_MAPS, settings.kueue_namespace, settings.kueue_config_map)
    installation = Installation(cluster, Settings().system_namespace, kueue_config_map)
    require_fit(installation, settings, knative=knative, fair_sharing=fair_sharing)
    mutating = served_policies(cluster)
    if spark_submit and not mutating:
        cause = "--spark-submit gates pods with a MutatingAdmissionPolicy, and the cluster serves none."
        raise Unfit([f"{cause} {ENABLE_MUTATING}. Or use --no-spark-submit, and an operator."])
    described = _described(previous)
    kinds = _fit_kinds(installation, [*BUILT_IN, *described], knative, may_be_none=spark_submit)
    return Choices(
        wishes.image,
        kinds,
        {kind.resource.qualified_name: text for kind, text in described.items() if kind in kinds},
        tuple(sorted(settings.namespaces if wishes.namespaces is None else set(wishes.namespaces))),
        fair_sharing,
        spark_submit,
        knative,
        authenticated=knative and _authenticates(cluster),
        mutating_version=mutating.version if mutating else None,
        settings={key: value for key, value in environment.items() if value and key not in DERIVED_SETTINGS},
    )


def choose_offline(wishes: Wishes, operators: Sequence[str], mutating: str | None, *, oidc: bool) -> Choices:
    """Settle each choice by the command line alone, as for a first installation."""
    Settings.from_environment(wishes.settings)
    if wishes.spark_submit and not mutating:
        cause = "--spark-submit gates pods with a MutatingAdmissionPolicy."
        raise Unfit([f"{cause} Give --mutating-policies the version that the cluster serves."])
    described, components = _described(Previous({})), built_in_components()
    if not (operators or described or wishes.spark_submit):
        note("This is for Kubeflow's operator. For another, give --operator.")
        operators = ["kubeflow"]
    knative = wishes.knative is not False
    return Choices(
        wishes.image,
        (*(kind for name in sorted(set(operators)) for kind in components[f"{name}-spark"]), *described),
        {kind.resource.qualified_name: text for kind, text in described.items()},
        tuple(sorted(set(wishes.namespaces or ()))),
        bool(wishes.fair_sharing),
        bool(wishes.spark_submit),
        knative,
        authenticated=knative and oidc,
        mutating_version=mutating,
        settings={key: value for key, value in wishes.settings.items() if value},
    )


def _described(previous: Previous) -> dict[DescribedKind, str]:
    if folder := os.environ.get(KINDS_DIR, "").strip():
        return deployable(load_files(Path(folder), BUILT_IN))
    with TemporaryDirectory(prefix="usher-kinds-") as scratch:
        for name, text in previous.descriptions.items():
            Path(scratch, name).write_text(text, "utf-8")
        return deployable(load_files(Path(scratch), BUILT_IN))


def _fit_kinds(
    installation: Installation, candidates: list[Kind], knative: bool, *, may_be_none: bool
) -> tuple[Kind, ...]:
    # Few clusters have every Spark operator, but a description was given on purpose.
    sought = [kind for kind in candidates if description_of(kind) or installation.definition(kind.resource)]
    faults = {kind: why_unfit(installation, kind, knative) for kind in sought}
    if all(faults.values()) and not may_be_none:
        advice = (
            "Install Apache's or Kubeflow's Spark operator, add --spark-submit to queue Spark's own pods, "
            f"or set {KINDS_DIR} to describe another kind."
        )
        raise Unfit(["No kind of job can be queued.", *faults.values(), advice])
    for fault in filter(None, faults.values()):
        note(f"Left out: {fault}")
    return tuple(kind for kind, fault in faults.items() if not fault)


def _authenticates(cluster: Cluster) -> bool:
    with suppress(NotFound):
        return str(dig(cluster.get(_FEATURES), "data", "authentication-oidc")).lower() == "enabled"
    return False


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
    if faults := list(_cluster_faults(installation, settings, knative, fair_sharing)):
        raise Unfit(faults)


def why_unfit(installation: Installation, kind: Kind, knative: bool) -> str:
    """Return why the cluster cannot queue this kind of job, with the remedy, or "" if it can."""
    resource = kind.resource
    name = resource.qualified_name
    if definition := installation.definition(resource):
        if faults := list(_failures([compatibility.suspendable(kind, definition)])):
            return faults[0]
    elif not serves(installation.cluster, resource.api_version, resource.kind):
        return f"{name} has no CRD. Install its operator, and run this again."
    if f"{resource.group}/{resource.kind.lower()}" in _queued_by_kueue(installation):
        remedy = f"To change that, remove it from integrations.frameworks in {installation.kueue_config_map}."
        return f"{name} is queued by Kueue's own integration. {remedy}"
    if knative and not watched_as(resource):
        return f"{name} has a plural that Knative cannot watch. Use --without-knative."
    return ""


def _cluster_faults(
    installation: Installation, settings: Settings, knative: bool, fair_sharing: bool
) -> Iterator[str]:
    cluster = installation.cluster
    if not serves(cluster, ADMISSION_POLICIES.api_version, ADMISSION_POLICIES.kind):
        yield "The cluster has no ValidatingAdmissionPolicy, so nothing would hold a job. Upgrade it to 1.30."
    yield from _failures(
        [*compatibility.check_kueue_api(installation), *compatibility.check_kueue_version(installation)]
    )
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
    # Doctor's checks, which end the installation, report a configuration that cannot be read.
    with suppress(CannotLook):
        return list(dig(installation.kueue_config, "integrations", "frameworks") or ())
    return []
