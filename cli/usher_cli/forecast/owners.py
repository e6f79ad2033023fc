"""Names the job that a Workload belongs to. An extra's Workload belongs to its job, though a pod owns it."""

from collections import defaultdict
from collections.abc import Iterable

from usher_cli.console.output import counted
from usher_cli.inspection.spark_pods import application_of
from usher_core.model import names
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import Workload


def _client_mode_application(workload: Workload) -> str:
    return application_of(workload.pod_name, {}) if workload.guarantee_name == names.NO_GUARANTEE else ""


def job_key(workload: Workload) -> tuple[str, str]:
    """Return a key that identifies the Workload's job, and so is the same for all extras of one job."""
    name = _client_mode_application(workload) or workload.guarantee_name or workload.name
    return workload.metadata.namespace, name


class Owners:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._by_name = {(each.metadata.namespace, each.name): each for each in workloads}

    def of(self, workload: Workload, count: int = 1) -> str:
        """Return the Workload's job as a phrase. With `count`, the phrase covers that many of its extras."""
        namespace = workload.metadata.namespace
        if not workload.guarantee_name:
            owner = workload.owner
            kind, name = (owner.kind, owner.name) if owner else (WORKLOADS.kind, workload.name)
            return f"{kind} {namespace}/{name}"
        if application := _client_mode_application(workload):
            return f"{counted(count, 'client-mode executor')} of {namespace}/{application}"
        parent = self._by_name.get((namespace, workload.guarantee_name))
        job = self.of(parent) if parent and not parent.guarantee_name else f"a former job in {namespace}"
        return f"{counted(count, 'extra executor')} of {job}"

    def of_each(self, workloads: Iterable[Workload]) -> list[str]:
        """Return a phrase for each job of these Workloads. A job's extras are counted, not named."""
        alike = defaultdict(list)
        for workload in workloads:
            alike[job_key(workload), bool(workload.guarantee_name)].append(workload)
        return [self.of(each[0], len(each)) for each in alike.values()]
