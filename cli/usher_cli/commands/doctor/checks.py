"""Lists the checks of `usher doctor`, runs them, and prints their findings."""

from collections.abc import Callable, Iterator
from dataclasses import asdict

import click

from usher_cli.commands.doctor import (
    admission_policies,
    compatibility,
    elastic_quota,
    grades,
    knative,
    liveness,
    namespaces,
    other_programs,
    permissions,
)
from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console import output as shown
from usher_cli.console.findings import Finding, Verdict, failed
from usher_cli.console.output import first_few
from usher_cli.installation import ungating_policies
from usher_cli.installation.installed import find_installed, namespace_of
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, Forbidden, Unavailable
from usher_core.model.resources import CONFIG_MAPS, CRDS, Ref
from usher_core.model.settings import InvalidSettings, Settings
from usher_core.model.text import clean, sentence

# The checks are in the order in which to repair what they find.
CHECKS: dict[str, Callable[[Installation], Iterator[Finding]]] = {
    "kueue": compatibility.check_kueue_api,
    "kueue-version": compatibility.check_kueue_version,
    "version": compatibility.check_version,
    "format": compatibility.check_format,
    "kinds": compatibility.check_kinds,
    "rbac": permissions.check,
    "knative": knative.check,
    "deployment": liveness.check_deployment,
    "sweep": liveness.check_sweep,
    "admission-policy": admission_policies.check_hold_policies,
    "pod-policies": admission_policies.check_pod_policies,
    "namespaces": namespaces.check_defaults_and_labels,
    "unqueued": namespaces.check_unqueued,
    "preemption": elastic_quota.check_preemption,
    "grades": grades.check,
    "resource-quotas": elastic_quota.check_resource_quotas,
    "rival-in-kueue": other_programs.check_kueue_integration,
    "rival-in-operator": other_programs.check_operator_integration,
    "rival-workloads": other_programs.check_foreign_workloads,
    "double-counting": other_programs.check_double_counting,
    "default-class": other_programs.check_default_classes,
    "fair-sharing": liveness.check_fair_sharing,
}


def run_checks(installation: Installation) -> Iterator[tuple[str, Finding]]:
    if obstacle := _obstacle(installation):
        yield obstacle
        return
    refusals: dict[str, Forbidden] = {}
    for name, check in CHECKS.items():
        try:
            for finding in check(installation):
                yield name, finding
        except CannotLook as fault:
            yield name, _could_not_look(fault, "")
        except InvalidSettings as fault:
            yield name, _could_not_look(fault, "Correct the ConfigMap usher-settings.")
        except Forbidden as refusal:
            refusals[name] = refusal
        except ClusterError as fault:
            yield name, _could_not_look(fault, "Try again.")
    if refusals:
        first = sentence(str(next(iter(refusals.values()))))
        cause = f"Your RBAC does not allow the checks {', '.join(refusals)}. The first refusal was: {first}"
        yield "access", failed(cause, "Ask an administrator to run it.")


def _could_not_look(fault: Exception, remedy: str) -> Finding:
    return failed(f"Could not look: {sentence(str(fault))}", remedy)


def print_verdict(cluster: Cluster, where: Settings, output: str | None = None, *, new: bool = False) -> None:
    """Run every check, print the findings, and raise a ClickException if a check fails.

    `where` names the namespaces of Usher and Kueue.
    """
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


def _obstacle(installation: Installation) -> tuple[str, Finding] | None:
    """Return the name and finding of a fault that would fail nearly every check, if there is one."""
    try:
        installation.cluster.request("GET", "/version")
        return _installation_obstacle(installation)
    except ClusterError as fault:
        if isinstance(fault, Unavailable) and fault.remedy:
            return "cluster", failed(fault.cause, fault.remedy)
        return "cluster", failed(sentence(str(fault)), "Check the kubeconfig, its context and your login.")


def _installation_obstacle(installation: Installation) -> tuple[str, Finding] | None:
    try:
        absence = None if installation.deployment or installation.service else _absence(installation)
    except Forbidden:
        cause = (
            "`usher doctor` is for administrators, and your RBAC does not let you read Usher's installation."
        )
        remedy = "Ask an administrator to run it. For your own jobs, use `usher list` and `usher explain`."
        return "access", failed(cause, remedy)
    return ("installation", absence) if absence else None


def _absence(installation: Installation) -> Finding | None:
    """Report that Usher is not installed, or is in another namespace. Return None if parts are here.

    Raises Forbidden for someone who may read only this namespace, such as the tenant who owns it.
    """
    # The CRD of FairSharingPolicies does nothing by itself, and a sandbox has it too.
    parts = {ref: each for ref, each in find_installed(installation.cluster).items() if ref.resource != CRDS}
    if not parts:
        cause = f"Usher is not installed in the cluster at {installation.cluster.host}."
        remedy = "Run `usher install --image IMAGE`, or name another cluster with --context."
        if spent := [ref.name for ref in ungating_policies.spent(installation.cluster)]:
            cause += f" An uninstall left {first_few(spent)}, for a run that is over."
            remedy += " Installing deletes that MutatingAdmissionPolicy and its binding, and so can you."
        return failed(cause, remedy)
    if (actual := namespace_of(parts)) != installation.namespace:
        cause = f"Usher is installed in namespace {actual!r}, and not in {installation.namespace!r}."
        return failed(cause, f"Run `usher doctor -n {actual}`.")
    return None
