"""Checks for settings of Kueue, the Spark operators and PriorityClasses that work against Usher."""

import re
from collections.abc import Iterator

from usher_cli.commands.doctor.admission_policies import not_mutating
from usher_cli.commands.doctor.installation import APACHE, Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.inspection.spark_pods import KUEUES_PODS
from usher_cli.installation.deployed import ENABLE_MUTATING
from usher_cli.installation.references import refers_to
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import MANAGED_LABEL, QUEUE_LABEL
from usher_core.model.resources import CONFIG_MAPS, PODS, PRIORITY_CLASSES, WORKLOADS
from usher_core.model.selector import ALL, NOT_ENDED
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand

_APACHE_CONFIGS = ALL.among(
    "app.kubernetes.io/component", "operator-config", "operator-dynamic-config-overrides"
)
_APACHE_SWITCH = "spark.kubernetes.operator.kueue.enabled"
_APACHE_PROPERTY = re.compile(rf"^[ \t]*{re.escape(_APACHE_SWITCH)}[ \t=:]+(\S*)", re.MULTILINE)


def check_kueue_integration(installation: Installation) -> Iterator[Finding]:
    """Check that Kueue's built-in integrations do not queue a kind that Usher queues."""
    ours = {f"{kind.resource.group}/{kind.resource.kind.lower()}" for kind in installation.enabled_kinds}
    if both := ours & installation.integrations("frameworks"):
        remedy = (
            f"Remove it from integrations.frameworks in {installation.kueue_config_map}, and restart Kueue."
        )
        yield failed(f"Kueue's own integration for {first_few(both)} is on.", remedy)
    else:
        yield ok("Kueue's own integrations leave Usher's kinds alone.")


def check_operator_integration(installation: Installation) -> Iterator[Finding]:
    """Check that the Apache operator's own Kueue integration is off."""
    if not any(kind.resource.group == APACHE for kind in installation.enabled_kinds):
        yield skipped("Apache's operator is not in use.")
        return
    configs = list(installation.find(CONFIG_MAPS, selector=_APACHE_CONFIGS))
    if on := [_namespaced_name(config) for config in configs if _turns_kueue_on(config)]:
        remedy = f"Set {_APACHE_SWITCH}=false in ConfigMap {first_few(on)}, and restart the operator."
        yield failed("The Apache operator's own Kueue integration is on.", remedy)
    elif configs:
        yield ok(
            "The Apache operator's ConfigMaps leave its own Kueue integration off. "
            "Its KueueDisabled Warning on each job says only that: Usher queues the job."
        )
    else:
        yield warning("Found no ConfigMap of Apache's operator.", f"Make sure that {_APACHE_SWITCH} is off.")


def check_foreign_workloads(installation: Installation) -> Iterator[Finding]:
    foreign = [
        _namespaced_name(workload)
        for workload in installation.find(WORKLOADS, selector=ALL.differs(MANAGED_LABEL, "true"))
        if _competes(installation, workload)
    ]
    if foreign:
        remedy = "Turn that integration off. Usher leaves those jobs alone while the Workloads exist."
        yield failed(f"Another integration made Workloads for Usher's kinds: {first_few(foreign)}.", remedy)
    else:
        yield ok("No other integration has a live Workload for Usher's kinds.")


def check_default_classes(installation: Installation) -> Iterator[Finding]:
    classes = (each for each in installation.find(PRIORITY_CLASSES) if each.get("globalDefault"))
    defaults = [name for _, name in sorted((each["value"], each["metadata"]["name"]) for each in classes)]
    if defaults[1:]:
        message = (
            f"{first_few(defaults)} are all the global default, and Usher uses {defaults[0]}, the lowest."
        )
        yield warning(message, "Set globalDefault on one PriorityClass only.")
    else:
        yield ok(
            f"The default PriorityClass is {defaults[0]}." if defaults else "No PriorityClass is the default."
        )


def _competes(installation: Installation, workload: Manifest) -> bool:
    metadata = workload["metadata"]
    owners = metadata.get("ownerReferences", ())
    return (
        installation.settings.manages(metadata["namespace"])
        and any(refers_to(owner, kind.resource) for owner in owners for kind in installation.enabled_kinds)
        and not Workload.model_validate(workload | {"spec": {}}).finished
    )


def _turns_kueue_on(config_map: Manifest) -> bool:
    """Return whether the ConfigMap turns on the Kueue integration of Apache's operator.

    The setting is a key of its own, or a line of a properties file, where the last such line counts.
    """
    for key, text in (config_map.get("data") or {}).items():
        values = [text] if key == _APACHE_SWITCH else _APACHE_PROPERTY.findall(text)
        if values and values[-1].strip().lower() == "true":
            return True
    return False


