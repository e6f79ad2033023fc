"""The operators' own examples, labelled and suspended, on their real CRDs. The tests play Kueue."""

import json
from types import SimpleNamespace

import pytest
import yaml

from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_core.kinds import installed_kinds
from usher_core.model import names
from usher_core.model.quantity import parse_amounts

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}

# Counts, total CPU and total memory in MiB. Overhead is a tenth of the heap and at least 384, so the
# default heap of 1024 makes a pod of 1408, one of 2048 makes 2432, and one of 512 makes 896.
SPARK_DEFAULTS = ([1, 2], "3", 3 * 1408)
THREE_EXECUTORS = ([1, 3], "4", 4 * 1408)
LARGER_DRIVER = ([1, 2], "3", 2432 + 2 * 1408)
OFF_HEAP = ([1, 2], "3", 1408 + 2 * (1408 + 1024))
ONE_SMALL_EXECUTOR = ([1, 1], "2", 2 * 896)
TWO_SMALL_EXECUTORS = ([1, 2], "3", 3 * 896)

QUEUED = {
    "apache/cluster-with-hpa-template": ([1, 2], "6", 2 * 3072),
    "apache/cluster-with-hpa": ([1, 3], "9", 3 * 3072),
    "apache/cluster-with-template": ([1, 1], "4.2", 2 * (2048 + 10)),
    "apache/dfs-read-write": LARGER_DRIVER,
    "apache/group-by-with-recovery-mode": ([1, 2], "7", 3 * 1408),
    "apache/pi-java17": SPARK_DEFAULTS,
    "apache/pi-java25-deployment": THREE_EXECUTORS,
    "apache/pi-java25-with-executor-pvc-resize-plugin": SPARK_DEFAULTS,
    "apache/pi-java25": SPARK_DEFAULTS,
    "apache/pi-on-volcano": SPARK_DEFAULTS,
    "apache/pi-on-yunikorn": SPARK_DEFAULTS,
    "apache/pi-python": ([1, 2], "3", 3 * (1024 + 409)),
    "apache/pi-statefulset": THREE_EXECUTORS,
    "apache/pi-v1beta1": SPARK_DEFAULTS,
    "apache/pi-with-comet": OFF_HEAP,
    "apache/pi-with-driver-timeout": SPARK_DEFAULTS,
    "apache/pi-with-eventlog": LARGER_DRIVER,
    "apache/pi-with-gluten": OFF_HEAP,
    "apache/pi-with-instanceconfig": THREE_EXECUTORS,
    "apache/pi-with-on-demand-pvc": SPARK_DEFAULTS,
    "apache/pi-with-one-pod": ([1], "5", 1408),
    "apache/pi-with-spark-connect-plugin": SPARK_DEFAULTS,
    "apache/pi-with-template": SPARK_DEFAULTS,
    "apache/pi": THREE_EXECUTORS,
    "apache/spark-connect-server-iceberg": SPARK_DEFAULTS,
    "apache/spark-connect-server-usw2-az2": SPARK_DEFAULTS,
    "apache/spark-connect-server-with-spark-cluster": ([1], "1", 1408),
    "apache/spark-connect-server": SPARK_DEFAULTS,
    "apache/spark-history-server-with-jws-filter": ([1], "1", 2432),
    "apache/spark-history-server": ([1], "1", 2432),
    "apache/spark-thrift-server": SPARK_DEFAULTS,
    "apache/sql": SPARK_DEFAULTS,
    "apache/stream-word-count": SPARK_DEFAULTS,
    "apache/word-count-celeborn": ([1], "5", 1408),
    "apache/word-count": SPARK_DEFAULTS,
    "kubeflow/spark-pi-configmap": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-custom-resource": ([1, 1], "1.7", 2 * 896),
    "kubeflow/spark-pi-dynamic-allocation": ([1, 4], "5", 5 * 896),
    "kubeflow/spark-pi-emptydir": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-kube-scheduler": TWO_SMALL_EXECUTORS,
    "kubeflow/spark-pi-pod-template": ([1, 1], "2", (512 + 512) + (1024 + 512)),
    "kubeflow/spark-pi-prometheus-servlet": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-prometheus": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-python": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-ttl": ONE_SMALL_EXECUTOR,
    "kubeflow/spark-pi-volcano": TWO_SMALL_EXECUTORS,
    "kubeflow/spark-pi-yunikorn": TWO_SMALL_EXECUTORS,
    "kubeflow/spark-pi": ONE_SMALL_EXECUTOR,
}

