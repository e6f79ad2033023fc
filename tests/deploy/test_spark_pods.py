"""What the policies do to new pods, on a real API server. The tests play Spark, the operators and Kueue."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
import yaml

from tests.conftest import grant_shipped_rbac
from tests.deploy.policies import assert_outcome, bound, refusal, validating
from tests.deploy.spark_pods import (
    ADMISSION,
    APACHE,
    ARGUMENTS,
    GUIDE,
    HOLD,
    KUBEFLOW,
    MANAGED,
    QUEUE,
    QUOTA,
    REQUIRED,
    TOPOLOGY,
    PodNamespace,
    driver,
    executor,
    gates_of,
    kueue_claims,
    owner,
    pod,
    required_pods,
    rights_for_described_kinds,
    settings_of,
    spark_submit,
)
from tests.harness.drivers import DriverPods
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.sandbox.process import poll
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model import names, spark_settings
from usher_core.model.resources import PODS, Ref, Resource

STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets")
# The labels of each, and whether it has a default queue. No mutating policy is bound to the last.
NAMESPACES = {
    "plain": ({}, False),
    "default": ({}, True),
    "hold": (HOLD, True),
    "required": (REQUIRED, True),
    "required-no-default": (REQUIRED, False),
    "required-hold": (REQUIRED | HOLD, True),
    "unmutated": (REQUIRED, True),
}


@pytest.fixture(scope="module")
def spaces(any_sandbox):
    """The mutating policies are bound to kube-system too, which they must leave out by themselves."""
    suffix = uuid4().hex[:8]
    any_sandbox.apply(rights := rights_for_described_kinds())
    made = {key: PodNamespace(any_sandbox, f"{key}-{suffix}", *row) for key, row in NAMESPACES.items()}
    *mutated, unmutated = (each.name for each in made.values())
    guards = [each for each in validating() if each["metadata"]["name"] != "usher-required-pods"]
    with Namespace(any_sandbox, DriverPods()) as ns:
        others = SimpleNamespace(sandbox=any_sandbox, admin=ns.admin, name=unmutated)
        with (
            bound(others, [*guards, *required_pods()], ns.name, *mutated),
            bound(ns, [*kueue_claims(), *spark_submit()], "kube-system", *mutated),
        ):
            assert poll(lambda: gates_of(made["default"].create(driver())), 30)
            assert poll(lambda: refusal(lambda: made["unmutated"].create(driver())), 30)
            yield made | {"usher": ns}
    any_sandbox.kubectl("delete", "-f-", input=yaml.safe_dump_all(rights))


def job(queue):
    return MANAGED | {names.QUEUED_AS_LABEL: "driver", names.QUEUE_LABEL: queue}, [QUOTA]


def alone(queue):
    return MANAGED | {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: queue}, [QUOTA]


UNTOUCHED = None
GUARANTEE, NO_QUEUE = {names.GUARANTEE_LABEL: "job"}, {names.QUEUE_LABEL: ""}
WORKLOAD = {names.WORKLOAD_ANNOTATION: "sparkapplication-pi-01234"}
SERVICE, OTHER = "pi-0123-driver-svc.team.svc", "example.com/gate"
BARE = [{"name": "main", "image": "none"}]
GROUP = {"kueue.x-k8s.io/pod-group-name": "group"}

CREATIONS = {
    "a driver names its queue": ("plain", driver(QUEUE), job("team")),
    "that wins over the default": ("default", driver(QUEUE), job("team")),
    "it names none": ("default", driver(), job("default")),
    "its label is empty": ("default", driver(NO_QUEUE), job("default")),
    "there is no queue at all": ("plain", driver(), UNTOUCHED),
    "it has no args or env": ("default", driver(containers=BARE), job("default")),
    "it has a gate": ("default", driver(gates=[OTHER]), (job("default")[0], [OTHER, QUOTA])),
    "it is in one of Kueue's groups": ("default", driver(QUEUE | GROUP), UNTOUCHED),
    "it has an operator's label": ("default", driver(APACHE), job("default")),
    "and a queued application's too": ("default", driver(KUBEFLOW | MANAGED), job("default")),
    "or an earlier release's annotation": ("default", driver(APACHE, annotations=WORKLOAD), job("default")),
    "an executor in client mode": ("plain", executor(QUEUE), alone("team")),
    "one that names no queue": ("default", executor(), alone("default")),
    "one with no queue at all": ("plain", executor(), UNTOUCHED),
    "one with no env": ("default", executor(containers=BARE), alone("default")),
    "a queued driver's executor": ("plain", executor(GUARANTEE), (MANAGED, [QUOTA, TOPOLOGY])),
    "an elastic application's": ("default", executor(MANAGED | GUARANTEE, gates=[QUOTA]), UNTOUCHED),
    "one with the label and no guarantee": ("default", executor(MANAGED | APACHE), alone("default")),
    "one with an empty guarantee": (
        "default",
        executor(MANAGED | {names.GUARANTEE_LABEL: ""}),
        alone("default"),
    ),
    "an unqueued application's": ("hold", executor(KUBEFLOW), alone("default")),
    "an unqueued submission's": ("default", executor(host=SERVICE), alone("default")),
    "one that reaches its driver by IP": ("default", executor(host="10.0.0.1"), alone("default")),
    "the same, naming a queue": ("default", executor(QUEUE, host=SERVICE), alone("team")),
    "the same, where queueing is required": ("required", executor(KUBEFLOW, SERVICE), alone("default")),
    "a driver, where it is required": ("required", driver(), job("default")),
    "a copy of a queued driver": ("required", driver(job("team")[0], annotations=WORKLOAD), job("team")),
    "a copy of a client's executor": ("required", executor(alone("team")[0]), alone("team")),
    "a copy of an elastic executor": ("required", executor(MANAGED | GUARANTEE), ({}, [QUOTA, TOPOLOGY])),
    "a forged label, where pods are held": ("required-hold", driver(APACHE | MANAGED), job("default")),
    "a pod with no labels": ("required", pod(), UNTOUCHED),
    "another pod with a queue label": ("required", pod(QUEUE, gates=[OTHER]), UNTOUCHED),
    "a cluster's worker": ("required", pod({"spark-role": "worker"}), UNTOUCHED),
}


def as_written(manifest):
    containers = [(each.get("args"), len(each.get("env", ()))) for each in manifest["spec"]["containers"]]
    metadata = manifest["metadata"]
    return metadata.get("labels"), metadata.get("annotations"), gates_of(manifest), containers


@pytest.mark.parametrize(("where", "written", "want"), CREATIONS.values(), ids=list(CREATIONS))
def test_a_tenant_creates_a_pod(spaces, where, written, want):
    stored = spaces[where].create(written)
    if want is UNTOUCHED:
        assert as_written(stored) == as_written(written)
    else:
        labels, gates = want
        assert (stored["metadata"]["labels"], gates_of(stored)) == (
            written["metadata"]["labels"] | labels,
            gates,
        )


CONNECT = owner("sparkoperator.k8s.io/v1alpha1", "SparkConnect")
OPERATORS_DRIVERS = {
    "a queued application's": ("hold", "apache", driver(APACHE | MANAGED | QUEUE), None),
    "one from an earlier release": ("hold", "apache", driver(APACHE, annotations=WORKLOAD), None),
    "an unqueued Apache driver": ("default", "apache", driver(APACHE), None),
    "an unqueued Kubeflow driver": ("default", "kubeflow", driver(KUBEFLOW), None),
    "it names its queue": ("plain", "kubeflow", driver(KUBEFLOW | QUEUE), "team"),
    "its namespace holds pods": ("hold", "kubeflow", driver(KUBEFLOW), "default"),
    "the other operator's label": ("default", "apache", driver(KUBEFLOW | MANAGED), "default"),
    "a SparkConnect's": ("default", "kubeflow", driver(KUBEFLOW | MANAGED, owner=CONNECT), "default"),
}


@pytest.mark.parametrize(
    ("where", "who", "written", "queue"), OPERATORS_DRIVERS.values(), ids=list(OPERATORS_DRIVERS)
)
def test_an_operator_creates_a_driver(spaces, where, who, written, queue):
    stored, (labels, gates) = spaces[where].create(written, who), job(queue) if queue else ({}, [])
    assert (stored["metadata"]["labels"], gates_of(stored)) == (written["metadata"]["labels"] | labels, gates)


def test_marks_count_for_nothing_from_an_operator_that_usher_is_not_installed_for(spaces, any_sandbox):
    written = driver(KUBEFLOW | MANAGED)
    any_sandbox.kubectl("delete", "clusterrolebinding", "usher-kubeflow-spark")
    try:
        assert poll(lambda: gates_of(spaces["hold"].create(written, "kubeflow")) == [QUOTA], 10)
        assert ADMISSION in gates_of(spaces["default"].create(claimed(written), "kubeflow"))
        assert_outcome(lambda: spaces["unmutated"].create(written, "kubeflow"), COPIED)
    finally:
        grant_shipped_rbac(any_sandbox)
        assert poll(lambda: not gates_of(spaces["hold"].create(written, "kubeflow")), 10)


@pytest.mark.parametrize("own", [MANAGED | GUARANTEE, {}], ids=["cluster mode", "client mode"])
@pytest.mark.parametrize("where", ["plain", "required"])
def test_an_executor_from_kueues_guide_is_ushers_alone(spaces, where, own):
    stored = spaces[where].create(executor(GUIDE["labels"] | own, annotations=GUIDE["annotations"]))
    assert gates_of(stored) == ([QUOTA, TOPOLOGY] if own else [QUOTA])
    assert "kueue.x-k8s.io/managed" not in stored["metadata"]["labels"]
    assert "annotations" not in stored["metadata"]


@pytest.mark.parametrize("namespace", ["kube-system", "default"], ids=["kube-system", "not managed"])
def test_they_keep_out_of(spaces, any_sandbox, namespace):
    for written in (driver(QUEUE), claimed(pod(MANAGED))):
        written["metadata"]["namespace"] = namespace
        assert as_written(any_sandbox.cluster.create(PODS, written, dry_run=True)) == as_written(written)


@pytest.mark.parametrize("env", [True, False], ids=["with env", "without"])
def test_only_sparks_container_gets_the_settings_and_only_once(spaces, env):
    written = driver(containers=[*BARE, *driver()["spec"]["containers"]])
    if not env:
        del written["spec"]["containers"][1]["env"]
    stored = spaces["default"].create(written)
    sidecar, spark = stored["spec"]["containers"]
    assert ("args" in sidecar, "env" in sidecar) == (False, False)
    role, *added = spark["args"][: -len(ARGUMENTS)]
    placeholders = len(names.SETTING_ANNOTATIONS)
    assert (role, added[::2], spark["args"][-len(ARGUMENTS) :]) == (
        "driver",
        ["--conf"] * (3 + placeholders),
        ARGUMENTS,
    )
    assert len(spark["env"]) == 2 + placeholders + 2 * env
    again = spaces["default"].create(written | {"spec": stored["spec"]})
    assert again["spec"] == stored["spec"]


def test_each_placeholder_has_a_harmless_setting_until_a_start_fills_it_in(spaces):
    stored = spaces["default"].create(driver(annotations={names.SETTING_ANNOTATIONS[0]: "copied=true"}))
    assert without_labels(settings_of(stored)) == {"spark.usher.unused": "true"}
    filled = {key: f"key{number}=value" for number, key in enumerate(names.SETTING_ANNOTATIONS)}
    stored["metadata"]["annotations"] |= filled
    assert set(map("=".join, without_labels(settings_of(stored)).items())) == set(filled.values())


def without_labels(settings):
    return {key: value for key, value in settings.items() if ".label." not in key}


DECOMMISSIONING = spark_settings.DECOMMISSIONING | {spark_settings.SIGNAL: "TERM"}
(SPARK,) = executor()["spec"]["containers"]
HOOKED = SPARK | {"lifecycle": {"preStop": {"exec": {"command": ["/opt/decom.sh"]}}}}
JAVA_OPTIONS = {
    "in client mode": (executor(), [DECOMMISSIONING]),
    "with a sidecar": (executor(containers=[*BARE, SPARK]), [{}, DECOMMISSIONING]),
    "with no env": (executor(containers=[SPARK | {"env": []}]), [DECOMMISSIONING]),
    "with a preStop hook": (executor(containers=[HOOKED]), [{}]),
    "of a queued driver": (executor(GUARANTEE), [{}]),
    "a driver": (driver(), [{}]),
}


@pytest.mark.parametrize(("written", "want"), JAVA_OPTIONS.values(), ids=list(JAVA_OPTIONS))
def test_an_executor_in_client_mode_is_told_to_decommission_and_only_once(spaces, written, want):
    stored = spaces["default"].create(written)
    assert list(map(java_options, stored["spec"]["containers"])) == [
        [f"-D{key}={value}" for key, value in each.items()] for each in want
    ]
    assert spaces["default"].create(written | {"spec": stored["spec"]})["spec"] == stored["spec"]


def java_options(container):
    return [each["value"] for each in container.get("env", ()) if each["name"].startswith("SPARK_JAVA_OPT_")]


NAME_A_QUEUE, COPIED, NOT_INSTALLED = "Name a LocalQueue", "Submit the job again", "install --spark-submit"
ALLOWED = ""
REFUSALS = {
    "a driver names no queue": ("required-no-default", "tenant", driver(), NAME_A_QUEUE),
    "nor does an executor": ("required-no-default", "tenant", executor(), "spark.kubernetes.executor.label"),
    "a driver poses as an operator's": ("required-no-default", "tenant", driver(APACHE), NAME_A_QUEUE),
    "and as a queued application's": ("required-no-default", "tenant", driver(APACHE | MANAGED), COPIED),
    "and as an earlier release's": ("required-no-default", "tenant", driver(annotations=WORKLOAD), COPIED),
    "an executor of a reserved job": ("required-no-default", "tenant", executor(APACHE | MANAGED), COPIED),
    "even from an operator": ("required-no-default", "apache", executor(APACHE | MANAGED), COPIED),
    "Apache starts a driver": ("required", "apache", driver(APACHE | MANAGED), ALLOWED),
    "Kubeflow does": ("unmutated", "kubeflow", driver(KUBEFLOW | MANAGED), ALLOWED),
    "it copies a SparkConnect's labels": (
        "required-no-default",
        "kubeflow",
        driver(KUBEFLOW | MANAGED, owner=CONNECT),
        COPIED,
    ),
    "it runs an unqueued application": ("required", "kubeflow", driver(KUBEFLOW), NAME_A_QUEUE),
    "that has forged its way past the hold": (
        "required-hold",
        "kubeflow",
        driver(KUBEFLOW | MANAGED | GROUP),
        COPIED,
    ),
    "nothing gates a driver": ("unmutated", "tenant", driver(QUEUE), NOT_INSTALLED),
    "or an executor": ("unmutated", "tenant", executor(QUEUE), NOT_INSTALLED),
    "or a copy": ("unmutated", "tenant", driver(job("team")[0]), COPIED),
    "a gate that its owner could remove": (
        "unmutated",
        "tenant",
        executor(GUARANTEE, gates=[QUOTA]),
        NAME_A_QUEUE,
    ),
    "a gate that nothing would remove": (
        "unmutated",
        "tenant",
        driver(MANAGED | QUEUE, gates=[QUOTA]),
        COPIED,
    ),
    "a template gates an executor": (
        "unmutated",
        "tenant",
        executor(MANAGED | GUARANTEE, gates=[QUOTA]),
        ALLOWED,
    ),
    "any other pod": ("unmutated", "tenant", pod(), ALLOWED),
}


@pytest.mark.parametrize(("where", "who", "written", "want"), REFUSALS.values(), ids=list(REFUSALS))
def test_where_queueing_is_required(spaces, where, who, written, want):
    assert_outcome(lambda: spaces[where].create(written, who), want)


def labels(changes):
    return {"metadata": {"labels": changes}}


UNGATE, AS_DRIVER = {"spec": {"schedulingGates": None}}, labels({"spark-role": "driver"})
EDITS = {
    "ungating a driver": (driver(), UNGATE, "", "Only Usher removes"),
    "ungating a client's executor": (executor(), UNGATE, "", "Only Usher removes"),
    "removing the queue": (driver(), labels({names.QUEUE_LABEL: None}), "", "cannot be removed"),
    "emptying an executor's": (executor(), labels(NO_QUEUE), "", "cannot be removed"),
    "naming another while it waits": (driver(), labels(QUEUE), "", ALLOWED),
    "removing queued-as": (driver(), labels({names.QUEUED_AS_LABEL: None}), "", "Only Usher changes"),
    "removing the role": (driver(), labels({"spark-role": None}), "", "cannot change"),
    "adding a role": (pod(), AS_DRIVER, "", "cannot become a Spark driver"),
    "adding it through the status": (pod(), AS_DRIVER, "status", "cannot become a Spark driver"),
    "changing a worker's": (pod({"spark-role": "worker"}), AS_DRIVER, "", "cannot become a Spark driver"),
    "labelling another pod": (pod(), labels(QUEUE), "", ALLOWED),
}


@pytest.mark.parametrize(("written", "patch", "part", "want"), EDITS.values(), ids=list(EDITS))
def test_a_tenant_edits_a_pod(spaces, written, patch, part, want):
    space = spaces["required"]
    ref = Ref(PODS, space.name, space.create(written, dry_run=False)["metadata"]["name"])
    assert_outcome(lambda: space.client().patch(ref, patch, None, part), want)
    space.client().delete(ref, None)


def test_usher_runs_a_driver_to_its_end_under_them(spaces):
    ns = spaces["usher"]
    steps = Steps.of(ns)
    steps.running(workers=1)
    stored = ns.job()
    assert settings_of(stored) == {
        f"spark.kubernetes.executor.label.{names.MANAGED_LABEL}": "true",
        f"spark.kubernetes.executor.label.{names.GUARANTEE_LABEL}": ns.workload()["metadata"]["name"],
        f"spark.kubernetes.executor.label.{names.OWNER_LABEL}": stored["metadata"]["labels"][
            names.OWNER_LABEL
        ],
        spark_settings.MAX_PENDING: "51",
        spark_settings.SCRIPT: "/bin/true",
        spark_settings.KILL_TIMEOUT: "25s",
        **DECOMMISSIONING,
        **spark_settings.RETRIES,
        spark_settings.FAILURE_WINDOW: "60s",
        "spark.usher.unused": "true",
    }
    assert_outcome(lambda: ns.label(names.QUEUE_LABEL, "other"), "delete the pod and submit")
    placed, extra = steps.running_executors(2)
    assert (ns.slots(), ns.extras()) == ([placed], [extra])
    steps.spark.enter("job", "Succeeded")
    for each in (placed, extra):
        steps.spark.remove(each)
    steps.usher.sweep()
    assert (ns.state(), ns.has_quota()) == ("Finished", False)

    steps.running("evicted")
    steps.evict("evicted")
    assert (ns.pod("evicted"), ns.workload("evicted")) == (None, None)


def claimed(written):
    """As Kueue's webhook leaves it. tests/conformance has the real one."""
    metadata, gates = written["metadata"], gates_of(written)
    own = {names.QUEUE_LABEL: "default", **(metadata["labels"] or {}), "kueue.x-k8s.io/managed": "true"}
    added = [{"name": name} for name in (ADMISSION, TOPOLOGY) if name not in gates]
    return written | {
        "metadata": metadata | {"labels": own, "finalizers": ["kueue.x-k8s.io/managed"]},
        "spec": written["spec"] | {"schedulingGates": written["spec"]["schedulingGates"] + added},
    }


