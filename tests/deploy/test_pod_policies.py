"""The policies on pods and extras, on a real API server. Scripted writes play every program."""

import shlex
from functools import partial
from uuid import uuid4

import pytest
import yaml
from click.testing import CliRunner

from tests.deploy.manifests import ROOT, of_kind
from tests.deploy.policies import ORPHAN_OPTIONS, acting_as, assert_outcome, bound, refusal, validating
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.usher import SERVICE_ACCOUNT, Usher
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.installation.pod_policies import DELETIONS_POLICY
from usher_cli.main import usher
from usher_cli.sandbox.process import poll
from usher_core.kinds.described import load
from usher_core.model import names
from usher_core.model.resources import NAMESPACES, PODS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS, Ref
from usher_core.rules.records.block import Group

TENANT, USHER, KUBELET = ("alice",), (SERVICE_ACCOUNT,), ("system:node:a", "system:nodes")
KUEUE = ("system:serviceaccount:kueue-system:kueue-controller-manager",)
RENAMED_KUEUE = ("system:serviceaccount:queues:kueue",)
COLLECTOR = ("system:serviceaccount:kube-system:generic-garbage-collector",)
NAMESPACE_CONTROLLER = ("system:serviceaccount:kube-system:namespace-controller",)
BREAK_GLASS = ("bob", "kueue-usher.dev:break-glass")

QUOTA, TOPOLOGY, OTHER = names.QUOTA_GATE, names.TOPOLOGY_GATE, "example.com/gate"
APACHE, KUBEFLOW = "spark.operator/spark-app-name", "sparkoperator.k8s.io/app-name"
MANAGED = {names.MANAGED_LABEL: "true"}
DRIVER = MANAGED | {APACHE: "job", "spark-role": "driver"}
EXECUTOR = MANAGED | {KUBEFLOW: "job", "spark-role": "executor", names.GUARANTEE_LABEL: "job"}
CLAIMED = {"kueue.x-k8s.io/managed": "true"}
FORMAT = "kueue-usher.dev/format"
ALLOWED, NOT_ITS_OWN = "", "may delete only the pods of its own jobs"


@pytest.fixture(scope="module")
def guarded(any_sandbox):
    with Namespace(any_sandbox, ApacheApplications()) as ns, bound(ns, validating()):
        wait_until_enforced(ns)
        yield ns
        acting_as(any_sandbox, *BREAK_GLASS).request("DELETE", workloads_of(ns))


def workloads_of(ns):
    return f"/apis/{WORKLOADS.api_version}/namespaces/{ns.name}/workloads"


def wait_until_enforced(ns):
    """The API server loads policies about once a second, and this one's binding is the last."""
    assert poll(lambda: refusal(lambda: acting_as(ns.sandbox, *USHER).delete(pod(ns), None)), 30)


def containers(name="main", **requests):
    return [{"name": name, "image": "none", "resources": {"requests": {"cpu": "1"} | requests}}]


def pod(ns, labels=None, gates=(), workload=None, **spec):
    name = f"pod-{uuid4().hex[:8]}"
    metadata = {"labels": labels, "annotations": workload and {names.WORKLOAD_ANNOTATION: workload}}
    ns.create(PODS, name, metadata, spec={"containers": containers(), **gated(*gates)["spec"], **spec})
    return Ref(PODS, ns.name, name)


def gated(*gates, **spec):
    return {"spec": {"schedulingGates": [{"name": name} for name in gates], **spec}}


def labelled(key, value="other"):
    return {"metadata": {"labels": {key: value}}}


def annotated(key, value="other"):
    return {"metadata": {"annotations": {key: value}}}


