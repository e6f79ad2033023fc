"""The demo's objects, and scripted writes that stand in for Kueue, Spark, its operator and the kubelet."""

from usher_cli.sandbox import kubelet
from usher_cli.sandbox.job_status import workload_ref
from usher_core.client.cluster import Cluster
from usher_core.kinds.apache.application import ApacheApplication
from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.manifest import Manifest, dig, timestamp, utc_now
from usher_core.model.quantity import format_amounts
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    LOCAL_QUEUES,
    PODS,
    WORKLOAD_PRIORITY_CLASSES,
    Ref,
    Resource,
)
from usher_core.model.workload import Workload
from usher_core.rules.workload import charge

SPARK_APPLICATIONS = Resource("spark.apache.org", "v1", "SparkApplication", "sparkapplications")
NAMESPACE = "default"
QUEUE = "analytics"


def job_ref(name: str) -> Ref:
    return Ref(SPARK_APPLICATIONS, NAMESPACE, name)


def create_class(cluster: Cluster, name: str, value: int) -> Manifest:
    manifest = {**_type(WORKLOAD_PRIORITY_CLASSES), "metadata": {"name": name}, "value": value}
    return cluster.create(WORKLOAD_PRIORITY_CLASSES, manifest)


def create_queue(cluster: Cluster, name: str, cpus: int) -> None:
    """Create a ClusterQueue that preempts, and a LocalQueue of the same name."""
    quotas = [{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "64Gi"}]
    spec = {
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [
            {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quotas}]}
        ],
    }
    cluster.create(CLUSTER_QUEUES, {**_type(CLUSTER_QUEUES), "metadata": {"name": name}, "spec": spec})
    metadata = {"name": name, "namespace": NAMESPACE}
    cluster.create(
        LOCAL_QUEUES, {**_type(LOCAL_QUEUES), "metadata": metadata, "spec": {"clusterQueue": name}}
    )


def submit(
    cluster: Cluster, name: str, priority_class: str, executors: int, memory: str, queue: str = QUEUE
) -> Manifest:
    conf = {"spark.executor.instances": str(executors), "spark.executor.memory": memory}
    return _submit(cluster, name, priority_class, queue, conf, {})


def submit_elastic(
    cluster: Cluster, name: str, priority_class: str, queue: str, least: int, most: int
) -> Manifest:
    settings = {
        "enabled": "true",
        "shuffleTracking.enabled": "true",
        "minExecutors": least,
        "maxExecutors": most,
    }
    conf = {f"spark.dynamicAllocation.{key}": str(value) for key, value in settings.items()}
    return _submit(cluster, name, priority_class, queue, conf, {names.MIN_EXECUTORS_ANNOTATION: str(least)})


def _submit(
    cluster: Cluster, name: str, priority_class: str, queue: str, conf: Manifest, annotations: Manifest
) -> Manifest:
    labels = {names.QUEUE_LABEL: queue, names.PRIORITY_CLASS_LABEL: priority_class}
    spec = {
        "suspend": True,
        "mainClass": "org.example.Report",
        "jars": "local:///opt/report.jar",
        "runtimeVersions": {"sparkVersion": "4.0.0"},
        "sparkConf": conf,
    }
    metadata = {"name": name, "namespace": NAMESPACE, "labels": labels, "annotations": annotations}
    return cluster.create(
        SPARK_APPLICATIONS, {**_type(SPARK_APPLICATIONS), "metadata": metadata, "spec": spec}
    )


def relabel(cluster: Cluster, name: str, priority_class: str) -> Manifest:
    patch = {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: priority_class}}}
    return cluster.patch(job_ref(name), patch, None)


def admit(cluster: Cluster, workload: Manifest) -> Manifest:
    """Admit the Workload, as Kueue would."""
    assignments = [
        {"name": each.name, "count": each.count, "resourceUsage": format_amounts(charge.total([each]))}
        for each in Workload.model_validate(workload).spec.pod_sets
    ]
    granted = {
        "status": "True",
        "message": "Scripted by the demo",
        "observedGeneration": workload["metadata"]["generation"],
        "lastTransitionTime": timestamp(utc_now()),
    }
    conditions = {c["type"]: c for c in dig(workload, "status", "conditions") or ()}
    conditions |= {
        name: {"type": name, "reason": name, **granted}
        for name in (ConditionType.QUOTA_RESERVED, ConditionType.ADMITTED)
    }
    status = {
        "admission": {"clusterQueue": workload["spec"]["queueName"], "podSetAssignments": assignments},
        "conditions": list(conditions.values()),
    }
    return cluster.patch(workload_ref(workload), {"status": status}, None, "status")


def preempt(cluster: Cluster, workload: Ref) -> Manifest:
    """Mark the Workload as evicted by a preemption, as Kueue would."""
    evicted = {
        "type": ConditionType.EVICTED,
        "status": "True",
        "reason": ConditionReason.PREEMPTED,
        "message": "Scripted by the demo",
        "lastTransitionTime": timestamp(utc_now()),
    }
    conditions = [*cluster.get(workload)["status"]["conditions"], evicted]
    return cluster.patch(workload, {"status": {"conditions": conditions}}, None, "status")


def report(cluster: Cluster, name: str, *states: str) -> Manifest:
    """Take the job's status through `states`, as the Spark operator would."""
    history = dig(cluster.get(job_ref(name)), "status", "stateTransitionHistory") or {}
    entries = [{"currentStateSummary": state, "lastTransitionTime": timestamp(utc_now())} for state in states]
    added = {str(number): entry for number, entry in enumerate(entries, len(history))}
    status = {"currentState": entries[-1], "stateTransitionHistory": added}
    return cluster.patch(job_ref(name), {"status": status}, None, "status")


def _type(resource: Resource) -> Manifest:
    return {"apiVersion": resource.api_version, "kind": resource.kind}


_KIND = ApacheApplication()


def create_pod(cluster: Cluster, job: Manifest, role: str, suffix: str) -> Manifest:
    """Create a pod from the job's current template, which includes whatever Usher added at the start."""
    template = next(pod_set.template for pod_set in _KIND.pod_sets(job) if pod_set.name == role)
    name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
    labels = {**(dig(template, "metadata", "labels") or {}), _KIND.pod_label: name, _KIND.role_label: role}
    metadata = {**template["metadata"], "name": f"{name}-{suffix}", "namespace": namespace, "labels": labels}
    containers = [{**container, "image": "spark"} for container in template["spec"]["containers"]]
    return cluster.create(
        PODS, {"metadata": metadata, "spec": {**template["spec"], "containers": containers}}
    )


def run_pod(cluster: Cluster, pod: Ref) -> Manifest:
    """Bind the pod to a node and report it as ready, as the scheduler and the kubelet would."""
    kubelet.bind(cluster, pod, "demo")
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return cluster.patch(pod, {"status": status}, None, "status")