SET, REPLICAS = owner("apps/v1", "StatefulSet"), owner("apps/v1", "ReplicaSet")
WORKFLOW, CLUSTER = owner("argoproj.io/v1alpha1", "Workflow"), owner("spark.apache.org/v1", "SparkCluster")
RAY = owner("ray.io/v1", "RayCluster")
PARENT = {"kueue.x-k8s.io/pod-suspending-parent": "statefulset"}
OLDER = {names.WORKLOAD_ANNOTATION: "job-0123456789abcdef"}
CLAIMS = {
    "one that is placed by topology": ("controller", pod(MANAGED, gates=[OTHER, TOPOLOGY], owner=SET), True),
    "one from before the label": ("controller", pod(annotations=OLDER, owner=WORKFLOW), True),
    "a copy of that annotation": ("tenant", pod(annotations=OLDER), False),
    "a copy of it in a StatefulSet": ("controller", pod(annotations=OLDER, owner=SET), False),
    "a kind that is not installed": ("ray", pod(MANAGED, owner=RAY), False),
    "the same, from a cluster's controller": ("controller", pod(MANAGED, owner=RAY), False),
    "a copy in a Job": ("controller", pod(MANAGED, owner=owner("batch/v1", "Job")), False),
    "any other pod": ("tenant", pod(), False),
    "a queued driver keeps its queue": ("tenant", driver(job("default")[0], gates=[QUOTA]), True),
    "so does a client's executor": ("tenant", executor(alone("default")[0], gates=[QUOTA]), True),
    "Apache's driver": ("apache", driver(APACHE | MANAGED), True),
    "Kubeflow's driver": ("kubeflow", driver(KUBEFLOW | MANAGED), True),
    "a cluster's worker": ("controller", pod(MANAGED, owner=SET), True),
    "a workflow's step": ("controller", pod(MANAGED, owner=WORKFLOW), True),
    "a pod from its owner's operator": ("apache", pod(MANAGED, owner=CLUSTER), True),
    "a copied label": ("tenant", pod(MANAGED), False),
    "a copied owner too": ("tenant", pod(MANAGED, owner=WORKFLOW), False),
    "an owner whose status a tenant writes": (
        "tenant",
        pod(MANAGED, owner=owner("v1", "Pod")),
        False,
    ),
    "a gate that a tenant could remove": ("tenant", pod(gates=[QUOTA], annotations=OLDER), False),
    "a copy that a GitOps tool applies": ("controller", pod(MANAGED), False),
    "a copy in a SparkConnect": ("controller", pod(MANAGED, owner=CONNECT), False),
    "a copy in a ReplicaSet": ("controller", pod(MANAGED, owner=REPLICAS), False),
    "one in a StatefulSet of Kueue's": (
        "controller",
        pod(MANAGED, owner=SET, annotations=PARENT),
        False,
    ),
}


