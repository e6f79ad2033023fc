"""Whether Kueue's pod integration charges the pods of Usher's jobs a second time."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import APACHE, Installation
from usher_cli.commands.doctor.policies import not_mutating
from usher_cli.console.findings import Finding, failed, ok
from usher_cli.console.output import first_few
from usher_cli.inspection.spark_pods import KUEUES_PODS
from usher_cli.installation.deployed import ENABLE_MUTATING
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import MANAGED_LABEL, QUEUE_LABEL
from usher_core.model.resources import PODS
from usher_core.model.selector import NOT_ENDED
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand

# Each of the others turns on the first.
_POD_FRAMEWORKS = {"pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"}
_POLICIES = ("usher-kueue-claims-pods", "usher-kueue-claims-apps")


def check(installation: Installation) -> Iterator[Finding]:
    if not _POD_FRAMEWORKS & installation.integrations("frameworks"):
        yield ok("Kueue's pod integration is off.")
        return
    selector = installation.kueue_config.get("managedJobsNamespaceSelector")
    exempt = {"kube-system", installation.kueue_config_map.namespace} if selector is None else set()
    shared = (installation.managed_namespaces & installation.namespaces(selector)) - exempt
    unprotected = {each for policy in _POLICIES for each in not_mutating(installation, policy, shared)}
    faults = [*_risks(installation, unprotected), *_claimed(installation)]
    if faults:
        yield from faults
    elif unprotected:
        yield ok("Kueue's pod integration has no reason to claim the jobs' pods.")
    else:
        yield ok("A policy takes the claim of Kueue's pod integration off the jobs' pods.")


def _risks(installation: Installation, unprotected: set[str]) -> Iterator[Finding]:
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
        yield failed(message, _remedy(installation, "use --no-spark-submit"))
    if exposed and kinds:
        listed = first_few(kind.resource.qualified_name for kind in kinds)
        message = f"Kueue would charge the pods of {listed} twice in {first_few(exposed)}."
        yield failed(message, _remedy(installation, f"remove {cause}"))
    jobs = (Job(kind, job) for kind in kinds for job in installation.queued(kind))
    if labelled := [
        str(job.ref) for job in jobs if job.ref.namespace in unprotected and _labels_its_pods(job)
    ]:
        message = f"Kueue charges the pods of {first_few(labelled)} twice."
        yield failed(message, _remedy(installation, f"take the label {QUEUE_LABEL} off the pods"))


def _remedy(installation: Installation, otherwise: str) -> str:
    if installation.mutating:
        return "Run `usher install` again, or add the component kueue-claims."
    return (
        f"The cluster serves no MutatingAdmissionPolicy to prevent that. {ENABLE_MUTATING}, and run "
        f"`usher install` again. Or {otherwise}, or turn off Kueue's pod integration."
    )


def _claimed(installation: Installation) -> Iterator[Finding]:
    """Those from before the policy, and any that it has missed."""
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
    resource = kind.resource
    entry = f"{resource.kind}.{resource.version}.{resource.group}"
    # Kueue follows only controller references to a pod's job, and Apache's operator sets none.
    return resource.group != APACHE and entry in installation.integrations("externalFrameworks")


def _labels_its_pods(job: Job) -> bool:
    pod_sets = job.demand.as_submitted if isinstance(job.demand, Demand) and not job.progress.finished else ()
    return any(dig(pod_set.template, "metadata", "labels", QUEUE_LABEL) for pod_set in pod_sets)
