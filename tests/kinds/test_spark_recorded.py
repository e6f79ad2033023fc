"""Compares sizes with the pods that real Spark requested, and sizes the operator's own examples."""

import pytest
import yaml

from tests.kinds.apache import KIND, PROGRAMS, SHARED, an_application, counts, most_pods, sets_by_name
from tests.kinds.recorded import SPARK_PODS
from usher_core.model.kind import InvalidJob
from usher_core.model.quantity import parse_amounts

MANIFESTS = {
    path.stem: manifest
    for path in sorted((SHARED / "upstream" / "examples" / "apache").glob("*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
    if manifest and manifest["kind"] == "SparkApplication"
}
MAXIMUM = "spark.dynamicAllocation.maxExecutors"


def application(row, **more_conf):
    templates = {role: row.get(f"{role}Template") for role in ("driver", "executor")}
    return an_application(sparkConf=row["sparkConf"] | more_conf, **templates, **PROGRAMS[row["language"]])


def cannot_run(row):
    return "refused" in row or "the JVM will not start" in row.get("note", "")


def shape(pod):
    """What a recorded pod and a template have in common, once the API server has applied its defaults."""

    def container(fields):
        resources = fields.get("resources", fields)
        requests, limits = (parse_amounts(resources.get(side)) for side in ("requests", "limits"))
        return fields["name"], limits | requests, limits, fields.get("restartPolicy")

    plain = ("nodeSelector", "priorityClassName", "runtimeClassName", "resources")
    lists = {
        key: [container(fields) for fields in pod.get(key, [])] for key in ("containers", "initContainers")
    }
    return lists | {key: pod.get(key) or None for key in plain}


@pytest.mark.parametrize("row", [row for row in SPARK_PODS if cannot_run(row)], ids=lambda row: row["name"])
def test_what_spark_cannot_run_is_refused_by_name(row):
    with pytest.raises(InvalidJob) as refused:
        KIND.pod_sets(application(row))
    assert any(key in str(refused.value) for key in row["sparkConf"])


@pytest.mark.parametrize(
    "row", [row for row in SPARK_PODS if not cannot_run(row)], ids=lambda row: row["name"]
)
def test_pods_match_what_spark_requested(row):
    conf, job = row["sparkConf"], application(row)
    if "spark.dynamicAllocation.enabled" in conf:
        # The recording shows the executors at the start, and not the most that there can be.
        count = int(conf[MAXIMUM]) if MAXIMUM in conf else None
    elif "spark.kubernetes.allocation.maxPendingPods" in conf:
        count = int(conf["spark.executor.instances"])
    else:
        count = row["executor"]["count"]

    assert most_pods(job) == {"driver": 1, "executor": count}
    for role, pod_set in sets_by_name(job).items():
        if row[role]["containers"]:
            assert shape(pod_set.template["spec"]) == shape(row[role])


DRIVER_ONLY = {
    "pi-with-one-pod",
    "spark-connect-server-with-spark-cluster",
    "spark-history-server",
    "spark-history-server-with-jws-filter",
    "word-count-celeborn",
}
REFUSED = {"pi-java25-with-executor-resize-plugin": "ExecutorResizePlugin"}


@pytest.mark.parametrize("name", MANIFESTS)
def test_the_operators_examples(name):
    job = MANIFESTS[name]
    conf = job["spec"]["sparkConf"]
    if name in REFUSED:
        with pytest.raises(InvalidJob, match=REFUSED[name]):
            KIND.pod_sets(job)
    elif name in DRIVER_ONLY:
        assert counts(job) == {"driver": 1}
    else:
        executors = conf.get(MAXIMUM, conf.get("spark.executor.instances", 2))
        assert most_pods(job) == {"driver": 1, "executor": int(executors)}
