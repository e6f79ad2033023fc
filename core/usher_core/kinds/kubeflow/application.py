"""The adapter for Kubeflow's SparkApplication, and the fields into which it writes an admission.

A pod is made in three steps: the operator's settings, Spark, and the operator's webhook.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from usher_core.kinds import spark
from usher_core.kinds.kubeflow import settings, status, submission, webhook
from usher_core.kinds.pod_template import object_at, objects_at, with_entries, with_items
from usher_core.model.kind import Kind, Placement, PodSet, Progress
from usher_core.model.manifest import Manifest, dig, with_value, without_empties
from usher_core.model.names import QUOTA_GATE, SPARK_ROLE_LABEL
from usher_core.model.pod import Pod
from usher_core.model.resources import Resource

_INERT = ("arguments", "deps", "hadoopConf", "restartPolicy", "sparkUIOptions", "timeToLiveSeconds")


class KubeflowApplication(Kind):
    resource = Resource("sparkoperator.k8s.io", "v1beta2", "SparkApplication", "sparkapplications")
    suspend_field = status.SUSPEND_FIELD
    state_field = status.STATE_FIELD
    pod_label = "sparkoperator.k8s.io/app-name"
    role_label = SPARK_ROLE_LABEL
    inert_fields = tuple(("spec", field) for field in _INERT)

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
        return spark.ready(
            lambda: submission.of(job), pods, executors_ran=was_ready or status.executors_ran(job)
        )

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        return _placed(job, placement)


def _placed(job: Manifest, placements: Mapping[str, Placement]) -> Manifest:
    if any(placement.node_selector for placement in placements.values()):
        job = _with_selector_in_roles(job)
    for role in settings.ROLES:
        if role in placements:
            job = _with_gates(_with_typed_fields(job, role, placements[role]), role, placements[role])
    if spark.EXECUTOR in placements:
        job = _with_settings(job, placements[spark.EXECUTOR])
    return job


def _with_selector_in_roles(job: Manifest) -> Manifest:
    """Move spec.nodeSelector into both roles, since the operator rejects it beside a role's own."""
    shared, conf = object_at(job, "spec", "nodeSelector"), object_at(job, *settings.CONF)
    for role in settings.ROLES:
        # A role's setting outranks the shared selector, and would be outranked by the role's field.
        prefix, path = f"spark.kubernetes.{role}.node.selector.", ("spec", role, "nodeSelector")
        job = with_entries(job, path, {key: shared[key] for key in shared if prefix + key not in conf})
    return with_value(job, ("spec", "nodeSelector"), None)


def _with_typed_fields(job: Manifest, role: str, placement: Placement) -> Manifest:
    job = with_entries(job, ("spec", role, "labels"), placement.labels)
    job = with_entries(job, ("spec", role, "annotations"), placement.annotations)
    job = with_entries(job, ("spec", role, "nodeSelector"), placement.node_selector)
    # The operator's webhook may drop empty text, and what was placed must be found again as it was written.
    tolerations = ({key: value for key, value in t.items() if value != ""} for t in placement.tolerations)
    return with_items(job, ("spec", role, "tolerations"), tolerations)


def _with_gates(job: Manifest, role: str, placement: Placement) -> Manifest:
    """Add gates to the role's template, the only field for them, and the Spark container that it needs."""
    pod = ("spec", role, "template", "spec")
    # Where no template can carry Usher's own gate, the admission policy adds it to each pod.
    gates = [
        each
        for each in placement.scheduling_gates
        if submission.takes_templates(job) or each["name"] != QUOTA_GATE
    ]
    if gates:
        submission.check_takes_templates(job, "Its admission needs a scheduling gate")
        job = with_items(job, (*pod, "schedulingGates"), gates)
    if dig(job, "spec", role, "template") is not None and not objects_at(job, *pod, "containers"):
        job = with_items(job, (*pod, "containers"), [{"name": submission.container_name(role)}])
    return job


def _with_settings(job: Manifest, placement: Placement) -> Manifest:
    if settings.relies_on_default_count(job):
        # The webhook fills in its default only in some states. Without it, Spark would start two.
        job = with_value(job, settings.INSTANCES, 1)
    conf = spark.Conf(object_at(job, *settings.CONF) | submission.container_settings())
    executor = object_at(job, "spec", spark.EXECUTOR)
    # The operator's webhook puts the executor's own grace period and lifecycle over the template's.
    pod = object_at(executor, "template", "spec") | without_empties(executor)
    return with_entries(job, settings.CONF, spark.elastic_settings(conf, placement, pod))
