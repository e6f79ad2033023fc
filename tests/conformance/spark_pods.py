"""The pods that an operator and Spark would make from a job as it is stored."""

from copy import deepcopy

from tests.deploy import spark_pods
from tests.harness.drivers import properties
from usher_core.model.resources import CONFIG_MAPS, PODS

_EXECUTOR_LABEL = "spark.kubernetes.executor.label."


def pod_from_template(jobs, job, role, name):
    (pod_set,) = (each for each in jobs.kind.pod_sets(job) if each.name == role)
    template = deepcopy(pod_set.template)
    metadata, spec = template.get("metadata", {}), template["spec"]
    labels = metadata.get("labels", {}) | jobs.pod_labels(job["metadata"]["name"], role)
    return {
        "metadata": metadata | {"namespace": job["metadata"]["namespace"], "name": name, "labels": labels},
        "spec": spec | {"containers": [{"image": "none"} | each for each in spec["containers"]]},
    }


def create_pods_as_written(ns):
    job = ns.job()
    roles = [pod_set.name for pod_set in ns.kind.pod_sets(job) for _ in range(pod_set.count)]
    pods = (pod_from_template(ns.jobs, job, role, f"job-{n}") for n, role in enumerate(roles))
    return [ns.admin.create(PODS, pod) for pod in pods]


def reference_to(owner, **flags):
    metadata = owner["metadata"]
    return spark_pods.owner(owner["apiVersion"], owner["kind"], metadata["name"], metadata["uid"]) | flags


def submit_driver(cluster, namespace, name, labels, settings, annotations=None):
    """Creates what spark-submit does in cluster mode: the driver, and then its ConfigMap."""
    pod = spark_pods.driver({"spark-app-selector": name} | labels, annotations=annotations)
    pod["metadata"] |= {"namespace": namespace, "name": name}
    pod["spec"]["volumes"] = [{"name": "spark-conf-volume-driver", "configMap": {"name": f"{name}-conf"}}]
    driver = cluster.create(PODS, pod)
    metadata = {"namespace": namespace, "name": f"{name}-conf", "ownerReferences": [reference_to(driver)]}
    cluster.create(CONFIG_MAPS, {"metadata": metadata, "data": properties(settings)})
    return driver


def executor_labels(driver):
    """Returns the labels that a driver's arguments tell Spark to give its executors."""
    settings = spark_pods.settings_of(driver).items()
    labels = {k.removeprefix(_EXECUTOR_LABEL): v for k, v in settings if k.startswith(_EXECUTOR_LABEL)}
    return labels | {"spark-app-selector": driver["metadata"]["labels"]["spark-app-selector"]}
