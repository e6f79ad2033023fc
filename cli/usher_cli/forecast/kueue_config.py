"""Reads the settings in Kueue's ConfigMap that affect admission."""

import os
from fractions import Fraction

from pydantic import ValidationError

from usher_cli.forecast.objects import Objects
from usher_core.fair_sharing.names import CONFIG_FILE
from usher_core.model import yaml_loader
from usher_core.model.manifest import Manifest, dig
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.queues import Quantity
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings
from usher_core.model.view import View


class Transformation(View):
    input: str
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Quantity] = {}

    def applied_to(self, requests: Amounts) -> Amounts:
        factor = requests[self.input] * requests.get(self.multiply_by, 1)
        return {name: each * factor for name, each in self.outputs.items()}


class Resources(View):
    quota_check_strategy: str = "BlockUndeclared"
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()

    @property
    def ignores_uncovered(self) -> bool:
        return self.quota_check_strategy == "IgnoreUndeclared"

    def counted(self, requests: Amounts) -> Amounts:
        """Return what Kueue charges for one pod with these requests."""
        excluded = self.exclude_resource_prefixes
        asked = {name: amount for name, amount in requests.items() if not name.startswith(excluded)}
        rules = [rule for rule in self.transformations if rule.input in asked]
        made = add_amounts(*(rule.applied_to(asked) for rule in rules))
        replaced = {rule.input for rule in rules if rule.strategy == "Replace"}
        kept = {name: amount for name, amount in asked.items() if name not in replaced}
        return add_amounts(kept, {name: max(amount, Fraction(0)) for name, amount in made.items()})


class WaitForPodsReady(View):
    block_admission: bool = False


class AdmissionFairSharing(View):
    resource_weights: dict[str, float] | None = None


class KueueConfig(View):
    resources: Resources = Resources()
    wait_for_pods_ready: WaitForPodsReady = WaitForPodsReady()
    fair_sharing: Manifest | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None


def config_map() -> Ref:
    settings = Settings.from_environment(os.environ)
    return Ref(CONFIG_MAPS, settings.kueue_namespace, settings.kueue_config_map)


def kueue_config(objects: Objects) -> KueueConfig | None:
    """Return Kueue's configuration, or None if it is unreadable, as for most users.

    Input files without the ConfigMap get Kueue's defaults.
    """
    text = dig(objects.aside().get(config_map()), "data", CONFIG_FILE)
    if not isinstance(text, str):
        return None if objects.is_live else KueueConfig()
    try:
        return KueueConfig.model_validate({k: v for k, v in yaml_loader.load(text).items() if v is not None})
    except (yaml_loader.InvalidYaml, ValidationError, AttributeError):
        return None
