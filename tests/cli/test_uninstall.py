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
from tests.harness.drivers import DriverWorld
from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.world import World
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
def world(box):
    grant_shipped_rbac(box)
    with World(box, ApacheApplications()) as world:
        assert poll(lambda: world.usher.sweep() == 204 and is_authorized(world), 10)
        yield world


def is_authorized(world):
    return still_active.is_authorized(world.admin, [world.kind], [""])


def revoke(world):
    world.sandbox.kubectl(
        "delete", "clusterrolebinding", "usher", "usher-apache-spark", "usher-kubeflow-spark"
    )
    assert poll(lambda: not is_authorized(world), 10)


def uninstall(world, *options):
    return CliRunner().invoke(usher, ["uninstall", "--kubeconfig", str(world.sandbox.kubeconfig), *options])


def stored(world):
    return [*world.admin.list(world.kind.resource, world.namespace), *world.workloads()]


def one_of_each(world):
    """Returns the spec that each job must end with."""
    world.queued("waiting")
    for name in ("running", "evicted", "finished", "deleted"):
        world.running(name)
    world.kueue.evict("evicted")
    world.reconcile("evicted")
    world.operator.stop("finished", "succeeded")
    world.delete("deleted")
    world.admin.delete(world.workload_ref("deleted"), None)
    specs = {name: world.job(name)["spec"] for name in ("waiting", "running", "finished")}
    assert world.job("evicted")["spec"] != specs["waiting"]
    return specs | {"evicted": specs["waiting"]}


def assert_clean(world, specs):
    assert {job["metadata"]["name"]: job["spec"] for job in stored(world)} == specs
    for job in stored(world):
        assert job["metadata"]["labels"] == {names.QUEUE_LABEL: "team"}
        assert not job["metadata"].get("annotations")


def test_it_leaves_only_the_jobs_and_says_how_to_release_them(world):
    specs = one_of_each(world)
    revoke(world)

    result = uninstall(world)

    assert result.exit_code == 0, result.output
    assert_clean(world, specs)
    after = stored(world)
    assert (uninstall(world).exit_code, stored(world)) == (0, after)
    for line in result.stdout.splitlines():
        if line.startswith("  kubectl"):
            world.sandbox.kubectl(*shlex.split(line)[1:])
    assert not any(world.suspended(name) for name in specs)


def test_it_can_be_interrupted_after_every_write(world, monkeypatch):
    specs = one_of_each(world)
    revoke(world)
    ungating_policies.prune(world.admin, print)
    request = Cluster.request

    def interrupted(self, method, *args, **options):
        answer = request(self, method, *args, **options)
        if method in ("PATCH", "DELETE"):
            raise KeyboardInterrupt
        return answer

    with monkeypatch.context() as patched:
        patched.setattr(Cluster, "request", interrupted)
        runs = next(run for run in count() if uninstall(world).exit_code == 0 or run == 30)

    assert runs == 4 + 4 * 2 + 1
    assert_clean(world, specs)


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--dry-run"], 0)])
def test_nothing_changes_while_usher_can_act(world, options, status):
    world.running()
    before = stored(world)

    result = uninstall(world, *options)

    assert (result.exit_code, stored(world)) == (status, before)
    assert "kubectl delete -k" in result.stderr
    assert ("would be deleted" in result.stdout) == bool(options)


def test_another_integrations_workload_and_finalizer_stay(world):
    spec = world.queued()["spec"]
    foreign = world.create(WORKLOADS, "foreign", {"finalizers": [names.FINALIZER]}, spec=spec)
    world.edit_workload({"metadata": {"finalizers": [names.FINALIZER, "example.com/audit"]}})
    revoke(world)

    assert uninstall(world).exit_code == 0
    assert foreign in world.workloads()
    assert world.workload()["metadata"]["finalizers"] == ["example.com/audit"]


def test_a_job_with_gated_pods_keeps_its_workload_until_it_ends(world):
    world.running(admission={"topology": True})
    revoke(world)
    before = stored(world)

    assert (uninstall(world).exit_code, stored(world)) == (1, before)
    world.operator.stop(phase="succeeded")
    assert (uninstall(world).exit_code, world.workloads()) == (0, [])


