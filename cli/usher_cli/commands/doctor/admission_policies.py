"""Checks that the admission policies on jobs and pods are in force in the namespaces that Usher manages."""

from collections.abc import Iterable, Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation import pod_policies, ungating_policies
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES, REINSTALL
from usher_cli.installation.pod_policies import SPARK_PODS_POLICY, policy_suffix
from usher_cli.installation.ungating_policies import binding_of
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref, Resource

_AGREE = "Give the binding and USHER_NAMESPACES the same namespaces."


def check_hold_policies(installation: Installation) -> Iterator[Finding]:
    """Check that a policy keeps queued jobs from starting by themselves, in the managed namespaces only."""
    if not installation.enabled_kinds:
        yield skipped("No kind of job is enabled.")
    bindings = _denying_bindings(installation)
    for kind in installation.enabled_kinds:
        faults = list(_hold_faults(installation, kind.resource, bindings))
        yield from faults or [ok(f"{kind.resource.qualified_name} is guarded wherever Usher manages it.")]


def _hold_faults(
    installation: Installation, resource: Resource, bindings: list[Manifest]
) -> Iterator[Finding]:
    name = resource.qualified_name
    policies = {each["metadata"]["name"]: each["spec"] for each in installation.hold_policies(resource)}
    bound = [binding for binding in bindings if binding["policyName"] in policies]
    if not bound:
        lack = (
            f"The policy {first_few(policies)} has no binding that denies"
            if policies
            else "There is no policy"
        )
        yield failed(f"{lack}, so {name} can start outside the queue.", "Apply its component again.")
        return
    guarded: set[str] = set()
    for binding in bound:
        guarded |= _covered(installation, policies[binding["policyName"]], binding)
    if unguarded := _without_system_namespaces(installation.managed_namespaces - guarded):
        yield failed(f"{name} can start outside the queue in {first_few(unguarded)}.", _AGREE)
    if unmanaged := guarded - installation.managed_namespaces:
        yield failed(f"{name} is held in {first_few(unmanaged)}, where Usher starts nothing.", _AGREE)


_HARM_WITHOUT = {
    pod_policies.PODS_POLICY: "Tenants can ungate executors",
    pod_policies.EXTRAS_POLICY: "An extra executor's quota can be freed while it runs",
    pod_policies.CHARGED_POLICY: "Deleting a queued pod can orphan its Workload",
    pod_policies.EVICTIONS_POLICY: "Evicting a queued pod can orphan its Workload",
    pod_policies.UPDATES_POLICY: "Usher may change any pod",
    pod_policies.DELETIONS_POLICY: "Usher may delete any pod",
    pod_policies.USAGE_POLICY: "A job's owner can lower its record of usage",
}


def check_pod_policies(installation: Installation) -> Iterator[Finding]:
    """Check that policies keep pods under their quota, and keep Usher from writing others' pods."""
    managed = installation.managed_namespaces
    harms = _HARM_WITHOUT | {
        f"usher-charged-{policy_suffix(kind.resource)}": (
            f"The pods of {kind.resource.qualified_name} can be orphaned, or pose as queued,"
        )
        for kind in installation.enabled_kinds
    }
    faults = [
        failed(f"{harm} in {first_few(open_in)}, where no policy {name} denies that.", REINSTALL)
        for name, harm in harms.items()
        if (open_in := not_denying(installation, name, managed))
    ]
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


def not_denying(installation: Installation, name: str, among: Iterable[str]) -> set[str]:
    """Return the namespaces in `among` where the validating policy is absent, or no binding denies."""
    denying = _denying_bindings(installation)
    return _uncovered(installation, installation.all_of(ADMISSION_POLICIES), denying, name, among)


def not_mutating(
    installation: Installation, name: str, among: Iterable[str], *, with_param: bool = False
) -> set[str]:
    """Return the namespaces in `among` where the mutating policy is absent or unbound.

    `with_param` asks about the binding that looks up the default queue.
    """
    if not (policies := installation.mutating):
        return set(among)
    bindings = [each["spec"] for each in installation.all_of(binding_of(Ref(policies, "", name)).resource)]
    fitting = [each for each in bindings if ("paramRef" in each) == with_param]
    return _uncovered(installation, installation.all_of(policies), fitting, name, among)


def _denying_bindings(installation: Installation) -> list[Manifest]:
    bindings = (each["spec"] for each in installation.all_of(ADMISSION_BINDINGS))
    return [each for each in bindings if "Deny" in each["validationActions"]]


def _uncovered(
    installation: Installation,
    policies: list[Manifest],
    bindings: list[Manifest],
    name: str,
    among: Iterable[str],
) -> set[str]:
    uncovered = _without_system_namespaces(among)
    policy = next((each["spec"] for each in policies if each["metadata"]["name"] == name), None)
    for binding in bindings:
        if uncovered and policy and binding["policyName"] == name:
            uncovered -= _covered(installation, policy, binding)
    return uncovered


def _covered(installation: Installation, policy: Manifest, binding: Manifest) -> set[str]:
    """Return the namespaces that both the policy's spec and the binding's spec select."""
    scopes = policy["matchConstraints"], binding.get("matchResources")
    return installation.namespaces(*(dig(scope, "namespaceSelector") for scope in scopes))


def _without_system_namespaces(namespaces: Iterable[str]) -> set[str]:
    # It is common, and harmless, to keep admission policies away from Kubernetes' own namespaces.
    return {each for each in namespaces if not each.startswith("kube-")}
