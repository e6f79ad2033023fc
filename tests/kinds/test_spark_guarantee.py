"""Whether executors are elastic, how many are guaranteed, and how the gate gets to them."""

import pytest

from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.kinds.apache import dynamic, streaming
from tests.kinds.refusals import refusal
from tests.rules.decisions.situation import merged
from usher_core.model import names
from usher_core.model.kind import Elastic, Placement
from usher_core.rules.records.start import PlacementRecord
from usher_core.rules.sizing.demand import demand_of

APACHE, KUBEFLOW = ApacheApplications(), KubeflowApplications()
both = pytest.mark.parametrize("jobs", [APACHE, KUBEFLOW], ids=str)
GATE = {"name": names.QUOTA_GATE}
LABELS = {names.MANAGED_LABEL: "true", names.GUARANTEE_LABEL: "its-workload"}
GATED = {"executor": Placement(labels=LABELS, scheduling_gates=(GATE,), guaranteed_count=2)}
TWO_TO_NINE = dynamic(min=2, max=9)
TOPOLOGY = "kubernetes.{}.annotation.kueue.x-k8s.io/podset-{}-topology"
VOLCANO = "org.apache.spark.deploy.k8s.features.VolcanoFeatureStep"


def a_job(jobs, conf=None, *, spec=None, mode=None, fewest=None, labels=None):
    """With a fixed count of 4, unless `conf`, whose keys leave out `spark.`, says more."""
    annotations = {names.EXECUTORS_ANNOTATION: mode, names.MIN_EXECUTORS_ANNOTATION: fewest}
    settings = {"sparkConf": {f"spark.{key}": value for key, value in (conf or {}).items()}}
    metadata = {"name": "pi", "annotations": annotations, "labels": labels}
    return merged({"spec": merged(jobs.spec(4), settings)}, {"metadata": metadata, "spec": spec or {}})


def executors(jobs, job):
    return demand_of(jobs.kind, job).as_submitted[1]


def size(jobs, job):
    """Return the count that the job itself states, and its maximum if it is elastic."""
    found = jobs.kind.pod_sets(job)[1]
    return found.count, found.elastic and Elastic(found.elastic.most)


SIZES = {
    "a fixed count is reserved": ({}, {}, (4, None)),
    "even if it asks to be elastic": ({}, {"mode": "elastic"}, (4, None)),
    "with the annotation it is elastic up to that count": ({}, {"fewest": " 2\n"}, (2, Elastic(4))),
    "even if all are guaranteed": ({}, {"fewest": "4"}, (4, Elastic(4))),
    "dynamic allocation is guaranteed its minimum": (TWO_TO_NINE, {}, (2, Elastic(9))),
    "and at least 1": (dynamic(min=0, initial=3, max=9), {}, (1, Elastic(9))),
    "it needs no maximum": (dynamic(), {}, (1, Elastic(None))),
    "the annotation may be above the minimum": (dynamic(min=2), {"fewest": "70"}, (70, Elastic(None))),
    "or below it, down to 0": (TWO_TO_NINE, {"fewest": "0"}, (0, Elastic(9))),
    "streaming is guaranteed its minimum": (streaming(min=2, max=9), {}, (2, Elastic(9))),
    "or the fewer that it starts with": (streaming(min=6), {}, (4, Elastic(None))),
    "reserved, it is charged its maximum": (TWO_TO_NINE, {"mode": "reserved"}, (9, None)),
    "whatever it says that it can do with": ({}, {"mode": "reserved", "fewest": "0"}, (4, None)),
    "the default scheduler may be named": (
        TWO_TO_NINE | {"kubernetes.scheduler.name": "default-scheduler"},
        {},
        (2, Elastic(9)),
    ),
    "the driver may have the topology annotation of an earlier start": (
        TWO_TO_NINE | {TOPOLOGY.format("driver", "unconstrained"): "true"},
        {},
        (2, Elastic(9)),
    ),
}


