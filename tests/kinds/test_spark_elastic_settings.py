"""The Spark settings that an elastic start adds, under both operators and for a driver pod."""

import pytest
import yaml

from tests.harness.drivers import driver_pod, properties
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.rules.decisions.situation import merged
from usher_core.kinds import DRIVER_POD
from usher_core.model import names, spark_settings
from usher_core.model.kind import Placement

PENDING, FAILURES = "spark.kubernetes.allocation.maxPendingPods", "spark.executor.maxNumFailures"
WINDOW, TIMEOUT = "spark.executor.failuresValidityInterval", "spark.executor.decommission.forceKillTimeout"
SIGNAL, SCRIPT = "spark.executor.decommission.signal", "spark.kubernetes.decommission.script"
DEFAULTS = {
    PENDING: "52",
    WINDOW: "60s",
    "spark.decommission.enabled": "true",
    "spark.storage.decommission.enabled": "true",
    "spark.storage.decommission.shuffleBlocks.enabled": "true",
    "spark.storage.decommission.rddBlocks.enabled": "true",
    "spark.storage.decommission.replicationReattemptInterval": "1s",
    SIGNAL: "TERM",
    SCRIPT: "/bin/true",
    TIMEOUT: "25s",
    "spark.stage.ignoreDecommissionFetchFailure": "true",
    "spark.scheduler.maxRetainedRemovedDecommissionExecutors": "1000",
    "spark.stage.maxConsecutiveAttempts": "100",
    "spark.task.maxFailures": "10",
}
OWN_WAY = dict.fromkeys((SIGNAL, SCRIPT, TIMEOUT))
NO_DECOMMISSIONING = OWN_WAY | dict.fromkeys(spark_settings.DECOMMISSIONING)
GRACE = "spark.kubernetes.executor.terminationGracePeriodSeconds"
HOOKED = {
    "name": "spark-kubernetes-executor",
    "lifecycle": {"postStart": {"exec": {"command": ["/register"]}}},
}


def by_operator(jobs):
    def added(own, pod, placement):
        in_template = isinstance(jobs, ApacheApplications) or "containers" in pod
        executor = jobs.worker_pods(**pod) if in_template else {"executor": pod}
        job = merged({"spec": jobs.spec(4)}, {"spec": merged(executor, {"sparkConf": own})})
        placed = jobs.kind.with_placement(job, {"executor": placement})["spec"]["sparkConf"]
        assert own.items() <= placed.items()
        return {key: value for key, value in placed.items() if key not in job["spec"]["sparkConf"]}

    return added


def started_driver(own, pod, placement, **annotations):
    template = {"data": {"podspec-configmap-key": yaml.safe_dump({"spec": pod})}}
    job = driver_pod(template=True, annotations=annotations)
    sized = DRIVER_POD.with_sizes(job, [{"data": properties(own)}, template])
    return DRIVER_POD.with_placement(sized, {"executor": placement})["metadata"]["annotations"]


def for_a_driver_pod(own, pod, placement):
    annotations = started_driver(own, pod, placement)
    return dict(annotations[key].split("=") for key in names.SETTING_ANNOTATIONS if key in annotations)


KUBEFLOW = by_operator(KubeflowApplications())
ROUTES = {"apache": by_operator(ApacheApplications()), "kubeflow": KUBEFLOW, "driver pod": for_a_driver_pod}
# The job's own settings, its executors' pod, what its start knows, and how the defaults change.
CASES = {
    "a job that sets nothing": ({}, {}, None, {}),
    "its own bound on waiting pods": ({PENDING: "7"}, {}, None, {PENDING: None}),
    "its bound for one profile": ({PENDING + "PerRp": "80"}, {}, None, {PENDING: "80"}),
    "its own limit on tasks": ({"spark.task.maxFailures": "1"}, {}, None, {"spark.task.maxFailures": None}),
    "its own limit on executors has no window": ({FAILURES: "5"}, {}, None, {WINDOW: None}),
    "a large maximum has a longer window": ({}, {}, {"most": 100}, {WINDOW: "1000s"}),
    "a ResourceQuota": ({}, {}, {"max_waiting": 3}, {PENDING: "3"}),
    "a large one": ({}, {}, {"max_waiting": 900}, {}),
    "one that may fill": ({}, {}, {"may_fill_resource_quota": True}, {WINDOW: None, FAILURES: "2147483647"}),
    "hooks that Spark would replace": ({}, {"containers": [HOOKED]}, None, NO_DECOMMISSIONING),
    "a sidecar's hooks": ({}, {"containers": [{"name": "spark"}, HOOKED | {"name": "proxy"}]}, None, {}),
    "its own script": ({SCRIPT: "/mine.sh"}, {}, None, OWN_WAY),
    "its own signal": ({SIGNAL: "USR2"}, {}, None, OWN_WAY),
    "decommissioning turned off": (
        {"spark.decommission.enabled": "false"},
        {},
        None,
        OWN_WAY | {"spark.decommission.enabled": None},
    ),
    "a grace period on the pod": (
        {},
        {"terminationGracePeriodSeconds": 120},
        None,
        {TIMEOUT: "115s", GRACE: "120s"},
    ),
    "a short one": ({}, {"terminationGracePeriodSeconds": 0}, None, {TIMEOUT: "1s", GRACE: "0s"}),
    "the shorter of two": ({GRACE: "10s"}, {"terminationGracePeriodSeconds": 120}, None, {TIMEOUT: "5s"}),
    "one in its settings": (
        {GRACE: "2min"},
        {},
        None,
        {TIMEOUT: "115s"},
    ),
}


@pytest.mark.parametrize("added", ROUTES.values(), ids=list(ROUTES))
@pytest.mark.parametrize(("own", "pod", "known", "changes"), CASES.values(), ids=list(CASES))
def test_an_elastic_start_adds(added, own, pod, known, changes):
    assert added(own, pod, Placement(guaranteed_count=2, **known or {})) == merged(DEFAULTS, changes)


def test_a_hook_that_replaces_sparks_keeps_its_signal():
    hook = {"lifecycle": {"preStop": {"exec": {"command": ["/opt/decom.sh"]}}}}
    assert KUBEFLOW({}, hook, Placement(guaranteed_count=2)) == merged(DEFAULTS, OWN_WAY)


def test_a_reserved_start_adds_nothing():
    assert KUBEFLOW({}, {}, Placement()) == {}


@pytest.mark.parametrize(("own", "want"), [({}, "2147483647"), ({FAILURES: "5"}, "5")])
def test_a_driver_of_format_version_2_gets_the_two_values_that_its_arguments_read(own, want):
    earlier = {names.MAX_PENDING_ANNOTATION: "2147483647"}
    annotations = started_driver(own, {}, Placement(guaranteed_count=2), **earlier)
    assert (annotations[names.MAX_PENDING_ANNOTATION], annotations[names.MAX_FAILURES_ANNOTATION]) == (
        "52",
        want,
    )
