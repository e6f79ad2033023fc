"""A driver pod as a job: what is taken from its ConfigMaps, and how it is sized and read."""

import json

import pytest
import yaml

from tests.harness.drivers import container, driver_pod, properties
from tests.harness.scripted import SECRET
from usher_core.kinds import DRIVER_POD as KIND
from usher_core.model import names
from usher_core.model.kind import InvalidJob, Phase, Placement
from usher_core.model.quantity import format_amounts
from usher_core.rules.sizing.demand import demand_of

DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}


def sized(settings=None, template=None, **options):
    config_maps = [{"data": properties(settings)}]
    if template is not None:
        config_maps.append({"data": {"podspec-configmap-key": template}})
    return KIND.with_sizes(driver_pod(template=template is not None, **options), config_maps)


def sizes(job):
    return [(each.count, format_amounts(each.pod.requests)) for each in demand_of(KIND, job).pod_sets]


DRIVER, EXECUTOR = (1, {"cpu": "1", "memory": "1408Mi"}), {"cpu": "1", "memory": "1408Mi"}
SIZES = {
    "Spark's defaults": ({}, {}, [DRIVER, (2, EXECUTOR)]),
    "the driver is charged what its pod requests, whatever its settings say": (
        {"spark.driver.memory": "9g"},
        {"containers": [container("driver"), container("sidecar", "500m", "128Mi") | {"name": "proxy"}]},
        [(1, {"cpu": "1500m", "memory": "1536Mi"}), (2, EXECUTOR)],
    ),
    "Python's memory counts in a Python job": (
        {"spark.kubernetes.resource.type": "python", "spark.executor.pyspark.memory": "615m"},
        {},
        [DRIVER, (2, {"cpu": "1", "memory": "2Gi"})],
    ),
    "devices": (
        {"spark.executor.resource.gpu.amount": "1", "spark.executor.resource.gpu.vendor": "nvidia.com"},
        {},
        [DRIVER, (2, EXECUTOR | {"nvidia.com/gpu": "1"})],
    ),
    "dynamic allocation is guaranteed its minimum": (
        DYNAMIC | {"spark.dynamicAllocation.minExecutors": "6"},
        {},
        [DRIVER, (6, EXECUTOR)],
    ),
    "or what the driver's annotation says": (
        {"spark.executor.instances": "9"},
        {"annotations": {names.MIN_EXECUTORS_ANNOTATION: "4"}},
        [DRIVER, (4, EXECUTOR)],
    ),
    "custom code is no obstacle, since every pod is charged for what it is": (
        {"spark.kubernetes.executor.pod.featureSteps": "com.example.Step"},
        {},
        [DRIVER, (2, EXECUTOR)],
    ),
    "a local master has no executors": ({"spark.kubernetes.driver.master": "local[2]"}, {}, [DRIVER]),
}


@pytest.mark.parametrize(("settings", "options", "want"), SIZES.values(), ids=list(SIZES))
def test_sizes(settings, options, want):
    assert sizes(sized(settings, **options)) == want


def test_the_remedy_for_a_setting_ends_in_a_new_submission():
    with pytest.raises(InvalidJob, match=r"spark\.executor\.memory.*and submit the job again\.$"):
        sizes(sized({"spark.executor.memory": "plenty"}))


def test_a_pod_that_spark_submit_did_not_make_is_a_job_of_one_pod():
    pod = driver_pod(volumes=[])
    assert (KIND.config_maps(pod), sizes(pod)) == ((), [DRIVER])


def test_the_executors_template_counts_and_only_sizes_and_placement_are_kept():
    sidecar = container("sidecar", "1", "640Mi") | {"name": "proxy", "command": [SECRET]}
    template = {
        "metadata": {"annotations": {"token": SECRET}},
        "spec": {"containers": [{"name": "spark"}, sidecar], "tolerations": [{"key": "gpu"}]},
    }
    job = sized({"spark.kubernetes.executor.node.selector.disk": "ssd"}, yaml.safe_dump(template))
    executors = demand_of(KIND, job).pod_sets[1].pod
    assert sizes(job)[1] == (2, {"cpu": "2", "memory": "2Gi"})
    assert (executors.node_selector, executors.tolerations[0].key) == ({"disk": "ssd"}, "gpu")
    assert SECRET not in json.dumps(job["metadata"])
    assert KIND.config_maps(job) == ()