@both
@pytest.mark.parametrize(("conf", "options", "want"), SIZES.values(), ids=list(SIZES))
def test_the_guarantee(jobs, conf, options, want):
    assert size(jobs, a_job(jobs, conf, **options)) == want


THRESHOLDS = {
    "initExecutors raises it": ({"initExecutors": 5, "minExecutors": 3}, None, 5),
    "so does minExecutors, over the annotation": ({"minExecutors": 3}, "0", 3),
    "but not above the maximum": ({"initExecutors": 50}, None, 9),
    "a lower one changes nothing": ({"initExecutors": 1, "maxExecutors": 7}, None, 2),
}


@pytest.mark.parametrize(("thresholds", "fewest", "want"), THRESHOLDS.values(), ids=list(THRESHOLDS))
def test_the_guarantee_meets_the_thresholds_of_apaches_operator(thresholds, fewest, want):
    spec = {"applicationTolerations": {"instanceConfig": thresholds}}
    assert size(APACHE, a_job(APACHE, TWO_TO_NINE, spec=spec, fewest=fewest)) == (want, Elastic(9))


def in_conf(key, value):
    return {"sparkConf": {f"spark.{key}": value}}


# The spec, a word of the reason, and whether the annotation `elastic` overrides it.
RESERVED_BY_SPARK = {
    "a required topology": (in_conf(TOPOLOGY.format("executor", "required"), "rack"), "topology", False),
    "an unconstrained one": (
        in_conf(TOPOLOGY.format("executor", "unconstrained"), "true"),
        "topology",
        False,
    ),
    "the driver's": (in_conf(TOPOLOGY.format("driver", "preferred"), "rack"), "driver pods", False),
    "an allocator": (in_conf("kubernetes.allocation.pods.allocator", "statefulset"), "allocator", False),
    "a scheduler": (in_conf("kubernetes.executor.scheduler.name", "yunikorn"), "scheduler", True),
    "Volcano's step": (in_conf("kubernetes.driver.pod.featureSteps", VOLCANO), "Volcano", True),
}
TRACKING = in_conf("dynamicAllocation.shuffleTracking.enabled", "true")
RESERVED = {
    **{f"{jobs}: {n}": (jobs, *row) for jobs in (APACHE, KUBEFLOW) for n, row in RESERVED_BY_SPARK.items()},
    "a template's scheduler": (APACHE, APACHE.worker_pods(schedulerName="volcano"), "scheduler", True),
    **{
        f"Kubernetes' own gang, by {field}": (
            APACHE,
            APACHE.worker_pods(**{field: {"name": "g"}}),
            field,
            True,
        )
        for field in ("workloadRef", "schedulingGroup")
    },
    "an old Spark": (APACHE, {"runtimeVersions": {"sparkVersion": "3.2.4"}, **TRACKING}, "older", False),
    "a batch scheduler": (KUBEFLOW, {"batchScheduler": "volcano"}, "spec.batchScheduler", True),
    "a role's scheduler": (KUBEFLOW, {"driver": {"schedulerName": "x"}}, "spec.driver.schedulerName", True),
    "a version without templates": (KUBEFLOW, {"sparkVersion": "latest"}, "spec.sparkVersion", False),
}


@pytest.mark.parametrize(("jobs", "spec", "why", "overridden"), RESERVED.values(), ids=list(RESERVED))
def test_executors_are_all_reserved_for(jobs, spec, why, overridden):
    reserved = executors(jobs, a_job(jobs, TWO_TO_NINE, spec=spec))
    assert (reserved.count, reserved.elastic, why in reserved.arithmetic[1]) == (9, None, True)
    insisting = a_job(jobs, TWO_TO_NINE, spec=spec, mode="elastic")
    assert size(jobs, insisting) == ((2, Elastic(9)) if overridden else (9, None))
    refused = refusal(jobs.kind.pod_sets, a_job(jobs, dynamic(), spec=spec))
    assert (why in refused.cause, "maxExecutors" in refused.remedy) == (True, True)


