"""What the FlinkDeployment description charges, and what it refuses."""

import pytest
import yaml

from tests.kinds.refusals import refusal, refusing_test
from tests.kinds.shipped import SPOT, described, sample
from usher_core.model.kind import Placement
from usher_core.model.manifest import with_value
from usher_core.model.quantity import format_amounts
from usher_core.rules.sizing.demand import demand_of

FLINK = described("flink-deployment")
MAIN = "flink-main-container"


def job(conf=None, **spec):
    manifest = sample("flink-deployment")
    manifest["spec"] |= spec if conf is None else {**spec, "flinkConfiguration": conf}
    return manifest


def sizes(manifest):
    return [(p.count, format_amounts(p.pod.requests)) for p in demand_of(FLINK, manifest).pod_sets]


def role(memory="2Gi", **fields):
    return {"resources": {"requests": {"cpu": "1", "memory": memory}}, **fields}


def pods(*containers):
    cpu = [{"name": name, "resources": {"requests": {"cpu": cpu}}} for name, cpu in containers]
    return {"spec": {"containers": cpu}}


COUNTS = {
    "parallelism over slots is rounded up": (job(), [1, 2]),
    "there is one slot by default": (job({}), [1, 3]),
    "slots may be text": (job({"taskmanager.numberOfTaskSlots": "3"}), [1, 1]),
    "slots may be nested": (job({"taskmanager": {"numberOfTaskSlots": 3}}), [1, 1]),
    "replicas win over parallelism": (job(taskManager=role(replicas=5)), [1, 5]),
    "standby JobManagers count": (job(jobManager=role(replicas=2)), [2, 2]),
    "so is one that only advises": (
        job({"job.autoscaler": {"enabled": True, "scaling.enabled": False}}),
        [1, 3],
    ),
    "an autoscaler that is off is fine": (job({"job.autoscaler.enabled": False}), [1, 3]),
}


@pytest.mark.parametrize(("manifest", "want"), COUNTS.values(), ids=list(COUNTS))
def test_counts(manifest, want):
    assert [count for count, _ in sizes(manifest)] == want


@pytest.mark.parametrize(
    ("text", "want"),
    [
        *((text, "2Gi") for text in ("2048m", "2g", "2G", "2 gb", "2Gi", "2GiB", "2 gibibytes", 2**31)),
        ("2048 mebibytes", "2Gi"),
        ("1.5Gi", "1536Mi"),
        ("1.5g", "1430Mi"),
    ],
)
def test_memory_is_read_as_flink_reads_it(text, want):
    assert sizes(job(taskManager=role(text)))[1][1]["memory"] == want


BY_NAME = {"kubernetes.operator.pod-template.merge-arrays-by-name": True}
TWO_TEMPLATES = {
    "podTemplate": pods((MAIN, "9"), ("logs", "1")),
    "taskManager": role(podTemplate=pods((MAIN, "9"), ("proxy", "2"))),
}
TASK_MANAGERS = {
    "the older resource field": (
        job(taskManager={"resource": {"cpu": 0.5, "memory": "2048m", "ephemeralStorage": "1Gi"}}),
        {"cpu": "500m", "ephemeral-storage": "1Gi"},
    ),
    "resources hide resource": (job(taskManager=role(resource={"cpu": 4, "memory": "9g"})), {"cpu": "1"}),
    "limits stand in for requests": (
        job(taskManager={"resources": {"limits": {"cpu": 2, "memory": "2g", "nvidia.com/gpu": 1}}}),
        {"cpu": "2", "nvidia.com/gpu": "1"},
    ),
    "settings alone give a core for each slot": (
        job({"taskmanager": {"numberOfTaskSlots": 3, "memory.process.size": "2g"}}, taskManager={}),
        {"cpu": "3"},
    ),
    "containers merge by position": (job(**TWO_TEMPLATES), {"cpu": "3"}),
    "or by name, if configured": (job(BY_NAME, **TWO_TEMPLATES), {"cpu": "4"}),
}


@pytest.mark.parametrize(("manifest", "want"), TASK_MANAGERS.values(), ids=list(TASK_MANAGERS))
def test_task_manager_requests(manifest, want):
    assert sizes(manifest)[1][1] == {"memory": "2Gi", **want}


