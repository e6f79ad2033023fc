"""On a control plane of its own, where Usher loses its permissions. Knative's status is scripted."""

import shlex
from itertools import count
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from tests.conftest import grant_shipped_rbac
from tests.deploy.policies import bound, refusal, validating
from tests.deploy.spark_pods import QUEUE, driver, executor, gates_of, settings_of, spark_submit
from tests.harness.drivers import DriverPods, create_driver
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from usher_cli.commands.install.coverage import selector_of
from usher_cli.commands.uninstall import command, drivers, removal, still_active, ungating_policy
from usher_cli.installation import ungating_policies
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource

SERVICES = Resource("serving.knative.dev", "v1", "Service", "services")
OPEN = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
SERVICE_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": SERVICES.qualified_name},
    "spec": {
        "group": SERVICES.group,
        "scope": "Namespaced",
        "names": {"kind": "Service", "plural": "services"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": OPEN, "subresources": {"status": {}}}
        ],
    },
}


@pytest.fixture(scope="module")
def box():
    with Sandbox() as box:
        box.apply([SERVICE_CRD])
        yield box


@pytest.fixture
def ns(box, jobs):
    grant_shipped_rbac(box)
    with Namespace(box, jobs) as ns:
        assert poll(lambda: Usher.of(ns).sweep() == 204 and is_authorized(ns), 10)
        yield ns


def is_authorized(ns):
    return still_active.is_authorized(ns.admin, [ns.kind], [""])


def revoke(ns):
    ns.sandbox.kubectl("delete", "clusterrolebinding", "usher", "usher-apache-spark", "usher-kubeflow-spark")
    assert poll(lambda: not is_authorized(ns), 10)


def uninstall(ns, *options):
    return CliRunner().invoke(usher, ["uninstall", "--kubeconfig", str(ns.sandbox.kubeconfig), *options])


def stored(ns):
    return [*ns.admin.list(ns.kind.resource, ns.name), *ns.workloads()]


def one_of_each(steps):
    """Returns the spec that each job must end with."""
    steps.queued("waiting")
    for name in ("running", "evicted", "finished", "deleted"):
        steps.running(name)
    steps.kueue.evict("evicted")
    steps.reconcile("evicted")
    steps.operator.stop("finished", "succeeded")
    steps.ns.delete("deleted")
    steps.ns.admin.delete(steps.ns.workload_ref("deleted"), None)
    specs = {name: steps.ns.job(name)["spec"] for name in ("waiting", "running", "finished")}
    assert steps.ns.job("evicted")["spec"] != specs["waiting"]
    return specs | {"evicted": specs["waiting"]}


def assert_clean(ns, specs):
    assert {job["metadata"]["name"]: job["spec"] for job in stored(ns)} == specs
    for job in stored(ns):
        assert job["metadata"]["labels"] == {names.QUEUE_LABEL: "team"}
        assert not job["metadata"].get("annotations")


def test_it_leaves_only_the_jobs_and_says_how_to_release_them(ns, steps):
    specs = one_of_each(steps)
    revoke(ns)

    result = uninstall(ns)

    assert result.exit_code == 0, result.output
    assert_clean(ns, specs)
    after = stored(ns)
    assert (uninstall(ns).exit_code, stored(ns)) == (0, after)
    for line in result.stdout.splitlines():
        if line.startswith("  kubectl"):
            ns.sandbox.kubectl(*shlex.split(line)[1:])
    assert not any(ns.suspended(name) for name in specs)


def test_it_can_be_interrupted_after_every_write(ns, steps, monkeypatch):
    specs = one_of_each(steps)
    revoke(ns)
    ungating_policies.prune(ns.admin, print)
    request = Cluster.request

    def interrupted(self, method, *args, **options):
        answer = request(self, method, *args, **options)
        if method in ("PATCH", "DELETE"):
            raise KeyboardInterrupt
        return answer

    with monkeypatch.context() as patched:
        patched.setattr(Cluster, "request", interrupted)
        runs = next(run for run in count() if uninstall(ns).exit_code == 0 or run == 30)

    assert runs == 4 + 4 * 2 + 1
    assert_clean(ns, specs)


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--dry-run"], 0)])
def test_nothing_changes_while_usher_can_act(ns, steps, options, status):
    steps.running()
    before = stored(ns)

    result = uninstall(ns, *options)

    assert (result.exit_code, stored(ns)) == (status, before)
    assert "kubectl delete -k" in result.stderr
    assert ("would be deleted" in result.stdout) == bool(options)