def test_a_refused_job_keeps_its_workload_and_holds_up_no_other(world, monkeypatch):
    world.running("a")
    world.running("b")
    revoke(world)
    patch = Cluster.patch

    def refusing(self, ref, *args):
        if ref.name == "a":
            raise Refused("a webhook denied the request")
        return patch(self, ref, *args)

    monkeypatch.setattr(Cluster, "patch", refusing)
    result = uninstall(world)

    assert (result.exit_code, world.has_quota("a"), world.workload("b")) == (1, True, None)
    assert "a webhook denied" in result.stderr


def pod_spec(world, config_map, namespaces):
    metadata = {"namespace": "usher-system", "name": config_map}
    data = {"USHER_NAMESPACES": namespaces.format(world.namespace)}
    world.sandbox.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])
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
def test_one_namespace(world, request, listed, routed, pod_lists, cleaned):
    metadata = {"namespace": "usher-system", "name": "usher"}
    service = {"apiVersion": SERVICES.api_version, "kind": "Service", "metadata": metadata}
    world.admin.create(SERVICES, service | {"spec": {"template": {"spec": pod_spec(world, "new", listed)}}})
    world.admin.create(PODS, {"metadata": metadata, "spec": pod_spec(world, "old", pod_lists)})
    for resource in (SERVICES, PODS):
        request.addfinalizer(lambda resource=resource: world.admin.delete(Ref(resource, **metadata), None))
    traffic = [{"revisionName": routed, "percent": 100}]
    status = {"observedGeneration": 1, "latestCreatedRevisionName": "new", "traffic": traffic}
    world.admin.patch(Ref(SERVICES, **metadata), {"status": status}, None, "status")
    world.queued()

    with World(world.sandbox, world.jobs) as neighbour:
        untouched = neighbour.queued()
        result = uninstall(world, "-n", world.namespace)
        assert neighbour.workload() == untouched

    assert (result.exit_code == 0, world.workloads() == []) == (cleaned, cleaned), result.output


@pytest.mark.parametrize("namespace", ["", "a,b", "misspelt"])
def test_a_bad_namespace_is_refused(world, namespace):
    result = uninstall(world, "-n", namespace)
    assert (result.exit_code, "--namespace" in result.stderr) == (2, True)


SPOT = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
NODES = {"example.com/pool": "spark"}
OTHER_GATE = {"name": "example.com/gate"}


@pytest.fixture
def elastic(box, request):
    """A running elastic job, guaranteed one executor on a flavor with a selector and a toleration."""
    grant_shipped_rbac(box)
    jobs, topology = getattr(request, "param", (KubeflowApplications(), False))
    with ElasticWorld(box, jobs) as world:
        assert poll(lambda: world.usher.sweep() == 204 and is_authorized(world), 10)
        world.flavor(world.namespace, nodeLabels=NODES, tolerations=[SPOT])
        world.with_driver(admission={"flavors": {"executor": world.namespace}, "topology": topology})
        yield world
    box.kubectl("delete", "pods", "--all", "-n", world.namespace, "--wait=false")
    ungating_policies.prune(box.cluster, print)


def left_policies(world):
    policies = ungating_policies.served_policies(world.admin)
    bindings = ungating_policies.binding_of(Ref(policies, "", "")).resource
    return [*world.admin.list(policies), *world.admin.list(bindings)]


def placement_of(world, executor):
    spec = world.pod(executor)["spec"]
    return spec.get("schedulingGates"), spec.get("nodeSelector"), SPOT in spec["tolerations"]


def later_executor(world, name="job", **spec):
    return world.operator.request_executors(name, **spec)[0]["metadata"]["name"]


@pytest.mark.parametrize(
    "elastic", [(KubeflowApplications(), False), (ApacheApplications(), False)], indirect=True
)
def test_no_executor_stays_gated_now_or_later_and_the_policy_for_that_goes_with_the_run(elastic):
    running, waiting = elastic.running_executors(2), elastic.request()[0]
    spec, pods = elastic.job()["spec"], [elastic.pod(name)["spec"] for name in running]
    revoke(elastic)

    result = uninstall(elastic)

    assert (result.exit_code, elastic.workloads()) == (0, []), result.output
    assert (elastic.job()["spec"], [elastic.pod(name)["spec"] for name in running]) == (spec, pods)
    assert placement_of(elastic, waiting) == (None, NODES, True)
    assert uninstall(elastic).exit_code == 0
    assert placement_of(elastic, later_executor(elastic)) == (None, NODES, True)
    own = {"schedulingGates": [OTHER_GATE, {"name": names.QUOTA_GATE}], "nodeSelector": {"zone": "a"}}
    assert placement_of(elastic, later_executor(elastic, **own)) == (
        [OTHER_GATE],
        NODES | {"zone": "a"},
        True,
    )

    elastic.operator.stop(phase="succeeded")
    assert f"take the gate {names.QUOTA_GATE} out of its spec" in uninstall(elastic).stdout
    assert left_policies(elastic) == []


