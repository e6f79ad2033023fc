"""The command line of `usher list`."""

import gc
from datetime import UTC, datetime
from pathlib import Path

import click

from usher_cli.commands.list import listing
from usher_cli.commands.list.runs import Runs
from usher_cli.console.connection import Connection, all_namespaces_option, namespace_option
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import dump, note
from usher_cli.console.progress import showing_reads
from usher_cli.inspection import targets
from usher_core.kinds import queued_kinds


@click.command()
@click.argument("kind", required=False, shell_complete=targets.complete_kind)
@click.option("-l", "--selector", default="", help="Only jobs whose labels match.")
@namespace_option
@all_namespaces_option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "name", "wide"]),
    help="Print data for programs, names alone, or the table with whole reasons.",
)
@kubeconfig_option
@context_option
def list(
    kind: str | None,
    selector: str,
    namespace: str | None,
    all_namespaces: bool,
    output: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """List queued jobs, with why each is where it is.

    Where a namespace has a default queue or requires queueing, it also shows what runs unqueued.

    \b
    usher list -A
    usher list sparkapp -l kueue-usher.dev/state=Pending
    """
    connection = Connection(kubeconfig, context, namespace)
    cluster = connection.connect()
    scope = "" if all_namespaces else connection.namespace
    kinds = targets.kinds_called(cluster, kind) if kind else queued_kinds()
    runs = Runs(cluster, scope, note) if output in ("json", "yaml") else None
    # On a large cluster, Python would otherwise spend half the time searching the listed objects for cycles.
    gc.set_threshold(200_000)
    with showing_reads(cluster):
        found = listing.entries(cluster, kinds, scope, selector, note, runs)
        # Names are piped into other commands, which must not be handed jobs that were never Usher's.
        outside = [] if output == "name" else listing.unqueued_entries(cluster, kinds, scope, selector)
    if output in ("json", "yaml"):
        click.echo(dump({"items": found, **({"unqueued": outside} if outside else {})}, output))
    elif found and output == "name":
        click.echo(listing.as_names(found))
    elif rows := [*found, *map(listing.as_job, outside)]:
        now = datetime.now(UTC)
        click.echo(listing.as_table(rows, now, with_namespace=all_namespaces, wide=output == "wide"))
    else:
        note(f"No queued jobs found in {f'namespace {scope}' if scope else 'any namespace'}.")
