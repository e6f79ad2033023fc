"""How much each LocalQueue has used, as Kueue's admission fair sharing counts it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from usher_cli.forecast.kueue_config import kueue_config
from usher_cli.forecast.objects import Objects
from usher_core.fair_sharing.names import POLICY
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_amounts
from usher_core.model.queues import ClusterQueue, LocalQueue
from usher_core.rules.steps import Absent

_BY_USAGE = "The LocalQueue that has used least goes first, whatever the priorities"


@dataclass(frozen=True)
class FairSharing:
    weights: Mapping[str, float] | None = None
    """By resource. None if usage plays no part in the order."""
    note: str = ""

    def usage(self, queue: LocalQueue) -> float:
        if self.weights is None:
            return 0
        consumed = dig(queue.status.fair_sharing, "admissionFairSharingStatus", "consumedResources")
        used = sum(self.weights.get(name, 1) * amount for name, amount in parse_amounts(consumed).items())
        share = queue.spec.fair_sharing.weight
        return float(used / share) if share > 0 else math.inf


def fair_sharing_of(objects: Objects, queue: ClusterQueue | Absent) -> FairSharing:
    if isinstance(queue, Absent):
        return FairSharing(None, "Its ClusterQueue is out of sight, so it is assumed not to order by usage.")
    if queue.spec.admission_scope.admission_mode != "UsageBasedAdmissionFairSharing":
        return FairSharing()
    # Kueue reads the ConfigMap, so that counts for more than a policy which may not have reached it.
    if config := kueue_config(objects):
        if config.admission_fair_sharing is None:
            note = "The queue asks for fair sharing, but Kueue's ConfigMap does not turn it on."
            return FairSharing(None, note)
        weights = config.admission_fair_sharing.resource_weights or {}
        return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from Kueue's ConfigMap.")
    if spec := dig(objects.get(POLICY), "spec"):
        weights = {entry["name"]: float(entry["weight"]) for entry in spec.get("resourceWeights", ())}
        return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from the FairSharingPolicy.")
    return FairSharing(
        {}, f"{_BY_USAGE}. Kueue's settings are out of sight, so each resource is assumed to weigh 1."
    )
