"""The mutating policies that hold a queued job when it is created, and not when it is applied again."""

from collections.abc import Sequence

from usher_cli.commands.kind.mutations import in_version, keeping_released, mutation
from usher_cli.commands.kind.policy import (
    Terms,
    holdable,
    list_of,
    lookup_of,
    policy_for,
    resource_rule,
    shipped,
)
from usher_cli.installation.hold_field import description_of, hold_field
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import QUEUE_LABEL


def suspend_on_create(name: str, kinds: Sequence[Kind], version: str) -> list[Manifest]:
    """Return the policy that suspends a new job with a queue label, and its binding.

    The kinds must share their API version and suspend field. No policy is needed if a job without the field
    is suspended.
    """
    path, held = hold_field(kinds[0])
    if held is None:
        return []
    applies = f"object.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') != ''"
    if description := description_of(kinds[0]):
        if description.hold.applies:
            applies += f" && {holdable(description)}"
        if description.cancelling_holds:
            applies += f" && !(dyn(object){lookup_of(path)} in {list_of(description.cancelling_holds)})"

    policy, binding = shipped("suspend.yaml")
    policy["metadata"]["name"] += f"-{name}"
    binding["metadata"]["name"] = binding["spec"]["policyName"] = policy["metadata"]["name"]
    # The policy matches only CREATE, since on an update it would stop a running job.
    rule = resource_rule([kind.resource for kind in kinds], "CREATE")
    policy["spec"]["matchConstraints"]["resourceRules"] = [rule]
    policy["spec"]["mutations"] = [mutation(kinds[0], applies)]
    return in_version([policy, binding], version)


def reapply(kind: Kind, terms: Terms, version: str) -> list[Manifest]:
    """Return the policy that keeps a job running when its manifest, which suspends it, is applied again."""
    if hold_field(kind)[1] is None:
        return []
    policy, binding = policy_for("reapply.yaml", terms, ("held", "wasHeld", "finished"), ("UPDATE",))
    policy["spec"]["mutations"].insert(0, keeping_released(kind))
    return in_version([policy, binding], version)
