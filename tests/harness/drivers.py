"""A world whose jobs are driver pods. It plays spark-submit, the driver, and the admission policy's part."""

import itertools

import javaproperties

from tests.harness.elastic import ElasticWorld
from tests.harness.scripted import SECRET
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.resources import CONFIG_MAPS, PODS

GATE = {"name": names.QUOTA_GATE}
SETTINGS = {
    "spark.master": f"k8s://https://admin:{SECRET}@cluster.example",
    "spark.hadoop.fs.s3a.secret.key": SECRET,
    "spark.executorEnv.TOKEN": SECRET,
    "spark.kubernetes.resource.type": "java",
}


class DriverPods:
    kind = DRIVER_POD
    leader, workers = "driver", "executor"

    def __str__(self):
        return "driver-pod"

    def pod_labels(self, name, role):
        return {"spark-app-selector": name[:63], "spark-role": role}


def container(role, cpu="1", memory="1408Mi"):
    requests, env = {"cpu": cpu, "memory": memory}, [{"name": "TOKEN", "value": SECRET}]
    return {"name": "spark", "image": "none", "args": [role], "env": env, "resources": {"requests": requests}}


def driver_pod(name="job", *, labels=None, annotations=None, template=False, **spec):
    """As the admission policy leaves what spark-submit creates."""
    own = {names.QUEUE_LABEL: "team", names.MANAGED_LABEL: "true", names.QUEUED_AS_LABEL: "driver"}
    labels = DriverPods().pod_labels(name, "driver") | own | (labels or {})
    volumes = {"spark-conf-volume-driver": "conf"} | ({"pod-template-volume": "template"} if template else {})
    spec = {
        "restartPolicy": "Never",
        "containers": [container("driver")],
        "volumes": [{"name": key, "configMap": {"name": f"{name}-{end}"}} for key, end in volumes.items()],
        "schedulingGates": [GATE],
        **spec,
    }
    metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def properties(settings=None):
    return {"spark.properties": javaproperties.dumps(SETTINGS | (settings or {}))}


class DriverWorld(ElasticWorld):
    def __init__(self, sandbox):
        super().__init__(sandbox, DriverPods())
        self._executor_ids = itertools.count(1)

    def create_driver(self, name="job", **options):
        pod = driver_pod(name, **options)
        return self.create(PODS, name, pod["metadata"], spec=pod["spec"])

    def create_settings(self, name="job", settings=None):
        return self.create(CONFIG_MAPS, f"{name}-conf", data=properties(settings))

    def submit(self, name="job", *, workers=2, settings=None, **options):
        driver = self.create_driver(name, **options)
        self.create_settings(name, {"spark.executor.instances": str(workers), **(settings or {})})
        return driver

    def running(self, name="job", **options):
        self.started(name, **options)
        self.enter(name, "Running")

    def create_executor(self, labels, owners=(), **requests):
        name = f"exec-{next(self._executor_ids)}"
        labels = {"spark-role": "executor", names.MANAGED_LABEL: "true", **labels}
        spec = {"containers": [container("executor", **requests)], "schedulingGates": [GATE]}
        return self.create(PODS, name, {"labels": labels, "ownerReferences": list(owners)}, spec=spec)

    def request(self, count=1, name="job", **requests):
        driver = self.job(name)["metadata"]
        labels = {
            names.OWNER_LABEL: driver["labels"][names.OWNER_LABEL],
            names.GUARANTEE_LABEL: driver["annotations"][names.WORKLOAD_ANNOTATION],
        }
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": driver["uid"], "controller": True}
        return self._added([self.create_executor(labels, [owner], **requests) for _ in range(count)])

    def request_in_client_mode(self, labels=None):
        own = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}
        return self._added([self.create_executor(own | (labels or {}))])[0]

    def _added(self, pods):
        assert {self.usher.notify(pod, "add") for pod in pods} == {204}
        return [pod["metadata"]["name"] for pod in pods]
