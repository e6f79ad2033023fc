"""`usher plan`, and the reader of manifests behind it."""

import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.cli.asking import golden
from usher_cli.console import manifests
from usher_cli.main import usher

EXAMPLES = Path(__file__).parents[2] / "examples"
SECRET = "hunter2"
JOB = """\
apiVersion: spark.apache.org/v1
kind: SparkApplication
metadata:
  name: pi
  labels:
    kueue.x-k8s.io/queue-name: "team"
spec:
  suspend: true
  mainClass: A
  runtimeVersions: {sparkVersion: 4.0.0}
  sparkConf:
    spark.executor.instances: "2"
"""
AS_JSON = json.dumps(yaml.safe_load(JOB), indent="\t")
URGENT = JOB.replace("  labels:\n", "  labels:\n    kueue.x-k8s.io/priority-class: urgent\n")
CONFLICTING = JOB + "    spark.kubernetes.driver.label.kueue.x-k8s.io/queue-name: other\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def plan(content, *arguments, **environment):
    environment = {"KUBECONFIG": "/nonexistent", **environment}
    command = ["plan", "-f", "-", *arguments]
    return CliRunner().invoke(usher, command, input=content, env=environment, catch_exceptions=False)


def workloads(content, *arguments, code=0):
    result = plan(content, "-o", "json", *arguments)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)["items"]


def beside(job, api_version, kind, name, **fields):
    other = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
    return f"{job}---\n{json.dumps(other)}\n"


def driver_with(**fields):
    return JOB + f"  driverSpec: {json.dumps({'podTemplateSpec': {'spec': fields}})}\n"


def limited(**limit):
    return beside(JOB, "v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", **limit}]})


