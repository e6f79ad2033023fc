"""Whose a Workload is. An extra's is its job's, though its owner is a pod."""

from collections import defaultdict
from collections.abc import Iterable

from usher_cli.console.output import counted
from usher_cli.inspection.spark_pods import application_of
from usher_core.model import names
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import Workload


def client_mode_application(workload: Workload) -> str:
    return application_of(workload.pod_name, {}) if workload.guarantee_name == names.NO_GUARANTEE else ""


def job_key(workload: Workload) -> tuple[str, str]:
    """The same for all extras of one job."""
    return workload.metadata.namespace, client_mode_application(
        workload
    ) or workload.guarantee_name or workload.name


class Owners:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._by_name = {(each.metadata.namespace, each.name): each for each in workloads}

    def of(self, workload: Workload, count: int = 1) -> str:
        """`count` is for several extras of one job."""
        namespace = workload.metadata.namespace
        if not workload.guarantee_name:
            owner = workload.owner
            kind, name = (owner.kind, owner.name) if owner else (WORKLOADS.kind, workload.name)
            return f"{kind} {namespace}/{name}"
        if application := client_mode_application(workload):
            return f"{counted(count, 'client-mode executor')} of {namespace}/{application}"
        parent = self._by_name.get((namespace, workload.guarantee_name))
        job = self.of(parent) if parent and not parent.guarantee_name else f"a former job in {namespace}"
        return f"{counted(count, 'extra executor')} of {job}"

    def of_each(self, workloads: Iterable[Workload]) -> list[str]:
        """With a job's extras counted, and not named one by one."""
        alike = defaultdict(list)
        for workload in workloads:
            alike[job_key(workload), bool(workload.guarantee_name)].append(workload)
        return [self.of(each[0], len(each)) for each in alike.values()]