@pytest.mark.parametrize("elastic", [(KubeflowApplications(), True)], indirect=True)
def test_kueues_topology_gate_goes_too(elastic):
    placed, waiting = elastic.request(2)
    revoke(elastic)

    uninstall(elastic)

    for name in (placed, waiting, later_executor(elastic)):
        assert placement_of(elastic, name) == (None, NODES, True)


def test_a_held_elastic_job_gets_its_own_spec_back_and_needs_no_policy(elastic):
    waiting = elastic.request(2)[1]
    elastic.evict("job")
    assert names.QUOTA_GATE in str(elastic.job()["spec"])
    revoke(elastic)

    assert uninstall(elastic).exit_code == 0
    assert "kueue" not in str(elastic.job()["spec"])
    assert (left_policies(elastic), elastic.workloads(), elastic.gated(waiting)) == ([], [], False)


def test_a_dry_run_tells_of_executors_and_changes_nothing(elastic):
    waiting = elastic.request(2)[1]
    revoke(elastic)
    before = stored(elastic)

    result = uninstall(elastic, "--dry-run")

    assert (stored(elastic), left_policies(elastic), elastic.gated(waiting)) == (before, [], True)
    assert f"{waiting} would be ungated" in result.stdout
    assert "would be left to ungate" in result.stdout


def test_one_namespace_keeps_the_gates_of_the_others(elastic):
    with ElasticWorld(elastic.sandbox, elastic.jobs) as neighbour:
        neighbour.with_driver()
        ours, theirs = elastic.request(2)[1], neighbour.request(2)[1]
        revoke(elastic)

        assert uninstall(elastic, "-n", elastic.namespace).exit_code == 0
        assert [elastic.gated(ours), elastic.gated(later_executor(elastic))] == [False, False]
        assert [neighbour.gated(theirs), neighbour.gated(later_executor(neighbour))] == [True, True]
        neighbour.operator.remove_pods()


def test_a_job_that_is_queued_again_loses_its_policy(elastic):
    workload = elastic.workload()
    revoke(elastic)
    uninstall(elastic)
    assert list(ungating_policies.spent(elastic.admin)) == []

    elastic.create(WORKLOADS, workload["metadata"]["name"], spec=workload["spec"])

    assert len(list(ungating_policies.spent(elastic.admin))) == 1


def test_without_mutating_policies_it_refuses_or_stays_until_the_job_ends(elastic, monkeypatch):
    """The test hides them from the command."""
    monkeypatch.setattr(command, "served_policies", lambda _: None)
    waiting = elastic.request(2)[1]
    revoke(elastic)
    before = stored(elastic)

    refused = uninstall(elastic)

    assert (refused.exit_code, stored(elastic), elastic.gated(waiting)) == (1, before, True)
    assert f"{elastic.namespace}/job. Let them end first, or add --wait" in refused.stderr

    def spark():
        assert (elastic.gated(waiting), elastic.extras()) == (False, [])
        yield (later := later_executor(elastic))
        assert placement_of(elastic, later) == (None, NODES, True)
        yield elastic.operator.stop(phase="succeeded")

    moves = spark()
    monkeypatch.setattr(removal, "time", SimpleNamespace(sleep=lambda _: next(moves), monotonic=float))
    result = uninstall(elastic, "--wait")

    assert (result.exit_code, elastic.workloads(), left_policies(elastic)) == (0, [], []), result.output


def test_a_job_keeps_its_workload_while_a_pod_cannot_be_ungated(elastic, monkeypatch):
    waiting = elastic.request(2)[1]
    revoke(elastic)
    with bound(elastic, [each for each in validating() if each["metadata"]["name"] == "usher-pods"]):
        relabel = {"metadata": {"labels": None}}
        ref = elastic.pod_ref(waiting)
        assert poll(lambda: refusal(lambda: elastic.admin.patch(ref, relabel, None, dry_run=True)), 30)
        with monkeypatch.context() as patched:
            patched.setattr(removal, "LOADING_SECONDS", 0)
            result = uninstall(elastic)
        assert (result.exit_code, elastic.has_quota(), elastic.gated(waiting)) == (1, True, True)

    # The API server still enforces the policy that has just been deleted.
    assert uninstall(elastic).exit_code == 0
    assert placement_of(elastic, waiting) == (None, NODES, True)


