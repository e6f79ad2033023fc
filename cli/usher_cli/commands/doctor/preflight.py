"""The faults that would fail nearly every check, and that one line therefore reports in their place."""

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed
from usher_cli.console.output import first_few
from usher_cli.installation import ungating_policies
from usher_cli.installation.installed import find_installed, namespace_of
from usher_core.model.errors import ClusterError, Forbidden, Unavailable
from usher_core.model.resources import CRDS
from usher_core.model.text import sentence

_FOR_TENANTS = "Ask an administrator to run it. For your own jobs, use `usher list` and `usher explain`."


def obstacle(installation: Installation) -> tuple[str, Finding] | None:
    """Return the name and the finding of what makes the checks pointless, if anything does."""
    try:
        installation.cluster.request("GET", "/version")
        return _of_the_installation(installation)
    except ClusterError as fault:
        if isinstance(fault, Unavailable) and fault.remedy:
            return "cluster", failed(fault.cause, fault.remedy)
        return "cluster", failed(sentence(str(fault)), "Check the kubeconfig, its context and your login.")


def _of_the_installation(installation: Installation) -> tuple[str, Finding] | None:
    try:
        absence = None if installation.deployment or installation.service else _absence(installation)
    except Forbidden:
        cause = (
            "`usher doctor` is for administrators, and your RBAC does not let you read Usher's installation."
        )
        return "access", failed(cause, _FOR_TENANTS)
    return ("installation", absence) if absence else None


def _absence(installation: Installation) -> Finding | None:
    """Say that Usher is not installed, or is in another namespace. None if parts of it are left to check.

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
