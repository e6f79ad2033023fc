"""Whether the API server keeps queued jobs from starting by themselves, where Usher works and only there."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, skipped
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import ADMISSION_BINDINGS
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Resource

_AGREE = "Give the binding and USHER_NAMESPACES the same namespaces."


def policy(installation: Installation) -> Iterator[Finding]:
    if not installation.enabled_kinds:
        yield skipped("No kind of job is enabled.")
    bindings = [
        each["spec"]
        for each in installation.all_of(ADMISSION_BINDINGS)
        if "Deny" in each["spec"]["validationActions"]
    ]
    for kind in installation.enabled_kinds:
        faults = list(_faults(installation, kind.resource, bindings))
        yield from faults or [ok(f"{kind.resource.qualified_name} is guarded wherever Usher manages it.")]


def _faults(installation: Installation, resource: Resource, bindings: list[Manifest]) -> Iterator[Finding]:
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
        scopes = policies[binding["policyName"]]["matchConstraints"], binding.get("matchResources")
        guarded |= installation.namespaces(*(dig(scope, "namespaceSelector") for scope in scopes))
    # It is common, and harmless, to keep admission policies away from Kubernetes' own namespaces.
    if unguarded := [
        each for each in installation.managed_namespaces - guarded if not each.startswith("kube-")
    ]:
        yield failed(f"{name} can start outside the queue in {first_few(unguarded)}.", _AGREE)
    if unmanaged := guarded - installation.managed_namespaces:
        yield failed(f"{name} is held in {first_few(unmanaged)}, where Usher starts nothing.", _AGREE)
