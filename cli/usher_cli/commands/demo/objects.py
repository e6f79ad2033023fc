"""The demo's objects, and the scripted writes that play Kueue and the Spark operator."""

from datetime import UTC, datetime

from usher_cli.sandbox.job_status import workload_ref
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.manifest import Manifest, dig, timestamp
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, Ref, Resource

SPARK_APPLICATIONS = Resource("spark.apache.org", "v1", "SparkApplication", "sparkapplications")
NAMESPACE = "default"
QUEUE = "analytics"


def job_ref(name: str) -> Ref:
    return Ref(SPARK_APPLICATIONS, NAMESPACE, name)


def create_class(cluster: Cluster, name: str, value: int) -> Manifest:
    manifest = {**_type(WORKLOAD_PRIORITY_CLASSES), "metadata": {"name": name}, "value": value}
    return cluster.create(WORKLOAD_PRIORITY_CLASSES, manifest)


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
    """Plays Kueue."""
    assignments = [{"name": p["name"], "count": p["count"]} for p in workload["spec"]["podSets"]]
    granted = {
        "status": "True",
        "message": "Scripted by the demo",
        "observedGeneration": workload["metadata"]["generation"],
        "lastTransitionTime": _now(),
    }
    conditions = {c["type"]: c for c in dig(workload, "status", "conditions") or ()}
    conditions |= {
        name: {"type": name, "reason": name, **granted}
        for name in (ConditionType.QUOTA_RESERVED, ConditionType.ADMITTED)
    }
    status = {
        "admission": {"clusterQueue": "shared", "podSetAssignments": assignments},
        "conditions": list(conditions.values()),
    }
    return cluster.patch(workload_ref(workload), {"status": status}, None, "status")


def preempt(cluster: Cluster, workload: Ref) -> Manifest:
    """Plays Kueue."""
    evicted = {
        "type": ConditionType.EVICTED,
        "status": "True",
        "reason": ConditionReason.PREEMPTED,
        "message": "Scripted by the demo",
        "lastTransitionTime": _now(),
    }
    conditions = [*cluster.get(workload)["status"]["conditions"], evicted]
    return cluster.patch(workload, {"status": {"conditions": conditions}}, None, "status")


def report(cluster: Cluster, name: str, *states: str) -> Manifest:
    """Plays the Spark operator, which passes through `states`."""
    history = dig(cluster.get(job_ref(name)), "status", "stateTransitionHistory") or {}
    entries = [{"currentStateSummary": state, "lastTransitionTime": _now()} for state in states]
    added = {str(number): entry for number, entry in enumerate(entries, len(history))}
    status = {"currentState": entries[-1], "stateTransitionHistory": added}
    return cluster.patch(job_ref(name), {"status": status}, None, "status")


def _type(resource: Resource) -> Manifest:
    return {"apiVersion": resource.api_version, "kind": resource.kind}


def _now() -> str:
    return timestamp(datetime.now(UTC))
