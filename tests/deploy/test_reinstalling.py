"""Jobs that run on through an uninstall and a new installation. The tests play Kueue and Spark."""

import json

import pytest

from tests.deploy.manifests import everything
from tests.deploy.policies import refusal
from tests.deploy.spark_pods import executor, gates_of
from tests.deploy.test_installing import box, cluster  # noqa: F401
from tests.harness.drivers import DriverWorld
from tests.harness.elastic import ElasticWorld, dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from usher_cli.commands.install.manifests import guards_jobs
from usher_cli.commands.uninstall.still_active import is_authorized
from usher_cli.installation import ungating_policies
from usher_cli.installation.installed import find_installed, remove
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.resources import NAMESPACES, PODS, Ref


@pytest.fixture
def commands(box, cluster):  # noqa: F811
    yield cluster
    box.kubectl("label", "namespaces", "--all", f"{names.QUEUEING_LABEL}-")
    box.kubectl("delete", "pods", "--all", "--all-namespaces", "--wait=false")
    ungating_policies.take_over(box.cluster, print, (), with_drivers=True)


def succeeds(result):
    assert result.exit_code == 0, result.output[-1500:]
    return result


def until_usher_works(world):
    assert poll(lambda: is_authorized(world.admin, [world.kind], [""]) and world.usher.sweep() == 204, 30)


def install_without_policies(world, commands, *options):
    """The scripted jobs are not made to pass the policies, so these are bound elsewhere."""
    succeeds(commands.install("--namespaces=research", *options))
    until_usher_works(world)


def require_queueing(world):
    labels = {names.QUEUEING_LABEL: names.QUEUEING_REQUIRED}
    world.admin.patch(Ref(NAMESPACES, "", world.namespace), {"metadata": {"labels": labels}}, None)
    unqueued = executor({"spark-role": "executor"})
    unqueued["metadata"]["namespace"] = world.namespace
    assert poll(lambda: refusal(lambda: world.admin.create(PODS, unqueued, dry_run=True)), 30)


def explained(world, commands, target):
    return json.loads(succeeds(commands.run("explain", target, "-n", world.namespace, "-o", "json")).stdout)


def assert_charged_by_itself(world, commands, name, job):
    assert (world.gated(name), world.workload(name)["spec"]["queueName"]) == (True, "team")
    assert "It has 1 executor waiting for quota" in explained(world, commands, job)["cause"]
    assert "will not start" not in explained(world, commands, f"pod/{name}")["cause"]
    world.admit(name)
    world.enter(name, "Running")
    assert (world.usher.sweep(), world.gated(name), world.extras()) == (204, False, [name])
    world.evict(name)
    assert (world.pod(name), world.usher.sweep(), world.extras()) == (None, 204, [])


@pytest.mark.parametrize(
    ("jobs", "spec"),
    [(KubeflowApplications(), dynamic()), (ApacheApplications(), None)],
    ids=["elastic", "reserved"],
)
def test_an_application_keeps_its_executors_and_gets_charged_ones(box, commands, jobs, spec):  # noqa: F811
    with ElasticWorld(box, jobs) as world:
        install_without_policies(world, commands)
        world.started(workers=3, spec=spec)
        world.operator.run(workers=0)
        # A real operator passes on all the labels of the driver's template.
        (driver,), labels = world.operator.pods(role="driver"), {names.LOCAL_QUEUE_LABEL: "team"}
        assert json.dumps(labels)[1:-1] in json.dumps(world.job()["spec"])
        world.admin.patch(world.pod_ref(driver["metadata"]["name"]), {"metadata": {"labels": labels}}, None)
        running = world.running_executors(3)
        succeeds(commands.run("uninstall", "--all"))
        running += [world.operator.request_executors()[0]["metadata"]["name"]]
        pods, spec = [world.pod(name) for name in running], world.job()["spec"]

        again = succeeds(commands.install())
        until_usher_works(world)
        require_queueing(world)

        assert "usher-ungate-" in again.stderr
        assert ([world.pod(name) for name in running], world.job()["spec"]) == (pods, spec)
        assert "no quota" in explained(world, commands, f"pod/{running[1]}")["cause"]
        target = f"{world.kind.resource.qualified_name}/job"
        assert_charged_by_itself(world, commands, world.request()[0], target)
        succeeds(commands.run("uninstall", "--all"))
        assert gates_of(world.operator.request_executors()[0]) == []
        world.delete()


def test_drivers_and_sessions_keep_their_executors_and_their_new_ones_are_charged(box, commands):  # noqa: F811
    with DriverWorld(box) as world:
        install_without_policies(world, commands, "--spark-submit")
        world.running(workers=1)
        world.queued("waiting")
        running = [*world.running_executors(2), world.request_in_client_mode()]
        world.admit(running[-1])
        succeeds(commands.run("uninstall", "--all", "--start-waiting"))
        pods = [world.pod(name) for name in running]
        assert names.WORKLOAD_ANNOTATION not in pods[-1]["metadata"].get("annotations", {})

        succeeds(commands.install("--spark-submit"))
        until_usher_works(world)
        require_queueing(world)

        assert [world.pod(name) for name in running] == pods
        for name in ("job", "waiting"):
            assert_charged_by_itself(world, commands, world.request(name=name)[0], f"pod/{name}")


def test_a_session_outlives_the_uninstall_of_an_earlier_release_too(box, commands):  # noqa: F811
    with DriverWorld(box) as world:
        install_without_policies(world, commands, "--spark-submit")
        world.admit(name := world.request_in_client_mode())
        remove(box.cluster, find_installed(box.cluster), print)
        world.admin.delete(world.workload_ref(name), None)

        succeeds(commands.install("--spark-submit"))
        until_usher_works(world)

        assert world.pod(name)


def test_a_policy_that_was_left_stops_acting_once_usher_is_back_by_kustomize(box, commands):  # noqa: F811
    with ElasticWorld(box, KubeflowApplications()) as world:
        install_without_policies(world, commands)
        world.with_driver()
        succeeds(commands.run("uninstall", "--all"))

        def later_gates():
            (pod,) = world.operator.request_executors()
            world.admin.delete(world.pod_ref(pod["metadata"]["name"]), None)
            return gates_of(pod)

        box.apply(each for each in everything() if not guards_jobs(each))
        assert poll(lambda: later_gates() == [], 30)
        until_usher_works(world)
        assert poll(later_gates, 30)

        world.edit({"spec": {"suspend": True}})
        world.operator.stop()
        world.reconcile()
        world.kueue.admit()
        world.reconcile()
        assert (world.state(), names.QUOTA_GATE in later_gates()) == ("Running", True)
