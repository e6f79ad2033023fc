"""What the operator's mutating webhook adds to each pod that Spark creates."""

import re
from dataclasses import replace

from usher_core.kinds import spark
from usher_core.kinds.kubeflow.submission import container_name
from usher_core.kinds.pod_resources import check_resources
from usher_core.kinds.pod_template import object_at, objects_at, with_entries
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.quantity import format_quantity, parse_quantity

_JAVA_UNIT = re.compile(r"([kmgtp])b?$", re.IGNORECASE)
_ADDED_CONTAINERS = {"sidecars": "containers", "initContainers": "initContainers"}


def mutated(job: Manifest, pod_set: PodSet) -> PodSet:
    role = pod_set.name
    pod = _with_scheduling(job, role, pod_set.template["spec"])
    lines = list(pod_set.arithmetic)
    for field, target in _ADDED_CONTAINERS.items():
        present, where = objects_at(pod, target), f"spec.{role}.{field}"
        if added := _new_containers(objects_at(job, "spec", role, field), present, where):
            pod = {**pod, target: [*present, *added]}
            lines += [
                f"{container.get('name')}: {spark.asked_by(container)} ({where})" for container in added
            ]

    check_resources({"spec": pod}, f"The {role} pod")
    containers = list(pod["containers"])
    at = _main_container(containers, role)
    gpu = _gpu(job, role)
    limits = _memory_limit(job, role, containers[at]) | gpu
    containers[at] = with_entries(containers[at], ("resources", "limits"), limits)
    lines += [f"{name} {amount} (spec.{role}.gpu)" for name, amount in gpu.items()]

    template = with_value(pod_set.template, ("spec",), {**pod, "containers": containers})
    check_resources(template, f"The {role} pod")
    return replace(pod_set, template=template, arithmetic=tuple(lines))


def _with_scheduling(job: Manifest, role: str, pod: Manifest) -> Manifest:
    own = object_at(job, "spec", role)
    pod = with_entries(pod, ("nodeSelector",), object_at(job, "spec", role, "nodeSelector"))
    if tolerations := objects_at(job, "spec", role, "tolerations"):
        pod = {**pod, "tolerations": [*objects_at(pod, "tolerations"), *tolerations]}
    if own.get("affinity") is not None:
        pod = {**pod, "affinity": own["affinity"]}
    batch_scheduler = dig(job, "spec", "batchScheduler")
    names = {
        "priorityClassName": own.get("priorityClassName"),
        "schedulerName": own.get("schedulerName") if batch_scheduler is None else batch_scheduler,
    }
    return pod | {field: name for field, name in names.items() if name}


def _new_containers(wanted: list[Manifest], present: list[Manifest], where: str) -> list[Manifest]:
    """Return the containers that the webhook adds. It skips one whose name and image the pod already has."""
    images = {str(container.get("name")): container.get("image") for container in present}
    added = []
    for container in wanted:
        name = str(container.get("name"))
        if name not in images:
            images[name] = container.get("image")
            added.append(container)
        elif images[name] != container.get("image"):
            raise InvalidJob(f"{where} adds a second container named {name[:63]!r}.", "Rename one of them.")
    return added


def _main_container(containers: list[Manifest], role: str) -> int:
    """Return the index of the container that the webhook takes for Spark's.

    It goes by name, else takes the pod's first container, even if Spark runs in another.
    """
    names = (container_name(role), role) if role == spark.EXECUTOR else (container_name(role),)
    return next((at for at, container in enumerate(containers) if container.get("name") in names), 0)


def _gpu(job: Manifest, role: str) -> dict[str, str]:
    gpu = object_at(job, "spec", role, "gpu")
    name, quantity = gpu.get("name"), gpu.get("quantity")
    return {str(name): str(quantity)} if name and isinstance(quantity, int) and quantity > 0 else {}


def _memory_limit(job: Manifest, role: str, container: Manifest) -> dict[str, str]:
    written = dig(job, "spec", role, "memoryLimit")
    if written is None:
        return {}
    text = str(written).strip()
    where = f"spec.{role}.memoryLimit is {text[:32]!r}"
    try:
        limit = parse_quantity(_JAVA_UNIT.sub(lambda unit: f"{unit[1].upper()}i", text))
    except ValueError:
        raise InvalidJob(f"{where}, which is not a size.", "Use a number and a unit, such as '4g'.") from None
    request = dig(container, "resources", "requests", "memory")
    if request is not None and limit < parse_quantity(request):
        raise InvalidJob(f"{where}, below the {request} that heap and overhead request.", "Raise it.")
    return {"memory": format_quantity(limit, "memory")}