WAITING = {"labels": EXECUTOR, "gates": [QUOTA, TOPOLOGY, OTHER]}
PLACED = {"labels": EXECUTOR, "gates": [TOPOLOGY], "workload": "job"}
RUNNING = {"labels": EXECUTOR, "workload": "job"}
BLOCK = Group("team", "sparkapplication-job-0123456789abcdef").name + "-1"
IN_BLOCK = {"labels": EXECUTOR | {names.UNGATED_FOR_LABEL: BLOCK}, "workload": BLOCK}
AS_JOB = MANAGED | {names.QUEUED_AS_LABEL: "driver", names.QUEUE_LABEL: "team", names.OWNER_LABEL: "job"}
JOB = {"labels": AS_JOB, "workload": "job"}
ALONE = {"labels": MANAGED | {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}}
MARKS = {
    "metadata": {
        "labels": dict.fromkeys(names.MARK_LABELS, "a"),
        "annotations": dict.fromkeys(names.MARK_ANNOTATIONS, "a"),
    }
}
SELECTOR = {"nodeSelector": {"zone": "a"}}
UNGATING = gated(OTHER, **SELECTOR, tolerations=[{"key": "spot", "operator": "Exists"}]) | {
    "metadata": {
        "labels": {names.POD_SET_LABEL: "executor", names.UNGATED_FOR_LABEL: "a"},
        "annotations": {names.WORKLOAD_ANNOTATION: "a", names.WORKLOAD_UID_ANNOTATION: "1 2"},
    }
}
ANY = [{"operator": "Exists"}]
TOLERATING = {"spec": {"tolerations": [*ANY, {"key": "spot", "operator": "Exists"}]}}
NO_UNGATING, FOUND_BY = "Only Usher removes the scheduling gate", "finds a job's pods by"
NOT_GATED, FIELDS = "only its own pods, while they have", "may change only a pod's labels"
OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}
DEADLINE = {"spec": {"activeDeadlineSeconds": 1}}
RUNNING_DRIVER, DRIVER_JOB = {"labels": DRIVER}, JOB | {"labels": AS_JOB | {"spark-role": "driver"}}
NEW_IMAGE = {"containers": [containers()[0] | {"image": "other"}]}

