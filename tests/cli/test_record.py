"""`usher record`: what a capture holds, and what it must not."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.harness.drivers import driver_pod
from tests.kinds.recorded import SPARK_PODS
from usher_cli.commands.demo import objects
from usher_cli.commands.plan.as_stored import stored
from usher_cli.commands.record.redact import redact
from usher_cli.commands.replay.capture import read_capture
from usher_cli.console.manifests import UnreadableManifest, read_manifests
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.kinds import DRIVER_POD, installed_kinds
from usher_core.model import names
from usher_core.model.errors import Refused
from usher_core.model.kind import InvalidJob
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand
from usher_functions.standalone.events import UNLABELLED

USHER = Path(sys.executable).with_name("usher")
SECRET = "hunter2"
KIND = next(kind for kind in installed_kinds() if kind.resource == objects.SPARK_APPLICATIONS)


def conf(key, value):
    return {"spec": {"sparkConf": {key: value}}}


def container(**fields):
    return {"spec": {"driverSpec": {"podTemplateSpec": {"spec": {"containers": [fields]}}}}}


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


SECRETS = {
    "an environment value": container(env=[{"name": "A", "value": SECRET}]),
    "an environment value under a size's name": container(env=[{"name": "A_MEMORY", "value": SECRET}]),
    "an environment map": {"spec": {"driver": {"envVars": {"A": SECRET}}}},
    "environment in configuration": conf("spark.kubernetes.driverEnv.A", SECRET),
    "an access key": conf("spark.hadoop.fs.s3a.access.key", SECRET),
    "a setting with an innocent name": conf("spark.myapp.pw", SECRET),
    "a token among the Kubernetes settings": conf("spark.kubernetes.authenticate.oauthToken", SECRET),
    "a pod annotation in configuration": conf("spark.kubernetes.driver.annotation.a", SECRET),
    "a URL's password": {"spec": {"jars": f"https://me:{SECRET}@repo/a.jar"}},
    "a password with a question mark": {"spec": {"jars": f"https://me:{SECRET}?x@repo/a.jar"}},
    "a signed URL": conf("spark.kubernetes.file.upload.path", f"https://store/a?sig={SECRET}"),
    "a JDBC URL": {"spec": {"url": f"jdbc:oracle:thin:me/{SECRET}@db"}},
    "a -D option": conf("spark.driver.extraJavaOptions", f'-Dpw="a {SECRET}" -agentlib:x={SECRET}'),
    "an options field": {"spec": {"driver": {"javaOptions": f"-Da={SECRET}"}}},
    "an argument": {"spec": {"driverArgs": ["--pw", SECRET]}},
    "a command": container(command=["sh", "-c", f"login {SECRET}"]),
    "a probe's header": container(
        livenessProbe={"httpGet": {"httpHeaders": [{"name": "A", "value": SECRET}]}}
    ),
    "an inline ConfigMap": {"spec": {"configMapSpecs": [{"name": "a", "data": {"a.conf": SECRET}}]}},
    "last-applied": annotated("kubectl.kubernetes.io/last-applied-configuration", SECRET),
    "another tool's copy of the spec": annotated("kapp.k14s.io/original", SECRET),
    "Hadoop's settings": {"spec": {"hadoopConf": {"fs.azure.resource.sas": SECRET}}},
    "a setting that sounds like scheduling": conf("spark.myapp.master.pw", SECRET),
    "an environment map with a key called name": {
        "spec": {"driver": {"envVars": {"name": "a", "A": SECRET}}}
    },
    "a Service's annotation": {"spec": {"driver": {"serviceAnnotations": {"a": SECRET}}}},
    "an Ingress's annotation": {"spec": {"driverIngressOptions": [{"ingressAnnotations": {"a": SECRET}}]}},
    "a provisioning parameter": annotated("provreq.kueue.x-k8s.io/a", SECRET),
    "the record of a start": annotated(
        names.PLACEMENT_ANNOTATION,
        json.dumps({"admission": "a", "placed": {}, "replaced": conf("a", SECRET)["spec"]}),
    ),
    "a dependency's login": {"spec": {"deps": {"repositories": [f"me:{SECRET}@repo/maven"]}}},
    "a URL's fragment": {"spec": {"deps": {"files": [f"https://store/a#{SECRET}"]}}},
    "a probe's query": container(livenessProbe={"httpGet": {"path": f"/health?t={SECRET}"}}),
    "a proxy user": {"spec": {"proxyUser": SECRET}},
    "inline metrics settings": {"spec": {"monitoring": {"metricsProperties": f"*.sink.a.pw={SECRET}"}}},
    "an inline exporter file": {"spec": {"monitoring": {"prometheus": {"configuration": f"pw: {SECRET}"}}}},
    "a volume's options": {"spec": {"volumes": [{"csi": {"volumeAttributes": {"a": SECRET}}}]}},
    "a failed command line": {
        "status": {"applicationState": {"errorMessage": f"spark-submit --pw {SECRET}"}}
    },
    "a past state's message": {"status": {"stateTransitionHistory": {"1": {"message": SECRET}}}},
    "a pod's annotation": {"apiVersion": "v1", "kind": "Pod", **annotated("a", SECRET)},
    "managedFields": {"metadata": {"managedFields": [{"manager": SECRET}]}},
}
KEPT = {
    "a daemon's sizes": container(
        env=[
            {"name": "SPARK_WORKER_MEMORY", "value": "4g"},
            {"name": "SPARK_WORKER_CORES", "value": "2"},
            {"name": "SPARK_DAEMON_MEMORY", "value": "512m"},
        ]
    ),
    "a reference to a Secret": container(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"key": "a"}}}]),
    "requests": container(resources={"requests": {"example.com/token": "1"}}),
    "placement": {"spec": {"tolerations": [{"key": "a", "value": "b"}], "affinity": {"topologyKey": "zone"}}},
    "a heap size, which makes a job invalid": conf("spark.driver.extraJavaOptions", "-Xmx4g"),
    "a topology in configuration": conf(
        "spark.kubernetes.executor.annotation.kueue.x-k8s.io/podset-required-topology", "rack"
    ),
    "a node selector that sounds secret": conf("spark.kubernetes.node.selector.auth", "zone-a"),
    "the bound on gated executors": conf("spark.kubernetes.allocation.maxPendingPods", "51"),
    "a plugin, which can make a job invalid": conf("spark.plugins", "org.example.Plugin"),
    "executors whose names sound secret": {"status": {"executorState": {"tokenize-exec-1": "RUNNING"}}},
    "an image's digest": container(image="apache/spark:4@sha256:0123"),
    "Kueue's reasons": {"kind": "Workload", "status": {"conditions": [{"message": "insufficient quota"}]}},
    "Kueue's annotations": annotated("kueue.x-k8s.io/podset-required-topology", "rack"),
}


def spark_pod(text):
    """An executor with `text` wherever Spark, a template, a webhook or the kubelet may put a user's own."""
    handler = {"exec": {"command": [text]}, "httpGet": {"path": f"/{text}", "host": text}}
    variables = ("SPARK_JAVA_OPT_0", "SPARK_CLASSPATH", "_SPARK_AUTH_SECRET", "PIN_MEMORY", "PIN_CORES")
    spark = {
        **EXECUTOR["spec"]["containers"][0],
        "env": [{"name": name, "value": text} for name in variables],
        "args": ["executor", text],
        "workingDir": f"/{text}",
        "lifecycle": {"preStop": handler},
        "readinessProbe": handler,
        "volumeMounts": [{"name": "a", "mountPath": f"/{text}", "subPathExpr": text}],
    }
    ended = {"name": "spark", "state": {"terminated": {"message": text}}}
    return {
        **EXECUTOR,
        "spec": {
            **EXECUTOR["spec"],
            **{field: [spark] for field in ("containers", "initContainers", "ephemeralContainers")},
            "volumes": [{"name": "a", "gitRepo": {"repository": text}}],
            "hostAliases": [{"hostnames": [text]}],
            "aFieldOfALaterKubernetes": text,
        },
        "status": {
            "phase": "Running",
            "message": text,
            "conditions": [{"type": "Ready", "status": "True", "message": text}],
            "containerStatuses": [ended],
        },
    }


