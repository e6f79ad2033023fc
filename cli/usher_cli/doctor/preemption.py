"""Whether Kueue would take quota back from extra executors, which take all that is free."""

from collections.abc import Iterator, Mapping

from usher_cli.common.findings import Finding, ok, skipped, warning
from usher_cli.common.output import first_few
from usher_cli.doctor.installation import Installation
from usher_core.model.manifest import Manifest, dig
from usher_core.model.quantity import parse_quantity
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES

_ELASTIC_KIND = "SparkApplication"


def check(installation: Installation) -> Iterator[Finding]:
    has_applications = any(kind.resource.kind == _ELASTIC_KIND for kind in installation.enabled_kinds)
    if not (has_applications or installation.has_spark_submit):
        yield skipped("No enabled kind of job has extra executors.")
        return
    fed = {
        dig(each, "spec", "clusterQueue")
        for each in installation.all_of(LOCAL_QUEUES)
        if installation.settings.manages(each["metadata"]["namespace"])
    }
    queues = {each["metadata"]["name"]: each.get("spec") or {} for each in installation.find(CLUSTER_QUEUES)}
    parents = {e["metadata"]["name"]: dig(e, "spec", "parentName") for e in installation.find(COHORTS)}
    faults = list(findings(queues, fed, parents))
    yield from faults or [
        ok("No ClusterQueue's policy keeps it from taking quota back from extra executors.")
    ]


def findings(
    queues: Mapping[str, Manifest], fed: set[str], parents: Mapping[str, str | None]
) -> Iterator[Finding]:
    """`queues` has each ClusterQueue's spec, and `fed` names those that Usher's jobs can reach."""
    hosts = {name: spec for name, spec in queues.items() if name in fed}
    if names := [name for name, spec in hosts.items() if _never(spec, "withinClusterQueue")]:
        yield warning(
            f"ClusterQueue {first_few(names)} never preempts extra executors, so a new job waits for them.",
            "Set spec.preemption.withinClusterQueue to LowerPriority.",
        )
    borrowers: dict[tuple[str, str, str], set[str]] = {}
    for name, spec in hosts.items():
        for pool, quota in _pools(spec, parents):
            if not _is_zero(quota, "borrowingLimit"):
                borrowers.setdefault(pool, set()).add(name)
    if names := [
        name
        for name, spec in queues.items()
        if _never(spec, "reclaimWithinCohort")
        and any(borrowers.get(pool, set()) - {name} and _lends(q) for pool, q in _pools(spec, parents))
    ]:
        yield warning(
            f"ClusterQueue {first_few(names)} never takes back quota that extra executors borrow from it.",
            "Set spec.preemption.reclaimWithinCohort to Any.",
        )
    if names := [name for name, spec in hosts.items() if spec.get("queueingStrategy") == "StrictFIFO"]:
        yield warning(
            f"In ClusterQueue {first_few(names)}, an extra executor that waits blocks every job of a lower "
            "priority, even one that would fit.",
            "Set spec.queueingStrategy to BestEffortFIFO.",
        )


def _never(spec: Manifest, policy: str) -> bool:
    return dig(spec, "preemption", policy) in (None, "Never")


def _pools(
    spec: Manifest, parents: Mapping[str, str | None]
) -> Iterator[tuple[tuple[str, str, str], Manifest]]:
    """Each of its quotas, under the root cohort, the flavor and the resource by which that is shared."""
    root, seen = spec.get("cohortName", ""), set()
    # Kueue stores a cycle of cohorts, and only stops admitting to it.
    while root not in seen and (parent := parents.get(root)):
        seen.add(root)
        root = parent
    for group in spec.get("resourceGroups", ()) if root else ():
        for flavor in group["flavors"]:
            for quota in flavor["resources"]:
                yield (root, flavor["name"], quota["name"]), quota


def _lends(quota: Manifest) -> bool:
    return not (_is_zero(quota, "nominalQuota") or _is_zero(quota, "lendingLimit"))


def _is_zero(quota: Manifest, field: str) -> bool:
    return field in quota and parse_quantity(quota[field]) == 0
