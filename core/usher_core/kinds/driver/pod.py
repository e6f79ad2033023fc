"""The adapter for a driver pod, which is charged its own requests, and its executors by its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from usher_core.kinds import spark
from usher_core.kinds.driver import sizes
from usher_core.kinds.driver.sizes import Sizes
from usher_core.model import names, spark_settings, ungating
from usher_core.model.kind import (
    InvalidJob,
    Phase,
    Placement,
    PodKind,
    PodSet,
    Progress,
    StateField,
    SuspendField,
)
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.pod import Pod, spark_role
from usher_core.model.pod_set import MAX_INT32
from usher_core.model.resources import PODS, Ref
from usher_core.model.selector import ALL
from usher_core.model.workload import owner_key

_SIZES = ("metadata", "annotations", names.EXECUTOR_SIZES_ANNOTATION)
_GATE = {"name": names.QUOTA_GATE}
_ENDINGS = {"Succeeded": Phase.SUCCEEDED, "Failed": Phase.FAILED}
_LANGUAGES = {"python": spark.Language.PYTHON, "r": spark.Language.R}
# Spark itself checks that shuffle data is kept, from settings that have no bearing on size.
_TAKEN_ON_TRUST = {"spark.dynamicAllocation.shuffleTracking.enabled": "true"}


class _QuotaGate(SuspendField):
    """Suspends a pod by Usher's scheduling gate, and leaves any other gates as they are."""

    def is_suspended(self, job: Manifest) -> bool:
        return _GATE in (dig(job, *self.path) or ())

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest:
        if suspended:
            return ungating.with_gate(job, names.QUOTA_GATE)
        return ungating.without_gates(job, [names.QUOTA_GATE])


class DriverPod(PodKind):
    resource = PODS
    job_filter = ALL.equals(names.QUEUED_AS_LABEL, names.QUEUED_AS_DRIVER)
    suspend_field = _QuotaGate(("spec", "schedulingGates"), suspended=[_GATE], released=[])
    state_field = StateField(("status", "phase"), terminal=tuple(_ENDINGS))
    pod_label = names.OWNER_LABEL
    role_label = names.SPARK_ROLE_LABEL

    def observe(self, job: Manifest) -> Progress:
        suspended, state = self.suspend_field.is_suspended(job), self.state_field.read(job)
        phase = _spark_ending(job) or _ENDINGS.get(state) or (Phase.IDLE if suspended else Phase.ACTIVE)
        return Progress(suspended, phase, state, suspension_confirmed=True)

    def config_maps(self, job: Manifest) -> tuple[str, ...]:
        return () if Sizes.parse(dig(job, *_SIZES)) else sizes.config_maps(job)

    def with_sizes(self, job: Manifest, config_maps: Sequence[Manifest]) -> Manifest:
        return with_value(job, _SIZES, Sizes.of(config_maps).model_dump_json(exclude_defaults=True))

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        own = ungating.without_gates({"metadata": job["metadata"], "spec": job["spec"]}, [names.QUOTA_GATE])
        lines = (f"{each['name']}: {spark.asked_by(each)} (the pod)" for each in job["spec"]["containers"])
        driver = PodSet(spark.DRIVER, 1, own, arithmetic=tuple(lines))
        if not sizes.config_maps(job):
            # A pod that spark-submit did not make has no settings, so each of its executors is an extra.
            return (driver,)
        submission = _submission(job)
        try:
            return tuple(_expecting_sidecar(each, job) for each in spark.beside(driver, submission))
        except InvalidJob as invalid:
            # The settings are read only once, so editing them would not help.
            raise InvalidJob(invalid.cause, f"{invalid.remedy} {sizes.RESUBMIT}") from None

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        return spark.ready(lambda: _submission(job), pods, executors_ran=was_ready)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        """Return the driver with its placement, and with the label and annotations for its executors.

        The admission policy has Spark pass those on.
        """
        driver, executors = placement.get(spark.DRIVER, Placement()), placement.get(spark.EXECUTOR)
        labels = {**driver.labels, self.pod_label: owner_key(Ref(PODS, "", job["metadata"]["name"]))}
        annotations = {**driver.annotations, **_settings_as_annotations(job, executors)}
        return ungating.with_placement(job, replace(driver, labels=labels, annotations=annotations))


def _expecting_sidecar(pod_set: PodSet, driver: Manifest) -> PodSet:
    """Mark elastic executors if the driver has more containers, which a webhook may add to every pod."""
    if pod_set.elastic is None or _containers(driver) <= _containers(pod_set.template):
        return pod_set
    return replace(pod_set, elastic=replace(pod_set.elastic, may_get_sidecar=True))


def _containers(pod: Manifest) -> int:
    return sum(len(dig(pod, "spec", field) or ()) for field in ("containers", "initContainers"))


def _settings_as_annotations(job: Manifest, executors: Placement | None) -> dict[str, str]:
    """Return the annotations from which the kubelet fills in the `--conf` arguments that the policy added."""
    found = Sizes.parse(dig(job, *_SIZES)) or Sizes()
    conf, pod = spark.Conf(found.settings), found.template.get("spec", {})
    added = spark.elastic_settings(conf, executors or Placement(guaranteed_count=0), pod)
    present = dig(job, "metadata", "annotations") or {}
    if names.MAX_PENDING_ANNOTATION not in present or names.SETTING_ANNOTATIONS[0] in present:
        return dict(zip(names.SETTING_ANNOTATIONS, map("=".join, added.items()), strict=False))
    # A driver of format version 2 has arguments for two settings, which outrank the job's own values.
    values = added | found.settings
    return {
        names.MAX_PENDING_ANNOTATION: values[spark_settings.MAX_PENDING],
        names.MAX_FAILURES_ANNOTATION: values.get(spark_settings.MAX_FAILURES, str(MAX_INT32)),
    }


def _submission(job: Manifest) -> spark.Submission:
    found = Sizes.parse(dig(job, *_SIZES))
    if found is None:
        raise InvalidJob("Its executors' sizes have not been read yet.", "Wait for Usher's next sweep.")
    version = spark.version_of(dig(job, "metadata", "labels", "spark-version"))
    arguments = _spark_container(job).get("args") or []
    return spark.Submission(
        conf=spark.Conf(found.settings | _TAKEN_ON_TRUST, version),
        language=_LANGUAGES.get(found.settings.get("spark.kubernetes.resource.type", ""), spark.Language.JVM),
        templates={spark.EXECUTOR: found.template},
        main_class=dict(pairwise(arguments)).get("--class", ""),
        terms=spark.Terms(dig(job, "metadata", "annotations") or {}),
    )


def _spark_ending(job: Manifest) -> Phase | None:
    """Return the job's phase if Spark's container has exited for good, even if a sidecar still runs."""
    name = _spark_container(job).get("name")
    statuses = (each for each in dig(job, "status", "containerStatuses") or () if each["name"] == name)
    exited = next((dig(each, "state", "terminated") for each in statuses), None)
    if exited and dig(job, "spec", "restartPolicy") == "Never":
        return Phase.FAILED if exited.get("exitCode") else Phase.SUCCEEDED
    return None


def _spark_container(job: Manifest) -> Manifest:
    containers = dig(job, "spec", "containers") or ()
    return next((each for each in containers if spark_role(each) == spark.DRIVER), {})
