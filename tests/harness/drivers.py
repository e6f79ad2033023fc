"""Driver pods as a kind of job, in the form that spark-submit and the admission policy give them."""

import javaproperties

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

    def submit(self, ns, name, *, workers=2, settings=None, **options):
        driver = create_driver(ns, name, **options)
        create_settings(ns, name, {"spark.executor.instances": str(workers), **(settings or {})})
        return driver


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


def create_driver(ns, name="job", **options):
    pod = driver_pod(name, **options)
    return ns.create(PODS, name, pod["metadata"], spec=pod["spec"])


def create_settings(ns, name="job", settings=None):
    return ns.create(CONFIG_MAPS, f"{name}-conf", data=properties(settings))
