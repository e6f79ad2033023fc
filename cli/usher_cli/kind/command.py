"""`usher kind`: from the description of a kind of job to a cluster that queues it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from usher_cli.common import pod_policies
from usher_cli.common.connection import Connection
from usher_cli.common.deployed import NAME, NAMESPACE
from usher_cli.common.findings import Verdict
from usher_cli.common.installed import MUTATING_VERSIONS
from usher_cli.common.options import context_option, kubeconfig_option
from usher_cli.common.output import documents
from usher_cli.common.terminal import note
from usher_cli.common.ungating_policies import served_policies
from usher_core.kinds import BUILT_IN
from usher_core.model.errors import ClusterError
from usher_core.model.text import clean, sentence

# Each command imports what it needs of descriptions, so that `usher --help` does not load CEL.
if TYPE_CHECKING:
    from usher_core.kinds.described import DescribedKind

_NONE = "none"
_ASKING_SECONDS = 5
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_ANNOTATIONS = """{"annotations":{"kueue-usher.dev/kinds":"'$(date +%s)'"}}"""
_RESTART_PATCH = '{"spec":{"template":{"metadata":' + _ANNOTATIONS + "}}}"
_HEADER = f"""\
# From `usher kind manifests`. Usher reads descriptions when a pod starts. To replace running pods:
#   kubectl patch ksvc {NAME} -n {NAMESPACE} --type merge \\
#     -p '{_RESTART_PATCH}'
"""


@click.group()
def kind() -> None:
    """Work with descriptions of other kinds of job."""


@kind.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)
@click.option(
    "--mutating-policies",
    "mutating",
    type=click.Choice([*MUTATING_VERSIONS, _NONE]),
    help="The version in which the cluster serves them. Without this, the cluster is asked.",
)
@kubeconfig_option
@context_option
def manifests(
    files: tuple[Path, ...], mutating: str | None, kubeconfig: Path | None, context: str | None
) -> None:
    """Print what a cluster needs to queue the described kinds.

    That is a ConfigMap of the descriptions and, for each kind, RBAC, a source, a Trigger and
    admission policies. Those that mutate, for the default queue, are printed only where the cluster
    serves them. It works without a cluster too. Name every description each time, or give each kind
    a field manager of its own: an apply that would drop a kind is refused.

    \b
    Examples:
      usher kind manifests kinds/*.yaml | kubectl apply -f -
      usher kind manifests flink.yaml | kubectl apply --server-side --field-manager flink -f -
    """
    from usher_cli.kind import component
    from usher_cli.kind.descriptions import deployable

    texts = deployable(_load(files))
    version = mutating or _served_version(Connection(kubeconfig, context))
    printed = component.manifests(texts, None if version == _NONE else version)
    click.echo(_HEADER + documents(printed), nl=False)
    for each in filter(pod_policies.needs_condition, texts):
        note(f"The pods of a {each.resource.kind} take no label of Usher's. So that it may delete them, run:")
        click.echo(f"  {pod_policies.command_to_allow_deletions(each)}", err=True)


@kind.command()
@click.argument("file", type=_FILE)
@kubeconfig_option
@context_option
def check(file: Path, kubeconfig: Path | None, context: str | None) -> None:
    """Verify a description against the cluster's CRD.

    It covers the resource, the hold and its values, templates, placement, and each plain chain of
    fields in an expression, such as object.spec.replicas. It changes nothing. The exit status is 1
    if there is a mistake.

    \b
    Example:
      usher kind check examples/guide/kinds/render-job.yaml
    """
    from usher_cli.kind import check as checking

    (described,) = _load([file]).values()
    verdicts = []
    for finding in checking.check(Connection(kubeconfig, context).connect(), described):
        verdicts.append(finding.verdict)
        click.echo(f"{finding.verdict.label}  " + clean(f"{finding.message} {finding.remedy}"))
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


def _load(files: Sequence[Path]) -> dict[Path, "DescribedKind"]:
    from usher_core.kinds.described import load

    taken = {each.resource.qualified_name: "Usher itself" for each in BUILT_IN}
    kinds = {}
    for file in files:
        if not file.is_file():
            raise click.ClickException(clean(f"{file} is not a regular file. Save the description in one."))
        kinds[file] = load(file)
        name = kinds[file].resource.qualified_name
        if taken.setdefault(name, str(file)) != str(file):
            raise click.ClickException(
                clean(f"{file}: resource: {taken[name]} describes {name} too. Leave this one out.")
            )
    return kinds