def test_another_integrations_workload_and_finalizer_stay(ns, steps):
    spec = steps.queued()["spec"]
    foreign = ns.create(WORKLOADS, "foreign", {"finalizers": [names.FINALIZER]}, spec=spec)
    ns.edit_workload({"metadata": {"finalizers": [names.FINALIZER, "example.com/audit"]}})
    revoke(ns)

    assert uninstall(ns).exit_code == 0
    assert foreign in ns.workloads()
    assert ns.workload()["metadata"]["finalizers"] == ["example.com/audit"]


def test_a_job_with_gated_pods_keeps_its_workload_until_it_ends(ns, operator, steps):
    steps.running(admission={"topology": True})
    revoke(ns)
    before = stored(ns)

    assert (uninstall(ns).exit_code, stored(ns)) == (1, before)
    operator.stop(phase="succeeded")
    assert (uninstall(ns).exit_code, ns.workloads()) == (0, [])


def test_a_refused_job_keeps_its_workload_and_holds_up_no_other(ns, steps, monkeypatch):
    steps.running("a")
    steps.running("b")
    revoke(ns)
    patch = Cluster.patch

    def refusing(self, ref, *args):
        if ref.name == "a":
            raise Refused("a webhook denied the request")
        return patch(self, ref, *args)

    monkeypatch.setattr(Cluster, "patch", refusing)
    result = uninstall(ns)

    assert (result.exit_code, ns.has_quota("a"), ns.workload("b")) == (1, True, None)
    assert "a webhook denied" in result.stderr


def pod_spec(ns, config_map, namespaces):
    metadata = {"namespace": "usher-system", "name": config_map}
    data = {"USHER_NAMESPACES": namespaces.format(ns.name)}
    ns.sandbox.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])
    container = {"name": "usher", "image": "none", "envFrom": [{"configMapRef": {"name": config_map}}]}
    return {"serviceAccountName": "usher", "containers": [container]}


ROLL_OUTS = {
    "it has left the namespace": ("other", "new", "other", True),
    "it still lists the namespace": ("other,{}", "new", "other", False),
    "it manages every namespace": ("", "new", "other", False),
    "the old Revision still gets the events": ("other", "old", "other", False),
    "an old pod is still up": ("other", "new", "{}", False),
}


@pytest.mark.parametrize(
    ("listed", "routed", "pod_lists", "cleaned"), ROLL_OUTS.values(), ids=list(ROLL_OUTS)
)
def test_one_namespace(ns, steps, request, listed, routed, pod_lists, cleaned):
    metadata = {"namespace": "usher-system", "name": "usher"}
    service = {"apiVersion": SERVICES.api_version, "kind": "Service", "metadata": metadata}
    ns.admin.create(SERVICES, service | {"spec": {"template": {"spec": pod_spec(ns, "new", listed)}}})
    ns.admin.create(PODS, {"metadata": metadata, "spec": pod_spec(ns, "old", pod_lists)})
    for resource in (SERVICES, PODS):
        request.addfinalizer(lambda resource=resource: ns.admin.delete(Ref(resource, **metadata), None))
    traffic = [{"revisionName": routed, "percent": 100}]
    status = {"observedGeneration": 1, "latestCreatedRevisionName": "new", "traffic": traffic}
    ns.admin.patch(Ref(SERVICES, **metadata), {"status": status}, None, "status")
    steps.queued()

    with Namespace(ns.sandbox, ns.jobs) as neighbour:
        neighbour_steps = Steps.of(neighbour)
        untouched = neighbour_steps.queued()
        result = uninstall(ns, "-n", ns.name)
        assert neighbour.workload() == untouched

    assert (result.exit_code == 0, ns.workloads() == []) == (cleaned, cleaned), result.output


