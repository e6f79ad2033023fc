"""The command line of `usher explain`."""

from pathlib import Path

import click

from usher_cli.commands.explain import jobs, pods
from usher_cli.console.connection import Connection, namespace_option
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import dump, output_option
from usher_cli.console.progress import showing_reads
from usher_cli.inspection import targets
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import UserClient


@click.command()
@targets.target_argument
@namespace_option
@output_option
@kubeconfig_option
@context_option
def explain(
    target: tuple[str, ...],
    namespace: str | None,
    output: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Say why a job has not started, and what to do.

    For an elastic job that runs, also say what share of its queue it holds, and why it gets no more.

    \b
    usher explain sparkapp/report
    usher explain pod/report-driver
    usher explain sparkcluster shared -n analytics -o json
    """
    kind, name = targets.split(target)
    connection = Connection(kubeconfig, context, namespace)
    cluster = connection.connect()
    inspection = Inspection(UserClient(cluster), targets.find(cluster, connection.namespace, kind, name))
    with showing_reads(cluster):
        explanation = (jobs if inspection.is_a_job else pods).explanation(inspection)
    click.echo(dump(explanation.as_data(), output) if output else "\n".join(explanation.lines()))
