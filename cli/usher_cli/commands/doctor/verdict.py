"""Runs every check, and prints what it found."""

from dataclasses import asdict

import click

from usher_cli.commands.doctor.checks import CHECKS, run_checks
from usher_cli.commands.doctor.installation import Installation
from usher_cli.console import output as shown
from usher_cli.console.findings import Finding, Verdict
from usher_core.client.cluster import Cluster
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings
from usher_core.model.text import clean


def print_verdict(cluster: Cluster, where: Settings, output: str | None = None, *, new: bool = False) -> None:
    """Raises a ClickException if a check fails. `where` has the namespaces of Usher and Kueue."""
    kueue_config_map = Ref(CONFIG_MAPS, where.kueue_namespace, where.kueue_config_map)
    findings = []
    for check, finding in run_checks(Installation(cluster, where.system_namespace, kueue_config_map, new)):
        findings.append({"check": check, **asdict(finding)})
        if not output:
            click.echo(_line(check, finding))
    failing = list(dict.fromkeys(each["check"] for each in findings if each["verdict"] == Verdict.FAILED))
    if output:
        click.echo(shown.dump({"healthy": not failing, "findings": findings}, output))
    if failing:
        raise click.ClickException(f"Failed: {', '.join(failing)}.")


def _line(check: str, finding: Finding) -> str:
    text = f"{clean(finding.message)} {clean(finding.remedy)}".rstrip()
    return f"{finding.verdict.label}  {check:{max(map(len, CHECKS))}}  {text}"
