"""The Kubeflow adapter on its own: sizes, refusals, phases and placement."""

from contextlib import suppress

import pytest
import yaml

from tests.kinds.apache import SHARED, a_pod
from tests.kinds.recorded import SPARK_PODS
from tests.kinds.refusals import refusal
from tests.kinds.test_spark_recorded import MAXIMUM, cannot_run, shape
from usher_cli.commands.record.redact import redact
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model.kind import InvalidJob, Phase, Placement
from usher_core.model.manifest import dig, with_value
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.quantity import format_amounts
from usher_core.rules.records.start import PlacementRecord
from usher_core.rules.sizing.demand import demand_of

KIND = KubeflowApplication()
FILES = {"jvm": "local:///app.jar", "python": "local:///app.py", "r": "local:///app.R"}
GATE = {"name": "kueue.x-k8s.io/topology"}
PROXY = {"name": "proxy", "image": "envoy", "resources": {"requests": {"cpu": "500m"}}}


def an_application(labels=None, **spec):
    base = {"type": "Scala", "sparkVersion": "4.0.0", "mainApplicationFile": FILES["jvm"]}
    return {
        "metadata": {"name": "pi", "labels": labels or {}},
        "spec": {**base, "driver": {}, "executor": {}, **spec},
    }


def sizes(job):
    return {p.name: (p.count, format_amounts(p.pod.requests)) for p in demand_of(KIND, job).pod_sets}


def executor_pod(job):
    return KIND.pod_sets(job)[1].template


def pods(count=1, cpu="1", memory="1408Mi", **more):
    return count, {"cpu": cpu, "memory": memory, **more}


DYNAMIC_CONF = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.minExecutors": "6"}
SIZES = {
    "the operator's default is one executor": ({}, pods()),
    "the overhead is charged": ({"executor": {"cores": 1, "memory": "512m"}}, pods(memory="896Mi")),
    "fields win over sparkConf": (
        {
            "executor": {"instances": 3, "coreRequest": "500m"},
            "sparkConf": {"spark.executor.instances": "9", "spark.kubernetes.executor.request.cores": "4"},
        },
        pods(3, "500m"),
    ),
    "sparkConf wins over the defaults": (
        {"sparkConf": {"spark.executor.instances": "9", "spark.executor.cores": "4"}},
        pods(9, "4"),
    ),
    "the factor is a field": ({"memoryOverheadFactor": "0.5"}, pods(memory="1536Mi")),
    "the factor loses to sparkConf": (
        {"memoryOverheadFactor": "0.5", "sparkConf": {"spark.kubernetes.memoryOverheadFactor": "1"}},
        pods(memory="2Gi"),
    ),
    "the file decides the language": ({"mainApplicationFile": FILES["python"]}, pods(memory="1433Mi")),
    "the type does not": ({"type": "Python"}, pods()),
    "dynamic allocation is guaranteed its minimum": (
        {"dynamicAllocation": {"enabled": True, "minExecutors": 5, "maxExecutors": 10}},
        pods(5),
    ),
    "disabled, its fields count for nothing": (
        {"dynamicAllocation": {"enabled": False, "minExecutors": 10}, "sparkConf": DYNAMIC_CONF},
        pods(6),
    ),
    "a sidecar is added": ({"executor": {"sidecars": [PROXY]}}, pods(cpu="1500m")),
    "a sidecar that the template has is added once": (
        {
            "executor": {
                "sidecars": [PROXY],
                "template": {"spec": {"containers": [PROXY, {"name": "spark-kubernetes-executor"}]}},
            }
        },
        pods(cpu="1500m"),
    ),
    "a larger init container decides": (
        {"executor": {"initContainers": [{"name": "fetch", "resources": {"limits": {"cpu": "3"}}}]}},
        pods(cpu="3"),
    ),
    "a GPU": (
        {"executor": {"gpu": {"name": "nvidia.com/gpu", "quantity": 2}}},
        pods(**{"nvidia.com/gpu": "2"}),
    ),
    "a memory limit changes no request": ({"executor": {"memoryLimit": "4g"}}, pods()),
    "the operator overrides a master and a template file": (
        {"sparkConf": {"spark.master": "local", "spark.kubernetes.executor.podTemplateFile": "/t.yaml"}},
        pods(),
    ),
    "a local driver starts no executors": ({"driver": {"kubernetesMaster": "local[2]"}}, None),
}
REFUSALS = {
    "spec.executor.memory": {"executor": {"memory": "1.5g"}},
    "spark.executor.memory": {"sparkConf": {"spark.executor.memory": "1.5g"}},
    "spec.driver.coreLimit": {"driver": {"coreLimit": "500m"}},
    "spec.dynamicAllocation.maxExecutors": {
        "dynamicAllocation": {"enabled": True},
        "batchScheduler": "volcano",
    },
    "1408Mi": {"driver": {"memoryLimit": "1g"}},
    "spec.driver.memoryLimit": {"driver": {"memoryLimit": "lots"}},
    "spec.mode": {"mode": "client"},
    "spec.driver.nodeSelector": {"nodeSelector": {"a": "b"}, "driver": {"nodeSelector": {"c": "d"}}},
    "spec.sparkVersion": {"sparkVersion": "2.4.8", "driver": {"template": {"spec": {}}}},
    "spec.driver.sidecars": {"driver": {"sidecars": [PROXY, {**PROXY, "image": "other"}]}},
    "metadata.labels.spark-role": {"labels": {"spark-role": "mine"}},
    "spec.executor": {"executor": "big"},
}


