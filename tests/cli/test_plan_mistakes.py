"""How `usher plan` names a mistyped field, class or key."""

import json

import pytest

from tests.cli.asking import ask, queues, tenant
from tests.cli.test_plan import EXAMPLES, JOB, SCHEDULED, SECRET, URGENT, beside, driver_with, plan, problems
from usher_cli.commands.plan.schemas import CustomResourceDefinition, Schema, known_schema
from usher_core.model.resources import Ref
from usher_core.model.yaml_loader import load

KUBEFLOW = """\
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  suspend: true
  type: Scala
  sparkVersion: "3.5"
  mainApplicationFile: local:///job.jar
  driver: {cores: 1}
  executor:
    instances: 20
"""
CLUSTER = (EXAMPLES / "apache-spark-cluster.yaml").read_text()
FIELD_LABELS = {"UnknownField", "WrongType", "MissingField", "UnknownValue"}


def executor_with(line):
    return f"{KUBEFLOW}    {line}\n"


def annotated(line):
    return JOB.replace("name: pi", f"name: pi\n  annotations: {{{line}}}")


REFUSED = {
    "a plural": (
        KUBEFLOW.replace("executor:", "executors:"),
        "spec.executors is not a known field. Did you mean 'executor'?",
    ),
    "a singular": (KUBEFLOW.replace("instances", "instance"), "Did you mean 'instances'?"),
    "an unknown field left empty": (executor_with("memry:"), "Did you mean 'memory'?"),
    "resources as on a pod": (
        executor_with("resources: {}"),
        "executor.resources is not a known field. Give",
    ),
    "a quoted integer": (executor_with('cores: "1"'), "spec.executor.cores is text, and must be an integer."),
    "a boolean for an integer": (executor_with("cores: true"), "cores is a boolean"),
    "a fraction for an integer": (executor_with("cores: 0.5"), "cores is a number"),
    "an unquoted version": (KUBEFLOW.replace('"3.5"', "3.5"), "sparkVersion is a number, and must be text."),
    "an unquoted argument": (KUBEFLOW + "  arguments: [a, 1000]\n", "spec.arguments.1 is an integer"),
    "an empty argument": (KUBEFLOW + "  arguments: [null]\n", "spec.arguments.0 is empty"),
    "text for a list": (KUBEFLOW + f"  arguments: {SECRET}\n", "must be a list"),
    "a word in the wrong case": (KUBEFLOW.replace("Scala", "scala"), "Did you mean 'Scala'?"),
    "a required field left out": (KUBEFLOW.replace("  type: Scala\n", ""), "spec.type is required"),
    "a field of Kubernetes": (executor_with("tolerations: [{efect: a}]"), "Did you mean 'effect'?"),
    "one in the metadata": (JOB.replace("labels:", "lables:"), "metadata.lables is not a known field"),
    "one beside the spec": (JOB + "sparkConf: {}\n", " sparkConf is not a known field"),
    "the spec itself": (JOB.replace("spec:", "sepc:"), "Did you mean 'spec'?"),
    "one in Apache's template": (driver_with(nodeSelecter={}), "Did you mean 'nodeSelector'?"),
    "a fraction of a CPU there": (
        driver_with(containers=[{"name": "a", "resources": {"limits": {"cpu": 1.5}}}]),
        "limits.cpu is a number, and must be an integer or text. Quote it.",
    ),
    "one of a SparkCluster": (CLUSTER.replace("maxWorkers", "maxWorker"), "Did you mean 'maxWorkers'?"),
}
UNSEEN_BY_THE_SERVER = {
    "one in Kubeflow's template": (executor_with("template: {spec: {toleration: []}}"), "'tolerations'?"),
    "one of a schedule": (SCHEDULED + "  timezone: UTC\n", "Did you mean 'timeZone'?"),
    "one of its runs": (SCHEDULED.replace("instances", "instance"), "spec.template.executor.instance is"),
}
MISTAKES = REFUSED | UNSEEN_BY_THE_SERVER
VALID = {
    "Kubeflow's": KUBEFLOW,
    "a schedule": SCHEDULED,
    "a field left empty": executor_with("memory:"),
    "a whole number with a point": executor_with("cores: 2.0"),
    "a fraction of a CPU in Kubeflow's template": executor_with(
        "template: {spec: {containers: [{name: a, resources: {requests: {cpu: 0.5}}}]}}"
    ),
}


