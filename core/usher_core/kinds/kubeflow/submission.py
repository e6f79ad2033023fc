"""What the Kubeflow operator passes to spark-submit, and which jobs it rejects."""

import re

from usher_core.kinds import spark
from usher_core.kinds.kubeflow import settings
from usher_core.kinds.kubeflow.settings import ROLES
from usher_core.kinds.pod_template import object_at
from usher_core.model.kind import SECTIONS, Declaration, InvalidJob
from usher_core.model.manifest import Manifest, dig

# The operator compares semantic versions, and takes any other text for an old one.
_VERSION = re.compile(r"v?(?P<major>[1-9]\d{0,8})(\.\d+(\.\d+(-[\w.-]+)?(\+[\w.-]+)?)?)?", re.ASCII)


def of(job: Manifest) -> spark.Submission:
    version = spark.version_of(dig(job, "spec", "sparkVersion"))
    return spark.Submission(
        conf=spark.Conf(settings.effective(job) | container_settings(), version, settings.field_names(job)),
        language=_language(job),
        # The operator always writes a template file of its own, so one named in sparkConf is never read.
        templates={role: object_at(job, "spec", role, "template") for role in ROLES},
        main_class=str(dig(job, "spec", "mainClass") or ""),
        terms=_terms(job),
    )


def _terms(job: Manifest) -> spark.Terms:
    schedulers = [("spec", "batchScheduler"), *(("spec", role, "schedulerName") for role in ROLES)]
    others = (".".join(path) for path in schedulers if spark.is_another_scheduler(dig(job, *path)))
    no_template = "the operator takes no pod template with this spec.sparkVersion"
    return spark.Terms(
        object_at(job, "metadata", "annotations"),
        scheduler_field=next(others, ""),
        why_no_template="" if takes_templates(job) else no_template,
    )


def container_name(role: str) -> str:
    return f"spark-kubernetes-{role}"


def container_settings() -> dict[str, str]:
    """Return the settings by which the operator names Spark's container in each pod template."""
    return {f"spark.kubernetes.{role}.podTemplateContainerName": container_name(role) for role in ROLES}


def check_operator_accepts(job: Manifest) -> None:
    if dig(job, "spec", "mode") not in (None, "", "cluster"):
        raise InvalidJob(
            "spec.mode is a client mode, so the driver would have no pod of its own to reserve and to stop.",
            "Use 'cluster'.",
        )
    spark.check_name(job)
    own = dig(job, "metadata", "namespace")
    if own and dig(job, *settings.CONF, "spark.kubernetes.namespace") not in (None, own):
        raise InvalidJob(
            "spark.kubernetes.namespace is not the application's own, so its pods could not be found.",
            "Remove it.",
        )
    if str(dig(job, "spec", "mainApplicationFile")).startswith("-"):
        raise InvalidJob(
            "spec.mainApplicationFile is an option of spark-submit, which would then take spec.arguments "
            "for settings too.",
            "Name the program, and put settings in spec.sparkConf.",
        )
    for role in ROLES:
        if dig(job, "spec", "nodeSelector") and dig(job, "spec", role, "nodeSelector"):
            raise InvalidJob(
                f"The operator rejects spec.nodeSelector together with spec.{role}.nodeSelector.",
                "Move the first into both roles.",
            )
        if dig(job, "spec", role, "template"):
            check_takes_templates(job, f"spec.{role}.template is set")


def check_takes_templates(job: Manifest, need: str) -> None:
    if not takes_templates(job):
        raise InvalidJob(
            f"{need}, but the operator takes a pod template only from Spark 3.0.0 on.",
            "Set spec.sparkVersion to such a version, as three numbers.",
        )


def takes_templates(job: Manifest) -> bool:
    text = str(dig(job, "spec", "sparkVersion"))
    version = _VERSION.fullmatch(text)
    return bool(version and int(version["major"]) >= 3 and not text.removeprefix("v").startswith("3.0.0-"))


def declarations(job: Manifest, role: str) -> tuple[Declaration, ...]:
    """Return each label and annotation that the job gives a role's pods. A later one overrides an earlier."""
    passed_on = {key: job["metadata"]["labels"][key] for key in settings.passed_on_labels(job)}
    found = [
        *Declaration.all_in(dig(job, "spec", role, "template"), f"the {role} pod template's"),
        *spark.declared_in(spark.Conf(object_at(job, *settings.CONF)), role),
        *Declaration.all_in({"metadata": {"labels": passed_on}}, "the application's"),
        *(
            Declaration(section, key, str(value), f"spec.{role}.{section}s.{key}")
            for section in SECTIONS
            for key, value in object_at(job, "spec", role, f"{section}s").items()
        ),
    ]
    if (queue := settings.yunikorn_queue(job)) is not None:
        found.append(Declaration("label", "queue", str(queue), "spec.batchSchedulerOptions.queue"))
    return tuple(found)


def _language(job: Manifest) -> spark.Language:
    """Return the language by the program's file name, as spark-submit does. It is never told spec.type."""
    program = str(dig(job, "spec", "mainApplicationFile"))
    if program.endswith(".py"):
        return spark.Language.PYTHON
    return spark.Language.R if program.endswith((".R", ".r")) else spark.Language.JVM