@pytest.mark.parametrize("where", ["default", "required"])
@pytest.mark.parametrize(("who", "written", "taken_off"), CLAIMS.values(), ids=list(CLAIMS))
def test_kueues_claim_on_a_pod(spaces, where, who, written, taken_off):
    stored, want = spaces[where].create(claimed(written), who), written if taken_off else claimed(written)
    assert (stored["metadata"].get("labels"), gates_of(stored)) == (
        want["metadata"]["labels"],
        gates_of(want),
    )
    assert stored["metadata"].get("finalizers") == want["metadata"].get("finalizers")


def test_an_unqueued_applications_driver_stays_kueues(spaces):
    assert gates_of(spaces["default"].create(claimed(driver(APACHE)), "apache")) == [ADMISSION, TOPOLOGY]


def test_a_pod_that_has_lost_its_templates_gate_gets_it_in_place_of_the_claim(spaces):
    """With no spark-role, the policy for spark-submit has no part in it."""
    stored = spaces["default"].create(claimed(pod(MANAGED | GUARANTEE)))
    assert (stored["metadata"]["labels"], gates_of(stored)) == (MANAGED | GUARANTEE, [QUOTA, TOPOLOGY])


FLINK = owner("flink.apache.org/v1beta1", "FlinkDeployment")
PARENTS = {
    "a cluster's StatefulSet": ("required", "apache", STATEFUL_SETS, MANAGED, CLUSTER, True),
    "Flink's Deployment": ("required", "flink", DEPLOYMENTS, MANAGED, FLINK, True),
    "Spark's own StatefulSet": ("default", "tenant", STATEFUL_SETS, MANAGED | GUARANTEE, None, True),
    "a copy of Flink's": ("default", "tenant", DEPLOYMENTS, MANAGED, FLINK, False),
    "a copy of a cluster's": ("default", "tenant", STATEFUL_SETS, MANAGED, CLUSTER, False),
    "a kind that is not installed": ("default", "ray", DEPLOYMENTS, MANAGED, RAY, False),
    "any other": ("default", "controller", DEPLOYMENTS, {}, None, False),
}