@pytest.mark.parametrize(("content", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistaken_field_is_named_without_a_cluster(content, words):
    result = plan(content, "--strict")
    assert words in result.stdout
    assert (result.exit_code, SECRET in result.output) == (1, False)


@pytest.mark.parametrize("content", VALID.values(), ids=list(VALID))
def test_a_valid_job_passes(content):
    result = plan(content, "--strict")
    assert (result.exit_code, problems(result)) == (0, [])


def test_only_a_wrong_type_fails_without_strict_since_a_later_operator_may_have_more_fields():
    assert [plan(executor_with(line)).exit_code for line in ("later: 1", "hostNetwork: a")] == [0, 1]


def test_a_stray_security_setting_in_kubeflows_template_is_only_a_note():
    result = plan(executor_with("template: {spec: {securityContext: {capabilities: {}}}}"), "--strict")
    assert (result.exit_code, problems(result)) == (0, ["Note"])


def test_only_the_first_faults_are_shown():
    result = plan(KUBEFLOW + "".join(f"  a{number}: 1\n" for number in range(99)))
    assert problems(result) == ["UnknownField"] * 20 + ["Note"]


@pytest.mark.parametrize("content", [content for content, _ in REFUSED.values()], ids=list(REFUSED))
def test_the_api_server_refuses_the_same(upstream_sandbox, content):
    create = ("create", "--dry-run=server", "--namespace=default", "--filename=-")
    refusal = upstream_sandbox.kubectl(*create, input=content, check=False).stderr
    assert "unknown field" in refusal or "is invalid" in refusal


def test_no_example_has_a_mistaken_field(shared):
    files = [*shared.glob("upstream/examples/*/*.yaml"), *EXAMPLES.rglob("*.yaml")]
    kinds = {"USHER_KINDS_DIR": str(EXAMPLES / "kinds")}
    labels = FIELD_LABELS | {"UnknownKey", "MisplacedKey"}
    results = {file.name: plan(file.read_text(), **kinds) for file in files}
    assert {name: each.stdout for name, each in results.items() if labels & {*problems(each)}} == {}


def differences(ours, theirs, at):
    """Yield where our schema would judge a field of the CRD otherwise than the CRD does."""
    is_own = not ours.kubernetes_type and not at.endswith("template")
    ours = ours.resolved()
    if Schema() == ours or theirs.is_open:
        return
    if (ours.type, ours.is_int_or_string) != (theirs.type, theirs.is_int_or_string):
        yield f"{at}: the type"
    required = {key for key in theirs.required if theirs.properties[key].default is None}
    if (ours.required and {*ours.required} != required) or {*ours.enum} != {*theirs.enum}:
        yield f"{at}: what is required or allowed"
    # The client may know of a later Kubernetes than the operator does.
    extra = ours.properties.keys() - theirs.properties.keys() if is_own else set()
    yield from (f"{at}.{key}" for key in extra | (theirs.properties.keys() - ours.properties.keys()))
    for key in ours.properties.keys() & theirs.properties.keys():
        yield from differences(ours.properties[key], theirs.properties[key], f"{at}.{key}")
    for inner in ("items", "additional_properties"):
        if isinstance(getattr(ours, inner), Schema) and getattr(theirs, inner):
            yield from differences(getattr(ours, inner), getattr(theirs, inner), at)


def test_the_known_fields_are_those_of_the_operators_crds(shared):
    files = list(shared.glob("upstream/crds/spark*.yaml"))
    assert len(files) == 3
    for file in files:
        crd = CustomResourceDefinition.model_validate(load(file.read_bytes()))
        *_, theirs = crd.schemas().values()
        ours = known_schema(crd.spec.group, crd.spec.names.kind)
        assert sorted(differences(ours.properties["spec"], theirs.properties["spec"], "spec")) == []


def test_a_crd_in_the_input_judges_a_described_kind():
    guide = EXAMPLES / "guide"
    job, crd = ((guide / name).read_text() for name in ("job.yaml", "crd.yaml"))
    mistaken, kinds = job.replace("\nspec:\n", "\nspec:\n  nonsense: 1\n"), str(guide / "kinds")
    inputs = (mistaken, f"{job}\n---\n{crd}", f"{mistaken}\n---\n{crd}")
    assert [problems(plan(each, USHER_KINDS_DIR=kinds)) for each in inputs] == [[], [], ["UnknownField"]]


def live(ns, content, **options):
    return ask(ns, "plan", "-f", "-", "--cluster", "--strict", input=content, **options)


def test_on_a_cluster_a_dry_run_judges_and_creates_nothing(shared, ns):
    queues(ns, flavors={"any": {"nominalQuota": 99}})
    assert (live(ns, JOB).exit_code, live(ns, KUBEFLOW).exit_code) == (0, 0)
    assert list(ns.admin.list(ns.kind.resource, ns.name)) == []
    assert problems(live(ns, executor_with("instance: 2"))) == ["Refused", "UnknownField"]
    # Only the CRD knows this rule, and only Usher looks into the template.
    assert "Refused" in problems(live(ns, KUBEFLOW + "  restartPolicy: {onFailureRetries: -1}\n"))
    assert problems(live(ns, executor_with("template: {spce: {}}"))) == ["UnknownField"]


def test_on_a_cluster_only_its_policies_judge_a_job_that_is_not_suspended(shared, ns):
    queues(ns, flavors={"any": {"nominalQuota": 99}})
    job = JOB.replace("suspend: true", "suspend: false")
    assert (problems(plan(job)), problems(live(ns, job))) == (["NotSuspended"], [])


def test_what_the_cluster_accepts_passes_though_usher_does_not_know_it(sandbox):
    job = driver_with(fieldOfALaterRelease=1)
    assert problems(plan(job)) == ["UnknownField"]
    # The sandbox's own CRD lets driverSpec hold anything.
    assert problems(plan(job, "--cluster", "--kubeconfig", str(sandbox.kubeconfig))) == []


def test_a_job_that_is_already_there_is_not_refused(ns, steps):
    queues(ns, flavors={"any": {"nominalQuota": 99}})
    steps.started()
    copied = ns.admin.get(Ref(ns.kind.resource, ns.name, "job"))
    assert problems(live(ns, json.dumps(copied))) == problems(live(ns, json.dumps(ns.job()))) == []


def test_a_user_who_may_not_create_jobs_gets_the_check_without_a_cluster(ns):
    result = live(ns, JOB + "  mainclass: A\n", user=tenant(ns, "localqueues"))
    assert problems(result)[-2:] == ["Note", "UnknownField"]


def with_class(job, kind, name):
    group = {"WorkloadPriorityClass": "kueue.x-k8s.io", "PriorityClass": "scheduling.k8s.io"}
    return beside(job, f"{group.get(kind, 'node.k8s.io')}/v1", kind, name, value=1)


SLIPS = {
    "a Workload's class": (
        with_class(URGENT.replace("urgent", "urgnet"), "WorkloadPriorityClass", "urgent"),
        "WorkloadPriorityClass 'urgnet' is not among those in the input. Did you mean 'urgent'?",
    ),
    "one in capitals": (
        with_class(URGENT.replace("urg", "Urg"), "WorkloadPriorityClass", "urgent"),
        "'urgent'?",
    ),
    "one like no other": (with_class(URGENT, "WorkloadPriorityClass", "low"), "input. Correct the name"),
    "a pod's class": (with_class(driver_with(priorityClassName="hihg"), "PriorityClass", "high"), "'high'?"),
    "a RuntimeClass": (
        with_class(driver_with(runtimeClassName="gvisr"), "RuntimeClass", "gvisor"),
        "'gvisor'?",
    ),
    "executor": (annotated("kueue-usher.dev/executor: reserved"), "Did you mean kueue-usher.dev/executors?"),
    "min-executor": (annotated("kueue-usher.dev/min-executor: '1'"), "mean kueue-usher.dev/min-executors?"),
    "camel case": (annotated("kueue-usher.dev/minExecutors: '1'"), "mean kueue-usher.dev/min-executors?"),
    "a key like no other": (annotated("kueue-usher.dev/zzz: a"), "the key kueue-usher.dev/zzz. Correct"),
    "the prefix": (annotated("kueue-usher.io/executors: reserved"), "mean kueue-usher.dev/executors?"),
    "a key of Kueue's": (URGENT.replace("priority-class", "priorityclass"), "x-k8s.io/priority-class?"),
    "an annotation as a label": (
        JOB.replace("  labels:\n", "  labels:\n    kueue-usher.dev/executors: reserved\n"),
        "Move it to metadata.annotations.",
    ),
    "a namespace's key": (
        beside(
            JOB, "v1", "Namespace", "a", metadata={"name": "a", "labels": {"kueue-usher.dev/queuing": "a"}}
        ),
        "Did you mean kueue-usher.dev/queueing?",
    ),
}
NO_SLIPS = {
    "no classes in the input": URGENT,
    "only classes of another kind": with_class(URGENT, "PriorityClass", "high"),
    "the class is there": with_class(URGENT, "WorkloadPriorityClass", "urgent"),
    "a built-in class": with_class(
        driver_with(priorityClassName="system-node-critical"), "PriorityClass", "a"
    ),
    "another key of Kueue's": annotated("kueue.x-k8s.io/local-queue-name: team"),
    "a right key": annotated("kueue-usher.dev/executors: reserved"),
}


@pytest.mark.parametrize(("content", "words"), SLIPS.values(), ids=list(SLIPS))
def test_a_mistyped_class_or_key_is_named_with_the_nearest_word(content, words):
    result = plan(content, "--strict")
    assert words in result.output
    assert result.exit_code == 1


@pytest.mark.parametrize("content", NO_SLIPS.values(), ids=list(NO_SLIPS))
def test_a_class_or_key_that_may_be_right_passes(content):
    assert plan(content, "--strict").exit_code == 0