EXECUTOR = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": "pi-exec-1",
        "labels": {"spark-role": "executor", names.GUARANTEE_LABEL: "a"},
        "annotations": {names.WORKLOAD_ANNOTATION: "a"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "pi-driver", "uid": "1"}],
    },
    "spec": {
        "containers": [{"name": "spark", "image": "spark:4", "resources": {"requests": {"cpu": "1"}}}],
        "schedulingGates": [{"name": names.QUOTA_GATE}],
        "nodeSelector": {"pool": "spot"},
        "tolerations": [{"key": "spot", "value": "yes"}],
    },
    "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
}


@pytest.mark.parametrize("text", [SECRET, "4711"], ids=["a word", "what could be a size"])
def test_of_a_pod_only_its_size_placement_and_state_are_kept(text):
    with_sidecar = {**EXECUTOR["spec"], "initContainers": EXECUTOR["spec"]["containers"]}
    assert redact(spark_pod(text)) == {**EXECUTOR, "spec": with_sidecar}


@pytest.mark.parametrize("manifest", SECRETS.values(), ids=list(SECRETS))
def test_left_out(manifest):
    assert SECRET not in json.dumps(redact(manifest))


@pytest.mark.parametrize("manifest", KEPT.values(), ids=list(KEPT))
def test_kept(manifest):
    assert redact(manifest) == manifest


