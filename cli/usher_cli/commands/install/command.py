"""The options and the help of `usher install`."""

import re
from collections.abc import Iterable
from pathlib import Path

import click

from usher_cli.commands.install.choices import DERIVED_SETTINGS, Wishes
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import documents, note
from usher_core import __version__
from usher_core.client.kubeconfig import NoContext
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import is_object_name
from usher_core.model.settings import Settings
from usher_core.model.text import suggestion

# Admission webhooks may take 30 s.
_API_SECONDS = 45
_IMAGE = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]{0,1000}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w{0,252}", re.ASCII)
_CREDENTIAL_NAME = re.compile(r"(^|_)(HEADERS|TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)$", re.IGNORECASE)
_URL_WITH_LOGIN = re.compile(r"\w+://[^/\s]+@")
_SETTINGS = {f"USHER_{name.upper()}" for name in Settings.model_fields}


def _image(_ctx: click.Context, _param: click.Parameter, image: str) -> str:
    if not _IMAGE.fullmatch(image):
        raise click.BadParameter(f"{image!r} is no image. Write one like example.com/usher:{__version__}.")
    return image


def _namespaces(_ctx: click.Context, _param: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    # An unset shell variable must not come to mean every namespace.
    names = tuple(name.strip() for each in lists for name in each.split(","))
    for name in names:
        if not is_object_name(name) or "." in name or len(name) > 63:
            raise click.BadParameter(f"{name!r} cannot be the name of a namespace.")
    return names


def _settings(_ctx: click.Context, _param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    settings = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not (equals and _VARIABLE.fullmatch(name)):
            raise click.BadParameter("Write NAME=VALUE, or NAME= to remove one.")
        if name in DERIVED_SETTINGS:
            raise click.BadParameter(f"{name} follows from the other choices. See `usher install --help`.")
        if value and name.startswith("USHER_") and name not in _SETTINGS:
            raise click.BadParameter(f"Usher has no setting {name}. {suggestion(name, _SETTINGS)}".strip())
        settings[name] = value
    return settings


@click.command()
@click.option(
    "--image", required=True, callback=_image, help="The functions' image, where nodes can pull it."
)
@click.option(
    "--namespaces",
    multiple=True,
    metavar="NAME,...",
    callback=_namespaces,
    help="Manage jobs in these namespaces only.",
)
@click.option("--all-namespaces", is_flag=True, help="Manage jobs everywhere, as a first installation does.")
@click.option("--fair-sharing/--no-fair-sharing", default=None, help="Manage Kueue's admission fair sharing.")
@click.option(
    "--spark-submit/--no-spark-submit",
    default=None,
    help="Queue Spark's own pods, with or without an operator. It lets Usher get ConfigMaps.",
)
@click.option(
    "--with-knative/--without-knative",
    "knative",
    default=None,
    help="Run the functions on Knative, as a first installation does, or as one Deployment.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_settings,
    help="Set a variable for the functions. NAME= removes it.",
)
@click.option("--abandon-jobs", is_flag=True, help="Drop a kind or a namespace that has unfinished jobs.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--export", is_flag=True, help="Print the manifests, and change nothing.")
@click.option("--offline", is_flag=True, help="Export without asking a cluster, as with no kubeconfig.")
@click.option(
    "--operator",
    "operators",
    multiple=True,
    type=click.Choice(["apache", "kubeflow"]),
    help="Offline: a Spark operator that the cluster has. Repeatable.",
)
@click.option(
    "--mutating-policies",
    type=click.Choice(["v1", "v1beta1"]),
    help="Offline: the version in which the cluster serves MutatingAdmissionPolicies, if it does.",
)
@click.option("--oidc", is_flag=True, help="Offline: Knative Eventing has authentication-oidc enabled.")
@click.option(
    "--timeout",
    type=click.IntRange(0, 86400),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait until it is ready.",
)
@kubeconfig_option
@context_option
def install(
    image: str,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    fair_sharing: bool | None,
    spark_submit: bool | None,
    knative: bool | None,
    settings: dict[str, str],
    abandon_jobs: bool,
    dry_run: bool,
    export: bool,
    offline: bool,
    operators: tuple[str, ...],
    mutating_policies: str | None,
    oidc: bool,
    timeout: int,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Install or upgrade Usher, for the kinds of job that the cluster has.

    Described kinds come from the folder USHER_KINDS_DIR. An upgrade keeps each choice that is not
    given, and stops no job. It is safe to interrupt and to repeat. It ends with `usher doctor`.

    \b
    Examples:
      usher install --image IMAGE
      usher install --image IMAGE --spark-submit
      usher install --image IMAGE --namespaces analytics,research --without-knative
      usher install --image IMAGE --dry-run
      usher install --image IMAGE --export --offline --operator kubeflow > usher.yaml
    """
    # The import is deferred, so that `usher --help` does not load CEL.
    from usher_cli.commands.install import steps

    if namespaces and all_namespaces:
        raise click.UsageError("Give --namespaces or --all-namespaces, not both.")
    chosen = () if all_namespaces else namespaces or None
    wishes = Wishes(image, chosen, fair_sharing, spark_submit, knative, settings)
    is_described = bool(offline or operators or mutating_policies or oidc)
    if (is_described and not export) or (dry_run and export):
        remedy = (
            "Leave out --dry-run" if export else "Add --export, or leave those out and Usher asks the cluster"
        )
        cause = "--export and --dry-run differ" if export else "The options marked Offline only export"
        raise click.UsageError(f"{cause}. {remedy}.")
    connection = Connection(kubeconfig, context)
    if is_described or (export and _has_no_cluster(connection)):
        _export(steps.offline(wishes, operators, mutating_policies, oidc=oidc))
        return
    plan = steps.plan(connection.connect(_API_SECONDS), wishes, abandon_jobs)
    if export:
        _export([*plan.wanted.values()])
    elif dry_run:
        steps.show_changes(plan)
    else:
        steps.carry_out(plan, timeout)


def _has_no_cluster(connection: Connection) -> bool:
    try:
        connection.connect()
    except NoContext:
        note("No kubeconfig names a cluster, so this export is offline.")
        return True
    return False


def _export(manifests: list[Manifest]) -> None:
    _refuse_credentials(manifests)
    click.echo(documents(manifests), nl=False)


def _refuse_credentials(manifests: Iterable[Manifest]) -> None:
    """Refuse to export a variable that looks like a credential, since an export ends up in Git."""
    for manifest in manifests:
        containers = dig(manifest, "spec", "template", "spec", "containers") or ()
        on_containers = (each for container in containers for each in container.get("env", ()))
        variables = {each["name"]: each["value"] for each in on_containers if "value" in each}
        for name, value in (*variables.items(), *manifest.get("data", {}).items()):
            # A proxy may be given without a scheme.
            is_proxy_login = name.upper().endswith("_PROXY") and "@" in value
            if _CREDENTIAL_NAME.search(name) or _URL_WITH_LOGIN.match(value) or is_proxy_login:
                raise click.ClickException(
                    f"{name} may be a credential, so it is not exported. Take it from a Secret."
                )
