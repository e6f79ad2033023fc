"""A LiveWorld with a default queue, and a tenant who runs the real spark-submit under RBAC."""

from contextlib import ExitStack, contextmanager

from tests.conformance.history import is_gated, needs_quota, story
from tests.conformance.kubeflow.operator_world import install_with_operator
from tests.conformance.live_world import LiveWorld
from tests.deploy import spark_pods
from tests.deploy.manifests import DEFAULT
from tests.harness.drivers import container
from tests.harness.scripted import condition
from usher_cli.sandbox import KUEUE_USER
from usher_cli.sandbox.process import Process
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import NotFound, Refused
from usher_core.model.manifest import dig
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, PODS, WORKLOADS, Ref

PREEMPTION = {"withinClusterQueue": "LowerPriority"}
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


class NamespaceWorld(LiveWorld):
    patience_seconds = 180

    def __init__(self, installation, jobs, runtime, directory):
        super().__init__(installation, jobs)
        self.runtime, self.directory = runtime, directory
        self._cleanup, self._processes = ExitStack(), []

    def __enter__(self):
        super().__enter__()
        self._since = self.sandbox.audit_mark()
        self.kubeconfig = self.sandbox.kubeconfig_for(self.own("tenant"))
        self.tenant = Cluster.from_kubeconfig(self.kubeconfig)
        rules = [{"apiGroups": [k], "resources": v, "verbs": ["*"]} for k, v in _RIGHTS.items()]
        status = {"apiGroups": ["sparkoperator.k8s.io"], "resources": ["sparkapplications/status"]}
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"namespace": self.namespace, "name": "tenant"}}
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": "tenant"},
            "subjects": [{"kind": "User", "name": self.own("tenant")}],
        }
        role = {"kind": "Role", "rules": [*rules, status | {"verbs": ["get"]}]}
        self.sandbox.apply([common | role, common | {"kind": "RoleBinding", **binding}])
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        super().__exit__()

    # What an administrator does.

    def default_queue(self, cpus, labels=None, **spec):
        """Beside `team`. Returns once Kueue claims a plain pod for it, and the policies a Spark pod."""
        self.admin.patch(Ref(NAMESPACES, "", self.namespace), {"metadata": {"labels": labels}}, None)
        self.queue(cpus, **spec)
        self.create(LOCAL_QUEUES, names.DEFAULT_QUEUE, spec={"clusterQueue": self.namespace})
        self.until(lambda: spark_pods.ADMISSION in self._gates_given(spark_pods.pod()))
        self.until(lambda: self._gates_given(spark_pods.executor()) == [names.QUOTA_GATE])

    def _gates_given(self, pod):
        pod["metadata"]["namespace"] = self.namespace
        try:
            return spark_pods.gates_of(self.admin.create(PODS, pod, dry_run=True))
        except Refused:
            return []

    # What the tenant does.

    def run(self, name, command, env):
        """A program that knows of no cluster but the sandbox."""
        env = env | {"KUBECONFIG": str(self.kubeconfig)}
        process = Process(name, command, self.directory / f"{name}.log", env=env, cwd=self.directory)
        self._processes.append(self._cleanup.enter_context(process))
        return process

    def spark_submit(self, mode, program, settings, name="job"):
        """In cluster mode, `name` is the driver pod's."""
        spark = self.runtime.real
        where = {"spark.kubernetes.namespace": self.namespace, "spark.kubernetes.container.image": "spark"}
        if mode == "cluster":
            where["spark.kubernetes.driver.pod.name"] = name
        options = ["--master", f"k8s://{self.admin.host}", "--deploy-mode", mode, "--name", name]
        for key, value in (where | _SMALL | settings).items():
            options += ["--conf", f"{key}={value}"]
        command = [spark.home / "bin/spark-submit", *options, *program]
        return self.run(name, command, spark.environment(self.directory))

    # Playing Spark.

    def play_spark(self):
        """From now on a pod only waits, until the test ends its driver."""
        self.runtime.played_namespaces.add(self.namespace)

    def play_executors(self, name, count, labels=None, annotations=None):
        """With the labels that the driver's arguments tell Spark to give them."""
        driver, prefix = self.job(name), "spark.kubernetes.executor.label."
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
            pod["metadata"] |= {"namespace": self.namespace, "generateName": f"{name}-exec-"}
            self.tenant.create(PODS, pod)

    # What is stored.

    def job(self, name="job"):
        """Empty while there is none, since other programs create and delete it."""
        try:
            return super().job(name)
        except NotFound:
            return {}

    def pods(self, role):
        return list(self.admin.list(PODS, self.namespace, f"spark-role={role}"))

    def running_executors(self):
        pods = filter(needs_quota, self.pods("executor"))
        return {pod["metadata"]["name"] for pod in pods if dig(pod, "status", "phase") == "Running"}

    def gated_executors(self):
        return {pod["metadata"]["name"] for pod in self.pods("executor") if is_gated(pod)}

    def log(self, pod):
        return self.sandbox.node.log(self.namespace, pod).read_text()

    # Waiting.

    def until(self, happened, name="job"):
        """Gives up as soon as one of the tenant's programs has failed."""

        def happened_with_no_failure():
            for process in self._processes:
                assert not process.status, f"{process.name} failed:\n{process.log.read_text()[-8000:]}"
            return happened()

        super().until(happened_with_no_failure, name)

    def succeeds(self, process):
        self.until(lambda: process.status == 0)

    def waits_for_quota(self, name="job"):
        self.until(lambda: (condition(self.workload(name), "QuotaReserved") or [""])[0] == "False", name)
        self.reaches("Pending", name)
        assert self.suspended(name)

    def finishes(self, name="job"):
        self.until(lambda: self.state(name) == "Finished" and not self.has_quota(name), name)

    def check_promises(self):
        """Kueue's pod integration has claimed no pod, so none was charged twice."""
        super().check_promises()
        requests = self.sandbox.requests(KUEUE_USER, self._since)
        made = [r for r in requests if (r.verb, r.resource) == ("create", WORKLOADS.plural)]
        claimed = {p["metadata"]["name"] for p in self.versions(PODS) if p["metadata"].get("finalizers")}
        assert (made, claimed) == ([], set()), story(self.changes())
