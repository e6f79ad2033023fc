"""The descriptions in examples/kinds, their sample jobs, and their real CRDs."""

from pathlib import Path

import yaml

from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.sandbox.process import poll
from usher_core.kinds.described import load

EXAMPLES = Path(__file__).parents[2] / "examples/kinds"
SPOT = {"key": "spot", "operator": "Exists"}


def described(name):
    return load(EXAMPLES / f"{name}.yaml")


def sample(name):
    return yaml.safe_load((EXAMPLES / f"jobs/{name}.yaml").read_text())


def install(sandbox, crd_file, kind):
    """Applies the CRD, and lets Usher at the kind."""
    group, plural = kind.resource.group, kind.resource.plural
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": f"test-{plural}"}}
    rule = {"apiGroups": [group], "resources": [plural], "verbs": ["get", "list", "patch"]}
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": f"test-{plural}"},
        "subjects": [{"kind": "User", "name": SERVICE_ACCOUNT}],
    }
    sandbox.apply(
        [
            *filter(None, yaml.load_all(crd_file.read_bytes(), yaml.CSafeLoader)),
            {**rbac, "kind": "ClusterRole", "rules": [rule]},
            {**rbac, "kind": "ClusterRoleBinding", **binding},
        ]
    )
    asked = {"verb": "patch", "group": group, "resource": plural}
    review = {"spec": {"user": SERVICE_ACCOUNT, "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    assert poll(lambda: sandbox.cluster.request("POST", path, body=review)["status"]["allowed"], 10)


def spot_flavor(ns):
    name = f"{ns.name}-spot"
    ns.flavor(name, nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    return name
