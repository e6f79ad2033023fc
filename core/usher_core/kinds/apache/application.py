"""SparkApplication of spark.apache.org, as the Apache Spark Kubernetes operator runs it."""

from collections.abc import Mapping, Sequence

from usher_core.kinds import spark
from usher_core.kinds.apache import SUSPEND_FIELD
from usher_core.kinds.apache.application_status import STATE_FIELD, progress, reports_running
from usher_core.kinds.pod_template import object_at, with_entries, with_placed_template
from usher_core.model.kind import InvalidJob, Kind, Placement, PodSet, Progress
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import SPARK_ROLE_LABEL
from usher_core.model.pod import Pod
from usher_core.model.resources import Resource

_CONF = ("spec", "sparkConf")
_TOLERATIONS = ("spec", "applicationTolerations")
_RETENTION = ("resourceRetainDurationMillis", "resourceRetainPolicy", "ttlAfterStopMillis")
_THRESHOLDS = (*_TOLERATIONS, "instanceConfig")
_TEMPLATES = {role: ("spec", f"{role}Spec", "podTemplateSpec") for role in (spark.DRIVER, spark.EXECUTOR)}

_VERSION = ("spec", "runtimeVersions", "sparkVersion")
_LONGEST_IMAGE_TAG = 128


class ApacheApplication(Kind):
    resource = Resource("spark.apache.org", "v1", "SparkApplication", "sparkapplications")
    suspend_field = SUSPEND_FIELD
    state_field = STATE_FIELD
    pod_label = "spark.operator/spark-app-name"
    role_label = SPARK_ROLE_LABEL
    inert_fields = (
        *(("spec", field) for field in ("configMapSpecs", "driverArgs", "driverServiceIngressList")),
        # The other two thresholds are not inert, since they may raise the guarantee.
        (*_THRESHOLDS, "maxExecutors"),
        *((*_TOLERATIONS, field) for field in ("applicationTimeoutConfig", "restartConfig", *_RETENTION)),
    )

    def observe(self, job: Manifest) -> Progress:
        return progress(job)

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        _check_operator_accepts(job)
        return spark.pod_sets(_submission(job))

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        # Without a threshold the operator reports a running state before any executor exists.
        reported = reports_running(job) and _threshold(job, "initExecutors") > 0
        return spark.ready(lambda: _submission(job), pods, executors_ran=was_ready or reported)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        for role, path in _TEMPLATES.items():
            if role not in placement:
                continue
            job = with_placed_template(job, path, placement[role])
            if dig(job, *path) is not None and object_at(job, *path).get("spec") is None:
                # Spark takes a template without containers, but fails to load one without a spec.
                job = with_value(job, (*path, "spec"), {})
        if spark.EXECUTOR not in placement:
            return job
        conf, pod = spark.Conf(object_at(job, *_CONF)), object_at(job, *_TEMPLATES[spark.EXECUTOR], "spec")
        return with_entries(job, _CONF, spark.elastic_settings(conf, placement[spark.EXECUTOR], pod))


def _check_operator_accepts(job: Manifest) -> None:
    if dig(job, "spec", "deploymentMode") == "ClientMode":
        raise InvalidJob("spec.deploymentMode is ClientMode, which the operator fails.", "Use ClusterMode.")
    spark.check_name(job)


def _submission(job: Manifest) -> spark.Submission:
    templates = {
        role: object_at(job, *path) for role, path in _TEMPLATES.items() if dig(job, *path) is not None
    }
    return spark.Submission(
        conf=spark.Conf(_effective_settings(job), spark.version_of(dig(job, *_VERSION))),
        language=_language(job),
        templates=templates,
        main_class=_text(job, "spec", "mainClass"),
        terms=_terms(job),
    )


def _terms(job: Manifest) -> spark.Terms:
    name = max("minExecutors", "initExecutors", key=lambda name: _threshold(job, name))
    annotations = object_at(job, "metadata", "annotations")
    return spark.Terms(
        annotations,
        threshold=_threshold(job, name),
        threshold_field=f"instanceConfig.{name}",
        enough=_threshold(job, "minExecutors"),
    )


def _effective_settings(job: Manifest) -> Manifest:
    settings = object_at(job, *_CONF)
    version = _text(job, *_VERSION)[:_LONGEST_IMAGE_TAG] or "UNKNOWN"
    for role in ("", "driver.", "executor."):
        if isinstance(image := settings.get(key := f"spark.kubernetes.{role}container.image"), str):
            settings[key] = image.replace("{{SPARK_VERSION}}", version)
    if (
        "spark.master" not in settings
        and spark.Conf(settings).text("spark.master.url.prefix", "k8s://") != "k8s://"
    ):
        raise InvalidJob(
            "spark.master.url.prefix selects a cluster manager whose pods cannot be known.", "Remove it."
        )
    return settings


def _language(job: Manifest) -> spark.Language:
    """Return the language of the first field that is set, as the operator does, so `jars` beats Python."""
    if _text(job, "spec", "jars"):
        return spark.Language.JVM
    if _text(job, "spec", "pyFiles"):
        return spark.Language.PYTHON
    if _text(job, "spec", "mainClass") == "org.apache.spark.deploy.PythonRunner":
        raise InvalidJob(
            "spec.mainClass is PythonRunner, but there is no program.", "Name it in spec.pyFiles."
        )
    return spark.Language.R if _text(job, "spec", "sparkRFiles") else spark.Language.JVM


def _threshold(job: Manifest, name: str) -> int:
    value = dig(job, *_THRESHOLDS, name)
    return value if isinstance(value, int) else 0


def _text(job: Manifest, *path: str) -> str:
    value = dig(job, *path)
    return value if isinstance(value, str) else ""
