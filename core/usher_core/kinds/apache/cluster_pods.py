"""The pods of a SparkCluster. The operator gives them no resources, so they have what the user wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

from usher_core.kinds.pod_resources import check_resources, stated_resources
from usher_core.kinds.pod_template import object_at, objects_at
from usher_core.kinds.spark import Conf, asked_by
from usher_core.model.kind import Declaration, InvalidJob, PodSet, Problem
from usher_core.model.manifest import Manifest, with_value

# Each is at once a pod set's name, the value of the `spark-role` label and the name of Spark's container.
MASTER = "master"
WORKER = "worker"

TEMPLATES = {role: ("spec", f"{role}Spec", "statefulSetSpec", "template") for role in (MASTER, WORKER)}

_CORES, _MEMORY, _DAEMON_MEMORY = "SPARK_WORKER_CORES", "SPARK_WORKER_MEMORY", "SPARK_DAEMON_MEMORY"


@dataclass(frozen=True)
class _Estimate:
    quantity: str
    source: str


def one_pod(job: Manifest, role: str) -> PodSet:
    """Return the pod set of one master or worker pod. May raise InvalidJob."""
    where = f"The {role} pod"
    written = {part: object_at(job, *TEMPLATES[role], part) for part in ("metadata", "spec")}
    _check_stateful_set_accepts(written["spec"], where)
    check_resources(written, where)

    containers = objects_at(written, "spec", "containers", where=where)
    if not any(container.get("name") == role for container in containers):
        containers.append({"name": role})
    index = [container.get("name") for container in containers].index(role)
    stated = stated_resources(containers[index]) | stated_resources(written["spec"])
    unstated = [resource for resource in ("cpu", "memory") if resource not in stated]
    estimates = _estimates(containers[index], role, unstated)
    arithmetic = (
        *_stated_lines(written["spec"]),
        *(f"{name} {guess.quantity} (estimated from {guess.source})" for name, guess in estimates.items()),
    )
    for name, guess in estimates.items():
        containers[index] = with_value(containers[index], ("resources", "requests", name), guess.quantity)

    template = with_value(written, ("spec", "containers"), containers)
    # The operator overwrites the template's scheduler, even when sparkConf names none.
    scheduler = Conf(object_at(job, "spec", "sparkConf")).text("spark.kubernetes.scheduler.name")
    return PodSet(
        role,
        1,
        with_value(template, ("spec", "schedulerName"), scheduler or None),
        arithmetic=arithmetic or ("no requests (the pod template)",),
        guess=_guess(role, unstated, estimates),
        declarations=tuple(Declaration.all_in(written, f"the {role} pod template's")),
    )


def _check_stateful_set_accepts(spec: Manifest, where: str) -> None:
    if spec.get("restartPolicy") not in (None, "", "Always"):
        raise InvalidJob(
            f"{where}'s restartPolicy is not Always, which a StatefulSet requires.", "Remove it."
        )
    if spec.get("activeDeadlineSeconds") is not None:
        raise InvalidJob(f"{where} sets activeDeadlineSeconds, which a StatefulSet forbids.", "Remove it.")


def _estimates(container: Manifest, role: str, resources: list[str]) -> dict[str, _Estimate]:
    environment, found = _environment(container, role), {}
    if "cpu" in resources and role == WORKER and _CORES in environment:
        found["cpu"] = _Estimate(str(environment.integer(_CORES, 0, least=1)), _CORES)
    # A worker's own heap says nothing of its size: without a figure it offers executors the whole machine.
    if "memory" in resources and (role == MASTER or _MEMORY in environment):
        heaps = (_MEMORY, _DAEMON_MEMORY) if role == WORKER else (_DAEMON_MEMORY,)
        if given := [name for name in heaps if name in environment]:
            total = sum(_mebibytes(environment, name) for name in given)
            found["memory"] = _Estimate(f"{total}Mi", " + ".join(given))
    return found


def _mebibytes(environment: Conf, name: str) -> int:
    if size := environment.mebibytes(name, 0, unit=1):
        return size
    raise environment.refusal(name, "which is less than 1 MiB.", "Give it a unit, such as '4g'.")


def _environment(container: Manifest, role: str) -> Conf:
    """Return the container's variables that have literal values. Of two with one name, the last counts."""
    variables = objects_at(container, "env", where=f"The {role} container")
    values = {str(variable.get("name")): variable.get("value") for variable in variables}
    return Conf({name: value for name, value in values.items() if value and "$(" not in str(value)})


def _guess(role: str, unstated: list[str], estimates: dict[str, _Estimate]) -> Problem | None:
    if not unstated:
        return None
    charges = " and ".join(
        f"{name} is estimated at {estimates[name].quantity} from {estimates[name].source}"
        if name in estimates
        else f"{name} is not charged unless a LimitRange has a default"
        for name in unstated
    )
    return Problem(
        f"The {role} container requests no {' or '.join(unstated)}, so {charges}.",
        f"Set its resources in {'.'.join(TEMPLATES[role])}.",
    )


def _stated_lines(spec: Manifest) -> Iterator[str]:
    parts = [
        (f"{kind} {container.get('name', '')}", container)
        for kind, field in (("container", "containers"), ("init container", "initContainers"))
        for container in objects_at(spec, field)
    ]
    for title, part in (*parts, ("the whole pod", spec)):
        if stated_resources(part):
            yield f"{title}: {asked_by(part)} (the pod template)"
