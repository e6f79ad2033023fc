"""What the probes say. Anyone in the cluster can ask, so no answer names a job."""

from collections.abc import Mapping
from dataclasses import dataclass

from usher_core.model import errors
from usher_core.model.resources import Resource

# As the shipped PingSource and alert have them.
SWEEP_SECONDS = 120
STALE_SECONDS = 900
# A request takes up to about 30 s.
UNANSWERED_SECONDS = 300


@dataclass(frozen=True)
class Health:
    watch_faults: Mapping[Resource, errors.ClusterError]
    job_resources: frozenset[Resource]
    seconds_since_sweep: float | None
    seconds_unanswered: float
    sweep_failed: bool

    @property
    def why_not_alive(self) -> list[str]:
        """Only what a restart can repair. One for a refused watch would stop the kinds that still work."""
        if self.seconds_unanswered > UNANSWERED_SECONDS:
            return [f"The functions have not answered a sweep in {UNANSWERED_SECONDS} s."]
        return []

    @property
    def why_not_ready(self) -> list[str]:
        causes = self.why_not_alive + [
            f"The watch of {resource.qualified_name} fails: {type(fault).__name__}."
            for resource, fault in self.watch_faults.items()
            # Without its CRD, a kind has no jobs to miss.
            if not (isinstance(fault, errors.NotFound) and resource in self.job_resources)
        ]
        if self.seconds_since_sweep is None:
            causes.append("No sweep has ended yet.")
        elif self.seconds_since_sweep > STALE_SECONDS:
            causes.append(f"No sweep has ended in {STALE_SECONDS} s.")
        elif self.sweep_failed:
            causes.append("The last sweep failed. `usher doctor` says why.")
        return causes