def _namespaced_name(manifest: Manifest) -> str:
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"


# Kueue turns on its pod integration if any of these frameworks is listed.
_POD_FRAMEWORKS = {"pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"}
_CLAIM_POLICIES = ("usher-kueue-claims-pods", "usher-kueue-claims-apps")


def check_double_counting(installation: Installation) -> Iterator[Finding]:
    """Check that Kueue's pod integration does not charge the pods of Usher's jobs a second time."""
    if not _POD_FRAMEWORKS & installation.integrations("frameworks"):
        yield ok("Kueue's pod integration is off.")
        return
    selector = installation.kueue_config.get("managedJobsNamespaceSelector")
    exempt = {"kube-system", installation.kueue_config_map.namespace} if selector is None else set()
    shared = (installation.managed_namespaces & installation.namespaces(selector)) - exempt
    unprotected = {each for policy in _CLAIM_POLICIES for each in not_mutating(installation, policy, shared)}
    faults = [*_double_counting_risks(installation, unprotected), *_claimed_pods(installation)]
    if faults:
        yield from faults
    elif unprotected:
        yield ok("Kueue's pod integration has no reason to claim the jobs' pods.")
    else:
        yield ok("A policy takes the claim of Kueue's pod integration off the jobs' pods.")


def _double_counting_risks(installation: Installation, unprotected: set[str]) -> Iterator[Finding]:
    if not unprotected:
        return
    if installation.kueue_config.get("manageJobsWithoutQueueName"):
        exposed, cause = unprotected, "manageJobsWithoutQueueName"
    else:
        exposed, cause = unprotected & installation.with_default_queue, "the LocalQueue named default"
    kinds = [kind for kind in installation.enabled_kinds if not _is_spared(installation, kind)]
    if installation.has_spark_submit:
        # A driver that is a job has a queue label, so Kueue needs no other reason.
        message = f"Kueue would charge queued Spark pods twice in {first_few(unprotected)}."
        yield failed(message, _double_counting_remedy(installation, "use --no-spark-submit"))
    if exposed and kinds:
        listed = first_few(kind.resource.qualified_name for kind in kinds)
        message = f"Kueue would charge the pods of {listed} twice in {first_few(exposed)}."
        yield failed(message, _double_counting_remedy(installation, f"remove {cause}"))
    jobs = (Job(kind, job) for kind in kinds for job in installation.queued(kind))
    if labelled := [
        str(job.ref) for job in jobs if job.ref.namespace in unprotected and _labels_its_pods(job)
    ]:
        message = f"Kueue charges the pods of {first_few(labelled)} twice."
        yield failed(
            message, _double_counting_remedy(installation, f"take the label {QUEUE_LABEL} off the pods")
        )


def _double_counting_remedy(installation: Installation, otherwise: str) -> str:
    if installation.mutating:
        return "Run `usher install` again, or add the component kueue-claims."
    return (
        f"The cluster serves no MutatingAdmissionPolicy to prevent that. {ENABLE_MUTATING}, and run "
        f"`usher install` again. Or {otherwise}, or turn off Kueue's pod integration."
    )


def _claimed_pods(installation: Installation) -> Iterator[Finding]:
    """Report Usher's pods that Kueue has claimed too. They predate the policy, or it has missed them."""
    selector = KUEUES_PODS.equals(MANAGED_LABEL, "true")
    pods: list[Manifest] = [
        each["metadata"] for each in installation.cluster.list(PODS, "", selector, NOT_ENDED)
    ]
    if both := [
        f"{p['namespace']}/{p['name']}" for p in pods if installation.settings.manages(p["namespace"])
    ]:
        remedy = (
            "Let their jobs end, or submit those again once this check finds nothing else. If the label was "
            "copied to a pod of no queued job, only Kueue charges it: take the label out of its manifest."
        )
        yield failed(f"Kueue has claimed pods that have Usher's label: {first_few(both)}.", remedy)


def _is_spared(installation: Installation, kind: Kind) -> bool:
    """Return whether Kueue leaves the kind's pods alone, because the kind is an external framework."""
    resource = kind.resource
    entry = f"{resource.kind}.{resource.version}.{resource.group}"
    # Kueue follows only controller references to a pod's job, and Apache's operator sets none.
    return resource.group != APACHE and entry in installation.integrations("externalFrameworks")


def _labels_its_pods(job: Job) -> bool:
    pod_sets = job.demand.as_submitted if isinstance(job.demand, Demand) and not job.progress.finished else ()
    return any(dig(pod_set.template, "metadata", "labels", QUEUE_LABEL) for pod_set in pod_sets)
