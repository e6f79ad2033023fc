"""How much each LocalQueue has used, as Kueue's admission fair sharing counts it."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from usher_cli.common.user_client import UserClient
from usher_cli.explain.queues import ClusterQueue, LocalQueue
from usher_core.fair_sharing.names import BLOCK, CONFIG_FILE, POLICY
from usher_core.model import yaml_loader
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_amounts
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings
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


def fair_sharing_of(client: UserClient, queue: ClusterQueue | Absent) -> FairSharing:
    if isinstance(queue, Absent):
        return FairSharing(None, "Its ClusterQueue is out of sight, so it is assumed not to order by usage.")
    if queue.spec.admission_scope.admission_mode != "UsageBasedAdmissionFairSharing":
        return FairSharing()
    settings = Settings.from_environment(os.environ)
    config = Ref(CONFIG_MAPS, settings.kueue_namespace, settings.kueue_config_map)
    # Kueue reads the ConfigMap, so that counts for more than a policy which may not have reached it.
    if text := dig(client.get(config), "data", CONFIG_FILE):
        with suppress(yaml_loader.InvalidYaml, ValueError, TypeError, AttributeError):
            return _configured(dig(yaml_loader.load(text), BLOCK))
    if spec := dig(client.get(POLICY), "spec"):
        weights = {entry["name"]: float(entry["weight"]) for entry in spec.get("resourceWeights", ())}
        return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from the FairSharingPolicy.")
    return FairSharing(
        {}, f"{_BY_USAGE}. Kueue's settings are out of sight, so each resource is assumed to weigh 1."
    )


def _configured(block: object) -> FairSharing:
    if block is None:
        return FairSharing(
            None, "The queue asks for fair sharing, but Kueue's ConfigMap does not turn it on."
        )
    weights = {name: float(weight) for name, weight in (dig(block, "resourceWeights") or {}).items()}
    return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from Kueue's ConfigMap.")