def test_reserved_streaming_needs_its_own_maximum():
    refused = refusal(APACHE.kind.pod_sets, a_job(APACHE, streaming(), mode="reserved"))
    assert names.EXECUTORS_ANNOTATION in refused.cause
    assert "spark.streaming.dynamicAllocation.maxExecutors" in refused.remedy


@both
@pytest.mark.parametrize("mode", ["Elastic", "", "all"])
def test_any_other_mode_is_refused(jobs, mode):
    refused = refusal(jobs.kind.pod_sets, a_job(jobs, mode=mode))
    assert (names.EXECUTORS_ANNOTATION in refused.cause, "'reserved'" in refused.remedy) == (True, True)


def test_the_arithmetic_tells_the_guarantee_the_maximum_and_why():
    spec = {"applicationTolerations": {"instanceConfig": {"initExecutors": 5}}}
    demand = demand_of(APACHE.kind, a_job(APACHE, dynamic(), spec=spec))
    assert demand.arithmetic(demand.elastic)[:2] == (
        "guarantee 5 (instanceConfig.initExecutors, below which the operator fails the job)",
        "elastic with no maximum (spark.dynamicAllocation.maxExecutors is not set)",
    )


@both
def test_the_gate_and_labels_reach_the_executors_and_come_out_again(jobs):
    job = a_job(jobs, TWO_TO_NINE)
    placed = jobs.kind.with_placement(job, GATED)
    template = executors(jobs, placed).template
    assert (template["spec"]["schedulingGates"], template["metadata"]["labels"]) == ([GATE], LABELS)
    assert demand_of(jobs.kind, placed).shape == demand_of(jobs.kind, job).shape
    assert jobs.kind.with_placement(placed, GATED) == placed
    assert PlacementRecord.of("", job["spec"], placed["spec"]).undo(placed["spec"]) == job["spec"]


MANAGED, GUARANTEE = names.MANAGED_LABEL, names.GUARANTEE_LABEL
DRIVER_GATE = {"spec": {"schedulingGates": [GATE]}}
# The job's options, and what the refusal must name.
DEFEATS = {
    **{
        f"{jobs}: {role}'s {key} in sparkConf": (
            jobs,
            {"spec": in_conf(f"kubernetes.{role}.label.{key}", "mine")},
            f"spark.kubernetes.{role}.label.{key}",
        )
        for jobs in (APACHE, KUBEFLOW)
        for role in ("driver", "executor")
        for key in (MANAGED, GUARANTEE)
    },
    **{
        f"the application's {key}": (KUBEFLOW, {"labels": {key: "mine"}}, f"the application's label {key}")
        for key in (MANAGED, GUARANTEE)
    },
    "a field": (KUBEFLOW, {"spec": {"executor": {"labels": {MANAGED: "no"}}}}, "spec.executor.labels"),
    "the driver's field": (KUBEFLOW, {"spec": {"driver": {"labels": LABELS}}}, "spec.driver.labels"),
    "a gate on Apache's driver": (APACHE, {"spec": {"driverSpec": {"podTemplateSpec": DRIVER_GATE}}}, "gate"),
    "a gate on Kubeflow's": (KUBEFLOW, {"spec": {"driver": {"template": DRIVER_GATE}}}, "gate"),
}


@pytest.mark.parametrize(("jobs", "options", "want"), DEFEATS.values(), ids=list(DEFEATS))
def test_ushers_own_labels_and_gate_are_refused_where_a_start_would_not_put_them(jobs, options, want):
    assert want in str(refusal(demand_of, jobs.kind, a_job(jobs, TWO_TO_NINE, **options)))


@both
def test_a_copy_of_a_started_job_is_refused_if_its_gate_would_never_be_lifted(jobs):
    copied = jobs.kind.with_placement(a_job(jobs, TWO_TO_NINE, mode="reserved"), GATED)
    assert names.QUOTA_GATE in refusal(demand_of, jobs.kind, copied).cause