UPDATES = {
    "a tenant ungates": (TENANT, WAITING, gated(TOPOLOGY, OTHER), NO_UNGATING),
    "a tenant removes all gates": (TENANT, WAITING, {"spec": {"schedulingGates": None}}, NO_UNGATING),
    "a tenant removes a gate of their own": (TENANT, WAITING, gated(QUOTA, TOPOLOGY), ALLOWED),
    "the glass is broken": (BREAK_GLASS, WAITING, gated(), ALLOWED),
    "managed is removed": (TENANT, RUNNING, labelled(names.MANAGED_LABEL, None), names.MANAGED_LABEL),
    "all labels are removed": (TENANT, RUNNING, {"metadata": {"labels": None}}, "Only Usher changes"),
    "the guarantee is changed": (TENANT, RUNNING, labelled(names.GUARANTEE_LABEL), names.GUARANTEE_LABEL),
    "its block is dropped": (TENANT, IN_BLOCK, labelled(names.UNGATED_FOR_LABEL, None), "ungated-for"),
    "a block is named": (TENANT, WAITING, labelled(names.UNGATED_FOR_LABEL), "ungated-for"),
    "a client's executor leaves its session": (TENANT, ALONE, labelled(names.SPARK_APP_LABEL), "a session's"),
    "a fence is added": (TENANT, WAITING, labelled(names.FENCE_LABEL), names.FENCE_LABEL),
    "the format is changed": (TENANT, JOB, labelled(FORMAT), FORMAT),
    "Usher writes the format": (USHER, JOB, labelled(FORMAT), ALLOWED),
    "Usher records a failed start": (USHER, JOB, annotated("kueue-usher.dev/failed-start"), ALLOWED),
    "Kubeflow's name is changed": (TENANT, RUNNING, labelled(KUBEFLOW), FOUND_BY),
    "Apache's name is removed": (TENANT, {"labels": DRIVER}, labelled(APACHE, None), FOUND_BY),
    "a cluster's name is added": (TENANT, RUNNING, labelled("spark.operator/spark-cluster-name"), FOUND_BY),
    "the role is changed": (TENANT, RUNNING, labelled("spark-role"), FOUND_BY),
    "a Workload is named": (TENANT, WAITING, annotated(names.WORKLOAD_ANNOTATION), "the annotation"),
    "the Workload is dropped": (TENANT, RUNNING, {"metadata": {"annotations": None}}, "the annotation"),
    "Spark marks an executor inactive": (TENANT, RUNNING, labelled("spark-exec-inactive", "true"), ALLOWED),
    "Spark sets a deletion cost": (
        TENANT,
        RUNNING,
        annotated("controller.kubernetes.io/pod-deletion-cost", "1"),
        ALLOWED,
    ),
    "Kueue's ungater": (KUEUE, PLACED, gated(**SELECTOR), ALLOWED),
    "Kueue's ungater needs no exemption": (RENAMED_KUEUE, PLACED, gated(**SELECTOR), ALLOWED),
    "the collector orphans a pod": (COLLECTOR, RUNNING, {"metadata": {"ownerReferences": None}}, ALLOWED),
    "another pod is ungated": (TENANT, {"gates": [QUOTA]}, gated(), ALLOWED),
    "another pod takes the label": (TENANT, {}, labelled(names.MANAGED_LABEL, "true"), ALLOWED),
    "an unqueued job's pod is relabelled": (TENANT, {"labels": {APACHE: "a"}}, labelled(APACHE), ALLOWED),
    "the owner is changed": (TENANT, JOB, labelled(names.OWNER_LABEL), names.OWNER_LABEL),
    "a pod is made a job": (TENANT, RUNNING, labelled(names.QUEUED_AS_LABEL), names.QUEUED_AS_LABEL),
    "a Workload's UID is named": (TENANT, RUNNING, annotated(names.WORKLOAD_UID_ANNOTATION), "workload-uid"),
    "a client's executor changes its queue": (TENANT, ALONE, labelled(names.QUEUE_LABEL), "while the pod"),
    "an application's does": (TENANT, RUNNING, labelled(names.QUEUE_LABEL), ALLOWED),
    "Usher marks a running driver": (USHER, JOB, MARKS, ALLOWED),
    "Usher relabels one": (USHER, JOB, labelled("app"), "only its marks"),
    "Usher drops its Workload": (USHER, JOB, annotated(names.WORKLOAD_ANNOTATION, None), "only its marks"),
    "Usher adds a toleration to it": (USHER, JOB | {"tolerations": ANY}, TOLERATING, "only its marks"),
    "Usher marks an application's driver": (USHER, {"labels": DRIVER}, MARKS, NOT_GATED),
    "Usher makes a pod a job": (USHER, WAITING, labelled(names.QUEUED_AS_LABEL, "driver"), "its rights"),
    "Usher ungates": (USHER, WAITING, UNGATING, ALLOWED),
    "Usher fences": (USHER, WAITING, labelled(names.FENCE_LABEL), ALLOWED),
    "Usher removes another's gate": (USHER, WAITING, gated(), "only its own scheduling gate"),
    "Usher labels an ungated pod": (USHER, PLACED, labelled("a"), NOT_GATED),
    "Usher claims another pod": (USHER, {"gates": [QUOTA]}, labelled(names.MANAGED_LABEL, "true"), NOT_GATED),
    "Usher changes an image": (USHER, WAITING, {"spec": NEW_IMAGE}, FIELDS),
    "Usher sets a deadline": (USHER, WAITING, DEADLINE, FIELDS),
    "Usher ends an application's driver": (USHER, RUNNING_DRIVER, DEADLINE, ALLOWED),
    "Usher ends a driver that is a job": (USHER, DRIVER_JOB, DEADLINE, ALLOWED),
    "Usher ends one that has a deadline": (
        USHER,
        DRIVER_JOB | {"activeDeadlineSeconds": 60},
        DEADLINE,
        ALLOWED,
    ),
    "Usher ends a running executor": (USHER, RUNNING, DEADLINE, NOT_GATED),
    "Usher ends an unqueued driver": (USHER, {"labels": {"spark-role": "driver"}}, DEADLINE, NOT_GATED),
    "Usher sets a later deadline": (
        USHER,
        DRIVER_JOB,
        {"spec": {"activeDeadlineSeconds": 2}},
        "only its marks",
    ),
    "the deadline and an image": (USHER, RUNNING_DRIVER, {"spec": DEADLINE["spec"] | NEW_IMAGE}, NOT_GATED),
    "the deadline and a label": (USHER, RUNNING_DRIVER, DEADLINE | labelled("app"), NOT_GATED),
    "the deadline and an annotation": (USHER, RUNNING_DRIVER, DEADLINE | annotated("a"), NOT_GATED),
    "the deadline and a finalizer": (
        USHER,
        RUNNING_DRIVER,
        DEADLINE | {"metadata": {"finalizers": ["a.b/c"]}},
        NOT_GATED,
    ),
    "the deadline and an owner": (
        USHER,
        RUNNING_DRIVER,
        DEADLINE | {"metadata": {"ownerReferences": [OWNER]}},
        NOT_GATED,
    ),
    "Usher adds a finalizer": (USHER, WAITING, {"metadata": {"finalizers": ["example.com/a"]}}, FIELDS),
    "Usher adds an owner": (USHER, WAITING, {"metadata": {"ownerReferences": [OWNER]}}, FIELDS),
}


