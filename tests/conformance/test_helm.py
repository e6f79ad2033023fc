"""The Helm chart under the real Knative, on a cluster that has had no other installation."""

from tests.conformance.judge import Judge
from tests.conformance.knative.events import knative_namespace
from tests.conformance.knative.installation import SERVICE, knative_cluster
from tests.conformance.live import Quota
from tests.conformance.played_spark import PlayedSpark
from tests.conformance.waiting import Wait
from tests.deploy.helm import CHART, helm, needs_helm
from tests.harness.scripted import ScriptedOperator
from usher_cli.commands.doctor.liveness import why_not_ready


@needs_helm
def test_a_job_grows_through_an_upgrade_and_a_rollback_and_outlasts_the_uninstall():
    with knative_cluster() as knative:
        cluster, values = knative.sandbox.cluster, {"operators": {"apache": True}}

        def run(*arguments, **options):
            helm(*arguments, "--namespace=usher-system", kubeconfig=knative.sandbox.kubeconfig, **options)

        def until_ready():
            knative.until(lambda: not why_not_ready(cluster.get(SERVICE)) and knative.is_rolled_out())

        run("install", "usher", CHART, "--create-namespace", "--wait", values=values)
        until_ready()
        with knative_namespace(knative) as ns:
            spark = PlayedSpark(ns, Wait(ns, knative), ScriptedOperator(ns))
            Quota(ns).queue(cpus=10)
            executors = [*spark.starts_dynamic(), spark.grows()]
            generation = ns.job()["metadata"]["generation"]

            run("upgrade", "usher", CHART, values=values | {"settings": {"USHER_WORK_SECONDS": 10}})
            executors.append(spark.grows())
            until_ready()
            run("rollback", "usher")
            executors.append(spark.grows())
            until_ready()
            assert cluster.get(SERVICE)["status"]["latestReadyRevisionName"] == "usher-00003"
            Judge(ns, knative).check_promises()
            verdict = knative.usher("doctor")
            assert verdict.returncode == 0, verdict.stdout

            run("uninstall", "usher")
            removal = knative.usher("uninstall")
            assert removal.returncode == 0, removal.stderr
            assert ns.job()["metadata"]["generation"] == generation
            assert [name for name in executors if "deletionTimestamp" in ns.pod(name)["metadata"]] == []
