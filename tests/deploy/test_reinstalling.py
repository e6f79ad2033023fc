"""Jobs that run on through an uninstall and a new installation. The tests play Kueue and Spark."""

import json

import pytest

from tests.deploy.manifests import everything
from tests.deploy.policies import refusal
from tests.deploy.spark_pods import executor, gates_of
from tests.deploy.test_installing import box, cluster  # noqa: F401
from tests.harness.drivers import DriverPods
from tests.harness.elastic import dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.commands.install.manifests import guards_jobs
from usher_cli.commands.install.rollout import Rollout
from usher_cli.commands.uninstall.still_active import is_authorized
from usher_cli.installation import ungating_policies
from usher_cli.installation.installed import find_installed, remove
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.resources import NAMESPACES, PODS, Ref


@pytest.fixture
def commands(box, cluster, monkeypatch):  # noqa: F811
    # The dry run before an installation changes nothing, and the API server compiles every policy for it.
    monkeypatch.setattr(Rollout, "rehearse", lambda _: {})
    yield cluster
    box.kubectl("label", "namespaces", "--all", f"{names.QUEUEING_LABEL}-")
    box.kubectl("delete", "pods", "--all", "--all-namespaces", "--wait=false")
    ungating_policies.take_over(box.cluster, print, (), with_drivers=True)


def succeeds(result):
    assert result.exit_code == 0, result.output[-1500:]
    return result


def until_usher_works(ns, usher):
    assert poll(lambda: is_authorized(ns.admin, [ns.kind], [""]) and usher.sweep() == 204, 30)


def install_without_policies(ns, usher, commands, *options):
    """The scripted jobs are not made to pass the policies, so these are bound elsewhere."""
    succeeds(commands.install("--namespaces=research", *options))
    until_usher_works(ns, usher)


def require_queueing(ns):
    labels = {names.QUEUEING_LABEL: names.QUEUEING_REQUIRED}
    ns.admin.patch(Ref(NAMESPACES, "", ns.name), {"metadata": {"labels": labels}}, None)
    assert poll(lambda: refuses_unqueued_pods(ns), 30)


def refuses_unqueued_pods(ns):
    unqueued = executor({"spark-role": "executor"})
    unqueued["metadata"]["namespace"] = ns.name
    return refusal(lambda: ns.admin.create(PODS, unqueued, dry_run=True))


def explained(ns, commands, target):
    return json.loads(succeeds(commands.run("explain", target, "-n", ns.name, "-o", "json")).stdout)


def assert_charged_by_itself(steps, commands, name, job):
    assert (steps.ns.gated(name), steps.ns.workload(name)["spec"]["queueName"]) == (True, "team")
    assert "It has 1 executor waiting for quota" in explained(steps.ns, commands, job)["cause"]
    assert "will not start" not in explained(steps.ns, commands, f"pod/{name}")["cause"]
    steps.admit(name)
    steps.spark.enter(name, "Running")
    assert (steps.usher.sweep(), steps.ns.gated(name), steps.ns.extras()) == (204, False, [name])
    steps.evict(name)
    assert (steps.ns.pod(name), steps.usher.sweep(), steps.ns.blocks()) == (None, 204, [])