@pytest.mark.parametrize(("who", "before", "patch", "want"), UPDATES.values(), ids=list(UPDATES))
def test_updating_a_pod(guarded, who, before, patch, want):
    ref = pod(guarded, **before)
    assert_outcome(lambda: acting_as(guarded.sandbox, *who).patch(ref, patch, None), want)


def test_a_status_write_passes_unless_it_relabels(guarded):
    ref, kubelet = pod(guarded, **RUNNING), acting_as(guarded.sandbox, *KUBELET)
    assert_outcome(lambda: kubelet.patch(ref, {"status": {"phase": "Running"}}, None, "status"), ALLOWED)
    assert_outcome(lambda: kubelet.patch(ref, labelled(KUBEFLOW), None, "status"), FOUND_BY)


RESIZES = {
    "an executor grows": (EXECUTOR, "containers", containers(cpu="1001m"), "cannot grow in place"),
    "it asks for more kinds": (EXECUTOR, "containers", containers(memory="1Gi"), "cannot grow in place"),
    "its sidecar grows": (EXECUTOR, "initContainers", containers("side", cpu="2"), "cannot grow in place"),
    "it shrinks": (EXECUTOR, "containers", containers(cpu="500m"), ALLOWED),
    "a driver that is a job grows": (AS_JOB, "containers", containers(cpu="2"), "cannot grow in place"),
    "an application's driver grows": (DRIVER, "containers", containers(cpu="2"), "cannot grow in place"),
    "any other of Usher's pods does": (MANAGED, "containers", containers(cpu="2"), "cannot grow in place"),
    "a limit stands in for a request": (
        DRIVER,
        "containers",
        [{"name": "main", "resources": {"limits": {"memory": "1Gi"}}}],
        "cannot grow in place",
    ),
    "another pod grows": ({}, "containers", containers(cpu="2"), ALLOWED),
}


@pytest.mark.parametrize(("labels", "field", "wanted", "want"), RESIZES.values(), ids=list(RESIZES))
def test_resizing(guarded, labels, field, wanted, want):
    ref = pod(guarded, labels, initContainers=[containers("side")[0] | {"restartPolicy": "Always"}])
    path = f"/api/v1/namespaces/{ref.namespace}/pods/{ref.name}/resize"
    options = {"body": {"spec": {field: wanted}}, "content": "application/strategic-merge-patch+json"}
    assert_outcome(lambda: acting_as(guarded.sandbox, *TENANT).request("PATCH", path, **options), want)