@pytest.mark.parametrize(("spec", "want"), SIZES.values(), ids=list(SIZES))
def test_executors(spec, want):
    job = an_application(**spec)
    assert sizes(job).get("executor") == want
    assert sizes(redact(job)) == sizes(job)


@pytest.mark.parametrize(("name", "spec"), REFUSALS.items(), ids=list(REFUSALS))
def test_a_refusal_names_what_the_user_wrote(name, spec):
    assert name in str(refusal(KIND.pod_sets, an_application(**spec)))


def test_a_quoted_value_stays_as_it_was_written():
    job = an_application(executor={"cores": 1}, sparkConf={"spark.driver.memory": "${spark.executor.cores}"})
    assert "${spark.executor.cores}" in refusal(KIND.pod_sets, job).cause


def test_the_arithmetic_names_what_the_user_wrote():
    job = an_application(executor={"instances": 3, "memory": "2g"}, sparkConf={"spark.executor.cores": "2"})
    arithmetic = " ".join(KIND.pod_sets(job)[1].arithmetic)
    for name in ("spec.executor.instances", "spec.executor.memory", "spark.executor.cores"):
        assert name in arithmetic


def test_the_webhook_has_the_last_word_on_scheduling():
    old, new = {"key": "old"}, {"key": "new"}
    template = {"affinity": {"podAffinity": {}}, "tolerations": [old], "priorityClassName": "low"}
    own = {"affinity": {"nodeAffinity": {}}, "priorityClassName": "high", "nodeSelector": {"pool": "b"}}
    job = an_application(
        batchScheduler="volcano",
        sparkConf={"spark.kubernetes.executor.node.selector.pool": "a"},
        executor={**own, "tolerations": [new], "schedulerName": "mine", "template": {"spec": template}},
    )
    pod = executor_pod(job)["spec"]
    del pod["containers"]
    assert pod == {**own, "tolerations": [old, new], "schedulerName": "volcano"}


def test_every_source_of_a_label_is_declared_and_kueues_stay_off_the_pods():
    job = an_application(
        labels={"queue": "app", QUEUE_LABEL: "team"},
        batchScheduler="yunikorn",
        batchSchedulerOptions={"queue": "option"},
        sparkConf={"spark.kubernetes.executor.label.queue": "conf"},
        executor={"labels": {"queue": "field"}, "template": {"metadata": {"labels": {"queue": "template"}}}},
    )
    assert executor_pod(job)["metadata"]["labels"] == {"queue": "option"}
    assert {declared.value: declared.source for declared in KIND.pod_sets(job)[1].declarations} == {
        "template": "the executor pod template's label queue",
        "conf": "spark.kubernetes.executor.label.queue",
        "app": "the application's label queue",
        "field": "spec.executor.labels.queue",
        "option": "spec.batchSchedulerOptions.queue",
    }


