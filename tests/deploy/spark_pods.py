"""The policies on new pods, tenants under RBAC, and pods in the form that Spark gives them."""

from functools import cache

from tests.deploy.manifests import DEFAULT, ROOT, of_kind, parse
from usher_cli.commands.kind import component
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.kinds.described import load
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import NAMESPACES, PODS

QUOTA, TOPOLOGY, ADMISSION = names.QUOTA_GATE, names.TOPOLOGY_GATE, "kueue.x-k8s.io/admission"
MANAGED, QUEUE = {names.MANAGED_LABEL: "true"}, {names.QUEUE_LABEL: "team"}
APACHE, KUBEFLOW = {"spark.operator/spark-app-name": "pi"}, {"sparkoperator.k8s.io/app-name": "pi"}
REQUIRED, HOLD = {names.QUEUEING_LABEL: names.QUEUEING_REQUIRED}, {names.HOLD_LABEL: names.HOLD_PODS}
# What Kueue's guide to spark-submit puts on executors.
GUIDE = {
    "labels": QUEUE | {"kueue.x-k8s.io/managed": "true"},
    "annotations": {"kueue.x-k8s.io/pod-suspending-parent": "spark-driver"},
}
ARGUMENTS = ["--properties-file", "/opt/spark/conf/spark.properties", "--class", "SparkPi", "local:///pi.jar"]

_RBAC = "rbac.authorization.k8s.io"
_APPS = ["deployments", "statefulsets"]
_PODS = {"": ["pods", "pods/status"], "apps": _APPS}
# Only the last may create pods in every namespace.
_RIGHTS = {
    "tenant": _PODS | {"spark.apache.org": ["sparkapplications"], "argoproj.io": ["workflows"]},
    "apache": _PODS | {"spark.apache.org": ["sparkapplications/status", "sparkclusters/status"]},
    "kubeflow": _PODS | {"sparkoperator.k8s.io": ["sparkapplications/status"]},
    "flink": _PODS | {"flink.apache.org": ["flinkdeployments/status"]},
    "ray": _PODS | {"ray.io": ["rayclusters/status"]},
    "controller": _PODS,
}


def shipped(*files):
    return [each for file in files for each in parse((DEFAULT / file).read_text())]


def spark_submit():
    return shipped("components/spark-submit/policy.yaml")


def kueue_claims():
    return shipped("components/kueue-claims/policy.yaml")


def rights_for_described_kinds():
    """Usher's own, by which the policies know that the shipped descriptions are installed."""
    kinds = dict.fromkeys(map(load, sorted((ROOT / "examples/kinds").glob("*.yaml"))), "")
    return of_kind(component.manifests(kinds, None), "ClusterRole", "ClusterRoleBinding")


def required_pods():
    return shipped("base/required-pods.yaml")


class PodNamespace:
    """Each user of `_RIGHTS` has those rights in it, and no others."""

    def __init__(self, sandbox, name, labels=None, default_queue=False):
        self.sandbox, self.name = sandbox, name
        sandbox.cluster.create(NAMESPACES, {"metadata": {"name": name, "labels": labels}})
        sandbox.apply(each for user in _RIGHTS for each in self._grant(user))
        if default_queue:
            metadata, spec = {"namespace": name, "name": names.DEFAULT_QUEUE}, {"clusterQueue": "none"}
            queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue"}
            sandbox.apply([queue | {"metadata": metadata, "spec": spec}])
        attributes = {"verb": "create", "resource": "pods"}
        review = {"spec": {"user": f"controller-{name}", "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        assert poll(lambda: sandbox.cluster.request("POST", path, body=review)["status"]["allowed"], 10)

    def client(self, user="tenant"):
        return _client(self.sandbox, f"{user}-{self.name}")

    def create(self, manifest, user="tenant", resource=PODS, dry_run=True):
        manifest = manifest | {"metadata": manifest["metadata"] | {"namespace": self.name}}
        return self.client(user).create(resource, manifest, dry_run=dry_run)

    def _grant(self, user):
        name = f"{user}-{self.name}"
        role, where = ("ClusterRole", {}) if user == "controller" else ("Role", {"namespace": self.name})
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name, **where}}
        rules = [{"apiGroups": [k], "resources": v, "verbs": ["*"]} for k, v in _RIGHTS[user].items()]
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": role, "name": name},
            "subjects": [{"kind": "User", "name": name}],
        }
        return [common | {"kind": role, "rules": rules}, common | {"kind": f"{role}Binding", **binding}]


@cache
def _client(sandbox, user):
    return Cluster.from_kubeconfig(sandbox.kubeconfig_for(user))


def pod(labels=None, *, gates=(), annotations=None, owner=None, containers=None):
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": owner and [owner]}
    spec = {
        "containers": containers or [{"name": "main", "image": "none"}],
        "schedulingGates": [{"name": name} for name in gates],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-", **metadata}, "spec": spec}


def driver(labels=None, **options):
    address = {"name": "SPARK_DRIVER_BIND_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    return _spark("driver", labels, ARGUMENTS, address, options)


def executor(labels=None, host="notebook.team.svc", **options):
    url = {"name": "SPARK_DRIVER_URL", "value": f"spark://CoarseGrainedScheduler@{host}:7078"}
    return _spark("executor", labels, [], url, options)


def _spark(role, labels, arguments, variable, options):
    container = {
        "name": f"spark-kubernetes-{role}",
        "image": "none",
        "args": [role, *arguments],
        "env": [{"name": "SPARK_USER", "value": "alice"}, variable],
        "resources": {"requests": {"cpu": "1", "memory": "1408Mi"}, "limits": {"memory": "1408Mi"}},
    }
    own = {"spark-role": role, "spark-app-selector": "spark-1", "spark-version": "4.0.0"}
    return pod(own | (labels or {}), **{"containers": [container], **options})


def owner(api_version, kind, name="owner", uid="1", controller=True):
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": controller}


def gates_of(stored):
    return [gate["name"] for gate in dig(stored, "spec", "schedulingGates") or ()]


def settings_of(stored):
    """Plays the kubelet: the `--conf` values that a driver would start with."""
    container = stored["spec"]["containers"][0]
    text = " ".join(container["args"])
    for variable in container["env"]:
        section, _, key = (dig(variable, "valueFrom", "fieldRef", "fieldPath") or "").partition("['")
        if key:
            value = dig(stored, *section.split("."), key.removesuffix("']")) or ""
            text = text.replace(f"$({variable['name']})", value)
    return dict(each.split()[0].split("=") for each in text.split("--conf ")[1:])