LONG_HASH = "0123456789abcdef"
DELETIONS = {
    "a pod with the label": (USHER, RUNNING, ALLOWED),
    "one from before the label": (USHER, {"workload": f"renderjob-a-{LONG_HASH}"}, ALLOWED),
    "one that names a block, and so may have a slot": (USHER, {"workload": BLOCK}, ALLOWED),
    "or a session's block": (USHER, {"workload": Group("team", "none", "a").name + "-12"}, ALLOWED),
    "one from format version 1": (
        USHER,
        {"labels": {KUBEFLOW: "a"}, "workload": "sparkapplication-a-01234"},
        ALLOWED,
    ),
    "an unqueued job's": (USHER, {"labels": {APACHE: "a"}}, NOT_ITS_OWN),
    "a Job's, under Kueue": (USHER, {"labels": {"job-name": "a"}, "workload": "job-a-01234"}, NOT_ITS_OWN),
    "one of Kueue's pod groups": (USHER, {"labels": CLAIMED, "workload": f"a-{LONG_HASH}"}, NOT_ITS_OWN),
    "a driver that Kueue queues itself": (
        USHER,
        {"labels": CLAIMED | {APACHE: "a"}, "workload": "sparkapplication-a-01234"},
        NOT_ITS_OWN,
    ),
    "any other": (USHER, {}, NOT_ITS_OWN),
    "Spark deletes an executor": (TENANT, WAITING, ALLOWED),
    "the collector deletes any pod": (COLLECTOR, {}, ALLOWED),
}


@pytest.mark.parametrize(("who", "before", "want"), DELETIONS.values(), ids=list(DELETIONS))
def test_deleting_a_pod(guarded, who, before, want):
    ref = pod(guarded, **before)
    assert_outcome(lambda: acting_as(guarded.sandbox, *who).delete(ref, None), want)


ORPHANING = {
    "a driver that is a job": (JOB, "Orphaning would free"),
    "an executor": (RUNNING, "Orphaning would free"),
    "one that waits": (WAITING, ALLOWED),
    "a pod that owns no Workload": (RUNNING_DRIVER, ALLOWED),
}


@pytest.mark.parametrize("options", ORPHAN_OPTIONS, ids=str)
@pytest.mark.parametrize(("before", "want"), ORPHANING.values(), ids=list(ORPHANING))
def test_orphaning_what_a_pod_owns(guarded, before, want, options):
    path = f"/api/v1/namespaces/{guarded.name}/pods/{pod(guarded, **before).name}"
    assert_outcome(lambda: acting_as(guarded.sandbox, *TENANT).request("DELETE", path, body=options), want)


@pytest.mark.parametrize("options", [*ORPHAN_OPTIONS, {}], ids=str)
def test_an_eviction_does_not_orphan(guarded, options):
    name = pod(guarded, **JOB).name
    path = f"/api/v1/namespaces/{guarded.name}/pods/{name}/eviction"
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
        "deleteOptions": options,
    }
    assert_outcome(lambda: guarded.admin.request("POST", path, body=body), "Evict it" if options else ALLOWED)


@pytest.mark.parametrize("part", ["", "status"])
def test_a_pod_that_owns_a_workload_takes_no_orphan_finalizer(guarded, part):
    ref, finalizer = pod(guarded, **WAITING), {"finalizers": ["orphan"]}
    assert_outcome(lambda: guarded.admin.patch(ref, {"metadata": finalizer}, None, part), "finalizer orphan")
    metadata, spec = finalizer | {"labels": AS_JOB}, {"containers": containers()}
    assert_outcome(lambda: guarded.create(PODS, "new", metadata, spec=spec), "finalizer orphan")


