"""Whether Kueue would take quota back from extra executors, which take all that is free."""

from collections.abc import Iterator, Mapping

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_core.model.manifest import Manifest, dig
from usher_core.model.queues import Cohort, FlavorResource, Quota, QuotaSpec
from usher_core.model.quota_tree import ancestors
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES

_Pool = tuple[str, FlavorResource]


def check(installation: Installation) -> Iterator[Finding]:
    if not installation.has_elastic_jobs:
        yield skipped("No enabled kind of job has extra executors.")
        return
    fed = {
        dig(each, "spec", "clusterQueue")
        for each in installation.all_of(LOCAL_QUEUES)
        if installation.settings.manages(each["metadata"]["namespace"])
    }
    queues = {each["metadata"]["name"]: each.get("spec") or {} for each in installation.find(CLUSTER_QUEUES)}
    cohorts = {each.name: each for each in map(Cohort.model_validate, installation.find(COHORTS))}
    faults = list(findings(queues, fed, cohorts))
    yield from faults or [
        ok("No ClusterQueue's policy keeps it from taking quota back from extra executors.")
    ]


def findings(
    queues: Mapping[str, Manifest], fed: set[str], cohorts: Mapping[str, Cohort]
) -> Iterator[Finding]:
    """`queues` has each ClusterQueue's spec, and `fed` names those that Usher's jobs can reach."""
    hosts = {name: spec for name, spec in queues.items() if name in fed}
    if names := [name for name, spec in hosts.items() if _never(spec, "withinClusterQueue")]:
        yield warning(
            f"ClusterQueue {first_few(names)} never preempts extra executors, so a new job gets their "
            "quota only as they end, and a busy executor can last as long as its job.",
            "Set spec.preemption.withinClusterQueue to LowerPriority.",
        )
    borrowers: dict[_Pool, set[str]] = {}
    for name, spec in hosts.items():
        for pool, quota in _pools(spec, cohorts):
            if quota.borrowing_limit != 0:
                borrowers.setdefault(pool, set()).add(name)
    if names := [
        name
        for name, spec in queues.items()
        if _never(spec, "reclaimWithinCohort")
        and any(borrowers.get(pool, set()) - {name} and _lends(q) for pool, q in _pools(spec, cohorts))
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
    """Not through `ClusterQueueSpec`, which would refuse a policy that a later Kueue adds."""
    return dig(spec, "preemption", policy) in (None, "Never")


def _pools(spec: Manifest, cohorts: Mapping[str, Cohort]) -> Iterator[tuple[_Pool, Quota]]:
    """Each of its quotas, under the root cohort, the flavor and the resource by which that is shared."""
    if cohort := spec.get("cohortName"):
        root = ancestors(cohort, cohorts)[-1]
        yield from (((root, key), quota) for key, quota in QuotaSpec.model_validate(spec).quotas.items())


def _lends(quota: Quota) -> bool:
    return quota.nominal_quota != 0 and quota.lending_limit != 0
