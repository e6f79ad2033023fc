"""How a SparkCluster is counted, sized and judged ready."""

import pytest

from tests.kinds.refusals import refusal
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.model.kind import Phase
from usher_core.model.manifest import dig
from usher_core.model.names import MIN_EXECUTORS_ANNOTATION
from usher_core.model.pod import Pod
from usher_core.model.quantity import format_amounts
from usher_core.rules.sizing.demand import for_workload

KIND = ApacheCluster()
COUNTS = ("initWorkers", "minWorkers", "maxWorkers")
SMALL = {"cpu": "1", "memory": "1Gi"}


def a_cluster(counts=(2, 2, 2), *, name="reports", fewest=None, role="worker", pod=None, conf=None, **more):
    annotations = {MIN_EXECUTORS_ANNOTATION: fewest} if fewest else {}
    return {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {
            "clusterTolerations": {"instanceConfig": dict(zip(COUNTS, counts, strict=True))},
            f"{role}Spec": {"statefulSetSpec": {"replicas": 40, "template": {"spec": pod}}, **more},
            "sparkConf": conf,
        },
    }


def a_container(name="worker", requests=None, limits=None, **environment):
    variables = [{"name": f"SPARK_{key}", "value": value} for key, value in environment.items()]
    return {"name": name, "resources": {"requests": requests, "limits": limits}, "env": variables}


def with_containers(*containers, role="worker", **pod):
    return a_cluster(role=role, pod={"containers": list(containers), **pod})


def pod_set(job, role="worker"):
    return next(pod_set for pod_set in KIND.pod_sets(job) if pod_set.name == role)


def autoscaler(**spec):
    return {"horizontalPodAutoscalerSpec": spec}


RESERVATIONS = {
    "a fixed size": (a_cluster((3, 3, 3)), [1, 3]),
    "an autoscaler reserves its maximum": (a_cluster((1, 1, 5)), [1, 5]),
    "a start above the maximum": (a_cluster((7, 1, 5)), [1, 7]),
    "without an autoscaler the maximum means nothing": (a_cluster((2, 5, 5)), [1, 2]),
    "the operator overwrites maxReplicas": (a_cluster((1, 1, 5), **autoscaler(maxReplicas=9)), [1, 5]),
    "a spec alone makes no autoscaler": (a_cluster((2, 2, 2), **autoscaler(maxReplicas=9)), [1, 2]),
    "scaling to zero": (a_cluster((1, 0, 4), **autoscaler(metrics=[{"type": "External"}])), [1, 4]),
    "the annotation lowers no reservation": (a_cluster((1, 1, 5), fewest="2"), [1, 5]),
    "no workers": (a_cluster((0, 0, 0)), [1]),
}


@pytest.mark.parametrize(("job", "want"), RESERVATIONS.values(), ids=list(RESERVATIONS))
def test_counts(job, want):
    assert [pod_set.count for pod_set in KIND.pod_sets(job)] == want


SIZES = {
    "requests win": ([a_container(requests=SMALL, limits={"cpu": "4"}, WORKER_MEMORY="8g")], SMALL, ""),
    "then limits": ([a_container(limits=SMALL, WORKER_CORES="8")], SMALL, ""),
    "then the environment": (
        [a_container(WORKER_CORES="4", WORKER_MEMORY="8g")],
        {"cpu": "4", "memory": "8Gi"},
        "SPARK_WORKER_MEMORY",
    ),
    "each resource on its own, with the daemon's heap": (
        [a_container(requests={"cpu": "1"}, WORKER_MEMORY="8g", DAEMON_MEMORY="2g")],
        {"cpu": "1", "memory": "10Gi"},
        "SPARK_DAEMON_MEMORY",
    ),
    "the daemon's heap alone is no size": ([a_container(DAEMON_MEMORY="2g")], {}, "LimitRange"),
    "a reference cannot be read": ([a_container(WORKER_MEMORY="$(SIZE)")], {}, "LimitRange"),
    "nothing at all": ([], {}, "LimitRange"),
    "a container of another name is a sidecar": (
        [a_container("spark", requests=SMALL, WORKER_CORES="8")],
        SMALL,
        "LimitRange",
    ),
    "sidecars add up": (
        [a_container("logs", requests=SMALL), a_container(requests=SMALL, limits={"nvidia.com/gpu": 1})],
        {"cpu": "2", "memory": "2Gi", "nvidia.com/gpu": "1"},
        "",
    ),
}


