"""The options and the help of `usher doctor`."""

from pathlib import Path

import click

from usher_cli.commands.doctor.checks import print_verdict
from usher_cli.console import output as shown
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.installation.deployed import NAMESPACE
from usher_core.model.settings import Settings

_DEFAULTS = Settings()


@click.command()
@click.option("-n", "--namespace", default=NAMESPACE, show_default=True, help="Where Usher is installed.")
@click.option(
    "--kueue-namespace",
    default=_DEFAULTS.kueue_namespace,
    show_default=True,
    help="Where Kueue is installed.",
)
@click.option(
    "--kueue-config-map", default=_DEFAULTS.kueue_config_map, show_default=True, help="Kueue's settings."
)
@kubeconfig_option
@context_option
@shown.output_option
def doctor(
    namespace: str,
    kueue_namespace: str,
    kueue_config_map: str,
    kubeconfig: Path | None,
    context: str | None,
    output: str | None,
) -> None:
    """Check an installation, and say how to repair it.

    It prints a line for each finding, with the remedy. It exits with 1 if a check fails or could not look,
    but not for a warning. With -o it prints `healthy` and a list of `findings`, each with check, verdict (ok,
    skipped, warning or failed), message and remedy.

    \b
    The checks, by what they look at:
      Versions and CRDs   kueue, kueue-version, version, format, kinds
      Usher at work       rbac, knative, deployment, sweep, fair-sharing
      Admission policies  admission-policy, pod-policies, namespaces, unqueued
      Queues and classes  preemption, grades, resource-quotas, default-class
      Other integrations  rival-in-kueue, rival-in-operator, rival-workloads,
                          double-counting

    A failed line named cluster, access or installation means that the API server gave no answer, that you may
    not read the installation, or that Usher is not in the namespace of -n.

    It changes nothing. You need to read these objects across the cluster, and to create SubjectAccessReviews.
    If you have described other kinds of job, set USHER_KINDS_DIR to the folder of their descriptions.

    \b
    Examples:
      usher doctor
      usher doctor --kueue-namespace batch -o json
    """
    where = Settings.model_construct(
        system_namespace=namespace, kueue_namespace=kueue_namespace, kueue_config_map=kueue_config_map
    )
    print_verdict(Connection(kubeconfig, context).connect(), where, output)
