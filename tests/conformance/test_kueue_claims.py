"""The policies beside a real Kueue with its pod integrations on. The tests play every controller."""

import pytest

from tests.conformance.installation import kueue_sandbox
from tests.conftest import grant_shipped_rbac
from tests.deploy.policies import refusal
from tests.deploy.spark_pods import (
    ADMISSION,
    APACHE,
    GUIDE,
    KUBEFLOW,
    MANAGED,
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
    spark_submit,
)
from usher_cli.sandbox.process import poll
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS, Ref, Resource

STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets")
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets")
GUARANTEE = {names.GUARANTEE_LABEL: "job"}
CLUSTER = owner("spark.apache.org/v1", "SparkCluster", controller=False)
FLINK, WORKFLOW = (
    owner("flink.apache.org/v1beta1", "FlinkDeployment"),
    owner("argoproj.io/v1alpha1", "Workflow"),
)


@pytest.fixture(scope="module")
def box():
    with kueue_sandbox(
        controllers=False, frameworks=["batch/job", "pod", "deployment", "statefulset"]
    ) as box:
        grant_shipped_rbac(box)
        box.apply([*rights_for_described_kinds(), *required_pods(), *kueue_claims(), *spark_submit()])
        yield box


@pytest.fixture(scope="module", params=["default", "required"])
def space(box, request):
    space = PodNamespace(box, f"team-{request.param}", REQUIRED if request.param == "required" else {}, True)
    assert poll(lambda: is_claimed(space.create(pod())) and gates_of(space.create(executor())) == [QUOTA], 30)
    return space


def is_claimed(stored):
    metadata = stored["metadata"]
    signs = {"kueue.x-k8s.io/managed" in metadata.get("labels", ()), ADMISSION in gates_of(stored)}
    return True in signs or bool(metadata.get("finalizers"))


def charged(space):
    """The owners of Kueue's Workloads, once it has dealt with a pod that came after all the others."""

    def owners():
        workloads = space.sandbox.cluster.list(WORKLOADS, space.name)
        return {each["name"] for workload in workloads for each in workload["metadata"]["ownerReferences"]}

    last = space.create(pod(), dry_run=False)["metadata"]["name"]
    assert poll(lambda: last in owners(), 30)
    return owners()


def owned_by(parent):
    return owner(parent["apiVersion"], parent["kind"], parent["metadata"]["name"], parent["metadata"]["uid"])


def parent(name, by, template=None):
    template = template or {"metadata": {"labels": MANAGED | {"app": name}}, "spec": pod()["spec"]}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"metadata": {"name": name, "ownerReferences": [by]}, "spec": spec}


def pod_of(stored):
    metadata = stored["spec"]["template"]["metadata"]
    return pod(metadata["labels"], annotations=metadata.get("annotations"), owner=owned_by(stored))


APPLICATION = owner("spark.apache.org/v1", "SparkApplication", controller=False)
PODS = {
    "Apache's driver": ("apache", driver(APACHE | MANAGED, owner=APPLICATION), [], None),
    "Kubeflow's driver": ("kubeflow", driver(KUBEFLOW | MANAGED), [], None),
    "one placed by topology": ("apache", driver(APACHE | MANAGED, gates=[TOPOLOGY]), [TOPOLOGY], None),
    "an elastic executor": ("tenant", executor(APACHE | MANAGED | GUARANTEE, gates=[QUOTA]), [QUOTA], None),
    "a plain driver": ("tenant", driver(), [QUOTA], "default"),
    "one that names its queue": ("tenant", driver({names.QUEUE_LABEL: "team"}), [QUOTA], "team"),
    "its executor": ("tenant", executor(MANAGED | GUARANTEE), [QUOTA, TOPOLOGY], None),
    "an executor in client mode": ("tenant", executor(), [QUOTA], "default"),
    "one from Kueue's guide": (
        "tenant",
        executor(GUIDE["labels"] | MANAGED | GUARANTEE, annotations=GUIDE["annotations"]),
        [QUOTA, TOPOLOGY],
        "team",
    ),
    "the same in client mode": ("tenant", executor(**GUIDE), [QUOTA], "team"),
    "a driver with forged marks": ("tenant", driver(APACHE | MANAGED), [QUOTA], "default"),
    "a pod that has lost its gate": ("tenant", pod(MANAGED | GUARANTEE), [QUOTA, TOPOLOGY], None),
    "a workflow's step": ("controller", pod(MANAGED, owner=WORKFLOW), [], None),
}