@pytest.mark.parametrize("namespace", ["", "a,b", "misspelt"])
def test_a_bad_namespace_is_refused(ns, namespace):
    result = uninstall(ns, "-n", namespace)
    assert (result.exit_code, "--namespace" in result.stderr) == (2, True)


SPOT = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
NODES = {"example.com/pool": "spark"}
OTHER_GATE = {"name": "example.com/gate"}


ON_KUBEFLOW = pytest.mark.parametrize("jobs", [KubeflowApplications()], ids=str)


@pytest.fixture
def elastic(ns, steps, request):
    """Runs an elastic job, guaranteed one executor on a flavor with a selector and a toleration."""
    topology = getattr(request, "param", False)
    ns.flavor(ns.name, nodeLabels=NODES, tolerations=[SPOT])
    steps.with_driver(admission={"flavors": {"executor": ns.name}, "topology": topology})
    yield
    ns.sandbox.kubectl("delete", "pods", "--all", "-n", ns.name, "--wait=false")
    ungating_policies.prune(ns.admin, print)


def left_policies(ns):
    policies = ungating_policies.served_policies(ns.admin)
    bindings = ungating_policies.binding_of(Ref(policies, "", "")).resource
    return [*ns.admin.list(policies), *ns.admin.list(bindings)]


def placement_of(ns, executor):
    spec = ns.pod(executor)["spec"]
    return spec.get("schedulingGates"), spec.get("nodeSelector"), SPOT in spec["tolerations"]


def later_executor(operator, name="job", **spec):
    return operator.request_executors(name, **spec)[0]["metadata"]["name"]


@pytest.mark.parametrize("jobs", [KubeflowApplications(), ApacheApplications()], ids=str)
def test_no_executor_stays_gated_now_or_later_and_the_policy_for_that_goes_with_the_run(
    ns, operator, spark, steps, elastic
):
    running, waiting = steps.running_executors(2), spark.request()[0]
    spec, pods = ns.job()["spec"], [ns.pod(name)["spec"] for name in running]
    revoke(ns)

    result = uninstall(ns)

    assert (result.exit_code, ns.workloads()) == (0, []), result.output
    assert (ns.job()["spec"], [ns.pod(name)["spec"] for name in running]) == (spec, pods)
    assert placement_of(ns, waiting) == (None, NODES, True)
    assert uninstall(ns).exit_code == 0
    assert placement_of(ns, later_executor(operator)) == (None, NODES, True)
    own = {"schedulingGates": [OTHER_GATE, {"name": names.QUOTA_GATE}], "nodeSelector": {"zone": "a"}}
    assert placement_of(ns, later_executor(operator, **own)) == (
        [OTHER_GATE],
        NODES | {"zone": "a"},
        True,
    )

    operator.stop(phase="succeeded")
    assert f"take the gate {names.QUOTA_GATE} out of its spec" in uninstall(ns).stdout
    assert left_policies(ns) == []


@pytest.mark.parametrize("elastic", [True], ids=["with topology"], indirect=True)
@ON_KUBEFLOW
def test_kueues_topology_gate_goes_too(ns, operator, spark, elastic):
    placed, waiting = spark.request(2)
    revoke(ns)

    uninstall(ns)

    for name in (placed, waiting, later_executor(operator)):
        assert placement_of(ns, name) == (None, NODES, True)


@ON_KUBEFLOW
def test_a_held_elastic_job_gets_its_own_spec_back_and_needs_no_policy(ns, spark, steps, elastic):
    waiting = spark.request(2)[1]
    steps.evict("job")
    assert names.QUOTA_GATE in str(ns.job()["spec"])
    revoke(ns)

    assert uninstall(ns).exit_code == 0
    assert "kueue" not in str(ns.job()["spec"])
    assert (left_policies(ns), ns.workloads(), ns.gated(waiting)) == ([], [], False)


