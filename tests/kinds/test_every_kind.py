"""What every shipped adapter promises, whatever a job holds."""

from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kinds import test_apache_properties as apache
from tests.kinds import test_kubeflow as kubeflow
from tests.kinds.apache import a_pod
from tests.kinds.shipped import SPOT, described, sample
from tests.kinds.test_apache_properties import CONF, SEEDED, TEMPLATE, paths
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import with_value
from usher_core.rules.sizing.demand import demand_of

SETTINGS = {f"spark.{key}": value for key, value in CONF.items()}
EXECUTOR = {
    "template": TEMPLATE,
    "sidecars": [kubeflow.PROXY | {"name": "executor", "resources": {"requests": {"memory": "1Gi"}}}],
    "memoryLimit": "8g",
    "gpu": {"name": "amd.com/gpu", "quantity": 1},
    "tolerations": [SPOT],
}
KUBEFLOW = kubeflow.an_application(sparkConf=SETTINGS, executor=EXECUTOR, nodeSelector={"a": "b"}) | {
    "status": {"applicationState": {"state": "FAILING"}, "executorState": {"pi-exec-1": "RUNNING"}}
}
WORKER = {"name": "worker", "env": [{"name": "SPARK_WORKER_CORES", "value": "2"}]}
CLUSTER = {
    "metadata": {"name": "reports"},
    "spec": {
        "clusterTolerations": {"instanceConfig": {"initWorkers": 1, "minWorkers": 1, "maxWorkers": 3}},
        "masterSpec": {"statefulSetSpec": {"template": TEMPLATE}},
        "workerSpec": {"statefulSetSpec": {"template": {"spec": {"containers": [WORKER]}}}},
    },
    "status": apache.STATUS,
}
BUILT_IN = {
    "apache": (apache.KIND, apache.FULL),
    "cluster": (ApacheCluster(), CLUSTER),
    "kubeflow": (kubeflow.KIND, KUBEFLOW),
}
DESCRIBED = {name: (described(name), sample(name)) for name in ("argo-workflow", "flink-deployment")}


def value_at(job, path):
    for key in path:
        job = job[key]
    return job


# Whatever sizes a job elsewhere, in case that an inert field were read in the same way.
PARTS = [value_at(job, path) for _, job in BUILT_IN.values() for path in paths(job)]
TEMPTING = st.sampled_from(
    [
        ["--conf", "spark.executor.instances=9"],
        {"pyFiles": ["local:///a.py"]},
        {"instanceConfig": {"initExecutors": 9, "minExecutors": 9, "maxExecutors": 9}},
        {"sparkVersion": "3.2.0"},
        {"executor.memory": "9g", "spark.executor.memory": "9g"},
    ]
)
INERT = {
    f"{name}-{path[-1]}": (kind, job, path)
    for name, (kind, job) in BUILT_IN.items()
    for path in kind.inert_fields
}


@pytest.mark.parametrize(("kind", "job", "path"), INERT.values(), ids=list(INERT))
@settings(SEEDED, max_examples=25)
@given(value=TEMPTING | st.sampled_from(PARTS) | apache.json_values)
def test_an_inert_field_changes_no_size_count_or_placement(kind, job, path, value):
    assert demand_of(kind, with_value(job, path, value)).shape == demand_of(kind, job).shape


ODD = [None, True, -1, 1e300, "", "9" * 5000, "${", [], [[]], [{"name": []}], {"spec": 1}, {"": {}}]
ALL = BUILT_IN | DESCRIBED


@pytest.mark.parametrize(("kind", "job"), ALL.values(), ids=list(ALL))
def test_an_odd_value_anywhere_is_at_worst_refused_and_the_job_can_still_be_held(kind, job):
    pods = [a_pod("driver"), a_pod("executor", number="9" * 5000)]
    placement = {p.name: Placement({"a": "b"}, {}, {"c": "d"}, (SPOT,)) for p in kind.pod_sets(job)}
    # The API server vouches for the metadata, and for these being objects.
    closed = {("spec",), ("spec", "job")}
    for path in (path for path in paths(job) if path[0] in ("spec", "status") and path not in closed):
        odd = deepcopy(job)
        for value in ODD:
            value_at(odd, path[:-1])[path[-1]] = value
            assert kind.observe(kind.with_suspend(odd, True)).suspended
            assert kind.ready(odd, pods) in (True, False)
            with suppress(InvalidJob):
                demand_of(kind, odd)
                kind.with_placement(odd, placement)
