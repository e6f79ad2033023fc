"""The options and the help of `usher plan`, and its exit status."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from usher_cli.commands.plan import input_jobs, printing
from usher_cli.commands.plan.input_objects import InputObjects
from usher_cli.commands.plan.plans import Plan, plan_for
from usher_cli.console.connection import Connection
from usher_cli.console.manifests import files_option, read_input
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import counted, output_option
from usher_cli.console.progress import status_line
from usher_core.kinds import installed_kinds
from usher_core.model.settings import Settings
from usher_core.model.text import clean


@click.command()
@files_option
@click.option("-n", "--namespace", default="", help="The namespace of the objects that name none.")
@click.option(
    "--cluster",
    is_flag=True,
    help="Go by the live queues, classes and running jobs, and create each job as a dry run.",
)
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@output_option
@kubeconfig_option
@context_option
def plan(
    files: Sequence[str],
    namespace: str,
    cluster: bool,
    strict: bool,
    output: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Show what jobs would ask of Kueue, and whether they would start, wait or never fit.

    It reads jobs from YAML or JSON, with any queues, flavors, classes, LimitRanges, Namespaces, Workloads,
    CRDs and Kueue's ConfigMap beside them. Without queues it only sizes the jobs. It asks no cluster unless
    you give --cluster, and then the cluster's objects win over those of the input.

    \b
    Problems that fail a job:
      SchedulingFailure    It cannot be queued as written.
      Waiting              A LimitRange or a class keeps it out of the queue.
      WrongType, Unquoted  A value has the wrong type, or needs quotes.
      Refused              With --cluster, a dry run of its creation failed.
    Warnings:
      NoQueue, NotSuspended  It has no queue label, or is not suspended.
      SizeEstimated          A size is an estimate.
      InconsistentMetadata   Two places disagree about its queue or class. This
                             fails with USHER_METADATA_CONFLICTS=reject.
      UnknownField, MissingField, UnknownValue, UnknownClass, UnknownKey and
      MisplacedKey point to a likely typing mistake.

    It exits with 1 if a job has a failing problem or would certainly never fit, if some input cannot be read,
    or if there is no job. Having to wait for quota is not a warning, even with --strict.

    With -o it prints a List of the Workloads, and the problems on stderr. The List's `forecasts` give each
    job's name, outlook (Starts, Preempts, Waits, Never or Unknown), reason, cause, remedy and doubts. Its
    `elastic` gives each elastic job's `guarantee` and `most`, as executors and requests.

    \b
    Examples:
      usher plan -f job.yaml -f queues.yaml
      usher plan -f job.yaml --cluster
      kustomize build . | usher plan -f - -o yaml
    """
    live = None
    if cluster:
        connection = Connection(kubeconfig, context, namespace)
        live, namespace = connection.connect(), connection.namespace
    elif kubeconfig or context:
        raise click.UsageError("--kubeconfig and --context are for --cluster. Add that, or leave them out.")
    settings, inputs = Settings.from_environment(os.environ), InputObjects(namespace, live)
    found = input_jobs.sort(read_input(files), inputs)
    for line in (*(f"Passed over {each}." for each in found.passed_over), *found.warnings, *found.errors):
        click.echo(clean(line), err=True)
    for ref in inputs.overruled():
        click.echo(
            clean(f"{ref} has other quota in the cluster than in the input. The cluster's counts."), err=True
        )
    plans: list[Plan] = []
    with status_line() as show:
        for job in found.jobs:
            show(f"Planning job {len(plans) + 1:,} of {len(found.jobs):,}")
            plans.append(plan_for(job, inputs, settings, namespace))
    if plans and output:
        printing.print_workloads(plans, output)
    elif plans:
        printing.print_plans(plans, live=cluster)
    if failure := _failure(plans, found, strict=strict):
        raise click.ClickException(failure)


def _failure(plans: Sequence[Plan], found: input_jobs.Sorted, *, strict: bool) -> str:
    if failed := sum(each.failed for each in plans):
        return f"{failed} of {counted(len(plans), 'job')} could never run as written."
    if found.errors:
        return "Some of the input could not be read." if plans else "No job could be read."
    if not plans:
        known = ", ".join(f"{kind.resource.kind} ({kind.resource.api_version})" for kind in installed_kinds())
        return f"The input has no job. Usher queues {known}."
    if strict and (found.warnings or any(each.warns for each in plans)):
        return "There are warnings, and --strict allows none."
    return ""
