"""Which sweeps renew the Lease."""

import pytest

from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.usher import Usher
from tests.harness.wire import TappedCluster, answer
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import dig
from usher_core.model.settings import Settings
from usher_core.sweep.health import _takes_workloads
from usher_core.sweep.lease import FAILURE_ANNOTATION, lease_ref


@pytest.fixture
def other(ns):
    with Namespace(ns.sandbox, ApacheApplications()) as other:
        yield other


def failure_after(ns, usher):
    """What the Lease says after a sweep. It must have been renewed if that is nothing, and only then."""
    Usher.of(ns, namespaces=["kube-public"]).sweep()
    before = ns.admin.get(lease_ref(Settings()))
    usher.sweep()
    after = ns.admin.get(lease_ref(Settings()))
    failure = dig(after, "metadata", "annotations", FAILURE_ANNOTATION)
    assert (after["spec"]["renewTime"] == before["spec"]["renewTime"]) == bool(failure)
    return failure


def refuse_workloads(ns, *namespaces):
    """By a real admission policy."""
    rule = {
        "apiGroups": ["kueue.x-k8s.io"],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["workloads"],
    }
    check = {"expression": f"!(request.namespace in {list(namespaces)})", "message": "not today"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    ns.create(ADMISSION_POLICIES, ns.name, spec=policy)
    ns.create(
        ADMISSION_BINDINGS,
        ns.name,
        spec={"policyName": ns.name, "validationActions": ["Deny"]},
    )
    assert poll(lambda: not _takes_workloads(ns.admin, namespaces[0]), 30)


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
@pytest.mark.parametrize("status", [500, 403], ids=["a webhook is down", "RBAC"])
def test_a_write_that_fails_keeps_the_lease_from_being_renewed(ns, usher, steps, status, seconds):
    ns.submit("a")
    steps.queued("b")
    steps.queued("c")
    replica = Usher.of(ns, cluster_class=TappedCluster, work_seconds=seconds)
    replica.cluster.tap = lambda call, send: answer(status)(send) if str(call) == "POST workloads" else send()
    assert f"{ns.name}/a" in failure_after(ns, replica)
    assert failure_after(ns, usher) is None


def test_workloads_that_are_refused_everywhere_are_a_failure(ns, other):
    refuse_workloads(ns, ns.name, other.name)
    ns.submit()
    other.submit()
    usher = Usher.of(ns, namespaces=[ns.name, other.name], work_seconds=0)
    assert "not today" in failure_after(ns, usher)


def test_a_refusal_in_one_namespace_is_not(ns, other):
    refuse_workloads(ns, ns.name)
    ns.submit()
    assert failure_after(ns, Usher.of(ns, namespaces=[ns.name, other.name])) is None
    assert ns.reasons() == ["SchedulingFailure"]


def test_nor_is_a_job_that_is_invalid_or_whose_own_workload_is(ns):
    ns.submit("unsizable", spec={"sparkConf": {"spark.executor.memory": "plenty"}})
    ns.submit("refused")
    usher = Usher.of(ns, cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: (
        answer(422)(send) if str(call) == "POST workloads" and "name" in call.body["metadata"] else send()
    )
    assert failure_after(ns, usher) is None
    assert [ns.state(name) for name in ("unsizable", "refused")] == ["SchedulingFailure"] * 2


def test_quota_that_cannot_be_given_back_is_a_failure(ns, operator, steps):
    steps.running()
    operator.stop("job", "succeeded")
    usher = Usher.of(ns, cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: answer(400)(send) if str(call) == "PATCH workloads" else send()
    assert f"{ns.name}/job" in failure_after(ns, usher)


def test_a_list_that_fails_is_named(ns, steps):
    steps.queued()
    usher = Usher.of(ns, cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: answer(500)(send) if str(call) == "GET workloads" else send()
    assert failure_after(ns, usher) == "A list failed: Internal Server Error"


@pytest.mark.parametrize("refused", [("a", "b"), ("a",)], ids=["every job", "one job"])
def test_writes_on_jobs_that_are_refused_are_a_failure_only_if_all_are(ns, kueue, steps, refused):
    steps.running("a")
    steps.queued("b")
    kueue.evict("a")
    usher = Usher.of(ns, cluster_class=TappedCluster, work_seconds=0)
    usher.cluster.tap = lambda call, send: (
        answer(422)(send) if call.writes and call.name in refused else send()
    )
    assert ("No job can be started or stopped" in (failure_after(ns, usher) or "")) == ("b" in refused)


@pytest.mark.parametrize("even_bare", [True, False], ids=["any ungating", "this pod's placement"])
def test_a_refusal_to_ungate_is_a_failure_unless_it_is_the_pods_own(ns, operator, steps, even_bare):
    steps.with_driver()
    operator.request_executors()
    usher = Usher.of(ns, cluster_class=TappedCluster)
    usher.cluster.tap = lambda call, send: (
        answer(422)(send)
        if str(call) == "PATCH pods" and (even_bare or "labels" in call.body["metadata"])
        else send()
    )
    assert ("Executors cannot be ungated" in (failure_after(ns, usher) or "")) == even_bare
    assert ns.warnings("job-exec-1") == ["SchedulingFailure"]
