"""The container that runs Spark: the template's own, with the resources that Spark writes over it."""

from fractions import Fraction

from usher_core.kinds.pod_template import object_at, with_entries
from usher_core.kinds.spark import versions
from usher_core.kinds.spark.conf import EXECUTOR, Conf, Language
from usher_core.kinds.spark.memory import memory_parts
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import format_quantity
from usher_core.model.resources import is_label_value, is_object_name


def spark_container(conf: Conf, role: str, language: Language, base: Manifest) -> tuple[Manifest, list[str]]:
    """Return the container that runs Spark, and the lines of arithmetic behind its size."""
    where = f"The {role} pod's Spark container"
    parts = memory_parts(conf, role, language)
    memory = f"{sum(part.mebibytes for part in parts)}Mi"
    cpu, cpu_source = _cpu_request(conf, role)
    devices = _devices(conf, role)
    limits = {"memory": memory, **_cpu_limit(conf, role), **devices}

    container = {**base, "name": base.get("name") or f"spark-kubernetes-{role}"}
    shared_image = conf.written("spark.kubernetes.container.image")
    if image := conf.written(f"spark.kubernetes.{role}.container.image", shared_image):
        container["image"] = image
    container = with_entries(container, ("resources", "requests"), {"cpu": cpu, "memory": memory}, where)
    container = with_entries(container, ("resources", "limits"), limits, where)

    arithmetic = [
        f"cpu {cpu} ({cpu_source})",
        f"memory {memory} = " + " + ".join(f"{part.mebibytes}Mi {part.source}" for part in parts),
        *(f"{name} {amount} (spark.{role}.resource.*)" for name, amount in devices.items()),
    ]
    if {"cpu", "memory"} & object_at(base, "resources", "requests").keys():
        arithmetic.append("Spark overwrites the cpu and memory that the template requests for its container")
    return container, arithmetic


def check_tasks_fit(conf: Conf) -> None:
    """Raise InvalidJob if no executor could ever run a task, since Spark would stop at once."""
    if conf.version < versions.FRACTIONAL_TASK_CPUS:
        conf.integer("spark.task.cpus", 1, least=1)
    if conf.number("spark.task.cpus", 1) > conf.integer("spark.executor.cores", 1, least=1):
        raise conf.refusal(
            "spark.task.cpus", "more than an executor has.", f"Raise {conf.name('spark.executor.cores')}."
        )
    for name in _device_names(conf, "task"):
        needed, offered = (f"spark.{owner}.resource.{name}.amount" for owner in ("task", EXECUTOR))
        if conf.number(needed, 0) > conf.integer(offered, 0, least=0):
            raise conf.refusal(needed, "more than an executor has.", f"Raise {offered}.")


def _cpu_request(conf: Conf, role: str) -> tuple[str, str]:
    cores_key, request_key = f"spark.{role}.cores", f"spark.kubernetes.{role}.request.cores"
    cores = conf.integer(cores_key, 1, least=1)
    if request_key in conf:
        request, source = conf.quantity(request_key), conf.name(request_key)
    else:
        request, source = Fraction(cores), conf.origin(cores_key)
    limit_key = f"spark.kubernetes.{role}.limit.cores"
    cpu = format_quantity(request, "cpu")
    if limit_key in conf and conf.quantity(limit_key) < request:
        raise conf.refusal(limit_key, f"below the request of {cpu} ({source}).", "Raise the limit.")
    return cpu, source


def _cpu_limit(conf: Conf, role: str) -> dict[str, str]:
    key = f"spark.kubernetes.{role}.limit.cores"
    return {"cpu": format_quantity(conf.quantity(key), "cpu")} if key in conf else {}


def _devices(conf: Conf, role: str) -> dict[str, str]:
    devices = {}
    for name in _device_names(conf, role):
        prefix = f"spark.{role}.resource.{name}"
        if f"{prefix}.amount" not in conf:
            raise InvalidJob(f"{prefix} has settings but no amount.", f"Set {prefix}.amount, or remove them.")
        if "${" in conf.written(f"{prefix}.amount"):
            raise InvalidJob(f"Spark follows no reference in {prefix}.amount.", "Write the value out.")
        if amount := conf.integer(f"{prefix}.amount", 0, least=0):
            vendor = conf.written(f"{prefix}.vendor")
            if not (name and is_label_value(name) and is_object_name(vendor)):
                raise InvalidJob(
                    f"{prefix}.amount names no Kubernetes resource.",
                    f"Set {prefix}.vendor to the device plugin's domain, such as 'nvidia.com'.",
                )
            devices[f"{vendor}/{name}"] = str(amount)
    return devices


def _device_names(conf: Conf, owner: str) -> list[str]:
    return sorted({key.partition(".")[0] for key in conf.under(f"spark.{owner}.resource.")})