SAME = {
    "a BOM": b"\xef\xbb\xbf" + JOB.encode(),
    "UTF-16, as PowerShell writes": JOB.encode("utf-16"),
    "CRLF": JOB.replace("\n", "\r\n"),
    "empty documents": f"---\n# nothing\n---\n{JOB}---\n",
    "JSON with tabs": AS_JSON,
    "a List": f'{{"apiVersion": "v1", "kind": "List", "items": [{AS_JSON}]}}',
    "another kind beside it": beside(JOB, "v1", "Secret", "a"),
    "a merge key, which loses to a key of its own": JOB + '    <<: {spark.executor.instances: "9"}\n',
    "an anchor": JOB.replace("name: pi", "name: pi\n  annotations: {a: &n '2'}").replace('"2"', "*n"),
    "a field left empty": JOB.replace("name: pi", "name: pi\n  annotations:"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=list(SAME))
def test_the_form_of_a_file_does_not_matter(content):
    assert workloads(content) == workloads(JOB) != []


@pytest.mark.parametrize("text", ["1.10", "010", "1e3", "on", "1_000", "true"])
def test_an_unquoted_value_fails_and_is_planned_as_typed(text):
    quoted = JOB.replace("team", text) + f'    spark.kubernetes.node.selector.a: "{text}"\n'
    unquoted = quoted.replace(f'"{text}"', text)
    assert workloads(unquoted, code=1) == workloads(quoted)
    assert workloads(unquoted, code=1)[0]["spec"]["queueName"] == text
    assert ("Unquoted" in plan(unquoted).stdout, "Unquoted" in plan(quoted).stdout) == (True, False)


@pytest.mark.parametrize("name", ["apache-spark-application", "kubeflow-spark-application"])
@pytest.mark.parametrize("change", [("spec:\n", "spec:\n  sparkConf: {a: 1}\n"), ("analytics", "on")])
def test_the_api_server_does_refuse_what_is_called_unquoted(upstream_sandbox, name, change):
    text = (EXAMPLES / f"{name}.yaml").read_text().split("  sparkConf:")[0]
    create = ("create", "--dry-run=server", "--filename=-")
    upstream_sandbox.kubectl(*create, input=text)
    assert "Unquoted" in plan(text.replace(*change)).stdout
    assert "string" in upstream_sandbox.kubectl(*create, input=text.replace(*change), check=False).stderr


def problems(result):
    return re.findall(r"^  ([A-Z]\w+): ", result.stdout, re.MULTILINE)


FAILURE = ["SchedulingFailure"]
UNQUEUED = JOB.replace("kueue.x-k8s.io/queue-name", "a")
PROBLEMS = {
    "none": (JOB, 0, []),
    "a bad size": (JOB + "    spark.driver.memory: 1.5g\n", 1, FAILURE),
    "an old version": (JOB.replace("/v1", "/v1beta1"), 1, FAILURE),
    "no name": (JOB.replace("  name: pi\n", ""), 1, FAILURE),
    "a bad label": (JOB.replace("team", "a b"), 1, FAILURE),
    "no spec": (JOB.partition("spec:")[0], 1, FAILURE),
    "no queue": (UNQUEUED, 0, ["NoQueue"]),
    "no queue but that of its pods": (UNQUEUED + CONFLICTING.removeprefix(JOB), 0, ["NoQueue"]),
    "not suspended": (JOB.replace("suspend: true", "suspend: false"), 0, ["NotSuspended"]),
    "a conflict": (CONFLICTING, 0, ["InconsistentMetadata"]),
    "a class that cannot exist": (URGENT.replace("urgent", "No_Name"), 1, ["Waiting"]),
    "a RuntimeClass that is elsewhere": (driver_with(runtimeClassName="vm"), 0, ["Note"]),
    "a LimitRange that rejects the pods": (limited(max={"memory": "1Gi"}), 1, ["Waiting"]),
    "a warning beside an obstacle": (
        limited(max={"memory": "1Gi"}).replace(JOB, CONFLICTING),
        1,
        ["Waiting", "InconsistentMetadata"],
    ),
}


@pytest.mark.parametrize(("content", "code", "labels"), PROBLEMS.values(), ids=list(PROBLEMS))
def test_the_problems_and_the_exit_code(content, code, labels):
    result = plan(content)
    assert (result.exit_code, problems(result)) == (code, labels)
    assert plan(content, "--strict").exit_code == (labels not in ([], ["Note"]))


PRIORITIES = {
    "a class that is elsewhere": (URGENT, None),
    "a pod's class that is elsewhere": (driver_with(priorityClassName="a"), None),
    "a default that is elsewhere": (JOB, None),
    "a class in the input": (
        beside(URGENT, "kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "urgent", value=7),
        7,
    ),
    "a default class in the input": (
        beside(JOB, "scheduling.k8s.io/v1", "PriorityClass", "usual", value=3, globalDefault=True),
        3,
    ),
}


@pytest.mark.parametrize(("content", "priority"), PRIORITIES.values(), ids=list(PRIORITIES))
def test_the_priority(content, priority):
    assert [workload["spec"].get("priority") for workload in workloads(content)] == [priority]


def test_a_job_copied_from_a_cluster_is_planned_afresh():
    marked = JOB.replace("  labels:\n", "  labels:\n    kueue-usher.dev/state: Stopping\n")
    ended = marked.replace("suspend: true", "suspend: false")
    assert workloads(
        ended + "status: {currentState: {currentStateSummary: ResourceReleased}}\n"
    ) == workloads(JOB)


def test_wording_of_a_plan():
    urgent = PRIORITIES["a class in the input"][0]
    elsewhere = driver_with(priorityClassName="a", runtimeClassName="vm").replace(
        "suspend: true", "suspend: false"
    )
    assert plan(f"{urgent}---\n{elsewhere}---\n{UNQUEUED}").stdout == golden("plan")


WORDING = {
    "a bad size": (PROBLEMS["a bad size"][0], 1, "spark.driver.memory"),
    "an old version": (PROBLEMS["an old version"][0], 1, "Use apiVersion spark.apache.org/v1 "),
    "no name": (PROBLEMS["no name"][0], 1, "no valid metadata.name"),
    "a bad label": (PROBLEMS["a bad label"][0], 1, "queue-name is not valid"),
    "no spec": (PROBLEMS["no spec"][0], 1, "no spec"),
    "a RuntimeClass in the input": (
        beside(
            driver_with(runtimeClassName="vm"),
            "node.k8s.io/v1",
            "RuntimeClass",
            "vm",
            overhead={"podFixed": {"cpu": 1}},
        ),
        0,
        "total     cpu 4,",
    ),
    "a maximum, which is also a default": (limited(max={"ephemeral-storage": "1Gi"}), 0, "storage 3Gi"),
    "no job": ("apiVersion: v1\nkind: Secret\n", 1, "has no job"),
    "nothing": ("", 1, "has no job"),
    "no kind": (JOB.replace("kind:", "knd:"), 1, "document 1 lacks apiVersion or kind"),
    "a key twice": (JOB + f"    spark.executor.instances: {SECRET}\n", 1, "line 13: the key"),
    "an open quote": (JOB + f'    a: "{SECRET}', 1, "line 13: not YAML"),
    "a password taken for an alias": (JOB + f"    a: *{SECRET}\n", 1, "line 13: not YAML"),
    "a wrong tag": (JOB + f"    a: !!int {SECRET}\n", 1, "line 13: this value"),
    "Latin-1": (f"{JOB}    a: é{SECRET}\n".encode("latin-1"), 1, "Save it as UTF-8"),
    "plain text": (SECRET, 1, "line 1: this is not a Kubernetes object"),
    "an alias bomb": (BOMB, 1, "aliases expand"),
    "an alias inside itself": ("a: &a [*a]", 1, "nests too deeply"),
    "deep nesting": ("[" * 700 + "]" * 700, 1, "nests too deeply"),
}


@pytest.mark.parametrize(("content", "code", "words"), WORDING.values(), ids=list(WORDING))
def test_wording_of_totals_and_errors(content, code, words):
    result = plan(content)
    assert words in result.output
    assert result.exit_code == code
    assert SECRET not in result.output


def test_conflicts_fail_where_usher_would_reject_them():
    assert plan(CONFLICTING, USHER_METADATA_CONFLICTS="reject").exit_code == 1


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(manifests, "MAX_BYTES", len(JOB) - 1)
    assert plan(JOB).exit_code == 1


def test_one_failure_leaves_the_other_workloads_and_a_clean_stdout():
    result = plan(f"{JOB}    spark.driver.cores: many\n---\n{JOB}", "-o", "yaml")
    assert (result.exit_code, yaml.safe_load(result.stdout)["items"]) == (1, workloads(JOB))
    assert "document 1): SchedulingFailure" in result.stderr


def test_nothing_that_only_a_cluster_knows_is_invented():
    (workload,) = workloads(URGENT.replace("name: pi", "generateName: pi-"))
    assert set(workload["spec"]) == {"queueName", "podSets"}
    assert set(workload["metadata"]) == {"generateName", "labels", "annotations"}
    assert workload["metadata"]["labels"] == {
        "kueue-usher.dev/managed": "true",
        "kueue-usher.dev/format": "3",
    }


ELASTIC = (
    JOB
    + """\
    spark.dynamicAllocation.enabled: "true"
    spark.dynamicAllocation.minExecutors: "1"
    spark.executor.memory: 640m
    spark.driver.memory: 640m
"""
)
BOUNDED = ELASTIC + '    spark.dynamicAllocation.maxExecutors: "200"\n'


def test_an_elastic_job_is_planned_by_its_guarantee_and_its_most_has_the_pods_defaults_too():
    limits = [{"type": "Container", "defaultRequest": {"ephemeral-storage": "1Gi"}}]
    content = beside(BOUNDED, "v1", "LimitRange", "limits", spec={"limits": limits})
    answer = json.loads(plan(content, "-o", "json").stdout)
    assert [pod_set["count"] for pod_set in answer["items"][0]["spec"]["podSets"]] == [1, 4]
    [job] = answer["elastic"]
    assert (job["name"], job["guarantee"], job["most"]) == (
        "pi",
        {"executors": 4, "requests": {"cpu": "5", "memory": "5Gi", "ephemeral-storage": "5Gi"}},
        {"executors": 200, "requests": {"cpu": "201", "memory": "201Gi", "ephemeral-storage": "201Gi"}},
    )


def test_wording_for_elastic_jobs_with_and_without_a_maximum():
    guarantee = "  guarantee  cpu 5, memory 5Gi, with 4 executors\n  at most    "
    assert f"{guarantee}cpu 201, memory 201Gi, with 200 executors\n" in plan(BOUNDED).stdout
    assert f"{guarantee}no maximum" in plan(ELASTIC).stdout
    assert json.loads(plan(ELASTIC, "-o", "json").stdout)["elastic"][0]["most"] is None
    assert "elastic" not in json.loads(plan(JOB, "-o", "json").stdout)


def test_a_limit_range_counts_only_in_its_namespace():
    elsewhere = limited(max={"memory": "1Gi"}).replace("name: pi", "name: pi\n  namespace: a")
    assert (len(workloads(elsewhere, "-n", "b")), len(workloads(elsewhere, "-n", "a", code=1))) == (1, 0)


def test_a_folder_gives_workloads_that_the_api_server_accepts(upstream_sandbox):
    result = CliRunner().invoke(usher, ["plan", "-f", str(EXAMPLES), "-o", "yaml"])
    created = upstream_sandbox.kubectl("create", "--dry-run=server", "--filename=-", input=result.stdout)
    assert created.stdout.count("created") == result.stdout.count("priorityClassRef") >= 3


UNEDITED = JOB.replace('  labels:\n    kueue.x-k8s.io/queue-name: "team"\n', "").replace(
    "  suspend: true\n", ""
)
CLUSTER = re.sub(r".*(queue-name|suspend):.*\n", "", (EXAMPLES / "apache-spark-cluster.yaml").read_text())
DRIVER_QUEUED = UNEDITED + "    spark.kubernetes.driver.label.kueue.x-k8s.io/queue-name: other\n"


def with_queue(job, name="default", namespace="default", **labels):
    queue = {"metadata": {"name": name, "namespace": namespace}}
    own = {"name": "default", "labels": {f"kueue-usher.dev/{key}": value for key, value in labels.items()}}
    job = beside(job, "kueue.x-k8s.io/v1beta2", "LocalQueue", name, **queue)
    return beside(job, "v1", "Namespace", "default", metadata=own)


DEFAULT_QUEUE = {
    "it applies to a job that names none": (with_queue(UNEDITED), ["default"], ""),
    "a job's own queue stands": (with_queue(JOB), ["team"], ""),
    "another name is no default": (with_queue(UNEDITED, "team"), [], "NoQueue"),
    "nor is another namespace's": (with_queue(UNEDITED, namespace="other"), [], "NoQueue"),
    "pods are held there": (with_queue(UNEDITED, hold="pods"), [], "in its place, in 'default'"),
    "a cluster has no driver to hold": (
        with_queue(CLUSTER, hold="pods"),
        ["default"],
        "",
    ),
    "the driver names a queue": (with_queue(DRIVER_QUEUED), [], "in its place, in 'other'"),
    "which is no route where queueing is required": (
        with_queue(DRIVER_QUEUED, queueing="required"),
        ["default"],
        "",
    ),
}


@pytest.mark.parametrize(("content", "queues", "said"), DEFAULT_QUEUE.values(), ids=list(DEFAULT_QUEUE))
def test_the_default_queue(content, queues, said):
    result = plan(content, "-o", "json")
    assert [each["spec"]["queueName"] for each in json.loads(result.stdout)["items"]] == queues
    assert said in result.stderr
    assert "NotSuspended" not in result.stderr


def test_the_example_of_a_default_queue():
    result = CliRunner().invoke(usher, ["plan", "-f", str(EXAMPLES / "default-queue")])
    assert (result.exit_code, result.stderr, result.stdout.splitlines()[1].split()) == (
        0,
        "",
        ["queue", "default"],
    )


SCHEDULED = """\
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata:
  name: nightly
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  schedule: "@daily"
  template:
    suspend: true
    type: Scala
    sparkVersion: 4.0.0
    mainApplicationFile: local:///job.jar
    driver: {cores: 1}
    executor: {instances: 4}
"""


def test_a_schedule_is_planned_by_its_runs_and_its_faults_are_placed_in_its_template():
    (workload,) = workloads(SCHEDULED)
    assert [each["count"] for each in workload["spec"]["podSets"]] == [1, 4]
    said = plan(SCHEDULED.replace("suspend: true", "sparkConf: {a: 1}")).stdout
    assert ("Set spec.template.suspend: true" in said, "Quote spec.template.sparkConf.a" in said) == (
        True,
        True,
    )


def test_json_objects_one_after_another_are_all_planned():
    assert workloads(f"{AS_JSON}\n{AS_JSON}") == workloads(JOB) * 2


def test_a_bad_file_in_a_folder_is_named_and_fails_and_the_rest_is_planned(tmp_path):
    (tmp_path / "bad.yaml").write_text('a: "')
    (tmp_path / "values.yaml").write_text("replicas: 1")
    (tmp_path / "job.yaml").write_text(JOB)
    result = CliRunner().invoke(usher, ["plan", "-f", str(tmp_path), "-o", "json"])
    assert (result.exit_code, json.loads(result.stdout)["items"]) == (1, workloads(JOB))
    assert ("bad.yaml" in result.stderr, "values.yaml" in result.stderr) == (True, True)


@pytest.mark.parametrize(("api_version", "kind", "code"), [("v1", "Secret", 0), ("v1", "LimitRange", 1)])
def test_a_key_twice_fails_only_in_an_object_that_a_plan_reads(api_version, kind, code):
    content = f"{JOB}---\napiVersion: {api_version}\nkind: {kind}\na: 1\na: 2\n"
    assert workloads(content, code=code) == workloads(JOB)
    assert ("line 17" in plan(content).stderr, plan(content, "--strict").exit_code) == (True, 1)


@pytest.mark.parametrize(("annotation", "labels"), [("due: 10:30", []), ("urgent: y", ["Unquoted"])])
def test_an_annotation_is_read_as_kubectl_reads_it(annotation, labels):
    assert problems(plan(JOB.replace("name: pi", f"name: pi\n  annotations:\n    {annotation}"))) == labels
