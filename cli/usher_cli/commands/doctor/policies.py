"""In which namespaces an admission policy is in force."""

from collections.abc import Iterable

from usher_cli.commands.doctor.installation import Installation
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES
from usher_cli.installation.ungating_policies import binding_of
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref


def not_denying(installation: Installation, name: str, among: Iterable[str]) -> set[str]:
    """Those of the namespaces where that validating policy is absent, or has no binding that denies."""
    bindings = [each["spec"] for each in installation.all_of(ADMISSION_BINDINGS)]
    denying = [each for each in bindings if "Deny" in each["validationActions"]]
    return _uncovered(installation, installation.all_of(ADMISSION_POLICIES), denying, name, among)


def not_mutating(
    installation: Installation, name: str, among: Iterable[str], *, with_param: bool = False
) -> set[str]:
    """Likewise for a mutating policy. `with_param` asks about the binding that looks up the default queue."""
    if not (policies := installation.mutating):
        return set(among)
    bindings = [each["spec"] for each in installation.all_of(binding_of(Ref(policies, "", name)).resource)]
    fitting = [each for each in bindings if ("paramRef" in each) == with_param]
    return _uncovered(installation, installation.all_of(policies), fitting, name, among)


def _uncovered(
    installation: Installation,
    policies: list[Manifest],
    bindings: list[Manifest],
    name: str,
    among: Iterable[str],
) -> set[str]:
    # It is common, and harmless, to keep admission policies away from Kubernetes' own namespaces.
    uncovered = {each for each in among if not each.startswith("kube-")}
    policy = next((each["spec"] for each in policies if each["metadata"]["name"] == name), None)
    for binding in bindings:
        if uncovered and policy and binding["policyName"] == name:
            scopes = policy["matchConstraints"], binding.get("matchResources")
            uncovered -= installation.namespaces(*(dig(scope, "namespaceSelector") for scope in scopes))
    return uncovered
