"""The adapter for any described kind."""

from collections.abc import Mapping, Sequence

from usher_core.kinds.described import placement as placing
from usher_core.kinds.described import sizing
from usher_core.kinds.described.description import Description
from usher_core.kinds.described.evaluation import Evaluation
from usher_core.model.kind import (
    InvalidJob,
    Kind,
    Phase,
    Placement,
    PodSet,
    Problem,
    Progress,
    SuspendEffect,
    SuspendField,
)
from usher_core.model.manifest import Manifest, dig, is_among
from usher_core.model.names import POD_SET_LABEL
from usher_core.model.pod import Pod
from usher_core.model.resources import Resource


class DescribedKind(Kind):
    role_label = POD_SET_LABEL

    def __init__(self, description: Description) -> None:
        self.description = description
        self.resource = Resource(**description.resource.model_dump())
        hold = description.hold
        self.suspend_field = SuspendField(hold.path, hold.held, hold.released)
        self.suspend_effect = SuspendEffect[hold.effect.upper()]
        self.deletes_pending_pods = hold.deletes_pending_pods
        self.pod_label = description.pods.label
        for key, value in description.pods.also.items():
            if isinstance(value, str):
                self.pod_filter = self.pod_filter.equals(key, value)
            else:
                self.pod_filter = self.pod_filter.among(key, *value)

    def observe(self, job: Manifest) -> Progress:
        status, suspended = self.description.status, self._is_suspended(job)
        # A cancelled job that is not suspended may still run an exit step. Its operator then ends it.
        cancelled = self._cancelled_by_suspend_field(job) or (
            suspended and self._cancelled_by_other_field(job)
        )
        evaluate = Evaluation(self.description, job)
        tests = {Phase.SUCCEEDED: status.succeeded, Phase.FAILED: status.failed, Phase.ACTIVE: status.active}
        try:
            phase = next((phase for phase, test in tests.items() if evaluate(test)), Phase.IDLE)
        except InvalidJob as invalid:
            fault = Problem(invalid.cause, invalid.remedy)
            # A running job counts as active and keeps its quota. A suspended job must be able to return it.
            return Progress(
                suspended, Phase.IDLE if suspended else Phase.ACTIVE, cancelled=cancelled, fault=fault
            )
        return Progress(
            suspended,
            phase,
            degraded=phase is not Phase.ACTIVE,
            reruns_on_edit=status.reruns,
            pods_may_return=status.pods_may_return,
            cancelled=cancelled,
        )

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        return sizing.pod_sets(self.description, job)

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        shown = [{"labels": pod.labels, "phase": pod.status.phase, "ready": pod.ready} for pod in pods]
        try:
            return bool(Evaluation(self.description, job, shown)(self.description.status.ready))
        except InvalidJob:
            # Kueue evicts a job that is not ready, and a fault in a description must kill no work.
            return True

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest:
        if self._cancelled_by_suspend_field(job) or not self._has_suspend_field(job):
            return job
        return self.suspend_field.with_suspend(job, suspended)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        for described in self.description.pod_sets:
            if described.name in placement:
                job = placing.placed(job, described, placement[described.name])
        # A running job gets no settings, so that it is not stopped because its description has gained one.
        return placing.with_settings(job, self.description) if self._is_suspended(job) else job

    def _is_suspended(self, job: Manifest) -> bool:
        return self.suspend_field.is_suspended(job) and self._has_suspend_field(job)

    def _cancelled_by_suspend_field(self, job: Manifest) -> bool:
        return is_among(dig(job, *self.suspend_field.path), self.description.cancelling_holds)

    def _cancelled_by_other_field(self, job: Manifest) -> bool:
        cancel = self.description.cancel
        return cancel is not None and is_among(dig(job, *cancel.path), cancel.values)

    def _has_suspend_field(self, job: Manifest) -> bool:
        applies = self.description.hold.applies
        try:
            return applies is None or bool(Evaluation(self.description, job)(applies))
        except InvalidJob:
            return True