ELASTIC = ("apache/pi", "kubeflow/spark-pi-dynamic-allocation")

# The clusters' workers request nothing, and the plugin resizes running executors.
REFUSED = [
    "apache/cluster",
    "apache/cluster-on-yunikorn",
    "apache/cluster-with-jws-filter",
    "apache/prod-cluster-with-three-workers",
    "apache/qa-cluster-with-one-worker",
    "apache/pi-java25-with-executor-resize-plugin",
]


@pytest.fixture
def ns(shared, upstream_sandbox, example):
    """A namespace in which the example is the job, and Usher has heard of it."""
    text = (shared / f"upstream/examples/{example}.yaml").read_text()
    # One example leaves a placeholder for its reader to fill in, and is not YAML until then.
    documents = yaml.safe_load_all(text.replace("{IMAGE_REGISTRY}/{IMAGE_REPOSITORY}/", ""))
    ((kind, job),) = [
        (kind, document)
        for document in documents
        for kind in installed_kinds()
        if (document["apiVersion"].partition("/")[0], document["kind"])
        == (kind.resource.group, kind.resource.kind)
    ]
    with Namespace(upstream_sandbox, SimpleNamespace(kind=kind)) as ns:
        steps = Steps.of(ns)
        labels = {names.QUEUE_LABEL: "team"}
        # Always in Usher's version of the kind: Apache's v1beta1 has no spec.suspend.
        ns.create(kind.resource, "job", {"labels": labels}, spec=kind.with_suspend(job, True)["spec"])
        assert steps.reconcile() == 204
        yield ns


def test_every_example_has_an_expectation(shared):
    expected = {*QUEUED, *REFUSED}
    found = {f"{path.parent.name}/{path.stem}" for path in shared.glob("upstream/examples/*/*.yaml")}
    assert found == expected


@pytest.mark.parametrize("example", QUEUED)
def test_it_is_charged_what_its_pods_request_and_starts_on_its_flavor(ns, kueue, steps, example):
    counts, cpu, mebibytes = QUEUED[example]
    assert ns.state() == "Pending", ns.message()
    charge = json.loads(ns.job()["metadata"]["annotations"][names.REQUESTS_ANNOTATION])
    want = {"cpu": cpu, "memory": f"{mebibytes}Mi"}
    assert (ns.counts(), parse_amounts(charge)) == (counts, parse_amounts(want))

    ns.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    kueue.admit(flavors={pod_set["name"]: "spot" for pod_set in ns.workload()["spec"]["podSets"]})
    assert (steps.reconcile(), ns.suspended(), ns.state()) == (204, False, "Running"), ns.message()
    pods = [pod_set.template["spec"] for pod_set in ns.kind.pod_sets(ns.job())]
    if example in ELASTIC:
        assert pods.pop()["schedulingGates"] == [{"name": names.QUOTA_GATE}]
    placed = [(pod["nodeSelector"]["pool"], SPOT in pod["tolerations"]) for pod in pods]
    assert placed == [("spot", True)] * (len(counts) - (example in ELASTIC))


@pytest.mark.parametrize("example", REFUSED)
def test_it_is_refused_before_it_takes_a_place(ns, example):
    assert (ns.state(), ns.workloads()) == ("SchedulingFailure", [])
    assert ns.reasons()[0] == "SchedulingFailure"
