"""Turns what an operator hands to Spark into the driver's and the executors' pod sets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from usher_core.kinds.pod_resources import check_resources, stated_resources
from usher_core.kinds.pod_template import object_at, objects_at, with_entries
from usher_core.kinds.spark.conf import DRIVER, EXECUTOR, Conf, Language
from usher_core.kinds.spark.container import check_tasks_fit, spark_container
from usher_core.kinds.spark.executors import executors
from usher_core.kinds.spark.extensions import check_extensions
from usher_core.kinds.spark.guarantee import Terms, counted, needed
from usher_core.model.kind import SECTIONS, Declaration, InvalidJob, PodSet
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import GUARANTEE_LABEL
from usher_core.model.spark_settings import MAX_FAILURES

_SHARED_LABELS = {"spark-app-name", "spark-app-selector", "spark-role", "spark-version"}
_RESERVED_LABELS = {
    DRIVER: _SHARED_LABELS,
    EXECUTOR: _SHARED_LABELS | {"spark-exec-id", "spark-exec-resourceprofile-id"},
}


@dataclass(frozen=True)
class Submission:
    conf: Conf
    language: Language = Language.JVM
    templates: Mapping[str, Manifest] = field(default_factory=dict)
    """The pod template of each role. A role that is present replaces its `podTemplateFile` setting."""
    main_class: str = ""
    terms: Terms = field(default_factory=lambda: Terms({}))


def pod_sets(submission: Submission) -> tuple[PodSet, ...]:
    """Return the driver's pod set, then the executors' if any can start. May raise InvalidJob."""
    return beside(_one_pod(submission, DRIVER), submission)


def beside(driver: PodSet, submission: Submission) -> tuple[PodSet, ...]:
    """Return a driver's known pod set, then the executors' if any can start. May raise InvalidJob."""
    count, driver = executors(submission.conf, submission.main_class), replace(driver, needed=1)
    if count.most == 0:
        return (replace(driver, arithmetic=(*driver.arithmetic, f"no executor pods ({count.reason})")),)

    executor = replace(_one_pod(submission, EXECUTOR), limits_failures=MAX_FAILURES in submission.conf)
    check_tasks_fit(submission.conf)
    if dig(executor.template, "spec", "nodeName"):
        raise InvalidJob(
            "The executors' template has a nodeName, which Kubernetes refuses on a pod that waits for quota.",
            "Select the node by the label kubernetes.io/hostname instead.",
        )
    executor = counted(executor, driver, count, submission.conf, submission.terms)
    return driver, replace(executor, needed=needed(count, submission.terms))


def check_name(job: Manifest) -> None:
    if len(str(dig(job, "metadata", "name"))) > 63:
        raise InvalidJob(
            "metadata.name becomes a label of the pods, so it must have at most 63 characters.", "Shorten it."
        )


def _one_pod(submission: Submission, role: str) -> PodSet:
    conf, where = submission.conf, f"The {role} pod"
    check_extensions(conf, role)
    written = _template(submission, role)
    template = _with_settings(written, conf, role, where)
    base, others = split_containers(objects_at(template, "spec", "containers", where=where), conf, role)
    container, arithmetic = spark_container(conf, role, submission.language, base)
    template = with_value(template, ("spec", "containers"), [*others, container])
    check_resources(template, where)
    declared = (*Declaration.all_in(written, f"the {role} pod template's"), *declared_in(conf, role))
    return PodSet(
        role, 1, template, arithmetic=(*arithmetic, *_template_lines(template)), declarations=declared
    )


def declared_in(conf: Conf, role: str) -> Iterator[Declaration]:
    for section in SECTIONS:
        prefix = f"spark.kubernetes.{role}.{section}."
        for key, value in conf.under(prefix).items():
            yield Declaration(section, key, value, prefix + key)


def _template(submission: Submission, role: str) -> Manifest:
    key = f"spark.kubernetes.{role}.podTemplateFile"
    if role not in submission.templates and key in submission.conf:
        raise InvalidJob(
            f"{key} names a file that cannot be read from here, so the pod's size is unknown.",
            f"Write the {role}'s pod template in the application itself.",
        )
    template = submission.templates.get(role, {})
    return {part: object_at(template, part, where=f"The {role} pod") for part in ("metadata", "spec")}


def _with_settings(template: Manifest, conf: Conf, role: str, where: str) -> Manifest:
    """Return the template with the labels, annotations, node selector and scheduler from Spark's settings.

    Settings win over the template, and a role's own over the shared ones.
    """
    prefix = f"spark.kubernetes.{role}"
    labels = conf.under(f"{prefix}.label.")
    if reserved := sorted(labels.keys() & _RESERVED_LABELS[role]):
        setting = conf.name(f"{prefix}.label.{reserved[0]}")
        raise InvalidJob(f"{setting} sets a label that Spark reserves.", "Remove it.")
    # Where a field of the job is the source, a start overwrites that field.
    if (setting := f"{prefix}.label.{GUARANTEE_LABEL}") in conf and conf.name(setting) == setting:
        raise InvalidJob(
            f"{setting} sets the label by which Usher gives executors their quota.", "Remove it."
        )
    selector = conf.under("spark.kubernetes.node.selector.") | conf.under(f"{prefix}.node.selector.")
    template = with_entries(template, ("metadata", "labels"), labels, where)
    template = with_entries(template, ("metadata", "annotations"), conf.under(f"{prefix}.annotation."), where)
    template = with_entries(template, ("spec", "nodeSelector"), selector, where)
    scheduler = conf.text(f"{prefix}.scheduler.name", conf.text("spark.kubernetes.scheduler.name"))
    return with_value(template, ("spec", "schedulerName"), scheduler) if scheduler else template


def split_containers(containers: list[Manifest], conf: Conf, role: str) -> tuple[Manifest, list[Manifest]]:
    """Return Spark's container and the others. Spark takes the named one, else even a leading sidecar."""
    if not containers:
        return {}, []
    wanted = conf.text(f"spark.kubernetes.{role}.podTemplateContainerName")
    index = next((at for at, container in enumerate(containers) if container.get("name") == wanted), 0)
    return containers[index], containers[:index] + containers[index + 1 :]


def _template_lines(template: Manifest) -> list[str]:
    spec = template["spec"]
    extras = [("container", container) for container in spec["containers"][:-1]]
    extras += [("init container", container) for container in spec.get("initContainers") or []]
    lines = [
        f"{kind} {extra.get('name', '')}: {asked_by(extra)} (the pod template)" for kind, extra in extras
    ]
    if spec.get("resources"):
        lines.append(f"the whole pod: {asked_by(spec)} (spec.resources in the pod template)")
    return lines


def asked_by(part: Manifest) -> str:
    asked = stated_resources(part)
    return ", ".join(f"{name} {asked[name]}" for name in sorted(asked)) or "no requests"
