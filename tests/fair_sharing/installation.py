"""Kueue's ConfigMap and Deployment on a real API server. No Kueue runs: a restart is a new pod template."""

from contextlib import suppress

from tests.conftest import ROOT
from tests.harness.usher import Usher, event_about
from usher_core.fair_sharing.names import CONFIG_FILE, DEPLOYMENTS, POLICIES, POLICY
from usher_core.model.errors import NotFound
from usher_core.model.resources import CONFIG_MAPS, Ref

COMPONENT = ROOT / "deploy/knative/components/fair-sharing"
CONFIG_MAP = Ref(CONFIG_MAPS, "kueue-system", "kueue-manager-config")
DEPLOYMENT = Ref(DEPLOYMENTS, "kueue-system", "kueue-controller-manager")

HEAD = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
PLAIN = f"""{HEAD}webhook:
  port: 9443   # Ünïcode 🙂
#admissionFairSharing:
#  usageHalfLifeTime: "24h"
integrations:
  frameworks:
  - "batch/job"
  # - "pod"
#resources: {{}}
"""
WITH_BLOCK = f"{HEAD}admissionFairSharing:\n  usageHalfLifeTime: 24h # Ours.\n# Next.\nnamespace: x\n"


def a_policy(half_life=3600, *, name="cluster", weights=None, **spec):
    if weights is not None:
        spec["resourceWeights"] = [{"name": name, "weight": weight} for name, weight in weights.items()]
    return {
        "apiVersion": POLICIES.api_version,
        "kind": POLICIES.kind,
        "metadata": {"name": name},
        "spec": {"usageHalfLifeTimeSeconds": half_life, **spec},
    }


class Installation:
    def __init__(self, sandbox):
        self.sandbox, self.admin, self.usher = sandbox, sandbox.cluster, Usher(sandbox, [])
        for ref in (POLICY, DEPLOYMENT):
            with suppress(NotFound):
                self.admin.delete(ref, None)
        labels = {"app": "kueue"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "m", "image": "none"}]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        self.admin.create(DEPLOYMENTS, {"metadata": _metadata(DEPLOYMENT), "spec": spec})
        self.replace(PLAIN)

    def replace(self, text, **fields):
        """A new ConfigMap, without Usher's annotations."""
        with suppress(NotFound):
            self.admin.delete(CONFIG_MAP, None)
        self.admin.create(
            CONFIG_MAPS, {"metadata": _metadata(CONFIG_MAP), "data": {CONFIG_FILE: text}, **fields}
        )

    def edit(self, text):
        self.admin.patch(CONFIG_MAP, {"data": {CONFIG_FILE: text}}, None)

    def declare(self, *args, **spec):
        self.sandbox.apply([a_policy(*args, **spec)])

    def withdraw(self):
        self.admin.delete(POLICY, None)

    def notify(self, usher=None):
        return (usher or self.usher).deliver(event_about(a_policy(), mode="ref"))

    @property
    def text(self):
        return self.admin.get(CONFIG_MAP)["data"][CONFIG_FILE]

    @property
    def annotations(self):
        return self.admin.get(CONFIG_MAP)["metadata"].get("annotations", {})

    @property
    def restarts(self):
        return self.admin.get(DEPLOYMENT)["metadata"]["generation"] - 1

    @property
    def ready(self):
        policy = self.admin.get(POLICY)
        (ready,) = policy["status"]["conditions"]
        assert ready["observedGeneration"] == policy["metadata"]["generation"]
        assert ready["status"] == str(ready["reason"] == "Applied")
        return ready

    def is_quiet(self):
        return self.usher.writes_during(self.usher.sweep) == []


def _metadata(ref):
    return {"namespace": ref.namespace, "name": ref.name}
