"""Apache's SparkApplications that name no queue. The test plays the operator, Spark and the kubelet."""

import pytest
import yaml

from tests.conformance.history import is_gated
from tests.conformance.live import granted
from tests.conformance.namespaces.tenant import default_queue, gated_executors, pods_of
from tests.conformance.spark_pods import pod_from_template
from tests.deploy.spark_pods import REQUIRED, owner
from tests.harness.jobs import ApacheApplications
from usher_core.model import names
from usher_core.model.resources import PODS, Ref


@pytest.fixture
def jobs():
    return ApacheApplications()


def create(ns, tenant, manifest):
    manifest["metadata"]["namespace"] = ns.name
    stored = tenant.cluster.create(ns.kind.resource, manifest)
    assert stored["metadata"]["labels"] == {names.QUEUE_LABEL: "default"}
    assert stored["spec"]["suspend"] is True


def pod_of(ns, job, role, name, parent):
    """Apache's operator does not call itself its driver's controller, so Kueue would claim that pod."""
    pod, metadata = pod_from_template(ns.jobs, ns.job(job), role, name), parent["metadata"]
    by = owner(parent["apiVersion"], parent["kind"], metadata["name"], metadata["uid"], role == "executor")
    pod["metadata"]["ownerReferences"] = [by]
    return pod


def driver_runs(ns, operator, wait, job):
    wait.reaches("Running", job)
    driver = ns.admin.create(PODS, pod_of(ns, job, "driver", f"{job}-driver", ns.job(job)))
    assert "schedulingGates" not in driver["spec"]
    operator.report("running", job)
    return operator.set_phase(driver, "Running")


def executor_runs(ns, operator, wait, tenant, job, name, driver):
    assert is_gated(tenant.cluster.create(PODS, pod_of(ns, job, "executor", name, driver)))
    ref = Ref(PODS, ns.name, name)
    wait.until(lambda: "schedulingGates" not in ns.admin.get(ref)["spec"], job)
    operator.set_phase(ns.admin.get(ref), "Running")


def charged_cpus(ns):
    assignments = (a for w in ns.workloads() for a in w["status"]["admission"]["podSetAssignments"])
    return sum(int(each["resourceUsage"]["cpu"]) for each in assignments)


def succeeds(operator, wait, job):
    operator.stop(job, "succeeded")
    wait.finishes(job)


def test_an_unedited_upstream_application_runs_with_its_pods_charged_once(shared, ns, operator, wait, tenant):
    default_queue(ns, wait, cpus=10)
    create(ns, tenant, yaml.safe_load((shared / "upstream/examples/apache/pi.yaml").read_text()))
    driver = driver_runs(ns, operator, wait, "pi")
    for number in range(3):
        executor_runs(ns, operator, wait, tenant, "pi", f"pi-exec-{number}", driver)
    wait.has("PodsReady", "True", "Started", "pi")
    wait.settles()
    assert charged_cpus(ns) == 4
    succeeds(operator, wait, "pi")


def test_where_queueing_is_required_a_reserved_applications_executors_take_places(ns, operator, wait, tenant):
    default_queue(ns, wait, cpus=3, labels=REQUIRED)
    resource, spec = ns.kind.resource, ns.jobs.spec(2)
    del spec["suspend"]
    create(
        ns,
        tenant,
        {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": "job"},
            "spec": spec,
        },
    )
    driver = driver_runs(ns, operator, wait, "job")
    for number in range(2):
        executor_runs(ns, operator, wait, tenant, "job", f"job-exec-{number}", driver)
    wait.has("PodsReady", "True", "Started")
    assert [granted(workload) for workload in ns.workloads()] == [{"driver": 1, "executor": 2}]

    # Neither one more executor nor a second driver runs on the job's labels.
    tenant.cluster.create(PODS, pod_of(ns, "job", "executor", "surplus", driver))
    wait.until(lambda: ns.block_of("surplus"))
    wait.settles()
    assert gated_executors(ns) == {"surplus"}
    copy = pod_of(ns, "job", "driver", "copy", ns.job())
    assert tenant.cluster.create(PODS, copy)["metadata"]["labels"][names.QUEUED_AS_LABEL] == "driver"
    wait.settles()
    assert (is_gated(ns.admin.get(Ref(PODS, ns.name, "copy"))), ns.suspended()) == (True, False)
    tenant.cluster.delete(Ref(PODS, ns.name, "copy"), None)
    succeeds(operator, wait, "job")


def test_an_executor_that_its_start_did_not_gate_runs_on_quota_of_its_own(ns, operator, wait, tenant):
    """A run from an earlier release makes such executors, and it must go on."""
    default_queue(ns, wait, cpus=3)
    resource = ns.kind.resource
    header = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "job"}}
    create(ns, tenant, header | {"spec": ns.jobs.spec(1)})
    driver = driver_runs(ns, operator, wait, "job")
    older = pod_of(ns, "job", "executor", "older", driver)
    del older["metadata"]["labels"][names.GUARANTEE_LABEL], older["spec"]["schedulingGates"]
    older["metadata"]["annotations"] = {names.WORKLOAD_ANNOTATION: ns.workload()["metadata"]["name"]}

    assert is_gated(tenant.cluster.create(PODS, older))
    wait.until(lambda: not gated_executors(ns))
    wait.settles()
    assert (ns.has_quota("older"), len(pods_of(ns, "executor")), ns.suspended()) == (True, 1, False)
    succeeds(operator, wait, "job")
