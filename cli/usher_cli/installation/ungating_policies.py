"""The mutating policies that `usher uninstall` leaves behind, one for each elastic run, and their removal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from usher_cli.installation.deployed import ADMISSION_POLICIES
from usher_cli.installation.installed import MUTATING_VERSIONS, remove
from usher_core.client.cluster import Cluster
from usher_core.kinds import BUILT_IN, DRIVER_POD
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL
from usher_core.rules.job import Job

UNGATES_LABEL = "kueue-usher.dev/ungates"
"""The label on each such policy and its binding. Its value is the namespace of the job."""
_JOB = "kueue-usher.dev/job"
_WORKLOAD_UID = "kueue-usher.dev/workload-uid"


def served_policies(cluster: Cluster) -> Resource | None:
    """Return the newest version of MutatingAdmissionPolicy that the cluster serves, if any."""
    for version in MUTATING_VERSIONS:
        kind, plural = "MutatingAdmissionPolicy", "mutatingadmissionpolicies"
        policies = Resource(ADMISSION_POLICIES.group, version, kind, plural, namespaced=False)
        with suppress(NotFound):
            served = cluster.request("GET", f"/apis/{policies.api_version}")["resources"]
            if any(each["kind"] == kind for each in served):
                return policies
    return None


def binding_of(policy: Ref) -> Ref:
    group, version, kind = policy.resource.group, policy.resource.version, f"{policy.resource.kind}Binding"
    return Ref(Resource(group, version, kind, f"{kind.lower()}s", namespaced=False), "", policy.name)


def policy_name(job: Job) -> str:
    return f"usher-ungate-{job.metadata.uid}"


def metadata_for(job: Job, workload_uid: str) -> Manifest:
    return {
        "name": policy_name(job),
        "labels": {UNGATES_LABEL: job.ref.namespace},
        "annotations": {
            _JOB: f"{job.ref.resource.qualified_name}/{job.ref.name}",
            _WORKLOAD_UID: workload_uid,
        },
    }


def spent(cluster: Cluster, namespace: str = "") -> Iterator[Ref]:
    """Yield each ungating policy whose job's run is over."""
    if policies := served_policies(cluster):
        selector = ALL.equals(UNGATES_LABEL, namespace) if namespace else ALL.has(UNGATES_LABEL)
        for policy in cluster.list(policies, selector=selector):
            if not _run_lives(cluster, policy["metadata"]):
                yield Ref(policies, "", policy["metadata"]["name"])


def prune(cluster: Cluster, report: Callable[[str], None], namespace: str = "") -> None:
    for policy in list(spent(cluster, namespace)):
        remove(cluster, [policy, binding_of(policy)], report)


def take_over(
    cluster: Cluster, report: Callable[[str], None], namespaces: Sequence[str], *, with_drivers: bool
) -> None:
    """Remove the policies whose executors a working Usher now queues. An empty `namespaces` means all."""
    if policies := served_policies(cluster):
        selector = ALL.among(UNGATES_LABEL, *namespaces) if namespaces else ALL.has(UNGATES_LABEL)
        for policy in list(cluster.list(policies, selector=selector)):
            job = str(dig(policy, "metadata", "annotations", _JOB))
            if with_drivers or not job.startswith(f"{DRIVER_POD.resource.qualified_name}/"):
                ref = Ref(policies, "", policy["metadata"]["name"])
                remove(cluster, [ref, binding_of(ref)], report)


def _run_lives(cluster: Cluster, policy: Manifest) -> bool:
    namespace, annotations = policy["labels"][UNGATES_LABEL], policy.get("annotations", {})
    resource, _, name = annotations.get(_JOB, "").partition("/")
    kind = next((each for each in (*BUILT_IN, DRIVER_POD) if each.resource.qualified_name == resource), None)
    manifest = _get(cluster, Ref(kind.resource, namespace, name)) if kind and name else None
    if not (kind and manifest):
        return False
    job = Job(kind, manifest)
    if policy_name(job) != policy["name"] or job.progress.finished:
        return False
    # A job with another Workload was queued again by a new installation. Its executors have the same label,
    # and must keep their gate.
    workload = _get(cluster, Ref(WORKLOADS, namespace, job.workload_name))
    return workload is None or workload["metadata"]["uid"] == annotations.get(_WORKLOAD_UID)


def _get(cluster: Cluster, ref: Ref) -> Manifest | None:
    with suppress(NotFound):
        return cluster.get(ref)
    return None