@pytest.mark.parametrize(("who", "written", "gates", "queue"), PODS.values(), ids=list(PODS))
def test_kueue_does_not_charge_a_pod_of_ushers(space, who, written, gates, queue):
    stored = space.create(written, who, dry_run=False)
    assert (is_claimed(stored), gates_of(stored)) == (False, gates)
    assert dig(stored, "metadata", "labels", names.QUEUE_LABEL) == queue
    assert stored["metadata"]["name"] not in charged(space)


@pytest.mark.parametrize("space", ["default"], indirect=True)
def test_an_unqueued_applications_driver_is_kueues(space):
    assert gates_of(space.create(driver(APACHE), "apache")) == [ADMISSION, TOPOLOGY]


def test_nor_a_clusters_stateful_set_even_after_an_update(space):
    space.create(parent("workers", CLUSTER), "apache", STATEFUL_SETS, dry_run=False)
    ref = Ref(STATEFUL_SETS, space.name, "workers")
    space.client("apache").patch(ref, {"spec": {"replicas": 3}}, None)
    stored = space.client().patch(ref, {"metadata": {"annotations": {"note": "a"}}}, None)
    worker = space.create(pod_of(stored), "controller", dry_run=False)
    assert (is_claimed(worker), gates_of(worker), stored["metadata"]["generation"]) == (False, [], 2)
    assert not {"workers", worker["metadata"]["name"]} & charged(space)


def test_a_stateful_set_that_a_tenant_takes_from_its_cluster_is_kueues(space):
    space.create(parent("taken", CLUSTER), "apache", STATEFUL_SETS, dry_run=False)
    ref = Ref(STATEFUL_SETS, space.name, "taken")
    stored = space.client().patch(ref, {"metadata": {"ownerReferences": None}}, None)
    assert is_claimed(space.create(pod_of(stored), "controller"))


def test_a_worker_beyond_a_clusters_reservation_is_kueues(space):
    labels = MANAGED | {"app": "scaled", names.RESERVED_PODS_LABEL: "2"}
    template = {"metadata": {"labels": labels}, "spec": pod()["spec"]}
    stored = space.create(parent("scaled", CLUSTER, template), "apache", STATEFUL_SETS, dry_run=False)
    workers = (pod(labels | {"apps.kubernetes.io/pod-index": n}, owner=owned_by(stored)) for n in "12")
    assert [is_claimed(space.create(each, "controller")) for each in workers] == [False, True]


def test_nor_flinks_job_manager_and_the_task_managers_that_it_creates(space):
    deployment = space.create(parent("flink", FLINK), "flink", DEPLOYMENTS, dry_run=False)
    replicas = parent("flink", owned_by(deployment), deployment["spec"]["template"])
    replicas["metadata"]["namespace"] = space.name
    job_manager = pod_of(space.sandbox.cluster.create(REPLICA_SETS, replicas))
    # Kueue's webhook refuses the pod until its cache has the ReplicaSet.
    assert poll(lambda: not refusal(lambda: space.create(job_manager, "controller")), 30)
    pods = [
        space.create(job_manager, "controller", dry_run=False),
        space.create(pod(MANAGED, owner=owned_by(deployment)), dry_run=False),
    ]
    assert [(is_claimed(each), gates_of(each)) for each in pods] == [(False, [])] * 2
    assert not {each["metadata"]["name"] for each in pods} & charged(space)


def test_nor_the_stateful_set_of_sparks_allocator(space):
    template = {"metadata": {"labels": MANAGED | GUARANTEE | {"app": "execs"}}, "spec": pod()["spec"]}
    stored = space.create(parent("execs", CLUSTER, template), resource=STATEFUL_SETS, dry_run=False)
    assert poll(lambda: not refusal(lambda: space.create(pod_of(stored), "controller")), 30)
    made = space.create(pod_of(stored), "controller", dry_run=False)
    assert (is_claimed(made), gates_of(made)) == (False, [QUOTA, TOPOLOGY])
    assert not {"execs", made["metadata"]["name"]} & charged(space)


def test_a_tenants_copy_is_left_to_kueue(space):
    older = {names.WORKLOAD_ANNOTATION: "job-0123456789abcdef"}
    copies = [space.create(pod(MANAGED, owner=by), dry_run=False) for by in (None, WORKFLOW)]
    copies.append(space.create(pod(annotations=older), dry_run=False))
    copies.append(
        space.create(
            pod(MANAGED, owner=owner("ray.io/v1", "RayCluster", controller=False)), "ray", dry_run=False
        )
    )
    assert {each["metadata"]["name"] for each in copies} <= charged(space)
    for resource, by in ((STATEFUL_SETS, CLUSTER), (DEPLOYMENTS, FLINK)):
        stored = space.create(parent("copy", by), resource=resource, dry_run=False)
        assert is_claimed(space.create(pod_of(stored), "controller"))
