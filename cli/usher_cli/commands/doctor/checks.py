"""Every check, in the order in which to repair what they find."""

from collections.abc import Callable, Iterator

from usher_cli.commands.doctor import (
    admission,
    apis,
    deployment,
    double_counting,
    format_version,
    knative,
    kueue_version,
    liveness,
    namespaces,
    other_programs,
    permissions,
    pods,
    preemption,
    preflight,
    resource_quotas,
)
from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console.findings import Finding, failed
from usher_core.model.errors import ClusterError, Forbidden
from usher_core.model.settings import InvalidSettings
from usher_core.model.text import sentence

CHECKS: dict[str, Callable[[Installation], Iterator[Finding]]] = {
    "kueue": apis.kueue,
    "kueue-version": kueue_version.check,
    "format": format_version.check,
    "kinds": apis.kinds,
    "rbac": permissions.rbac,
    "knative": knative.check,
    "deployment": deployment.check,
    "sweep": liveness.sweep,
    "admission-policy": admission.policy,
    "pod-policies": pods.policies,
    "namespaces": namespaces.check,
    "unqueued": namespaces.unqueued,
    "preemption": preemption.check,
    "resource-quotas": resource_quotas.check,
    "rival-in-kueue": other_programs.kueue_integration,
    "rival-in-operator": other_programs.operator_integration,
    "rival-workloads": other_programs.foreign_workloads,
    "double-counting": double_counting.check,
    "default-class": other_programs.default_classes,
    "fair-sharing": liveness.fair_sharing,
}


def run_checks(installation: Installation) -> Iterator[tuple[str, Finding]]:
    if obstacle := preflight.obstacle(installation):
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