ONE_RETRY = {"type": "OnFailure", "onFailureRetries": 1}
PHASES = {
    "new and held": ("", 0, {"suspend": True}, Phase.IDLE),
    "edited": ("INVALIDATING", 1, {}, Phase.IDLE),
    "before its first submission": ("PENDING_RERUN", 0, {}, Phase.IDLE),
    "between attempts": ("PENDING_RERUN", 1, {}, Phase.RESTARTING),
    "held while spark-submit may be running": ("RESUMING", 0, {"suspend": True}, Phase.ACTIVE),
    "suspending": ("SUSPENDING", 1, {"suspend": True}, Phase.ACTIVE),
    "succeeding": ("SUCCEEDING", 1, {}, Phase.CONCLUDING),
    "failing for good": ("FAILING", 1, {}, Phase.CONCLUDING),
    "failing with a retry left": ("FAILING", 1, {"restartPolicy": ONE_RETRY}, Phase.RESTARTING),
    "failing with none left": ("FAILING", 2, {"restartPolicy": ONE_RETRY}, Phase.CONCLUDING),
    "submissions have their own limit": (
        "SUBMISSION_FAILED",
        1,
        {"restartPolicy": ONE_RETRY},
        Phase.CONCLUDING,
    ),
    "always retried": ("SUBMISSION_FAILED", 9, {"restartPolicy": {"type": "Always"}}, Phase.RESTARTING),
    "a newer operator's state": ("MIGRATING", 1, {}, Phase.ACTIVE),
}


@pytest.mark.parametrize(("state", "attempts", "spec", "want"), PHASES.values(), ids=list(PHASES))
def test_phase(state, attempts, spec, want):
    status = {
        "applicationState": {"state": state},
        "submissionAttempts": attempts,
        "executionAttempts": attempts,
    }
    assert KIND.observe({**an_application(**spec), "status": status}).phase is want


def test_a_shared_selector_moves_into_the_roles_and_comes_back():
    job = an_application(
        nodeSelector={"disk": "ssd", "zone": "a"},
        sparkConf={"spark.kubernetes.driver.node.selector.zone": "b"},
    )
    placement = {"executor": Placement(node_selector={"pool": "spot"}, scheduling_gates=(GATE,))}
    placed = KIND.with_placement(job, placement)
    assert "nodeSelector" not in placed["spec"]
    assert [dig(p.template, "spec", "nodeSelector") for p in KIND.pod_sets(placed)] == [
        {"disk": "ssd", "zone": "b"},
        {"disk": "ssd", "zone": "a", "pool": "spot"},
    ]
    assert placed["spec"]["executor"]["template"] == {
        "spec": {"schedulingGates": [GATE], "containers": [{"name": "spark-kubernetes-executor"}]}
    }
    assert KIND.with_placement(placed, placement) == placed
    assert PlacementRecord.of("", job["spec"], placed["spec"]).undo(placed["spec"]) == job["spec"]


@pytest.mark.parametrize("version", ["2.4.8", "3.0.0-preview", "latest"])
def test_a_gate_needs_spark_3(version):
    with pytest.raises(InvalidJob, match="sparkVersion"):
        KIND.with_placement(
            an_application(sparkVersion=version), {"driver": Placement(scheduling_gates=(GATE,))}
        )


ROLE_FIELDS = ("template", "sidecars", "gpu", "labels", "tolerations", "affinity", "memoryLimit", "instances")
FIELDS = [
    *(f"spec.executor.{field}" for field in ROLE_FIELDS),
    *(
        f"spec.{field}"
        for field in ("sparkConf", "nodeSelector", "dynamicAllocation", "restartPolicy", "mode")
    ),
    *(f"status.{field}" for field in ("applicationState.state", "executorState", "submissionAttempts")),
]


@pytest.mark.parametrize("field", FIELDS)
def test_a_value_of_any_type_is_at_worst_refused(field):
    placement = {
        "executor": Placement(node_selector={"a": "b"}, scheduling_gates=(GATE,), guaranteed_count=1)
    }
    for junk in (
        1,
        "text",
        [],
        [1],
        [{"name": []}],
        {"spec": 1},
        {"spec": {"containers": [{"resources": 1}]}},
    ):
        job = with_value(an_application(suspend=True), field.split("."), junk)
        assert (KIND.observe(job).suspended, KIND.ready(job, [])) == (True, False)
        with suppress(InvalidJob):
            demand_of(KIND, job)
            KIND.with_placement(job, placement)


@pytest.mark.parametrize(
    ("state", "want"), [("COMPLETED", True), ("UNKNOWN", True), ("PENDING", False), ("FAILED", False)]
)
def test_a_lone_driver_is_ready_if_the_status_shows_that_executors_ran(state, want):
    job = an_application() | {"status": {"executorState": {"pi-exec-1": state}}}
    assert KIND.ready(job, [a_pod("driver")]) is want
    assert KIND.ready(job, [a_pod("driver")], was_ready=True)
    assert not KIND.ready(job, [a_pod("driver"), a_pod("executor", "Pending")], was_ready=True)