@ON_KUBEFLOW
def test_a_dry_run_tells_of_executors_and_changes_nothing(ns, spark, elastic):
    waiting = spark.request(2)[1]
    revoke(ns)
    before = stored(ns)

    result = uninstall(ns, "--dry-run")

    assert (stored(ns), left_policies(ns), ns.gated(waiting)) == (before, [], True)
    assert f"{waiting} would be ungated" in result.stdout
    assert "would be left to ungate" in result.stdout


@ON_KUBEFLOW
def test_one_namespace_keeps_the_gates_of_the_others(ns, operator, spark, elastic):
    with Namespace(ns.sandbox, ns.jobs) as neighbour:
        neighbour_steps = Steps.of(neighbour)
        neighbour_steps.with_driver()
        ours, theirs = spark.request(2)[1], neighbour_steps.spark.request(2)[1]
        revoke(ns)

        assert uninstall(ns, "-n", ns.name).exit_code == 0
        assert [ns.gated(ours), ns.gated(later_executor(operator))] == [False, False]
        assert [neighbour.gated(theirs), neighbour.gated(later_executor(neighbour_steps.operator))] == [
            True,
            True,
        ]
        neighbour_steps.operator.remove_pods()


@ON_KUBEFLOW
def test_a_job_that_is_queued_again_loses_its_policy(ns, elastic):
    workload = ns.workload()
    revoke(ns)
    uninstall(ns)
    assert list(ungating_policies.spent(ns.admin)) == []

    ns.create(WORKLOADS, workload["metadata"]["name"], spec=workload["spec"])

    assert len(list(ungating_policies.spent(ns.admin))) == 1


@ON_KUBEFLOW
def test_without_mutating_policies_it_refuses_or_stays_until_the_job_ends(
    ns, operator, spark, elastic, monkeypatch
):
    """The test hides them from the command."""
    monkeypatch.setattr(command, "served_policies", lambda _: None)
    waiting = spark.request(2)[1]
    revoke(ns)
    before = stored(ns)

    refused = uninstall(ns)

    assert (refused.exit_code, stored(ns), ns.gated(waiting)) == (1, before, True)
    assert f"{ns.name}/job. Let them end first, or add --wait" in refused.stderr

    def spark_moves():
        assert (ns.gated(waiting), ns.extras()) == (False, [])
        yield (later := later_executor(operator))
        assert placement_of(ns, later) == (None, NODES, True)
        yield operator.stop(phase="succeeded")

    moves = spark_moves()
    monkeypatch.setattr(removal, "time", SimpleNamespace(sleep=lambda _: next(moves), monotonic=float))
    result = uninstall(ns, "--wait")

    assert (result.exit_code, ns.workloads(), left_policies(ns)) == (0, [], []), result.output


@ON_KUBEFLOW
def test_a_job_keeps_its_workload_while_a_pod_cannot_be_ungated(ns, spark, elastic, monkeypatch):
    waiting = spark.request(2)[1]
    revoke(ns)
    with bound(ns, [each for each in validating() if each["metadata"]["name"] == "usher-pods"]):
        relabel = {"metadata": {"labels": None}}
        ref = ns.pod_ref(waiting)
        assert poll(lambda: refusal(lambda: ns.admin.patch(ref, relabel, None, dry_run=True)), 30)
        with monkeypatch.context() as patched:
            patched.setattr(removal, "LOADING_SECONDS", 0)
            result = uninstall(ns)
        assert (result.exit_code, ns.has_quota(), ns.gated(waiting)) == (1, True, True)

    # The API server still enforces the policy that has just been deleted.
    assert uninstall(ns).exit_code == 0
    assert placement_of(ns, waiting) == (None, NODES, True)


@ON_KUBEFLOW
def test_a_policy_that_does_nothing_is_no_success(ns, elastic, monkeypatch):
    monkeypatch.setattr(ungating_policy, "leave", lambda *_: None)
    monkeypatch.setattr(ungating_policy, "LOADING_SECONDS", 0)
    revoke(ns)

    result = uninstall(ns)

    assert (result.exit_code, ns.has_quota(), "--wait" in result.stderr) == (1, True, True)