@pytest.mark.parametrize(("containers", "want", "guess"), SIZES.values(), ids=list(SIZES))
def test_a_workers_size(containers, want, guess):
    worker = pod_set(with_containers(*containers))
    assert format_amounts(for_workload(worker).pod.requests) == want
    if guess:
        assert guess in worker.guess.cause
        assert "spec.workerSpec" in worker.guess.remedy
    else:
        assert worker.guess is None


def test_a_master_is_estimated_from_its_heap_alone():
    container = a_container("master", DAEMON_MEMORY="2g", WORKER_MEMORY="8g", WORKER_CORES="4")
    master = pod_set(with_containers(container, role="master"), "master")
    assert master.arithmetic == ("memory 2048Mi (estimated from SPARK_DAEMON_MEMORY)",)
    assert format_amounts(for_workload(master).pod.requests) == {"memory": "2Gi"}


def test_resources_of_the_whole_pod_leave_nothing_to_estimate():
    worker = pod_set(with_containers(a_container(WORKER_MEMORY="8g"), resources={"requests": SMALL}))
    assert (format_amounts(for_workload(worker).pod.requests), worker.guess) == (SMALL, None)


@pytest.mark.parametrize("named", [None, "yunikorn"])
def test_only_spark_conf_chooses_the_scheduler(named):
    job = a_cluster(pod={"schedulerName": "ignored"}, conf={"spark.kubernetes.scheduler.name": named})
    assert dig(pod_set(job).template, "spec", "schedulerName") == named


REFUSALS = {
    "a negative count": (a_cluster((-1, 1, 1)), "initWorkers"),
    "a missing count": (a_cluster((1, 1, None)), "maxWorkers"),
    "scaling to zero on CPU": (a_cluster((1, 0, 3)), "minWorkers"),
    "a long name": (a_cluster(name="n" * 46), "metadata.name"),
    "a dotted name": (a_cluster(name="spark-4.0"), "metadata.name"),
    "a minimum above the count": (a_cluster(fewest="3"), "min-executors"),
    "a minimum that is no number": (a_cluster(fewest="few"), "min-executors"),
    "pods that end": (a_cluster(pod={"restartPolicy": "Never"}), "restartPolicy"),
    "pods with a deadline": (a_cluster(pod={"activeDeadlineSeconds": 60}), "activeDeadlineSeconds"),
    "a fractional size": (with_containers(a_container(WORKER_MEMORY="1.5g")), "SPARK_WORKER_MEMORY"),
    "a size without a unit": (with_containers(a_container(WORKER_MEMORY="4096")), "SPARK_WORKER_MEMORY"),
    "a request above its limit": (with_containers(a_container(requests={"cpu": 2}, limits=SMALL)), "limit"),
    "containers that are no list": (a_cluster(pod={"containers": "worker"}), "spec.containers"),
}


@pytest.mark.parametrize(("job", "name"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusals(job, name):
    assert name in refusal(KIND.pod_sets, job).cause


def pods(role, count, phase="Running"):
    metadata = {"name": role, "uid": role, "resourceVersion": "1", "labels": {"spark-role": role}}
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
    return [Pod.model_validate({"metadata": metadata, "status": status})] * count


NEEDS = {
    "a fixed size needs all": (a_cluster((3, 3, 3)), 3),
    "an autoscaled one needs its minimum": (a_cluster((4, 2, 9)), 2),
    "the annotation lowers it": (a_cluster((3, 3, 3), fewest="1"), 1),
    "one that starts empty needs none": (a_cluster((0, 1, 3)), 0),
    "an unreadable one needs none": (a_cluster(fewest="few"), 0),
}


@pytest.mark.parametrize(("job", "needed"), NEEDS.values(), ids=list(NEEDS))
def test_readiness(job, needed):
    others = pods("master", 1) + pods("worker", 9, "Pending")
    assert next(n for n in range(10) if KIND.ready(job, others + pods("worker", n))) == needed
    assert not KIND.ready(job, pods("worker", 9))


PHASES = {
    None: Phase.IDLE,
    "Submitted": Phase.IDLE,
    "Suspended": Phase.IDLE,
    "RunningHealthy": Phase.ACTIVE,
    "FromANewerOperator": Phase.ACTIVE,
    "SchedulingFailure": Phase.FAILED,
    "Failed": Phase.FAILED,
    "ResourceReleased": Phase.FAILED,
}


@pytest.mark.parametrize(("state", "want"), PHASES.items())
def test_phases(state, want):
    assert KIND.observe({"status": {"currentState": {"currentStateSummary": state}}}).phase is want
