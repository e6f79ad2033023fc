"""Carries out the cleanup, and prints each step.

Executors are ungated first, while their job's Workload still names their flavor.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from usher_cli.commands.uninstall import cleanup, elastic_runs, ungating_policy
from usher_cli.commands.uninstall.cleanup import Effect, Inventory
from usher_cli.commands.uninstall.elastic_runs import Run
from usher_cli.commands.uninstall.ungating_policy import LOADING_SECONDS, POLL_SECONDS
from usher_cli.console.output import note, say
from usher_cli.installation import ungating_policies
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Conflict, Forbidden, Refused, Unavailable
from usher_core.model.names import FORMAT_LABEL, USAGE_KEY
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource
from usher_core.rules.job import Job

_UNGATING_SECONDS = 2


@dataclass(frozen=True)
class Removal:
    cluster: Cluster
    namespace: str
    dry_run: bool
    mutating: Resource | None
    """The resource of MutatingAdmissionPolicies, or None if they are not served or not to be used."""
    start_waiting: bool

    def remove(self, found: Inventory) -> int:
        """Clean up everything in the inventory, and return how many jobs, pods and Workloads are left."""
        self._prune()
        self._unmark_runs_without_workload(found.runs)
        unserved = [run.job.ref for run in self._leave_policies(found.runs)]
        still_gated = self.ungate(found.runs, self.namespace)
        kept: set[Ref] = set()
        left, deadline = len(still_gated), time.monotonic() + LOADING_SECONDS
        for job in found.jobs:
            effect = cleanup.effect_on(job)
            if job.ref in unserved or job.ref in still_gated.values():
                say(f"{job.ref} keeps its Workload, while its executors need this command to ungate them.")
            elif effect is Effect.GATED:
                say(f"{job.ref} {effect}. Let it end, or delete it.")
            elif effect is Effect.NEWER:
                say(f"{job.ref} {effect}. Use that release, or remove a copied label {FORMAT_LABEL}.")
            elif effect is Effect.STARTS and not (self.start_waiting or self.dry_run):
                say(f"{job.ref} waits for quota that will never come. Delete it, or add --start-waiting.")
            elif self._succeeds(job.ref, partial(self._restore, job, deadline)):
                say(f"{job.ref} {effect}.")
                continue
            # A job that still has its marks but no Workload would be stopped if Usher came back.
            kept |= {Ref(WORKLOADS, job.ref.namespace, name) for name in job.workload_names}
            left += 1
        for ref in found.workloads:
            if ref in kept:
                continue
            remove = partial(cleanup.remove_workload, self.cluster, ref)
            if self._succeeds(ref, partial(_retry_refused, remove, deadline)):
                say(f"{ref} {self._is} deleted.")
            else:
                left += 1
        return left

    def ungate(self, runs: list[Run], namespace: str) -> dict[Ref, Ref | None]:
        """Ungate the namespace's executors. Return those that stay gated, each with its job if that runs."""
        deadline, left = time.monotonic() + LOADING_SECONDS, {}
        for pod in list(elastic_runs.gated(self.cluster, namespace)):
            ref = Ref(PODS, pod["metadata"]["namespace"], pod["metadata"]["name"])
            ungate = partial(cleanup.ungate, self.cluster, ref, runs)
            if self._succeeds(ref, partial(_retry_refused, ungate, deadline)):
                say(f"{ref} {self._is} ungated.")
            else:
                left[ref] = next((run.job.ref for run in runs if run.has(pod)), None)
        return left

    def ungate_until_they_end(self, runs: list[Run]) -> None:
        while runs:
            time.sleep(_UNGATING_SECONDS)
            try:
                for namespace in {run.job.ref.namespace for run in runs}:
                    self.ungate(runs, namespace)
                runs = [run for run in runs if run.is_still_running(self.cluster)]
            except Unavailable as fault:
                note(f"Trying again: {fault}")

    def _restore(self, job: Job, deadline: float) -> None:
        restore = partial(cleanup.restore, self.cluster, job)
        is_guarded = job.is_pod or USAGE_KEY in job.metadata.labels
        return _retry_refused(restore, deadline) if is_guarded else restore()

    def _unmark_runs_without_workload(self, runs: list[Run]) -> None:
        """Unmark the jobs that run without a Workload. Their ungating policies apply only after that."""
        deadline = time.monotonic() + LOADING_SECONDS
        for run in runs:
            if not run.workload_uid and cleanup.effect_on(run.job) is Effect.RUNS_ON:
                self._succeeds(run.job.ref, partial(self._restore, run.job, deadline))

    def _leave_policies(self, runs: list[Run]) -> list[Run]:
        """Create an ungating policy for each run, and return the runs for which none takes effect."""
        if self.mutating is None:
            return runs
        served = []
        for run in runs:
            ref = ungating_policy.ref_for(run, self.mutating)
            if self._succeeds(run.job.ref, partial(ungating_policy.leave, self.cluster, run, self.mutating)):
                say(f"{ref} {self._is} left to ungate the new executors of {run.job.ref}.")
                served.append(run)
        failing = [] if self.dry_run else ungating_policy.not_in_effect(self.cluster, served)
        for run in failing:
            note(f"The API server does not apply the policy for {run.job.ref}.")
        return [run for run in runs if run in failing or run not in served]

    def _prune(self) -> None:
        try:
            if self.dry_run:
                for ref in ungating_policies.spent(self.cluster, self.namespace):
                    say(f"{ref} would be deleted.")
            else:
                ungating_policies.prune(self.cluster, say, self.namespace)
        except Forbidden as fault:
            # A user who may not remove these policies cannot have created one either.
            note(f"Cannot remove the policies of an earlier uninstall, if there are any: {fault}")

    def _succeeds(self, ref: Ref, step: Callable[[], None]) -> bool:
        try:
            if not self.dry_run:
                step()
        except (Conflict, Forbidden, Refused) as fault:
            note(f"Cannot clean up {ref}: {fault}")
            return False
        return True

    @property
    def _is(self) -> str:
        return "would be" if self.dry_run else "is"


def _retry_refused(write: Callable[[], None], deadline: float) -> None:
    """Retry a refused write until the deadline. The policy usher-pods outlasts its removal by a moment."""
    while True:
        try:
            return write()
        except Refused:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)