def test_drivers_that_are_jobs_and_executors_in_client_mode(box, monkeypatch):
    """One story, since each change of a policy takes the API server a second."""
    grant_shipped_rbac(box)
    with Namespace(box, DriverPods()) as ns:
        steps = Steps.of(ns)

        def created(pod):
            pod["metadata"]["namespace"] = ns.name
            return ns.admin.create(PODS, pod, dry_run=True)

        def state():
            return [*stored(ns), *left_policies(ns)]

        def refused(*options):
            before, result = state(), uninstall(ns, *options)
            assert (result.exit_code, state()) == (1, before)
            return result.stderr

        policies = spark_submit()
        for binding in policies[1:]:
            binding["spec"]["matchResources"] = {"namespaceSelector": selector_of((ns.name,))}
        box.apply(policies)
        assert poll(lambda: is_authorized(ns) and gates_of(created(driver(QUEUE))), 30)
        ns.flavor(ns.name, nodeLabels=NODES, tolerations=[SPOT])
        steps.running(workers=1, admission={"flavors": {"executor": ns.name}})
        (running,), (extra,), alone = (
            steps.running_executors(1),
            steps.spark.request(),
            steps.spark.request_in_client_mode(),
        )
        steps.queued("waiting", settings={"spark.executor.maxNumFailures": "7"})
        create_driver(ns, "unread")
        later = executor(ns.pod(running)["metadata"]["labels"])
        settings = settings_of(ns.job())
        revoke(ns)

        assert "usher-spark-pods-default-queue still gates" in refused("--start-waiting")
        assert f"leaves out {ns.name}" in refused("--start-waiting", "-n", ns.name)
        assert uninstall(ns, "-n", "default").exit_code == 0
        with monkeypatch.context() as patched:
            patched.setattr(drivers, "gating_bindings", lambda *_: [])
            patched.setattr(drivers, "LOADING_SECONDS", 0)
            assert "still get the gate" in refused("--start-waiting")
        box.kubectl("delete", "-f", "-", input=yaml.safe_dump_all(policies))
        assert "/waiting. Let them start first, or delete them, or add --start-waiting" in refused()
        assert "waiting starts now, outside quota" in uninstall(ns, "--dry-run").stdout
        assert ns.suspended("waiting")

        result = uninstall(ns, "--start-waiting", "-n", ns.name)

        assert (result.exit_code, ns.workloads()) == (0, []), result.output
        assert "waiting starts now, outside quota" in result.stdout
        pods = {each["metadata"]["name"]: each for each in stored(ns)}
        assert {name: gates_of(each) for name, each in pods.items()} == {
            name: [] for name in ("job", "waiting", "unread", running, extra, alone)
        }
        assert (settings_of(pods["job"]), ns.state(), ns.message("waiting")) == (settings, None, None)
        assert "spark.executor.failuresValidityInterval" not in settings_of(pods["waiting"])
        assert settings_of(pods["unread"])["spark.kubernetes.allocation.maxPendingPods"] == "50"
        assert placement_of(ns, extra) == (None, NODES, True)
        placed = created(later)
        assert (gates_of(placed), placed["spec"]["nodeSelector"]) == ([], NODES)

        assert (uninstall(ns).exit_code, len(left_policies(ns))) == (0, 2)
        steps.operator.set_phase(ns.job(), "Succeeded")
        assert (uninstall(ns).exit_code, left_policies(ns)) == (0, [])
        box.kubectl("delete", "pods", "--all", "-n", ns.name, "--wait=false")


def test_a_driver_that_arrives_meanwhile_is_not_started_unasked(box, monkeypatch):
    grant_shipped_rbac(box)
    with Namespace(box, DriverPods()) as ns:
        revoke(ns)
        monkeypatch.setattr(drivers, "still_gated_in", lambda *_: ns.submit() and [])

        result = uninstall(ns)

        assert (result.exit_code, ns.suspended(), "--start-waiting" in result.stdout) == (1, True, True)