UNREADABLE = {
    "no properties": [{"metadata": {"name": "conf"}}],
    "a broken escape": [{"data": {"spark.properties": f"a={SECRET}\\u12"}}],
    "an endless size": [{"data": properties({"spark.executor.memory": SECRET * 99})}],
    "a template that is not YAML": [
        {"data": properties()},
        {"data": {"podspec-configmap-key": f"{SECRET}: ["}},
    ],
    "or no pod": [{"data": properties()}, {"data": {"podspec-configmap-key": f"spec: {SECRET}"}}],
}


@pytest.mark.parametrize("config_maps", UNREADABLE.values(), ids=list(UNREADABLE))
def test_what_cannot_be_read_is_refused_without_a_word_of_it(config_maps):
    with pytest.raises(InvalidJob) as refusal:
        KIND.with_sizes(driver_pod(), config_maps)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("pod", [{"workloadRef": {"name": SECRET}}, {"schedulerName": "volcano"}], ids=str)
def test_executors_whose_template_puts_them_in_a_gang_are_reserved(pod):
    job = sized(DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "9"}, yaml.safe_dump({"spec": pod}))
    assert (sizes(job)[1][0], SECRET in json.dumps(job["metadata"])) == (9, False)


def test_with_topology_the_driver_selects_its_domain():
    placed = KIND.with_placement(sized(), {"driver": Placement(domain={"kubernetes.io/hostname": "a"})})
    assert placed["spec"]["nodeSelector"] == {"kubernetes.io/hostname": "a"}


def exited(code):
    status = {"name": "spark", "state": {"terminated": {"exitCode": code}}}
    return {"phase": "Running", "containerStatuses": [{"name": "proxy", "state": {"running": {}}}, status]}


@pytest.mark.parametrize(
    ("status", "want"),
    [
        ({"phase": "Pending"}, Phase.ACTIVE),
        ({"phase": "Failed"}, Phase.FAILED),
        (exited(0), Phase.SUCCEEDED),
        (exited(1), Phase.FAILED),
    ],
)
def test_it_has_ended_when_spark_has_even_if_a_sidecar_runs_on(status, want):
    assert KIND.observe(KIND.with_suspend(driver_pod(), False) | {"status": status}).phase is want


@pytest.mark.parametrize(("sidecars", "want"), [([], 1), ([{"name": "proxy"}], 2)])
def test_a_small_driver_with_a_sidecar_gets_two_places_which_can_hold_a_larger_executor(sidecars, want):
    large = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.executor.cores": "4",
        "spark.executor.memory": "8g",
    }
    job = sized(large | {"spark.executor.instances": "1"}, containers=[container("driver"), *sidecars])
    assert demand_of(KIND, job).pod_sets[1].count == want


# Each is what the Kubernetes client in Spark 3.5 and in Spark 4 made of the scalar.
AS_SPARK_READS = {
    **{text: text for text in ("true", "True", "yes", "No", "y", "6", "010", "0x1F", "1_000", "3.5", "Null")},
    "1.10": "1.1",
    "'1.10'": "1.10",
    "1e3": "1000.0",
    "10000000.0": "1.0E7",
    "0.0001": "1.0E-4",
    "12e3456": "Infinity",
}


@pytest.mark.parametrize(("typed", "text"), AS_SPARK_READS.items())
def test_an_unquoted_scalar_in_a_template_is_the_text_that_spark_makes_of_it(typed, text):
    template = """
    spec:
      nodeSelector: {weight: VALUE, on: a}
      tolerations: [{key: VALUE, value: VALUE, tolerationSeconds: 30}]
      containers: [{name: spark}, {name: VALUE, resources: {requests: {cpu: 0.5}}}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: [VALUE]}]}}
      topologySpreadConstraints:
      - {maxSkew: '2', minDomains: 3, labelSelector: {matchLabels: {weight: VALUE}}}
    """
    pod = demand_of(KIND, sized(template=template.replace("VALUE", typed))).pod_sets[1].pod
    (toleration,) = pod.tolerations
    assert pod.node_selector == {"weight": text, "on": "a"}
    assert (toleration.key, toleration.value, toleration.toleration_seconds) == (text, text, 30)
    assert format_amounts(pod.requests)["cpu"] == "1500m"
    assert pod.affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] == [
        {"weight": 1, "preference": {"matchExpressions": [{"key": "a", "operator": "In", "values": [text]}]}}
    ]
    assert pod.topology_spread_constraints == (
        {"maxSkew": 2, "minDomains": 3, "labelSelector": {"matchLabels": {"weight": text}}},
    )
