"""The Spark settings that the operator makes of a job's typed fields and its `sparkConf`."""

from usher_core.kinds.kubeflow.status import STATE_FIELD, SUSPEND_FIELD
from usher_core.kinds.pod_template import object_at
from usher_core.kinds.spark import DRIVER, EXECUTOR
from usher_core.model.manifest import FieldPath, Manifest, dig

ROLES = (DRIVER, EXECUTOR)
CONF = ("spec", "sparkConf")
INSTANCES = ("spec", EXECUTOR, "instances")

_INSTANCES_KEY = "spark.executor.instances"
_FACTOR_KEY = "spark.kubernetes.memoryOverheadFactor"
_DYNAMIC = ("spec", "dynamicAllocation")
_ROLE_FIELDS = {
    "spark.{}.cores": "cores",
    "spark.{}.memory": "memory",
    "spark.{}.memoryOverhead": "memoryOverhead",
    "spark.kubernetes.{}.request.cores": "coreRequest",
    "spark.kubernetes.{}.limit.cores": "coreLimit",
}
_FIELDS: dict[str, FieldPath] = {
    **{key.format(role): ("spec", role, name) for role in ROLES for key, name in _ROLE_FIELDS.items()},
    _INSTANCES_KEY: INSTANCES,
    _FACTOR_KEY: ("spec", "memoryOverheadFactor"),
    "spark.kubernetes.driver.master": ("spec", DRIVER, "kubernetesMaster"),
}
_DYNAMIC_FIELDS: dict[str, FieldPath] = {
    "spark.dynamicAllocation.shuffleTracking.enabled": (*_DYNAMIC, "shuffleTrackingEnabled"),
    **{
        f"spark.dynamicAllocation.{name}": (*_DYNAMIC, name)
        for name in ("enabled", "initialExecutors", "minExecutors", "maxExecutors")
    },
}


def effective(job: Manifest) -> Manifest:
    """Return the settings that spark-submit ends up with, once later arguments have replaced earlier ones."""
    settings = object_at(job, *CONF)
    # The operator passes --master, which outranks the setting.
    settings.pop("spark.master", None)
    if relies_on_default_count(job) and not _is_past_defaulting(job):
        settings[_INSTANCES_KEY] = "1"
    if _is_dynamic(job):
        settings["spark.dynamicAllocation.shuffleTracking.enabled"] = "true"
    typed = {key: dig(job, *path) for key, path in typed_sources(job).items()}
    return settings | {key: str(value) for key, value in typed.items()}


def typed_sources(job: Manifest) -> dict[str, FieldPath]:
    """Return the field that supplies each setting that does not come from `sparkConf`."""
    sources = {key: path for key, path in _fields(job).items() if dig(job, *path) is not None}
    # The operator passes only this field before sparkConf, so only this field loses to sparkConf.
    if _FACTOR_KEY in object_at(job, *CONF) or not dig(job, *_FIELDS[_FACTOR_KEY]):
        sources.pop(_FACTOR_KEY, None)
    sources |= _entries(job, "spark.kubernetes.node.selector.", "spec", "nodeSelector")
    for role in ROLES:
        prefix = f"spark.kubernetes.{role}"
        for path in (("spec", "image"), ("spec", role, "image")):
            if dig(job, *path):
                sources[f"{prefix}.container.image"] = path
        sources |= {f"{prefix}.label.{key}": ("metadata", "labels", key) for key in passed_on_labels(job)}
        sources |= _entries(job, f"{prefix}.label.", "spec", role, "labels")
        sources |= _entries(job, f"{prefix}.annotation.", "spec", role, "annotations")
        if yunikorn_queue(job) is not None:
            sources[f"{prefix}.label.queue"] = ("spec", "batchSchedulerOptions", "queue")
    return sources


def relies_on_default_count(job: Manifest) -> bool:
    """Return whether the operator's webhook gives the job one executor, where Spark would start two."""
    unset = dig(job, *INSTANCES) is None and not dig(job, *CONF, _INSTANCES_KEY)
    return unset and not _is_dynamic(job)


def passed_on_labels(job: Manifest) -> list[str]:
    """Return the keys of the job's labels that the operator copies to its pods: all except Kueue's."""
    return [key for key in object_at(job, "metadata", "labels") if not key.startswith("kueue.x-k8s.io/")]


def yunikorn_queue(job: Manifest) -> object:
    uses_yunikorn = dig(job, "spec", "batchScheduler") == "yunikorn"
    return dig(job, "spec", "batchSchedulerOptions", "queue") if uses_yunikorn else None


def field_names(job: Manifest) -> dict[str, str]:
    """Return, for each setting, the field that the user wrote for it, or would write."""
    written = object_at(job, *CONF)
    unset = {key: path for key, path in _fields(job).items() if key not in written}
    return {key: ".".join(path) for key, path in (unset | typed_sources(job)).items()}


def _fields(job: Manifest) -> dict[str, FieldPath]:
    return _FIELDS | _DYNAMIC_FIELDS if _is_dynamic(job) else _FIELDS


def _is_dynamic(job: Manifest) -> bool:
    """Return whether spec.dynamicAllocation is enabled.

    For false the operator passes nothing on, so that does not cancel dynamic allocation in `sparkConf`.
    """
    return dig(job, *_DYNAMIC, "enabled") is True


def _is_past_defaulting(job: Manifest) -> bool:
    """Return whether the job has begun, so that the operator's webhook fills in no more defaults.

    An edit that removes a field from a running job reruns it without that field.
    """
    return not SUSPEND_FIELD.is_suspended(job) and bool(STATE_FIELD.read(job))


def _entries(job: Manifest, prefix: str, *path: str) -> dict[str, FieldPath]:
    entries = object_at(job, *path)
    return {prefix + key: (*path, key) for key, value in entries.items() if value is not None}