def test_a_policy_that_does_nothing_is_no_success(elastic, monkeypatch):
    monkeypatch.setattr(ungating_policy, "leave", lambda *_: None)
    monkeypatch.setattr(ungating_policy, "LOADING_SECONDS", 0)
    revoke(elastic)

    result = uninstall(elastic)

    assert (result.exit_code, elastic.has_quota(), "--wait" in result.stderr) == (1, True, True)


def test_drivers_that_are_jobs_and_executors_in_client_mode(box, monkeypatch):
    """One story, since each change of a policy takes the API server a second."""
    grant_shipped_rbac(box)
    with DriverWorld(box) as world:

        def created(pod):
            pod["metadata"]["namespace"] = world.namespace
            return world.admin.create(PODS, pod, dry_run=True)

        def state():
            return [*stored(world), *left_policies(world)]

        def refused(*options):
            before, result = state(), uninstall(world, *options)
            assert (result.exit_code, state()) == (1, before)
            return result.stderr

        policies = spark_submit()
        for binding in policies[1:]:
            binding["spec"]["matchResources"] = {"namespaceSelector": selector_of((world.namespace,))}
        box.apply(policies)
        assert poll(lambda: is_authorized(world) and gates_of(created(driver(QUEUE))), 30)
        world.flavor(world.namespace, nodeLabels=NODES, tolerations=[SPOT])
        world.running(workers=1, admission={"flavors": {"executor": world.namespace}})
        (running,), (extra,), alone = (
            world.running_executors(1),
            world.request(),
            world.request_in_client_mode(),
        )
        world.queued("waiting", settings={"spark.executor.maxNumFailures": "7"})
        world.create_driver("unread")
        later = executor(world.pod(running)["metadata"]["labels"])
        settings = settings_of(world.job())
        revoke(world)

        assert "usher-spark-pods-default-queue still gates" in refused("--start-waiting")
        assert f"leaves out {world.namespace}" in refused("--start-waiting", "-n", world.namespace)
        assert uninstall(world, "-n", "default").exit_code == 0
        with monkeypatch.context() as patched:
            patched.setattr(drivers, "gating_bindings", lambda *_: [])
            patched.setattr(drivers, "LOADING_SECONDS", 0)
            assert "still get the gate" in refused("--start-waiting")
        box.kubectl("delete", "-f", "-", input=yaml.safe_dump_all(policies))
        assert "/waiting. Let them start first, or delete them, or add --start-waiting" in refused()
        assert "waiting starts now, outside quota" in uninstall(world, "--dry-run").stdout
        assert world.suspended("waiting")

        result = uninstall(world, "--start-waiting", "-n", world.namespace)

        assert (result.exit_code, world.workloads()) == (0, []), result.output
        assert "waiting starts now, outside quota" in result.stdout
        pods = {each["metadata"]["name"]: each for each in stored(world)}
        assert {name: gates_of(each) for name, each in pods.items()} == {
            name: [] for name in ("job", "waiting", "unread", running, extra, alone)
        }
        assert (settings_of(pods["job"]), world.state(), world.message("waiting")) == (settings, None, None)
        assert "spark.executor.failuresValidityInterval" not in settings_of(pods["waiting"])
        assert settings_of(pods["unread"])["spark.kubernetes.allocation.maxPendingPods"] == "50"
        assert placement_of(world, extra) == (None, NODES, True)
        placed = created(later)
        assert (gates_of(placed), placed["spec"]["nodeSelector"]) == ([], NODES)

        assert (uninstall(world).exit_code, len(left_policies(world))) == (0, 2)
        world.operator.set_phase(world.job(), "Succeeded")
        assert (uninstall(world).exit_code, left_policies(world)) == (0, [])
        box.kubectl("delete", "pods", "--all", "-n", world.namespace, "--wait=false")


def test_a_driver_that_arrives_meanwhile_is_not_started_unasked(box, monkeypatch):
    grant_shipped_rbac(box)
    with DriverWorld(box) as world:
        revoke(world)
        monkeypatch.setattr(drivers, "still_gated_in", lambda *_: world.submit() and [])

        result = uninstall(world)

        assert (result.exit_code, world.suspended(), "--start-waiting" in result.stdout) == (1, True, True)
