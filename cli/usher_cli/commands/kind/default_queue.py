"""The mutating policy that labels and holds a new job, where its namespace has a LocalQueue `default`."""

from usher_cli.commands.kind.mutations import in_version, mutation
from usher_cli.commands.kind.policy import Terms, policy_for
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest

_VARIABLES = ("held", "wasHeld", "cancelled", "holdable", "isApplication", "driverNamesQueue")


def default_queue(kind: Kind, terms: Terms, version: str) -> list[Manifest]:
    policy, binding = policy_for("default-queue.yaml", terms, _VARIABLES)
    policy["spec"]["mutations"] = [mutation(kind, "variables.holds", "variables.labels")]
    return in_version([policy, binding], version)
