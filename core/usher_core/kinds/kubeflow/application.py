"""The adapter. A pod is made in three steps: the operator's settings, Spark, and the operator's webhook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from usher_core.kinds import spark
from usher_core.kinds.kubeflow import placement as placing
from usher_core.kinds.kubeflow import status, submission, webhook
from usher_core.model.kind import InvalidJob, Placement, PodSet, Progress, SuspendEffect
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import Resource
from usher_core.model.selector import ALL


class KubeflowApplication:
    resource = Resource("sparkoperator.k8s.io", "v1beta2", "SparkApplication", "sparkapplications")
    suspend_field = status.SUSPEND_FIELD
    state_field = status.STATE_FIELD
    suspend_effect = SuspendEffect.STOPS
    deletes_pending_pods = False
    pod_label = "sparkoperator.k8s.io/app-name"
    pod_filter = ALL
    role_label = "spark-role"
    inert_fields = tuple(
        ("spec", field)
        for field in (
            "arguments",
            "deps",
            "hadoopConf",
            "restartPolicy",
            "sparkUIOptions",
            "timeToLiveSeconds",
        )
    )

    def observe(self, job: Manifest) -> Progress:
        return status.progress(job)

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        submission.check_operator_accepts(job)
        declared = (
            replace(pod_set, declarations=submission.declarations(job, pod_set.name))
            for pod_set in spark.pod_sets(submission.of(job))
        )
        return tuple(webhook.mutated(job, pod_set) for pod_set in declared)

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        try:
            submitted = submission.of(job)
        except InvalidJob:
            submitted = None
        return spark.ready(submitted, pods, executors_ran=was_ready or status.executors_ran(job))

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest:
        return self.suspend_field.with_suspend(job, suspended)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        return placing.placed(job, placement)
