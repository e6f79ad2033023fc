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

    It shows what Usher last recorded, so `usher explain` may give a more exact reason. It exits with 1 if it
    could not look. If you may list only some kinds, it names the others on stderr.

    \b
    Columns:
      CHARGE      The quota that the job holds now, or else what it asks for.
      GUARANTEED  An elastic job's executors within its guarantee, such as 2/3.
      EXTRA       Its executors beyond that, whose quota Kueue can take back.
      WAITING     Its executors that wait for quota. RBAC hides a count shown as ?.

    Executors in client mode share one row for each application. Where a namespace has a default queue or
    requires queueing, what runs outside quota has the state Unqueued, or Unqueued? if your RBAC leaves that
    in doubt. Those rows are under `unqueued` in JSON and YAML, and `-o name` leaves them out.

    \b
    Fields of each of the `items` in JSON and YAML:
      apiVersion, kind, namespace, name, state, queue, priority, created
      charge, holds   What the job asks for, and what it holds now with its extras.
      reason          A code: what keeps it out of the queue, or else its state.
      message         The sentence that the table shows under REASON.
      executors       For an elastic run: guaranteed, places, extra and waiting.
      clusterQueue, flavors, started, ended
                      Null where they do not apply, or your RBAC hides them.

    \b
    Examples:
      usher list -A
      usher list sparkapp -l kueue-usher.dev/state=Pending -o json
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
