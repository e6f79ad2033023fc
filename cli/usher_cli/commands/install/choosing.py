"""Chooses from what was asked for, then from what is installed, then from what the cluster has."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from usher_cli.commands.doctor.installation import Installation
from usher_cli.commands.install import fitness
from usher_cli.commands.install.choices import DERIVED_SETTINGS, KINDS_DIR, Choices, Wishes
from usher_cli.commands.install.previous import Previous
from usher_cli.commands.kind.descriptions import deployable
from usher_cli.console.output import note
from usher_cli.installation.deployed import ENABLE_MUTATING
from usher_cli.installation.ungating_policies import served_policies
from usher_core.client.cluster import Cluster
from usher_core.kinds import BUILT_IN, description_of
from usher_core.kinds.described import DescribedKind, load_files
from usher_core.model.errors import NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import dig
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings

_FEATURES = Ref(CONFIG_MAPS, "knative-eventing", "config-features")


def choose(cluster: Cluster, wishes: Wishes, previous: Previous) -> Choices:
    """Raises a ClickException if the cluster is unfit."""
    environment = {**previous.settings, **wishes.settings}
    settings = Settings.from_environment(environment)
    knative = previous.knative if wishes.knative is None else wishes.knative
    fair_sharing = previous.fair_sharing if wishes.fair_sharing is None else wishes.fair_sharing
    spark_submit = previous.spark_submit if wishes.spark_submit is None else wishes.spark_submit
    kueue_config_map = Ref(CONFIG_MAPS, settings.kueue_namespace, settings.kueue_config_map)
    installation = Installation(cluster, Settings().system_namespace, kueue_config_map)
    fitness.require_fit(installation, settings, knative=knative, fair_sharing=fair_sharing)
    mutating = served_policies(cluster)
    if spark_submit and not mutating:
        cause = "--spark-submit gates pods with a MutatingAdmissionPolicy, and the cluster serves none."
        raise fitness.Unfit([f"{cause} {ENABLE_MUTATING}. Or use --no-spark-submit, and an operator."])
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
    faults = {kind: fitness.why_unfit(installation, kind, knative) for kind in sought}
    if all(faults.values()) and not may_be_none:
        advice = (
            "Install Apache's or Kubeflow's Spark operator, add --spark-submit to queue Spark's own pods, "
            f"or set {KINDS_DIR} to describe another kind."
        )
        raise fitness.Unfit(["No kind of job can be queued.", *faults.values(), advice])
    for fault in filter(None, faults.values()):
        note(f"Left out: {fault}")
    return tuple(kind for kind, fault in faults.items() if not fault)


def _authenticates(cluster: Cluster) -> bool:
    with suppress(NotFound):
        return str(dig(cluster.get(_FEATURES), "data", "authentication-oidc")).lower() == "enabled"
    return False
