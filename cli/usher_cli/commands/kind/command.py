"""The subcommands of `usher kind`: `manifests`, `check` and `schema`."""

import json
from pathlib import Path

import click

from usher_cli.console.connection import Connection
from usher_cli.console.findings import Finding, Verdict, failed
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import documents, note
from usher_cli.installation import pod_policies
from usher_cli.installation.deployed import NAME, NAMESPACE
from usher_cli.installation.installed import MUTATING_VERSIONS
from usher_cli.installation.ungating_policies import served_policies
from usher_core.model.errors import ClusterError
from usher_core.model.text import clean, sentence

# Each command imports what it needs of descriptions, so that `usher --help` does not load CEL.

_NONE = "none"
_ASKING_SECONDS = 5
_ANNOTATIONS = """{"annotations":{"kueue-usher.dev/kinds":"'$(date +%s)'"}}"""
_RESTART_PATCH = '{"spec":{"template":{"metadata":' + _ANNOTATIONS + "}}}"
_HEADER = f"""\
# From `usher kind manifests`. Usher reads descriptions when a pod starts. To replace running pods:
#   kubectl patch ksvc {NAME} -n {NAMESPACE} --type merge \\
#     -p '{_RESTART_PATCH}'
"""


_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(allow_dash=True))


@click.group()
def kind() -> None:
    """Work with descriptions of other kinds of job."""


@kind.command()
@_paths
@click.option(
    "--mutating-policies",
    "mutating",
    type=click.Choice([*MUTATING_VERSIONS, _NONE]),
    help="The version in which the cluster serves them. Without this, the cluster is asked.",
)
@kubeconfig_option
@context_option
def manifests(
    paths: tuple[str, ...], mutating: str | None, kubeconfig: Path | None, context: str | None
) -> None:
    """Print what a cluster needs to queue the described kinds.

    That is a ConfigMap of the descriptions and, for each kind, RBAC, a source and
    admission policies. Those that mutate, for the default queue, are printed only where the cluster
    serves them. It works without a cluster too. Name every description each time, or give each kind
    a field manager of its own: an apply that would drop a kind is refused.

    PATH is a file, a folder of them, or - for standard input.

    \b
    Examples:
      usher kind manifests kinds | kubectl apply -f -
      usher kind manifests flink.yaml | kubectl apply --server-side --field-manager flink -f -
    """
    from usher_cli.commands.kind import component
    from usher_cli.commands.kind.descriptions import deployable, read_descriptions

    files, mistakes = read_descriptions(paths)
    if mistakes:
        raise click.ClickException("\n".join(mistakes))
    texts = deployable(files)
    version = mutating or _served_version(Connection(kubeconfig, context))
    printed = component.manifests(texts, None if version == _NONE else version)
    click.echo(_HEADER + documents(printed), nl=False)
    for each in filter(pod_policies.needs_condition, texts):
        note(f"The pods of a {each.resource.kind} take no label of Usher's. So that it may delete them, run:")
        click.echo(f"  {pod_policies.command_to_allow_deletions(each)}", err=True)


@kind.command()
@_paths
@kubeconfig_option
@context_option
def check(paths: tuple[str, ...], kubeconfig: Path | None, context: str | None) -> None:
    """Verify descriptions against the cluster's CRDs.

    It covers the resource, the hold and its values, templates, placement, and each plain chain of
    fields in an expression, such as object.spec.replicas. It changes nothing. The exit status is 1
    if there is a mistake.

    PATH is a file, a folder of them, or - for standard input.

    \b
    Example:
      usher kind check examples/guide/kinds/render-job.yaml
    """
    from usher_cli.commands.kind import check as checking
    from usher_cli.commands.kind.descriptions import read_descriptions

    files, mistakes = read_descriptions(paths)
    if not files:
        raise click.ClickException("\n".join(mistakes))
    cluster = Connection(kubeconfig, context).connect()
    verdicts = [_report(failed(mistake, "")) for mistake in mistakes]
    for file in files:
        if mistakes or files[1:]:
            click.echo(f"\n{file.name}" if verdicts else file.name)
        verdicts += map(_report, checking.check(cluster, file.kind))
    click.echo("\n" + ", ".join(f"{verdicts.count(v)} {v}" for v in Verdict if v in verdicts) + ".")
    if Verdict.FAILED in verdicts:
        raise SystemExit(1)


@kind.command()
def schema() -> None:
    """Print the JSON Schema of a description, for an editor.

    \b
    Example:
      usher kind schema > kind-description.json
    """
    from usher_core.kinds.described import Description

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | Description.model_json_schema(), indent=2))


def _served_version(connection: Connection) -> str:
    try:
        served = served_policies(connection.connect(_ASKING_SECONDS))
    except ClusterError as fault:
        if connection.kubeconfig or connection.context:
            raise
        note(
            f"The policies for the default queue are left out, since no cluster answered. To have them, add "
            f"--mutating-policies v1, or v1beta1 before Kubernetes 1.36. {sentence(str(fault))}"
        )
        return _NONE
    return served.version if served else _NONE


def _report(finding: Finding) -> Verdict:
    click.echo(f"{finding.verdict.label}  " + clean(f"{finding.message} {finding.remedy}"))
    return finding.verdict
