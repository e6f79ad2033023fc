"""The command line of `usher usage`."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import durationpy

from usher_cli.commands.usage import jobs, totals
from usher_cli.console.connection import Connection, all_namespaces_option, namespace_option
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import dump, note
from usher_cli.console.progress import showing_reads
from usher_core.model.manifest import timestamp, utc_now


def _time(_ctx: click.Context, _param: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        if (ago := durationpy.from_str(text.strip())) > timedelta(0):
            return utc_now() - ago
    # A bare number could be a year, or a duration without its unit.
    with suppress(ValueError, OverflowError):
        if "-" in text:
            time = datetime.fromisoformat(text.strip())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    raise click.BadParameter(
        f"{text!r} is no time. Write one like 12h, 30d, 2027-01-31 or 2027-01-31T09:00Z."
    )


@click.command()
@click.option(
    "--by",
    type=click.Choice(totals.GROUPINGS),
    default="job",
    show_default=True,
    help="What to add up. A queue is a ClusterQueue.",
)
@click.option("--label", metavar="KEY", help="The jobs' label whose values `--by label` groups by.")
@click.option(
    "--since",
    metavar="TIME",
    callback=_time,
    help="Only jobs that have held quota since a time, such as 30d or 2027-01-31. It is UTC unless it says.",
)
@namespace_option
@all_namespaces_option
@click.option(
    "-o", "--output", type=click.Choice(["json", "yaml", "csv"]), help="Print resource-seconds for programs."
)
@kubeconfig_option
@context_option
def usage(
    by: str,
    label: str | None,
    since: datetime | None,
    namespace: str | None,
    all_namespaces: bool,
    output: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Add up the quota that jobs have held, by resource and flavor.

    A job's usage covers all its attempts, and is kept for as long as the job exists. Deleted jobs and
    sessions in client mode are left out, but the metric usher_usage_seconds_total has both. --since chooses
    jobs and counts each one whole, even if it began earlier.

    \b
    Columns:
      GUARANTEED  The quota that the job was admitted with, times how long.
      EXTRA       The same for executors beyond an elastic job's guarantee.
      TOTAL       Both together.
      UNIT        Hours, such as CPU-hours, or GiB-hours for memory and storage.

    JSON and YAML have `since`, `items` and `notes`, and CSV has the items alone. Each item has flavor,
    resource, guaranteed, extra and total, in resource-seconds such as CPU-seconds or byte-seconds. It also
    has the fields of its group: namespace, kind and name for a job, or else namespace, clusterQueue or label.

    It exits with 1 if it could not look. If your RBAC hides only a part, a note says so.

    \b
    Examples:
      usher usage
      usher usage -A --by namespace --since 30d -o csv
      usher usage -A --by label --label team
    """
    if (by == "label") != bool(label):
        raise click.UsageError("--by label and --label go together, as in `--by label --label team`.")
    connection = Connection(kubeconfig, context, namespace)
    cluster = connection.connect()
    with showing_reads(cluster):
        found = jobs.read(cluster, "" if all_namespaces else connection.namespace, since, utc_now())
    rows = totals.rows(found.jobs, by, label or "")
    if output == "csv":
        click.echo(totals.as_csv(rows, by), nl=False)
    elif output:
        click.echo(dump({"since": since and timestamp(since), "items": rows, "notes": found.notes}, output))
    elif rows:
        click.echo(totals.as_table(rows, by))
    else:
        note("No job here has held quota" + (" since then." if since else "."))
    for each in found.notes:
        note(each)
