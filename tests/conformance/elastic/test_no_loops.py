"""Whatever the queue's settings, preemption stops and stays stopped, although every job wants more."""

from contextlib import suppress

import pytest

from tests.conformance.admission_checks import queue_with_check
from tests.conformance.history import charged
from tests.conformance.installation import install
from tests.conformance.live import PREEMPTION
from tests.conformance.nodes import HOSTNAME, add_node
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.resources import LOCAL_QUEUES, TOPOLOGIES, WORKLOADS, Ref

CPUS = 18
ALL = CPUS - 1

FAIR_SHARING = {
    "config": "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}"
}
BY_USAGE = {"config": "admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 5m}"}
NO_REASONS = {"feature_gates": {"UnadmittedWorkloadsObservability": False}}


@pytest.fixture
def installation(request):
    """The usual one, unless a test has options for Kueue."""
    if options := getattr(request, "param", None):
        with install(**options) as installed:
            yield installed
    else:
        yield request.getfixturevalue("installation")


def with_kueue(options):
    return pytest.mark.parametrize("installation", [options], ids=["kueue"], indirect=True)


def rivals_arrive(contest, *queues):
    """Fill the quota with one job, add a job in each of these queues, and play until all is at rest."""
    contest.fill("first", ALL)
    for job, queue in zip(("second", "third"), queues, strict=False):
        contest.enter(job, ALL, queue)
    contest.comes_to_rest()
    assert contest.running.total() == CPUS - len(contest.wanted), str(contest)
    # A block may be larger than what its preemptor needs, but quota does not go back and forth.
    assert 0 < contest.losses.total() <= CPUS, str(contest)


def assert_equal_shares(contest, *jobs):
    executors = [contest.running[job] for job in jobs]
    assert max(executors) <= 1.5 * min(executors) or max(executors) == min(executors) + 1, str(contest)


def cohort(ns, quota, **policies):
    """Create two ClusterQueues that own a third of the quota each, and one that only lends the rest."""
    spec = {"cohortName": ns.name, "preemption": PREEMPTION | policies}
    quota.queue(CPUS // 3, **spec)
    for name in ("other", "lender"):
        quota.another_queue(name, CPUS // 3, **spec)


@pytest.mark.parametrize("borrow", ["Never", "LowerPriority"])
@pytest.mark.parametrize("reclaim", ["LowerPriority", "Any"])
def test_in_a_cohort_with_borrowing(ns, quota, contest, reclaim, borrow):
    cohort(ns, quota, reclaimWithinCohort=reclaim, borrowWithinCohort={"policy": borrow})
    rivals_arrive(contest, "team", "other")
    assert 1 + contest.running["third"] >= CPUS // 3
    assert_equal_shares(contest, "first", "second")


@with_kueue(FAIR_SHARING)
@pytest.mark.parametrize("reclaim", ["LowerPriority", "Any"])
def test_under_fair_sharing_in_a_cohort(ns, quota, contest, reclaim):
    cohort(ns, quota, reclaimWithinCohort=reclaim)
    rivals_arrive(contest, "team", "other")
    assert 1 + contest.running["third"] >= CPUS // 3
    assert_equal_shares(contest, "first", "second")


@with_kueue(BY_USAGE)
@pytest.mark.parametrize("weight", ["1", "1000"], ids=["the first user is heavy", "the first user is light"])
def test_under_admission_fair_sharing(ns, quota, contest, weight):
    """Kueue serves the lighter user first, whatever the priorities, and even from quota freed for another."""
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    quota.queue(CPUS, preemption=PREEMPTION, admissionScope=scope)
    ns.admin.patch(Ref(LOCAL_QUEUES, ns.name, "team"), {"spec": {"fairSharing": {"weight": weight}}}, None)
    ns.create(LOCAL_QUEUES, "other", spec={"clusterQueue": ns.name})
    rivals_arrive(contest, "other", "other")
    assert min(contest.running[job] for job in contest.wanted) >= 1


def test_under_strict_fifo(quota, contest):
    quota.queue(CPUS, preemption=PREEMPTION, queueingStrategy="StrictFIFO")
    rivals_arrive(contest, "team", "team")
    assert_equal_shares(contest, *contest.wanted)


def test_where_newer_workloads_of_equal_priority_are_preempted(quota, contest):
    quota.queue(CPUS, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    rivals_arrive(contest, "team", "team")
    assert_equal_shares(contest, *contest.wanted)


def test_with_topology(ns, quota, contest):
    """The nodes run out before the quota does."""
    pool, topology = {"pool": ns.name}, ns.own("hosts")
    for node in "abc":
        add_node(ns, ns.own(node), pool, cpus=CPUS // 3)
    ns.create(TOPOLOGIES, topology, spec={"levels": [{"nodeLabel": HOSTNAME}]})
    flavors = {"hosts": {"nodeLabels": pool, "topologyName": topology}}
    quota.queue(CPUS + 2, flavors, preemption=PREEMPTION)
    rivals_arrive(contest, "team", "team")
    assert_equal_shares(contest, *contest.wanted)


def test_with_an_admission_check(ns, quota, contest):
    def pass_checks():
        for workload in filter(charged, ns.workloads()):
            metadata, (check,) = workload["metadata"], workload["status"].get("admissionChecks", [{}])
            if check.get("state") == "Pending":
                ref, status = (
                    Ref(WORKLOADS, ns.name, metadata["name"]),
                    {"admissionChecks": [check | {"state": "Ready"}]},
                )
                with suppress(Conflict, NotFound):
                    ns.admin.patch(ref, {"status": status}, metadata["resourceVersion"], "status")

    queue_with_check(ns, quota, CPUS, preemption=PREEMPTION)
    contest.players.append(pass_checks)
    rivals_arrive(contest, "team", "team")
    assert_equal_shares(contest, *contest.wanted)


@with_kueue(NO_REASONS)
def test_under_a_kueue_that_gives_one_reason_for_every_wait(quota, contest):
    quota.queue(CPUS, preemption=PREEMPTION)
    rivals_arrive(contest, "team", "team")
    assert_equal_shares(contest, *contest.wanted)