def test_every_measured_configuration_keeps_its_size():
    def sized(job):
        try:
            return [(p.name, p.count, p.template.get("spec")) for p in KIND.pod_sets(job)]
        except InvalidJob as fault:
            return str(fault)

    for row in SPARK_PODS:
        entry = {"pyFiles": "local:///a.py"} if row["language"] == "python" else {"mainClass": "A"}
        spec = {**entry, "runtimeVersions": {"sparkVersion": "4.0.0"}, "sparkConf": row["sparkConf"]}
        job = {"metadata": {"name": "a", "namespace": "a"}, "spec": spec}
        assert sized(redact(job)) == sized(job), row["name"]


def test_a_size_that_a_setting_refers_to_is_kept_and_no_other_value():
    sizing = {"spark.executor.memoryOverhead": "${spark.my.size}", "spark.my.size": "2g"}
    others = {"spark.my.login": "${spark.my.pin}", "spark.my.pin": "1234"}
    kept = redact({"spec": {"sparkConf": sizing | others}})["spec"]["sparkConf"]
    assert kept == sizing | dict.fromkeys(others, "redacted")


def test_every_upstream_example_keeps_its_size_and_passes_its_schema(shared, upstream_sandbox):
    def sized(kind, job):
        demand = Job(kind, job).demand
        return demand.shape if isinstance(demand, Demand) else "invalid"

    kinds = {(kind.resource.api_version, kind.resource.kind): kind for kind in installed_kinds()}
    compared = set()
    for path in sorted((shared / "upstream/examples").glob("*/*.yaml")):
        with suppress(UnreadableManifest):
            for job in (stored(document) for document in read_manifests([str(path)])):
                if kind := kinds.get((job["apiVersion"], job["kind"])):
                    job["metadata"]["namespace"] = "default"
                    assert sized(kind, redact(job)) == sized(kind, job), path.name
                    try:
                        upstream_sandbox.cluster.create(kind.resource, job, dry_run=True)
                    except Refused:
                        continue
                    upstream_sandbox.cluster.create(kind.resource, redact(job), dry_run=True)
                    compared.add(kind.resource)
    assert len(compared) >= 3


@pytest.fixture(scope="module")
def box():
    with Sandbox() as own:
        yield own


def test_records_what_exists_and_then_what_changes(box, tmp_path):
    path, ref = tmp_path / "capture.jsonl", objects.job_ref("recorded")
    objects.submit(box.cluster, "recorded", "low", 2, "4g")
    objects.create_class(box.cluster, "low", 1)
    command = [USHER, "record", f"--output={path}", f"--kubeconfig={box.kubeconfig}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as record:
        try:
            assert any(line.startswith("Recording") for line in record.stderr)
            box.cluster.patch(ref, conf("spark.myapp.pw", SECRET), None)
            box.cluster.patch(ref, {"metadata": {"labels": {names.QUEUE_LABEL: None}}}, None)
            assert poll(lambda: "resource.delete" in path.read_text(), 30)
        finally:
            record.terminate()
            record.wait()
    with path.open("rb") as file:
        capture = [c for c in read_capture(file, path.name) if not c.event["name"].startswith("system-")]
    assert [(c.verb, c.event["name"], UNLABELLED in c.event) for c in capture] == [
        ("add", "low", False),
        ("add", "recorded", False),
        ("update", "recorded", False),
        ("delete", "recorded", True),
    ]
    assert SECRET not in path.read_text()
    assert (record.returncode, path.stat().st_mode & 0o777) == (0, 0o600)


def test_secrets_are_kept_on_request(box):
    objects.submit(box.cluster, "whole", "low", 2, "4g")
    box.cluster.patch(objects.job_ref("whole"), conf("spark.myapp.pw", SECRET), None)
    command = [USHER, "record", "--keep-secrets", f"--kubeconfig={box.kubeconfig}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as record:
        try:
            assert SECRET in next(line for line in record.stdout if '"whole"' in line)
        finally:
            record.terminate()


def test_an_existing_file_is_left_alone(box, tmp_path):
    path = tmp_path / "capture.jsonl"
    path.write_text("precious")
    result = CliRunner().invoke(usher, ["record", f"--output={path}", f"--kubeconfig={box.kubeconfig}"])
    assert (result.exit_code, path.read_text()) == (1, "precious")
    assert "already exists" in result.stderr


def test_a_queued_driver_keeps_only_what_tells_how_spark_ended():
    volumes = [{"name": "keys", "secret": {"secretName": SECRET}}]
    pod = driver_pod(
        containers=[{"name": "sidecar", "args": [SECRET]}, {"name": "spark", "args": ["driver", SECRET]}]
    )
    pod["spec"]["volumes"] += volumes
    exited = {"name": "spark", "state": {"terminated": {"exitCode": 1, "message": SECRET}}}
    pod["status"] = {"phase": "Running", "containerStatuses": [exited]}
    kept = redact(pod)
    assert SECRET not in json.dumps(kept)
    assert (DRIVER_POD.observe(kept), DRIVER_POD.config_maps(kept)) == (
        DRIVER_POD.observe(pod),
        ("job-conf",),
    )
    assert DRIVER_POD.observe(kept).finished
