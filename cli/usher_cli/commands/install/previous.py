"""What the installation that is already in the cluster had chosen."""

from dataclasses import dataclass
from functools import cached_property

from usher_cli.commands.install.choices import KINDS_DIR
from usher_cli.installation.deployed import KINDS, NAME, NAMESPACE, SERVICES, SETTINGS, SPARK_SUBMIT
from usher_cli.installation.installed import Installed
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CONFIG_MAPS, Ref

SETTING_PREFIX = "USHER_"

_SERVICE, _DEPLOYMENT = Ref(SERVICES, NAMESPACE, NAME), Ref(DEPLOYMENTS, NAMESPACE, NAME)


@dataclass(frozen=True)
class Previous:
    objects: Installed

    @cached_property
    def functions(self) -> Manifest | None:
        """The Service or the Deployment. After an interrupted change from one to the other, the newer."""
        found = [self.objects[ref] for ref in (_SERVICE, _DEPLOYMENT) if ref in self.objects]
        return max(found, key=lambda each: each["metadata"]["creationTimestamp"], default=None)

    @property
    def knative(self) -> bool:
        return self.functions is None or self.functions["kind"] == SERVICES.kind

    @property
    def fair_sharing(self) -> bool:
        return self._has_cluster_role("usher-fair-sharing")

    @property
    def spark_submit(self) -> bool:
        return self._has_cluster_role(SPARK_SUBMIT)

    def _has_cluster_role(self, name: str) -> bool:
        # Any tenant can make a Role of that name.
        return any((ref.resource.kind, ref.name) == ("ClusterRole", name) for ref in self.objects)

    @property
    def descriptions(self) -> dict[str, str]:
        """By the name of the file."""
        return dig(self.objects.get(Ref(CONFIG_MAPS, NAMESPACE, KINDS)), "data") or {}

    @property
    def settings(self) -> dict[str, str]:
        """Those in its ConfigMap, and Usher's own that an overlay wrote into the container."""
        container = (dig(self.functions, "spec", "template", "spec", "containers") or [{}])[0]
        settings: dict[str, str] = {}
        for source in filter(is_settings, container.get("envFrom", ())):
            ref = Ref(CONFIG_MAPS, NAMESPACE, source["configMapRef"]["name"])
            settings |= dig(self.objects.get(ref), "data") or {}
        return settings | {
            each["name"]: each["value"] for each in container.get("env", ()) if is_setting(each)
        }


def is_settings(env_from: Manifest) -> bool:
    return str(dig(env_from, "configMapRef", "name")).startswith(SETTINGS)


def is_setting(env: Manifest) -> bool:
    return "value" in env and env["name"].startswith(SETTING_PREFIX) and env["name"] != KINDS_DIR
