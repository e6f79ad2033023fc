"""Finds the changes that would get a Workload admitted. Each is named only if a trial with it succeeds."""

from collections.abc import Iterator
from dataclasses import replace

from usher_cli.console.output import first_few
from usher_cli.forecast.trial import Trial
from usher_core.model.pod_set import MAX_INT32
from usher_core.model.queues import BorrowWithinCohort, Policy, Preemption
from usher_core.model.quota_tree import Limit

# Each limit that is tried costs a walk of the whole tree.
_MOST_LIMITS_TRIED = 30


def limits(trial: Trial) -> str:
    """Return a phrase for the borrowing and lending limits without which the Workload would fit, or ""."""
    node, plain = trial.node, replace(trial, policy=Preemption())
    keys = {key for request in trial.requests for flavor in request.flavors for key in request.on(flavor)}
    standing = [
        *(
            Limit("borrowingLimit", n.title)
            for n in node.path
            if any(n.borrowing_limit(k) is not None for k in keys)
        ),
        *(Limit("lendingLimit", n.title) for n in node.path[-1].subtree() if any(map(n.kept, keys))),
    ]
    lifted = set(standing)
    if not (lifted and replace(plain, lifted=lifted).admits):
        return ""
    for limit in reversed(standing[-_MOST_LIMITS_TRIED:]):
        if replace(plain, lifted=lifted - {limit}).admits:
            lifted.remove(limit)
    owners = {
        setting: [each.owner for each in lifted if each.setting == setting]
        for setting in ("borrowingLimit", "lendingLimit")
    }
    return " and ".join(f"the {setting} of {first_few(each, 3)}" for setting, each in owners.items() if each)


def placements(trial: Trial) -> Iterator[str]:
    """Yield a sentence for each change to the pods that would let them use a flavor with room."""
    for flavor in dict.fromkeys(name for request in trial.requests for name in request.flavors):
        barred = [request for request in trial.requests if request.flavors.get(flavor)]
        if not barred:
            continue
        # One pod set may be enough, and then the others need no change.
        for chosen in (*([each] for each in reversed(barred)), barred):
            opened = [
                replace(r, flavors={**r.flavors, flavor: ()}) if r in chosen else r for r in trial.requests
            ]
            if replace(trial, requests=opened).admits:
                changes = dict.fromkeys(each.change for request in chosen for each in request.flavors[flavor])
                pods = " and ".join(dict.fromkeys(request.pods for request in chosen))
                yield f"Its {pods} pods can use flavor {flavor!r} if you {' and '.join(changes)}."
                break


def a_higher_priority_helps(trial: Trial) -> bool:
    return replace(trial, priority=MAX_INT32).admits


def preemption(trial: Trial) -> str:
    """Return the least change to the queue's preemption policy that would admit the Workload, or ""."""
    policy = trial.policy
    reclaims = (
        Policy.LOWER_PRIORITY
        if policy.reclaim_within_cohort is Policy.NEVER
        else policy.reclaim_within_cohort
    )
    borrows = BorrowWithinCohort(policy=Policy.LOWER_PRIORITY)
    changes: dict[str, dict[str, object]] = {
        "withinClusterQueue: LowerPriority": {"within_cluster_queue": Policy.LOWER_PRIORITY},
        "reclaimWithinCohort: LowerPriority": {"reclaim_within_cohort": Policy.LOWER_PRIORITY},
        "reclaimWithinCohort: Any": {"reclaim_within_cohort": Policy.ANY},
        "withinClusterQueue: LowerPriority and reclaimWithinCohort: Any": {
            "within_cluster_queue": Policy.LOWER_PRIORITY,
            "reclaim_within_cohort": Policy.ANY,
        },
        f"reclaimWithinCohort: {reclaims} and borrowWithinCohort: {{policy: LowerPriority}}": {
            "reclaim_within_cohort": reclaims,
            "borrow_within_cohort": borrows,
        },
    }
    working = (
        text for text, new in changes.items() if replace(trial, policy=policy.model_copy(update=new)).admits
    )
    return next(working, "") or ("reclaimWithinCohort: Any" if _needs_lent_quota_back(trial) else "")


def _needs_lent_quota_back(trial: Trial) -> bool:
    """Whether the Workload needs only lent quota back, which any borrower, even a hidden one, must yield."""
    usage, node = trial.emptied.assignment.usage, trial.node
    may_not_reclaim = trial.policy.reclaim_within_cohort is not Policy.ANY
    others = (each for each in trial.preemptor.tree.values() if each is not node)
    is_lent = any(each.borrowed(key) for each in others for key in usage)
    return may_not_reclaim and is_lent and node.nearest_with_room(usage) is node