def test_the_pods_of_a_kind_with_no_place_for_labels_are_known_by_its_description(any_sandbox, tmp_path):
    description = yaml.safe_load((ROOT / "examples/guide/kinds/render-job.yaml").read_text())
    description["podSets"][0]["placement"] = {"nodeSelector": "spec.nodeSelector"}
    description["pods"] = {"label": "app", "also": {"type": "render"}}
    (file := tmp_path / "kind.yaml").write_text(yaml.safe_dump(description))
    kind = load(file)
    installed = manifests(Choices("image", (kind,), {kind.resource.qualified_name: file.read_text()}))
    policy, binding = (each for each in installed if each["metadata"]["name"] == DELETIONS_POLICY)
    own, functions = {"app": "a", "type": "render"}, acting_as(any_sandbox, *USHER)

    with Namespace(any_sandbox, ApacheApplications()) as ns, bound(ns, [policy, binding]):
        wait_until_enforced(ns)
        assert_outcome(lambda: functions.delete(pod(ns, own), None), ALLOWED)
        assert_outcome(lambda: functions.delete(pod(ns, own | {"type": "web"}), None), NOT_ITS_OWN)
        assert_outcome(lambda: functions.delete(pod(ns, own, workload="job-a-01234"), None), NOT_ITS_OWN)

    printed = (
        CliRunner()
        .invoke(usher, ["kind", "manifests", "--mutating-policies=none", str(file)])
        .stderr.splitlines()[-1]
    )
    patch = yaml.safe_load(shlex.split(printed)[-1])
    assert patch["spec"]["matchConditions"] == policy["spec"]["matchConditions"][-1:]


