"""`usher fair-sharing render` prints what the function `on_fair_sharing` would write, without a cluster."""

import click

from usher_cli.console.manifests import Document, files_option, read_manifests
from usher_cli.console.output import dump, output_option
from usher_core.fair_sharing.block import as_yaml, block_of
from usher_core.fair_sharing.names import BLOCK, POLICIES
from usher_core.fair_sharing.policy import InvalidPolicy, Policy


@click.group("fair-sharing")
def fair_sharing() -> None:
    """Work with Kueue's admission fair sharing."""


@fair_sharing.command()
@files_option
@output_option
def render(files: tuple[str, ...], output: str | None) -> None:
    """Print a FairSharingPolicy as a block for Kueue's configuration.

    It needs no cluster, and checks the policy as the API server would.

    \b
    Example:
      usher fair-sharing render -f examples/fair-sharing-policy.yaml
    """
    document = _the_policy(read_manifests(files))
    try:
        policy = Policy.parse(document.manifest)
    except InvalidPolicy as invalid:
        heading = f"{document.origin} is not a valid {POLICIES.kind}:"
        raise click.ClickException("\n  ".join([heading, *invalid.faults])) from None
    if policy.warning:
        click.echo(f"Warning: {policy.warning}", err=True)
    block = block_of(policy)
    click.echo(dump({BLOCK: block}, output) if output == "json" else as_yaml(block).rstrip())


def _the_policy(documents: list[Document]) -> Document:
    policies = [document for document in documents if document.manifest.get("kind") == POLICIES.kind]
    if len(policies) > 1:
        origins = "; ".join(document.origin for document in policies)
        raise click.ClickException(
            f"A cluster has one {POLICIES.kind}, and these are several: {origins}. Keep one."
        )
    if not policies and len(documents) != 1:
        raise click.ClickException(f"There is no {POLICIES.kind} in the input. Name the file that has it.")
    # A lone object may be a policy whose kind is mistyped, which is then one fault among the rest.
    return (policies or documents)[0]
