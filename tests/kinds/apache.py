"""Builders for Apache SparkApplications and their pods."""

from pathlib import Path

from usher_core.kinds.apache.application import ApacheApplication
from usher_core.model.pod import Pod

KIND = ApacheApplication()
SHARED = Path(__file__).resolve().parents[3] / "shared"
PROGRAMS = {
    "jvm": {"jars": "local:///app.jar"},
    "python": {"pyFiles": "local:///app.py"},
    "r": {"sparkRFiles": "local:///app.R"},
}


def an_application(conf=None, *, driver=None, executor=None, min_executors=None, thresholds=None, **spec):
    """`conf` leaves out the `spark.` that starts every key. `driver` and `executor` are pod templates."""
    metadata = {"name": "pi", "namespace": "team"}
    if min_executors is not None:
        metadata["annotations"] = {"kueue-usher.dev/min-executors": min_executors}
    if conf is not None:
        spec["sparkConf"] = {f"spark.{key}": value for key, value in conf.items()}
    for role, template in (("driver", driver), ("executor", executor)):
        if template is not None:
            spec[f"{role}Spec"] = {"podTemplateSpec": template}
    if thresholds is not None:
        spec["applicationTolerations"] = {"instanceConfig": thresholds}
    return {
        "apiVersion": "spark.apache.org/v1",
        "kind": "SparkApplication",
        "metadata": metadata,
        "spec": spec,
    }


def dynamic(**counts):
    """Such as `dynamic(min=1, max=10)`."""
    settings = {f"dynamicAllocation.{name}Executors": str(count) for name, count in counts.items()}
    return {"dynamicAllocation.enabled": "true", **settings}


def streaming(**counts):
    return {f"streaming.{key}": value for key, value in dynamic(**counts).items()}


def with_containers(*containers, **spec):
    return {"spec": {"containers": list(containers), **spec}}


def a_container(name, **resources):
    return {"name": name, "resources": resources}


def a_pod(role, state="Ready", number=1):
    """`state` is a phase, `Ready`, `Gated`, or `Terminating` for a ready pod that was deleted."""
    metadata = {"name": f"pi-{role}-{number}", "labels": {"spark-role": role, "spark-exec-id": str(number)}}
    status = {"phase": state}
    if state in ("Ready", "Terminating"):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    if state == "Terminating":
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    if state == "Gated":
        spec = {"schedulingGates": [{"name": "kueue-usher.dev/quota"}]}
        return Pod.model_validate({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
    return Pod.model_validate({"metadata": metadata, "status": status})


def sets_by_name(job):
    return {pod_set.name: pod_set for pod_set in KIND.pod_sets(job)}


def counts(job):
    return {name: pod_set.count for name, pod_set in sets_by_name(job).items()}


def most_pods(job):
    """None for executors without a maximum."""
    return {name: p.elastic.most if p.elastic else p.count for name, p in sets_by_name(job).items()}


def spark_container(pod_set):
    return pod_set.template["spec"]["containers"][-1]
