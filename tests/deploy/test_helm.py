"""The chart's values, and its life on a real API server. The tests play Kueue, the operator and the pod."""

import pytest
from click.testing import CliRunner

from tests.deploy.helm import CHART, helm, needs_helm, template
from tests.deploy.manifests import container, only, revision
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.installation.installed import find_installed
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core import __version__
from usher_core.model.resources import CRDS

pytestmark = needs_helm


def test_the_defaults_render_with_no_cluster_and_name_the_version():
    objects = template()
    assert container(objects)["image"] == f"dev.local/kueue-usher:{__version__}"
    labels = (each["metadata"]["labels"] for each in objects if each["kind"] != "Namespace")
    assert {each["app.kubernetes.io/version"] for each in labels} == {__version__}
    assert f"version: {__version__}" in helm("show", "chart", CHART).stdout


def test_the_pods_values_reach_it_and_a_setting_replaces_it():
    secret = {"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}
    placement = {
        "nodeSelector": {"pool": "true"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "a",
    }
    settings = {"OTEL_METRIC_EXPORT_INTERVAL": 3_600_000, "OTEL_SERVICE_NAME": 'a: "{{ b }}'}
    values = {"knative": {"minScale": 0}, "env": [secret], "settings": settings, "kueueUser": "queue:admin"}
    objects = template(values | placement)
    assert placement.items() <= revision(objects)["spec"].items()
    assert container(objects)["env"][-1] == secret
    assert {name: str(value) for name, value in settings.items()}.items() <= only(objects, "ConfigMap")[
        "data"
    ].items()
    ours, usual = (revision(each)["metadata"]["annotations"] for each in (objects, template()))
    assert ours["autoscaling.knative.dev/min-scale"] == "0"
    assert ours["kueue-usher.dev/settings"] != usual["kueue-usher.dev/settings"]
    assert ("kueue-system:kueue-controller-manager" in str(objects), "'queue:admin'" in str(objects)) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"sparkSubmt": True}, "sparkSubmt"),
        ({"namespaces": "a,b"}, "namespaces"),
        ({"image": {"repository": "example.com/usher:1"}}, "repository"),
        ({"settings": {"USHER_NAMESPACES": "a"}}, "USHER_NAMESPACES"),
        ({"settings": {"OTEL_EXPORTER_OTLP_HEADERS": "a"}}, "OTEL_EXPORTER_OTLP_HEADERS"),
        ({"settings": {"USHER_EVICTION_SECONDS": "5m"}}, "USHER_EVICTION_SECONDS"),
        ({"settings": {"USHER_WORK_SECONDS": 301}}, "USHER_WORK_SECONDS"),
        ({"settings": {"HTTPS_PROXY": "http://ann:a@proxy.example.com"}}, "HTTPS_PROXY"),
        ({"env": [{"name": "USHER_NAMESPACES", "value": "a"}]}, "env/0/name"),
        ({"kueueUser": "a' || true || '"}, "kueueUser"),
        ({"operators": {"kubeflow": False}}, "No kind of job would be queued"),
        ({"sparkSubmit": True}, "Set mutatingPolicies"),
        ({"knative": {"enabled": False, "oidc": True}}, "Turn it off"),
        ({"knative": {"minScale": 3}}, "above knative.maxScale"),
    ],
)
def test_a_bad_value_is_named(values, words):
    result = helm("template", "usher", CHART, values=values, check=False)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_install_upgrade_rollback_and_uninstall_harm_no_running_job():
    values = {"knative": {"enabled": False}, "operators": {"apache": True, "kubeflow": False}}
    with Sandbox(audit=True) as box:

        def run(*arguments, check=True, **more):
            return helm(
                *arguments,
                "--namespace=default",
                kubeconfig=box.kubeconfig,
                values=more and values | more,
                check=check,
            )

        def command(*arguments):
            return CliRunner().invoke(usher, [*arguments, f"--kubeconfig={box.kubeconfig}"])

        run("install", "usher", CHART, image={"tag": "1"})
        assert "MutatingAdmissionPolicy" in {ref.resource.kind for ref in find_installed(box.cluster)}
        ns = Namespace(box, ApacheApplications()).__enter__()
        steps = Steps.of(ns)
        assert poll(lambda: steps.usher.sweep() == 204, 30)
        steps.with_driver()
        steps.running_executors(2)
        steps.reconcile()

        def running():
            return ns.job()["spec"], ns.job()["metadata"]["generation"], steps.operator.pods()

        for step in (
            lambda: run(
                "upgrade", "usher", CHART, image={"tag": "2"}, namespaces=[ns.name], sparkSubmit=True
            ),
            lambda: run("rollback", "usher"),
        ):
            before = running()
            step()
            assert (steps.usher.writes_during(steps.usher.sweep), running()) == ([], before)
            (executor,) = steps.running_executors(1)
            assert not ns.gated(executor)

        for narrower in ({"namespaces": ["other"]}, {"operators": {"apache": False, "kubeflow": True}}):
            refused = run("upgrade", "usher", CHART, check=False, **narrower)
            assert f"the unfinished SparkApplication {ns.name}/job" in refused.stderr
        run("upgrade", "usher", CHART, "--dry-run=server", namespaces=["other"], abandonJobs=True)
        for options in ([], ["--dry-run"]):
            assert "helm upgrade" in command("install", "--image=other", *options).stderr
        assert "`helm uninstall usher -n default`" in command("uninstall", "--all").stderr
        before = running()
        run("uninstall", "usher")
        assert {ref.resource for ref in find_installed(box.cluster)} <= {CRDS}
        assert (running(), ns.has_quota("job")) == (before, True)
        (waiting,) = steps.operator.request_executors()
        result = command("uninstall")
        assert (result.exit_code, ns.workloads(), ns.gated(waiting["metadata"]["name"])) == (0, [], False)
        assert (running()[:2], len(steps.operator.pods())) == (before[:2], len(before[2]) + 1)