@pytest.mark.parametrize(
    ("jobs", "spec"),
    [(KubeflowApplications(), dynamic()), (ApacheApplications(), None)],
    ids=["elastic", "reserved"],
)
def test_an_application_keeps_its_executors_and_gets_charged_ones(box, commands, jobs, spec):  # noqa: F811
    with Namespace(box, jobs) as ns:
        steps = Steps.of(ns)
        install_without_policies(ns, steps.usher, commands)
        steps.started(workers=3, spec=spec)
        steps.operator.run(workers=0)
        # A real operator passes on all the labels of the driver's template.
        (driver,), labels = steps.operator.pods(role="driver"), {names.LOCAL_QUEUE_LABEL: "team"}
        assert json.dumps(labels)[1:-1] in json.dumps(ns.job()["spec"])
        ns.admin.patch(ns.pod_ref(driver["metadata"]["name"]), {"metadata": {"labels": labels}}, None)
        running = steps.running_executors(3)
        succeeds(commands.run("uninstall", "--all"))
        running += [steps.operator.request_executors()[0]["metadata"]["name"]]
        pods, spec = [ns.pod(name) for name in running], ns.job()["spec"]

        again = succeeds(commands.install())
        until_usher_works(ns, steps.usher)
        require_queueing(ns)

        assert "usher-ungate-" in again.stderr
        assert ([ns.pod(name) for name in running], ns.job()["spec"]) == (pods, spec)
        assert "no quota" in explained(ns, commands, f"pod/{running[1]}")["cause"]
        target = f"{ns.kind.resource.qualified_name}/job"
        assert_charged_by_itself(steps, commands, steps.spark.request()[0], target)
        succeeds(commands.run("uninstall", "--all"))
        # The API server enforces a deleted policy for up to a second longer.
        assert poll(lambda: not refuses_unqueued_pods(ns), 30)
        assert gates_of(steps.operator.request_executors()[0]) == []
        ns.delete()


def test_drivers_and_sessions_keep_their_executors_and_their_new_ones_are_charged(box, commands):  # noqa: F811
    with Namespace(box, DriverPods()) as ns:
        steps = Steps.of(ns)
        install_without_policies(ns, steps.usher, commands, "--spark-submit")
        steps.running(workers=1)
        steps.queued("waiting")
        running = [*steps.running_executors(2), steps.spark.request_in_client_mode()]
        steps.admit(running[-1])
        succeeds(commands.run("uninstall", "--all", "--start-waiting"))
        pods = [ns.pod(name) for name in running]
        assert names.WORKLOAD_ANNOTATION not in pods[-1]["metadata"].get("annotations", {})

        succeeds(commands.install("--spark-submit"))
        until_usher_works(ns, steps.usher)
        require_queueing(ns)

        assert [ns.pod(name) for name in running] == pods
        for name in ("job", "waiting"):
            assert_charged_by_itself(steps, commands, steps.spark.request(name=name)[0], f"pod/{name}")


@pytest.mark.exhaustive
def test_a_session_outlives_the_uninstall_of_an_earlier_release_too(box, commands):  # noqa: F811
    with Namespace(box, DriverPods()) as ns:
        steps = Steps.of(ns)
        install_without_policies(ns, steps.usher, commands, "--spark-submit")
        steps.admit(name := steps.spark.request_in_client_mode())
        remove(box.cluster, find_installed(box.cluster), print)
        ns.admin.delete(ns.workload_ref(name), None)

        succeeds(commands.install("--spark-submit"))
        until_usher_works(ns, steps.usher)

        assert ns.pod(name)


def test_a_policy_that_was_left_stops_acting_once_usher_is_back_by_kustomize(box, commands):  # noqa: F811
    with Namespace(box, KubeflowApplications()) as ns:
        steps = Steps.of(ns)
        install_without_policies(ns, steps.usher, commands)
        steps.with_driver()
        succeeds(commands.run("uninstall", "--all"))

        def later_gates():
            (pod,) = steps.operator.request_executors()
            ns.admin.delete(ns.pod_ref(pod["metadata"]["name"]), None)
            return gates_of(pod)

        box.apply(each for each in everything() if not guards_jobs(each))
        assert poll(lambda: later_gates() == [], 30)
        until_usher_works(ns, steps.usher)
        assert poll(later_gates, 30)

        ns.edit({"spec": {"suspend": True}})
        steps.operator.stop()
        steps.reconcile()
        steps.kueue.admit()
        steps.reconcile()
        assert (ns.state(), names.QUOTA_GATE in later_gates()) == ("Running", True)
