import pytest

from tests.kinds.apache import KIND, a_container, an_application, dynamic, streaming, with_containers
from tests.kinds.refusals import refusal

FEATURES = "org.apache.spark.deploy.k8s.features"

# Each is enough alone, and its key must appear in the refusal.
BAD_SETTINGS = [
    *(("driver.memory", value) for value in ("1.5g", "4 GB", "", "1Gi", "2gb", "2048", "449m", "-1g", "1z")),
    *(
        ("executor.memory", value)
        for value in ("2048", "256m", "2p", "9" * 5000 + "g", "\u0664g", "${env:M}")
    ),
    ("driver.memoryOverhead", "-1g"),
    ("executor.memoryOverhead", "-100"),
    *(("driver.memoryOverheadFactor", value) for value in ("0", "-1", "NaN", "1_0")),
    ("kubernetes.memoryOverheadFactor", "10%"),
    ("memory.offHeap.enabled", "true"),
    ("dynamicAllocation.enabled", "yes"),
    *(("executor.cores", value) for value in ("0", "1.5", "500m")),
    *(("executor.instances", value) for value in ("0", "-1", "2147483648", "9" * 5000, "1_0", 3)),
    *(("kubernetes.driver.request.cores", value) for value in ("one", "-1", "1e99")),
    ("kubernetes.executor.limit.cores", "500m"),
    ("task.cpus", "2"),
    ("task.resource.gpu.amount", "0.5"),
    ("driver.resource.gpu.amount", "1"),
    ("executor.resource.gpu.amount", "0.5"),
    ("kubernetes.driver.label.spark-role", "x"),
    ("kubernetes.executor.label.spark-exec-id", "1"),
    ("kubernetes.driver.podTemplateFile", "/t.yaml"),
    ("kubernetes.executor.podTemplateFile", "/t.yaml"),
    ("kubernetes.executor.pod.featureSteps", f"{FEATURES}.VolcanoFeatureStep, com.example.Step"),
    ("kubernetes.driver.pod.excludedFeatureSteps", f"{FEATURES}.PodTemplateConfigMapStep"),
    ("kubernetes.allocation.pods.allocator", "com.example.Allocator"),
    ("plugins", "com.example.Plugin, org.apache.spark.scheduler.cluster.k8s.ExecutorResizePlugin"),
    ("streaming.dynamicAllocation.enabled", "yes"),
    ("plugins.defaultList", "org.apache.spark.scheduler.cluster.k8s.ExecutorResizePlugin"),
    ("master", "armada://host"),
    ("master.url.prefix", "armada://"),
]


@pytest.mark.parametrize(("key", "value"), BAD_SETTINGS, ids=lambda part: ascii(part)[:48])
def test_a_refusal_is_short_and_names_the_setting(key, value):
    refused = refusal(KIND.pod_sets, an_application({key: value}))
    assert f"spark.{key}" in refused.cause
    assert len(str(refused)) < 250


def with_sidecar(**resources):
    return an_application(executor=with_containers(a_container("spark"), a_container("logs", **resources)))


REFUSALS = {
    "a unit that -Xmx rejects gets a replacement": (an_application({"driver.memory": "2Gi"}), "'2048m'"),
    "a maximum of 0": (an_application(dynamic(max=0)), "maxExecutors"),
    "a minimum above the maximum": (an_application(dynamic(min=5, max=2)), "minExecutors"),
    "a start above the maximum": (an_application(dynamic(initial=5, max=2)), "initialExecutors"),
    "instances above the maximum": (
        an_application({**dynamic(max=2), "executor.instances": "5"}),
        "executor.instances",
    ),
    "a streaming minimum above the maximum": (an_application(streaming(min=5, max=2)), "minExecutors"),
    "both kinds of dynamic allocation": (
        an_application(streaming(max=2) | dynamic(max=2)),
        "spark.dynamicAllocation.enabled",
    ),
    "nothing keeps shuffle data": (
        an_application({**dynamic(max=2), "dynamicAllocation.shuffleTracking.enabled": "false"}),
        "shuffleTracking",
    ),
    "a bare off-heap size is bytes": (
        an_application({"memory.offHeap.enabled": "true", "memory.offHeap.size": "2048"}),
        "offHeap.size",
    ),
    "a vendor without an amount": (
        an_application({"driver.resource.gpu.vendor": "nvidia.com"}),
        "gpu.amount",
    ),
    "a negative annotation": (an_application(min_executors="-1"), "min-executors"),
    "an annotation that is no number": (an_application(min_executors="half"), "min-executors"),
    "an annotation above the count": (an_application(min_executors="3"), "min-executors"),
    "client mode": (an_application(deploymentMode="ClientMode"), "spec.deploymentMode"),
    "PythonRunner alone": (an_application(mainClass="org.apache.spark.deploy.PythonRunner"), "spec.pyFiles"),
    "a name too long for a label": ({"metadata": {"name": "a" * 64}}, "metadata.name"),
    "the template's limit is below Spark's request": (
        an_application(
            {"driver.cores": "2"}, driver=with_containers(a_container("spark", limits={"cpu": "1"}))
        ),
        "'spark'",
    ),
    "a sidecar's quantity is none": (
        with_sidecar(requests={"memory": "1g"}),
        "'1g'",
    ),
    "a sidecar's quantity is negative": (with_sidecar(limits={"cpu": "-1"}), "'logs'"),
    "a device is overcommitted": (
        with_sidecar(requests={"a.io/gpu": 1}, limits={"a.io/gpu": 2}),
        "a.io/gpu",
    ),
    "an init container asks above its limit": (
        an_application(
            driver={"spec": {"initContainers": [a_container("i", requests={"cpu": 2}, limits={"cpu": 1})]}}
        ),
        "'i'",
    ),
    "the pod is smaller than its containers": (
        an_application(driver={"spec": {"resources": {"limits": {"memory": "1Gi"}}}}),
        "1408Mi",
    ),
    "containers are not a list": (
        an_application(driver={"spec": {"containers": {}}}),
        "spec.containers",
    ),
    "sparkConf is not an object": (an_application(sparkConf=["a=b"]), "spec.sparkConf"),
}


@pytest.mark.parametrize(("job", "want"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal(job, want):
    assert want in str(refusal(KIND.pod_sets, job))


@pytest.mark.parametrize("key", ["master", "kubernetes.driver.podTemplateFile"])
def test_an_address_is_never_quoted(key):
    job = an_application({key: "https://me:hunter2@example.com"})
    assert "hunter2" not in str(refusal(KIND.pod_sets, job))