@pytest.mark.parametrize(("mode", "want"), [("native", ["500m", "3"]), ("standalone", ["500m", "1"])])
def test_only_a_native_task_manager_is_sized_from_its_cores_setting(mode, want):
    manifest = job({"taskmanager.cpu.cores": "3", "jobmanager.cpu.cores": "0.1"}, mode=mode)
    assert [requests["cpu"] for _, requests in sizes(manifest)] == want


TTL = "kubernetes.operator.jm-deployment.shutdown-ttl"


@pytest.mark.parametrize(
    ("conf", "want"),
    [({}, "1 min"), ({TTL: "1 d"}, "1 min"), ({TTL: "600 min"}, "1 min"), ({TTL: "5 min"}, "5 min")],
)
def test_a_start_keeps_a_stopped_job_manager_from_lingering(conf, want):
    placed = FLINK.with_placement(job(conf), {})
    assert placed["spec"]["flinkConfiguration"] == {TTL: want}
    assert FLINK.with_placement(placed, {}) == placed


def test_a_job_that_already_runs_lacks_no_setting():
    running = FLINK.with_suspend(job({}), False)
    assert FLINK.with_placement(running, {}) == running


def test_limits_follow_the_stated_limit_or_the_factor():
    stated = {"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "2"}}}
    manifest = job({"kubernetes.taskmanager.memory.limit-factor": 1.5}, taskManager=stated)
    limits = demand_of(FLINK, manifest).pod_sets[1].pod.limits
    assert format_amounts(limits) == {"cpu": "2", "memory": "1536Mi"}


@pytest.mark.parametrize("name", ["flink-basic", "flink-pod-template"])
def test_the_operators_own_examples(shared, name):
    manifest = yaml.safe_load((shared / f"upstream/other-kinds/{name}.yaml").read_text())
    assert sizes(manifest) == [(1, {"cpu": "1", "memory": "2Gi"})] * 2


def test_a_flavors_toleration_overwrites_none_of_the_common_template():
    theirs = [{"key": "a", "value": "1"}, {"key": "b", "value": "2"}]
    placement = {"taskmanager": Placement(tolerations=(SPOT,))}
    placed = FLINK.with_placement(job(podTemplate={"spec": {"tolerations": theirs}}), placement)
    assert FLINK.pod_sets(placed)[1].template["spec"]["tolerations"] == [*theirs, SPOT]
    assert FLINK.with_placement(placed, placement) == placed


# Each with a part of the test that must refuse it.
REFUSED = {
    "a session cluster": (with_value(job(), ("spec", "job"), None), "has(object.spec.job)"),
    "the autoscaler": (job({"job": {"autoscaler": {"enabled": True}}}), "autoscaler"),
    "the autoscaler's older key": (job({"kubernetes.operator.job.autoscaler.enabled": "TRUE"}), "autoscaler"),
    "the newer key wins": (
        job(
            {
                "job.autoscaler": {"enabled": True, "scaling.enabled": True},
                "kubernetes.operator.job.autoscaler.scaling.enabled": False,
            }
        ),
        "autoscaler",
    ),
    "a rollback": (job({"kubernetes.operator.deployment.rollback.enabled": "true"}), "rollback"),
    "a nested restart": (job({"kubernetes.operator": {"job.restart.failed": True}}), "restart.failed"),
    "overrides": (job({"pipeline.jobvertex-parallelism-overrides": "a:9"}), "parallelism-overrides"),
    "a template file": (job({"kubernetes.pod-template-file.default": "/pod.yaml"}), "pod-template-file"),
    "external resources": (job({"external-resources": ["gpu"]}), "external-resources"),
    "no parallelism": (job(job={"state": "suspended"}), "variables.slots"),
    "no slots": (job({"taskmanager.numberOfTaskSlots": 0}), "variables.slots"),
    "no memory": (job(jobManager={}), "role.memory"),
}


@pytest.mark.parametrize(("manifest", "tested"), REFUSED.values(), ids=list(REFUSED))
def test_refusals(manifest, tested):
    assert tested in refusing_test(FLINK, manifest)


UNREADABLE = {
    "2,000": job({f"key{n}": True for n in range(2001)}),
    "4 MiB": job({"k" * 10_000: list(range(1000))}),
    "variables.mebibytes": job(taskManager=role("plenty")),
    "variables.slots": job({"taskmanager.numberOfTaskSlots": "two"}),
}


@pytest.mark.parametrize(("named", "manifest"), UNREADABLE.items(), ids=list(UNREADABLE))
def test_what_cannot_be_evaluated_is_refused(named, manifest):
    assert named in refusal(FLINK.pod_sets, manifest).cause