def extra(ns, conditions, labels=MANAGED | {names.GUARANTEE_LABEL: "job"}):
    ref = Ref(WORKLOADS, ns.name, f"extras-{uuid4().hex[:8]}")
    pod_set = {"name": "executor", "count": 1, "template": {"spec": {"containers": containers()}}}
    ns.create(WORKLOADS, ref.name, {"labels": labels}, spec={"podSets": [pod_set]})
    common = {"reason": "Any", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
    written = [common | {"type": type_, "status": str(value)} for type_, value in conditions.items()]
    if written:
        ns.admin.patch(ref, {"status": {"conditions": written}}, None, "status")
    return ref


RESERVED, EVICT = {"QuotaReserved": True}, """ --type merge -p '{"spec":{"active":false}}'. Usher then"""
EXTRAS = {
    "a tenant": (TENANT, RESERVED, EVICT),
    "the garbage collector": (COLLECTOR, RESERVED, EVICT),
    "the same, while it is evicted": (COLLECTOR, RESERVED | {"Evicted": True}, EVICT),
    "the same, before it has a status": (COLLECTOR, {}, ALLOWED),
    "the same, while it waits": (COLLECTOR, {"QuotaReserved": False}, ALLOWED),
    "the same, once it is finished": (COLLECTOR, RESERVED | {"Finished": True}, ALLOWED),
    "Usher": (USHER, RESERVED, ALLOWED),
    "Kueue": (KUEUE, RESERVED, ALLOWED),
    "whoever breaks the glass": (BREAK_GLASS, RESERVED, ALLOWED),
}


@pytest.mark.parametrize(("who", "conditions", "want"), EXTRAS.values(), ids=list(EXTRAS))
def test_deleting_a_block(guarded, who, conditions, want):
    ref = extra(guarded, conditions)
    assert_outcome(lambda: acting_as(guarded.sandbox, *who).delete(ref, None), want)


def test_a_block_can_be_deactivated_but_not_relabelled_and_a_jobs_workload_can_be_deleted(guarded):
    ref, tenant = extra(guarded, RESERVED), acting_as(guarded.sandbox, *TENANT)
    assert_outcome(lambda: tenant.patch(ref, labelled(names.GUARANTEE_LABEL, None), None), EVICT)
    assert_outcome(lambda: tenant.patch(ref, labelled(names.SPARK_APP_LABEL), None), EVICT)
    assert_outcome(lambda: tenant.patch(ref, {"spec": {"active": False}}, None), ALLOWED)
    assert_outcome(lambda: tenant.delete(extra(guarded, RESERVED, MANAGED), None), ALLOWED)


def test_a_workload_with_quota_keeps_its_owner(guarded):
    ref, collector = extra(guarded, RESERVED, MANAGED), acting_as(guarded.sandbox, *TENANT)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": "1"}
    assert_outcome(lambda: collector.patch(ref, {"metadata": {"ownerReferences": [owner]}}, None), ALLOWED)
    assert_outcome(
        lambda: collector.patch(ref, {"metadata": {"ownerReferences": None}}, None), "keeps its owner"
    )


def test_a_pod_that_usher_may_not_delete_holds_up_no_eviction(ns, kueue, operator, steps):
    with bound(ns, validating()):
        wait_until_enforced(ns)
        steps.running()
        owner = {"apiVersion": "v1", "kind": "Job", "name": "job", "uid": ns.job()["metadata"]["uid"]}
        metadata = {"labels": {ns.kind.pod_label: "job"}, "ownerReferences": [owner]}
        ns.create(PODS, "a-shell", metadata, spec={"containers": [{"name": "shell", "image": "none"}]})
        kueue.evict()
        Usher.of(ns, eviction_seconds=0).sweep()
        left = [pod["metadata"]["name"] for pod in operator.pods()]
        assert (left, ns.has_quota()) == (["a-shell"], False)


ADMITTED, TOO_EARLY = RESERVED | {"Admitted": True}, "first lowers this job's waiting executors"
KUEUE_BY_HELM = ("system:serviceaccount:queues:batch-kueue-controller-manager",)
# A job's Workload has priority 100. Each row has its record of its extras' priority, and the new priority.
PRIORITIES = {
    "Kueue lowers it before its extras": (KUEUE, ADMITTED, "100", 10, TOO_EARLY),
    "so does a Kueue that Helm has named": (KUEUE_BY_HELM, ADMITTED, "100", 10, TOO_EARLY),
    "while they are being lowered": (KUEUE, ADMITTED, "100 10", 10, TOO_EARLY),
    "further than they were lowered": (KUEUE, ADMITTED, "10", -5, TOO_EARLY),
    "once they are lowered": (KUEUE, ADMITTED, "10", 10, ALLOWED),
    "Kueue raises it": (KUEUE, ADMITTED, "1000", 500, ALLOWED),
    "it is not elastic": (KUEUE, ADMITTED, None, 10, ALLOWED),
    "its record is no number": (KUEUE, ADMITTED, "high", 10, ALLOWED),
    "it waits": (KUEUE, {"QuotaReserved": False}, "100", 10, ALLOWED),
    "it is evicted": (KUEUE, ADMITTED | {"Evicted": True}, "100", 10, ALLOWED),
    "it was evicted once": (KUEUE, ADMITTED | {"Evicted": False}, "100", 10, TOO_EARLY),
    "it has finished": (KUEUE, ADMITTED | {"Finished": True}, "100", 10, ALLOWED),
    "an administrator lowers it": (TENANT, ADMITTED, "100", 10, ALLOWED),
    "Usher does": (USHER, ADMITTED, "100", 10, ALLOWED),
}


@pytest.mark.parametrize(
    ("who", "conditions", "record", "new", "want"), PRIORITIES.values(), ids=list(PRIORITIES)
)
def test_changing_a_jobs_priority(guarded, who, conditions, record, new, want):
    ref = extra(guarded, conditions, MANAGED)
    guarded.admin.patch(
        ref, annotated(names.EXTRAS_PRIORITY_ANNOTATION, record) | {"spec": {"priority": 100}}, None
    )
    assert_outcome(
        lambda: acting_as(guarded.sandbox, *who).patch(ref, {"spec": {"priority": new}}, None), want
    )


def test_kueue_can_lower_a_class_once_usher_has_lowered_the_waiting_extras(
    ns, usher, spark, steps, any_sandbox
):
    kueue = acting_as(any_sandbox, *KUEUE)
    with bound(ns, validating()):
        wait_until_enforced(ns)
        ns.workload_priority_class(ns.name, 100)
        steps.with_driver(priority=ns.name)
        _, waiting = spark.request(2)
        changed = ns.admin.patch(Ref(WORKLOAD_PRIORITY_CLASSES, "", ns.name), {"value": 10}, None)
        copy_value = partial(kueue.patch, ns.workload_ref(), {"spec": {"priority": 10}}, None)
        assert_outcome(copy_value, TOO_EARLY)
        usher.notify(changed)
        assert ns.workload(waiting)["spec"]["priority"] == 9
        assert_outcome(copy_value, ALLOWED)


def test_usher_ends_a_driver_whose_executors_keep_crashing_under_them(ns, usher, operator, spark, steps):
    with bound(ns, validating()):
        wait_until_enforced(ns)
        steps.with_driver()

        def deadline_after_a_crash(ago):
            spark.crash(*spark.request(), ago=ago)
            usher.notify(ns.workload())
            (driver,) = operator.pods(role="driver")
            return driver["spec"].get("activeDeadlineSeconds")

        assert [deadline_after_a_crash(ago) for ago in (80, 60, 40, 20)] == [None, None, None, 1]
        (verdict,) = (each for each in ns.events() if each["reason"] == "ExecutorsKeepCrashing")
        assert (verdict["type"], "4 times in a row" in verdict["message"]) == ("Warning", True)
        assert usher.writes_during(usher.sweep) == []


def test_usher_does_its_work_under_them_and_a_block_does_not_keep_its_namespace(
    ns, kueue, spark, steps, any_sandbox
):
    controller = acting_as(any_sandbox, *NAMESPACE_CONTROLLER)
    with bound(ns, validating()):
        wait_until_enforced(ns)
        ns.flavor(ns.name, nodeLabels={"zone": "a"}, tolerations=[{"key": "a", "value": "b"}])
        steps.with_driver(admission={"flavors": {"executor": ns.name}})
        placed, kept, evicted = steps.running_executors(3)
        (waiting,) = spark.request()
        kueue.admit(waiting)
        steps.evict(waiting)
        steps.evict(evicted)
        assert (ns.gated(placed), ns.gated(kept), ns.pod(evicted)) == (False, False, None)
        assert (ns.gated(waiting), ns.has_quota(waiting)) == (True, False)

        ns.admin.patch(ns.workload_ref(), {"metadata": {"finalizers": None}}, None)
        path = workloads_of(ns)
        assert_outcome(lambda: controller.request("DELETE", path), EVICT)
        ns.admin.delete(Ref(NAMESPACES, "", ns.name), None)
        assert poll(lambda: not refusal(lambda: controller.request("DELETE", path)), 10)
        assert ns.workloads() == []


def test_an_overlay_finds_the_same_exemptions_first_in_every_policy_but_the_one_for_kueue():
    policies = of_kind(validating(), "ValidatingAdmissionPolicy")
    first = {each["metadata"]["name"]: each["spec"]["matchConditions"][0] for each in policies}
    assert first.pop("usher-priorities")["name"] == "by-kueue"
    assert len(set(map(str, first.values()))) == 1


@pytest.mark.parametrize("is_a_pod", [False, True], ids=["an application out of its queue", "a driver pod"])
def test_only_usher_changes_a_jobs_record_of_usage(guarded, is_a_pod):
    ns, key, name = guarded, names.USAGE_KEY, f"job-{uuid4().hex[:8]}"
    ref = pod(ns, **JOB) if is_a_pod else ns.ref(name)
    if not is_a_pod:
        ns.submit(name)
        ns.admin.patch(ref, labelled(names.QUEUE_LABEL, None), None)
    uid, owner = ns.admin.get(ref)["metadata"]["uid"], acting_as(ns.sandbox, *TENANT)

    def refused(patch, subresource=""):
        return "Only Usher changes the label and" in refusal(
            lambda: owner.patch(ref, patch, None, subresource)
        )

    # A copy of a job has the label of the original, which guards nothing.
    assert not refused({"metadata": {"labels": {key: "another"}, "annotations": {key: "{}"}}})
    assert refused(labelled(key, uid))
    record = {"metadata": {"labels": {key: uid}, "annotations": {key: '{"settled":{}}'}}}
    acting_as(ns.sandbox, *USHER).patch(ref, record, None)
    edits = [labelled(key, None), labelled(key), annotated(key, None), annotated(key, "{}")]
    assert [refused(each) for each in (*edits, annotated("note"))] == [True, True, True, True, False]
    assert not is_a_pod or refused(annotated(key, "{}"), "status")
