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

    It runs Usher's rules on the job and changes nothing, so it also works while Usher is down. For an elastic
    job that runs, it says what share of its queue the job holds, and why it gets no more. For any pod, it
    says what the pod waits for, or why it is not queued.

    The cause and the remedy come first, and "Unsure" says what could make them wrong. The evidence follows,
    such as the quota, who holds it, who is ahead, and a timeline. Under Quota, AVAILABLE is what the job
    could get now, borrowing included, and MOST is what it could get if nothing else ran.

    It exits with 0 whatever the job's state, and with 1 if it cannot find or read the job.

    \b
    Fields in JSON and YAML:
      apiVersion, kind, namespace, name, state, cause, remedy
      reason         A one-word code for the cause, such as NeverFits.
      doubts         What could make the answer wrong.
      evidence       Each section, with its notes and rows.
      unseen         The reads that your RBAC refused.
    These appear only where they apply:
      holds          The quota that the job has now.
      driver         The driver pod that is queued in the application's place.
      executors      The counts guaranteed, places, extra and waiting.
      lostExecutors  The counts preempted and crashed.
      share          clusterQueue, holds, percent, reason and message.

    \b
    Examples:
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
