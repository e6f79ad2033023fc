"""A namespace with a default queue, and a tenant who runs the real spark-submit in it under RBAC."""

from contextlib import ExitStack, contextmanager

from tests.conformance.history import is_gated, needs_quota, story
from tests.conformance.judge import Judge
from tests.conformance.kubeflow.real_operator import install_with_operator
from tests.conformance.live import Quota, live_namespace
from tests.deploy import spark_pods
from tests.deploy.manifests import DEFAULT
from tests.harness.drivers import container
from usher_cli.sandbox import KUEUE_USER
from usher_cli.sandbox.process import Process
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.manifest import dig
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, PODS, WORKLOADS, Ref

_RBAC = "rbac.authorization.k8s.io"
_RIGHTS = {
    "": ["pods", "configmaps", "services", "persistentvolumeclaims"],
    "networking.k8s.io": ["networkpolicies"],
    "sparkoperator.k8s.io": ["sparkapplications"],
    "spark.apache.org": ["sparkapplications"],
}
# Each pod asks for one CPU and 896Mi.
_SMALL = {"spark.driver.memory": "512m", "spark.executor.memory": "512m", "spark.ui.enabled": "false"}
# Those of Kueue's shipped configuration that need no CRD.
_FRAMEWORKS = ["batch/job", "pod", "deployment", "statefulset"]


@contextmanager
def install_for_namespaces(runtime):
    default_queue = spark_pods.shipped(*DEFAULT.glob("components/default-queue/*/policy.yaml"))
    with install_with_operator(runtime, frameworks=_FRAMEWORKS) as installed:
        installed.sandbox.apply([*default_queue, *spark_pods.kueue_claims(), *spark_pods.spark_submit()])
        yield installed


@contextmanager
def judged_namespace(installation, jobs):
    """Yield a namespace, and then check the promises, and that Kueue's pod integration claimed no pod."""
    with live_namespace(installation, jobs, absent_ok=True) as ns:
        since, judge = ns.sandbox.audit_mark(), Judge(ns, installation)
        yield ns
        judge.check_promises()
        requests = ns.sandbox.requests(KUEUE_USER, since)
        made = [r for r in requests if (r.verb, r.resource) == ("create", WORKLOADS.plural)]
        claimed = {p["metadata"]["name"] for p in judge.versions(PODS) if p["metadata"].get("finalizers")}
        assert (made, claimed) == ([], set()), story(judge.changes())


def default_queue(ns, wait, cpus, labels=None, **spec):
    """Create a default queue beside `team`, and wait until plain pods and Spark pods are claimed."""
    ns.admin.patch(Ref(NAMESPACES, "", ns.name), {"metadata": {"labels": labels}}, None)
    Quota(ns).queue(cpus, **spec)
    ns.create(LOCAL_QUEUES, names.DEFAULT_QUEUE, spec={"clusterQueue": ns.name})
    wait.until(lambda: spark_pods.ADMISSION in _gates_given(ns, spark_pods.pod()))
    wait.until(lambda: _gates_given(ns, spark_pods.executor()) == [names.QUOTA_GATE])


def _gates_given(ns, pod):
    pod["metadata"]["namespace"] = ns.name
    try:
        return spark_pods.gates_of(ns.admin.create(PODS, pod, dry_run=True))
    except Refused:
        return []


class Tenant:
    """A user who has only a Role. The programs that the tenant runs are ended on exit."""

    def __init__(self, ns, wait, runtime, directory):
        self.ns, self.wait, self.runtime, self.directory = ns, wait, runtime, directory
        self._cleanup = ExitStack()

    def __enter__(self):
        self.kubeconfig = self.ns.sandbox.kubeconfig_for(self.ns.own("tenant"))
        self.cluster = Cluster.from_kubeconfig(self.kubeconfig)
        rules = [{"apiGroups": [k], "resources": v, "verbs": ["*"]} for k, v in _RIGHTS.items()]
        status = {"apiGroups": ["sparkoperator.k8s.io"], "resources": ["sparkapplications/status"]}
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"namespace": self.ns.name, "name": "tenant"}}
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": "tenant"},
            "subjects": [{"kind": "User", "name": self.ns.own("tenant")}],
        }
        role = {"kind": "Role", "rules": [*rules, status | {"verbs": ["get"]}]}
        self.ns.sandbox.apply([common | role, common | {"kind": "RoleBinding", **binding}])
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, name, command, env):
        """Start a program that knows of no cluster but the sandbox."""
        env = env | {"KUBECONFIG": str(self.kubeconfig)}
        process = Process(name, command, self.directory / f"{name}.log", env=env, cwd=self.directory)
        self.wait.processes.append(self._cleanup.enter_context(process))
        return process

    def spark_submit(self, mode, program, settings, name="job"):
        """In cluster mode, `name` is the driver pod's."""
        spark = self.runtime.real
        where = {"spark.kubernetes.namespace": self.ns.name, "spark.kubernetes.container.image": "spark"}
        if mode == "cluster":
            where["spark.kubernetes.driver.pod.name"] = name
        options = ["--master", f"k8s://{self.ns.admin.host}", "--deploy-mode", mode, "--name", name]
        for key, value in (where | _SMALL | settings).items():
            options += ["--conf", f"{key}={value}"]
        command = [spark.home / "bin/spark-submit", *options, *program]
        return self.run(name, command, spark.environment(self.directory))

    def succeeds(self, process):
        self.wait.until(lambda: process.status == 0)

    # Playing Spark.

    def play_spark(self):
        """From now on a pod only waits, until the test ends its driver."""
        self.runtime.played_namespaces.add(self.ns.name)

    def play_executors(self, name, count, labels=None, annotations=None):
        """Create executors with the labels that the driver's arguments tell Spark to give them."""
        driver, prefix = self.ns.job(name), "spark.kubernetes.executor.label."
        settings = spark_pods.settings_of(driver)
        labels = (labels or {}) | {
            k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)
        }
        owner = spark_pods.owner("v1", "Pod", name, driver["metadata"]["uid"])
        for _ in range(count):
            pod = spark_pods.executor(
                labels,
                annotations=annotations,
                owner=owner,
                containers=[container("executor", memory="896Mi")],
            )
            pod["metadata"] |= {"namespace": self.ns.name, "generateName": f"{name}-exec-"}
            self.cluster.create(PODS, pod)


def pods_of(ns, role):
    return list(ns.admin.list(PODS, ns.name, f"spark-role={role}"))


def running_executors(ns):
    pods = filter(needs_quota, pods_of(ns, "executor"))
    return {pod["metadata"]["name"] for pod in pods if dig(pod, "status", "phase") == "Running"}


def gated_executors(ns):
    return {pod["metadata"]["name"] for pod in pods_of(ns, "executor") if is_gated(pod)}


def pod_log(ns, pod):
    return ns.sandbox.node.log(ns.name, pod).read_text()
