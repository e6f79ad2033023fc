"""Runs the tools for people in this process, in a namespace whose Kueue and operator are scripted."""

import json
from pathlib import Path

from click.testing import CliRunner

from tests.harness.usher import credentials
from usher_cli.main import usher
from usher_cli.sandbox.process import poll
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, Ref, Resource

_ROLES = Resource("rbac.authorization.k8s.io", "v1", "Role", "roles")
_BINDINGS = Resource(_ROLES.group, "v1", "RoleBinding", "rolebindings")


def ask(ns, *args, user=None, input=None):
    kubeconfig = credentials(ns.sandbox, user) if user else ns.sandbox.kubeconfig
    flags = ["--kubeconfig", str(kubeconfig), "-n", ns.name]
    return CliRunner().invoke(usher, [*flags, *args], input, catch_exceptions=False)


def golden(name):
    return (Path(__file__).parent / "golden" / f"{name}.txt").read_text()


def explained(ns, name="job", user=None):
    return json.loads(ask(ns, "explain", f"sparkapp/{name}", "-o", "json", user=user).stdout)


def tenant(ns, *plurals, verbs=("get", "list", "watch")):
    """A user who may read this kind, and these resources, in this namespace alone."""
    user, resource = f"tenant-of-{ns.name}", ns.kind.resource
    groups = [resource.group, LOCAL_QUEUES.group, ""]
    rule = {"apiGroups": groups, "resources": [resource.plural, *plurals], "verbs": verbs}
    ns.create(_ROLES, user, rules=[rule])
    role = {"apiGroup": _ROLES.group, "kind": _ROLES.kind, "name": user}
    ns.create(_BINDINGS, user, roleRef=role, subjects=[{"kind": "User", "name": user}])
    wanted = {"verb": "get", "group": resource.group, "resource": resource.plural}
    review = {"spec": {"user": user, "resourceAttributes": {**wanted, "namespace": ns.name}}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    assert poll(lambda: ns.admin.request("POST", path, body=review)["status"]["allowed"], 10)
    return user


def queues(ns, *, reserved=0, flavors=None, **spec):
    """LocalQueue `team`, on ClusterQueue `pool`. `flavors` gives each one's quota of CPUs."""
    quotas = [
        {"name": name, "resources": [{"name": "cpu", **cpu}, {"name": "memory", "nominalQuota": "64Gi"}]}
        for name, cpu in (flavors or {"any": {"nominalQuota": 4}}).items()
    ]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": quotas}]
    ns.create(CLUSTER_QUEUES, "pool", spec={"namespaceSelector": {}, "resourceGroups": groups, **spec})
    for quota in quotas:
        ns.flavor(quota["name"])
    usage = [{"name": "any", "resources": [{"name": "cpu", "total": reserved}]}]
    set_status(ns, CLUSTER_QUEUES, "pool", flavorsReservation=usage)
    ns.create(LOCAL_QUEUES, "team", spec={"clusterQueue": "pool"})


def set_status(ns, resource, name, **status):
    ns.admin.patch(Ref(resource, ns.name, name), {"status": status}, None, "status")