@pytest.mark.parametrize(
    ("where", "who", "resource", "own", "by", "taken_off"), PARENTS.values(), ids=list(PARENTS)
)
def test_kueues_claim_on_a_template(spaces, where, who, resource, own, by, taken_off):
    queue, clean = {names.QUEUE_LABEL: "default"}, {"labels": {"app": "a"} | own}
    marked = {
        "labels": clean["labels"]
        | (queue | {"kueue.x-k8s.io/managed": "true"} if resource == DEPLOYMENTS else {}),
        "annotations": dict.fromkeys(PARENT, resource.kind.lower()),
    }
    spec = {
        "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": marked, "spec": {"containers": BARE}},
    }
    written = {"metadata": {"name": "a", "labels": queue, "ownerReferences": by and [by]}, "spec": spec}
    stored = spaces[where].create(written, who, resource)
    if resource == STATEFUL_SETS and not taken_off:
        del marked["labels"][names.MANAGED_LABEL]
    assert stored["spec"]["template"]["metadata"] == (clean if taken_off else marked)
    assert stored["metadata"].get("labels") == (None if taken_off and resource == STATEFUL_SETS else queue)


def test_a_stateful_set_keeps_the_label_only_while_its_pods_would_be_gated(spaces):
    template = {"metadata": {"labels": {"app": "a"} | MANAGED | GUARANTEE}, "spec": {"containers": BARE}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    space = spaces["default"]
    space.create({"metadata": {"name": "a"}, "spec": spec}, resource=STATEFUL_SETS, dry_run=False)
    patch = {"spec": {"template": labels({names.GUARANTEE_LABEL: None})}}
    stored = space.client().patch(Ref(STATEFUL_SETS, space.name, "a"), patch, None)
    assert stored["spec"]["template"]["metadata"]["labels"] == {"app": "a"}
