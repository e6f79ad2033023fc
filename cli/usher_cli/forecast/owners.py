"""Names the job that a Workload belongs to. A block of extras belongs to its job."""

from collections import defaultdict
from collections.abc import Iterable

from usher_cli.console.output import counted
from usher_cli.inspection.spark_pods import application_of
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block


def _client_mode_application(workload: Workload) -> str:
    block = Block.of(workload)
    return application_of(block.first_pod, {}) if block and block.group.in_client_mode else ""


def _executors_in(workload: Workload) -> int:
    block = Block(workload)
    return block.charged if workload.has_quota else block.size


def job_key(workload: Workload) -> tuple[str, str]:
    """Return a key that identifies the Workload's job, and so is the same for all blocks of one job."""
    name = _client_mode_application(workload) or workload.guarantee_name or workload.name
    return workload.metadata.namespace, name


class Owners:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._by_name = {(each.metadata.namespace, each.name): each for each in workloads}

    def of(self, workload: Workload, *more_blocks: Workload) -> str:
        """Return the Workload as a phrase that names its job. For blocks, it counts their executors."""
        if not workload.guarantee_name:
            return self.job_of(workload)
        noun = "client-mode executor" if _client_mode_application(workload) else "extra executor"
        return (
            f"{counted(sum(map(_executors_in, (workload, *more_blocks))), noun)} of {self.job_of(workload)}"
        )

    def job_of(self, workload: Workload) -> str:
        namespace = workload.metadata.namespace
        if not workload.guarantee_name:
            owner = workload.owner
            kind, name = (owner.kind, owner.name) if owner else (WORKLOADS.kind, workload.name)
            return f"{kind} {namespace}/{name}"
        if application := _client_mode_application(workload):
            return f"{namespace}/{application}"
        parent = self._by_name.get((namespace, workload.guarantee_name))
        return self.job_of(parent) if parent and not parent.guarantee_name else f"a former job in {namespace}"

    def of_each(self, workloads: Iterable[Workload]) -> list[str]:
        """Return a phrase for each job of these Workloads. A job's extras are counted, not named."""
        alike = defaultdict(list)
        for workload in workloads:
            alike[job_key(workload), bool(workload.guarantee_name)].append(workload)
        return [self.of(*each) for each in alike.values()]