def test_the_stated_version_decides_how_settings_are_read():
    job = an_application(sparkVersion="3.5.6", sparkConf={"spark.executor.minMemoryOverhead": "128m"})
    assert sizes(job)["executor"] == pods(memory="1408Mi")
    with pytest.raises(InvalidJob, match=r"spec\.executor\.memory"):
        sizes(an_application(sparkVersion="3.5.6", executor={"memory": "2Gi"}))


def test_arguments_cannot_become_settings():
    with pytest.raises(InvalidJob, match="mainApplicationFile"):
        sizes(an_application(mainApplicationFile="--conf", arguments=["spark.executor.cores=9", "app.py"]))


def recorded(row):
    """The operator names the Spark container itself, so the recording's choice of one becomes its order."""
    conf, roles = dict(row["sparkConf"]), {}
    if "spark.dynamicAllocation.enabled" in conf:
        conf.setdefault(MAXIMUM, "7")
    else:
        conf.setdefault("spark.executor.instances", "2")
    for role in ("driver", "executor"):
        if template := row.get(f"{role}Template"):
            chosen = conf.get(f"spark.kubernetes.{role}.podTemplateContainerName")
            containers = sorted(template["spec"].get("containers", []), key=lambda c: c.get("name") != chosen)
            roles[role] = {"template": {**template, "spec": {**template["spec"], "containers": containers}}}
    program = FILES[row["language"]]
    return an_application(sparkVersion="4.3.0", sparkConf=conf, mainApplicationFile=program, **roles)


@pytest.mark.parametrize("row", SPARK_PODS, ids=lambda row: row["name"])
def test_pods_match_what_spark_requested(row):
    job = recorded(row)
    if cannot_run(row):
        with pytest.raises(InvalidJob) as refused:
            KIND.pod_sets(job)
        assert any(key in str(refused.value) for key in row["sparkConf"])
        return
    conf = job["spec"]["sparkConf"]
    dynamic = conf.get("spark.dynamicAllocation.enabled") == "true"
    executor = KIND.pod_sets(job)[1]
    most = executor.elastic.most if dynamic else executor.count
    assert most == int(conf[MAXIMUM if dynamic else "spark.executor.instances"])
    assert sizes(redact(job)) == sizes(job)
    for pod_set in KIND.pod_sets(job):
        if row[pod_set.name]["containers"]:
            assert shape(pod_set.template["spec"]) == shape(row[pod_set.name])


def examples(operator, kind):
    paths = sorted((SHARED / "upstream/examples" / operator).glob("*.yaml"))
    # One example is not YAML until its user fills in these.
    texts = {
        path.stem: path.read_text().replace("{IMAGE_REGISTRY}/{IMAGE_REPOSITORY}/", "") for path in paths
    }
    found = {name: m for name in texts for m in yaml.safe_load_all(texts[name]) if dig(m, "kind") == kind}
    return pytest.mark.parametrize(("name", "job"), found.items(), ids=list(found))


SMALL = pods(memory="896Mi")
EXAMPLES = {
    "spark-pi-custom-resource": (pods(1, "500m", "896Mi"), pods(1, "1200m", "896Mi")),
    "spark-pi-dynamic-allocation": (SMALL, pods(4, memory="896Mi")),
    "spark-pi-pod-template": (pods(memory="1Gi"), pods(memory="1536Mi")),
    **{
        f"spark-pi-{name}": (SMALL, pods(2, memory="896Mi"))
        for name in ("kube-scheduler", "volcano", "yunikorn")
    },
}


@examples("kubeflow", "SparkApplication")
def test_the_operators_examples(name, job):
    assert tuple(sizes(job).values()) == EXAMPLES.get(name, (SMALL, SMALL))
    assert demand_of(KIND, redact(job)).shape == demand_of(KIND, job).shape


@examples("apache", "SparkCluster")
def test_a_redacted_cluster_sizes_the_same(name, job):
    def outcome(cluster):
        try:
            return demand_of(ApacheCluster(), cluster).shape
        except InvalidJob as invalid:
            return str(invalid)

    assert outcome(redact(job)) == outcome(job)
