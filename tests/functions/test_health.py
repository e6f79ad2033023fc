"""Which sweeps renew the Lease."""

import pytest

from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications
from tests.harness.wire import TappedCluster, answer
from tests.harness.world import World
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import dig
from usher_core.model.settings import Settings
from usher_core.sweep.health import _takes_workloads
from usher_core.sweep.lease import FAILURE_ANNOTATION, lease_ref


@pytest.fixture
def other(world):
    with World(world.sandbox, ApacheApplications()) as other:
        yield other


def failure_after(world, usher):
    """What the Lease says after a sweep. It must have been renewed if that is nothing, and only then."""
    world.replica(namespaces=["kube-public"]).sweep()
    before = world.admin.get(lease_ref(Settings()))
    usher.sweep()
    after = world.admin.get(lease_ref(Settings()))
    failure = dig(after, "metadata", "annotations", FAILURE_ANNOTATION)
    assert (after["spec"]["renewTime"] == before["spec"]["renewTime"]) == bool(failure)
    return failure


def refuse_workloads(world, *namespaces):
    """By a real admission policy."""
    rule = {
        "apiGroups": ["kueue.x-k8s.io"],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["workloads"],
    }
    check = {"expression": f"!(request.namespace in {list(namespaces)})", "message": "not today"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    world.create(ADMISSION_POLICIES, world.namespace, spec=policy)
    world.create(
        ADMISSION_BINDINGS,
        world.namespace,
        spec={"policyName": world.namespace, "validationActions": ["Deny"]},
    )
    assert poll(lambda: not _takes_workloads(world.admin, namespaces[0]), 30)


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
@pytest.mark.parametrize("status", [500, 403], ids=["a webhook is down", "RBAC"])
def test_a_write_that_fails_keeps_the_lease_from_being_renewed(world, status, seconds):
    world.submit("a")
    world.queued("b")
    world.queued("c")
    usher = world.replica(cluster_class=TappedCluster, work_seconds=seconds)
    usher.cluster.tap = lambda call, send: answer(status)(send) if str(call) == "POST workloads" else send()
    assert f"{world.namespace}/a" in failure_after(world, usher)
    assert failure_after(world, world.usher) is None


def test_workloads_that_are_refused_everywhere_are_a_failure(world, other):
    refuse_workloads(world, world.namespace, other.namespace)
    world.submit()
    other.submit()
    usher = world.replica(namespaces=[world.namespace, other.namespace], work_seconds=0)
    assert "not today" in failure_after(world, usher)


def test_a_refusal_in_one_namespace_is_not(world, other):
    refuse_workloads(world, world.namespace)
    world.submit()
    assert failure_after(world, world.replica(namespaces=[world.namespace, other.namespace])) is None
    assert world.reasons() == ["SchedulingFailure"]


def test_nor_is_a_job_that_is_invalid_or_whose_own_workload_is(world):
    world.submit("unsizable", spec={"sparkConf": {"spark.executor.memory": "plenty"}})
    world.submit("refused")
    usher = world.replica(cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: (
        answer(422)(send) if str(call) == "POST workloads" and "name" in call.body["metadata"] else send()
    )
    assert failure_after(world, usher) is None
    assert [world.state(name) for name in ("unsizable", "refused")] == ["SchedulingFailure"] * 2


def test_quota_that_cannot_be_given_back_is_a_failure(world):
    world.running()
    world.operator.stop("job", "succeeded")
    usher = world.replica(cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: answer(400)(send) if str(call) == "PATCH workloads" else send()
    assert f"{world.namespace}/job" in failure_after(world, usher)


def test_a_list_that_fails_is_named(world):
    world.queued()
    usher = world.replica(cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: answer(500)(send) if str(call) == "GET workloads" else send()
    assert failure_after(world, usher) == "A list failed: Internal Server Error"


@pytest.mark.parametrize("refused", [("a", "b"), ("a",)], ids=["every job", "one job"])
def test_writes_on_jobs_that_are_refused_are_a_failure_only_if_all_are(world, refused):
    world.running("a")
    world.queued("b")
    world.kueue.evict("a")
    usher = world.replica(cluster_class=TappedCluster, work_seconds=0)
    usher.cluster.tap = lambda call, send: (
        answer(422)(send) if call.writes and call.name in refused else send()
    )
    assert ("No job can be started or stopped" in (failure_after(world, usher) or "")) == ("b" in refused)


@pytest.mark.parametrize("even_bare", [True, False], ids=["any ungating", "this pod's placement"])
def test_a_refusal_to_ungate_is_a_failure_unless_it_is_the_pods_own(any_sandbox, even_bare):
    with ElasticWorld(any_sandbox, ApacheApplications()) as world:
        world.with_driver()
        world.operator.request_executors()
        usher = world.replica(cluster_class=TappedCluster)
        usher.cluster.tap = lambda call, send: (
            answer(422)(send)
            if str(call) == "PATCH pods" and (even_bare or "labels" in call.body["metadata"])
            else send()
        )
        assert ("Executors cannot be ungated" in (failure_after(world, usher) or "")) == even_bare
        assert world.warnings("job-exec-1") == ["SchedulingFailure"]
