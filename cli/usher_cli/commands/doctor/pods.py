"""Whether the API server keeps pods under their quota, and Usher to its own pods."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.commands.doctor.policies import not_denying, not_mutating
from usher_cli.console.findings import Finding, failed, ok, warning
from usher_cli.console.output import first_few
from usher_cli.installation import pod_policies, ungating_policies
from usher_cli.installation.deployed import ADMISSION_POLICIES, REINSTALL
from usher_cli.installation.pod_policies import SPARK_PODS_POLICY, policy_suffix
from usher_core.model.manifest import Manifest
from usher_core.model.resources import Ref

_WITHOUT = {
    pod_policies.PODS_POLICY: "Tenants can ungate executors",
    pod_policies.EXTRAS_POLICY: "An extra executor's quota can be freed while it runs",
    pod_policies.CHARGED_POLICY: "Deleting a queued pod can orphan its Workload",
    pod_policies.EVICTIONS_POLICY: "Evicting a queued pod can orphan its Workload",
    pod_policies.UPDATES_POLICY: "Usher may change any pod",
    pod_policies.DELETIONS_POLICY: "Usher may delete any pod",
}


def policies(installation: Installation) -> Iterator[Finding]:
    managed = installation.managed_namespaces
    faults = [
        failed(f"{harm} in {first_few(open_in)}, where no policy {name} denies that.", REINSTALL)
        for name, harm in _WITHOUT.items()
        if (open_in := not_denying(installation, name, managed))
    ]
    for kind in installation.enabled_kinds:
        name = f"usher-charged-{policy_suffix(kind.resource)}"
        if open_in := not_denying(installation, name, managed):
            harm = f"The pods of {kind.resource.qualified_name} can be orphaned, or pose as queued,"
            faults.append(
                failed(f"{harm} in {first_few(open_in)}, where no policy {name} denies that.", REINSTALL)
            )
    if open_in := not_denying(installation, pod_policies.PRIORITIES_POLICY, managed):
        message = (
            f"In {first_few(open_in)}, a job's own extras can preempt it when its class's value is lowered, "
            f"since no policy {pod_policies.PRIORITIES_POLICY} makes Kueue wait."
        )
        faults.append(warning(message, REINSTALL))
    if installation.has_spark_submit:
        unbound = (
            not_mutating(installation, SPARK_PODS_POLICY, managed, with_param=p) for p in (False, True)
        )
        if open_in := set[str]().union(*unbound):
            cause = f"where {SPARK_PODS_POLICY} is not bound"
            faults.append(
                failed(f"Spark's own pods run unqueued in {first_few(open_in)}, {cause}.", REINSTALL)
            )
    if deletions := installation.get(Ref(ADMISSION_POLICIES, "", pod_policies.DELETIONS_POLICY)):
        faults += _undeletable(installation, deletions)
    if spent := [ref.name for ref in ungating_policies.spent(installation.cluster)]:
        message = f"An uninstall left {first_few(spent)} for runs that have ended."
        remedy = "Run `usher install` again, or delete that MutatingAdmissionPolicy and its binding."
        faults.append(warning(message, remedy))
    yield from faults or [ok("Pods and extra executors are guarded, and Usher may write only its own pods.")]


def _undeletable(installation: Installation, policy: Manifest) -> Iterator[Finding]:
    conditions = {each["name"] for each in policy["spec"].get("matchConditions", ())}
    for kind in filter(pod_policies.needs_condition, installation.enabled_kinds):
        if pod_policies.deletion_condition(kind)["name"] not in conditions:
            yield failed(
                f"{policy['metadata']['name']} keeps Usher from deleting the pods of an evicted "
                f"{kind.resource.kind}, which have no place for its label.",
                "Run `usher install` again, or the command that `usher kind manifests` prints.",
            )
