"""Apache's SparkApplications that name no queue. The test plays the operator, Spark and the kubelet."""

import pytest
import yaml

from tests.conformance.history import is_gated
from tests.conformance.live_world import granted
from tests.conformance.spark_pods import pod_from_template
from tests.deploy.spark_pods import REQUIRED, owner
from tests.harness.jobs import ApacheApplications
from usher_core.model import names
from usher_core.model.resources import PODS, Ref


@pytest.fixture
def jobs():
    return ApacheApplications()


def create(world, manifest):
    manifest["metadata"]["namespace"] = world.namespace
    stored = world.tenant.create(world.kind.resource, manifest)
    assert stored["metadata"]["labels"] == {names.QUEUE_LABEL: "default"}
    assert stored["spec"]["suspend"] is True


def pod_of(world, job, role, name, parent):
    """Apache's operator does not call itself its driver's controller, so Kueue would claim that pod."""
    pod, metadata = pod_from_template(world.jobs, world.job(job), role, name), parent["metadata"]
    by = owner(parent["apiVersion"], parent["kind"], metadata["name"], metadata["uid"], role == "executor")
    pod["metadata"]["ownerReferences"] = [by]
    return pod


def driver_runs(world, job):
    world.reaches("Running", job)
    driver = world.admin.create(PODS, pod_of(world, job, "driver", f"{job}-driver", world.job(job)))
    assert "schedulingGates" not in driver["spec"]
    world.operator.report("running", job)
    return world.operator.set_phase(driver, "Running")


def executor_runs(world, job, name, driver):
    assert is_gated(world.tenant.create(PODS, pod_of(world, job, "executor", name, driver)))
    ref = Ref(PODS, world.namespace, name)
    world.until(lambda: "schedulingGates" not in world.admin.get(ref)["spec"], job)
    world.operator.set_phase(world.admin.get(ref), "Running")


def charged_cpus(world):
    assignments = (a for w in world.workloads() for a in w["status"]["admission"]["podSetAssignments"])
    return sum(int(each["resourceUsage"]["cpu"]) for each in assignments)


def succeeds(world, job):
    world.operator.stop(job, "succeeded")
    world.finishes(job)


def test_an_unedited_upstream_application_runs_with_its_pods_charged_once(shared, world):
    world.default_queue(cpus=10)
    create(world, yaml.safe_load((shared / "upstream/examples/apache/pi.yaml").read_text()))
    driver = driver_runs(world, "pi")
    for number in range(3):
        executor_runs(world, "pi", f"pi-exec-{number}", driver)
    world.has("PodsReady", "True", "Started", "pi")
    world.settles()
    assert charged_cpus(world) == 4
    succeeds(world, "pi")


def test_where_queueing_is_required_a_reserved_applications_executors_take_places(world):
    world.default_queue(cpus=3, labels=REQUIRED)
    resource, spec = world.kind.resource, world.jobs.spec(2)
    del spec["suspend"]
    create(
        world,
        {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": "job"},
            "spec": spec,
        },
    )
    driver = driver_runs(world, "job")
    for number in range(2):
        executor_runs(world, "job", f"job-exec-{number}", driver)
    world.has("PodsReady", "True", "Started")
    assert [granted(workload) for workload in world.workloads()] == [{"driver": 1, "executor": 2}]

    # Neither one more executor nor a second driver runs on the job's labels.
    world.tenant.create(PODS, pod_of(world, "job", "executor", "surplus", driver))
    world.until(lambda: list(world.extras()) == ["surplus"])
    world.settles()
    assert world.gated_executors() == {"surplus"}
    copy = pod_of(world, "job", "driver", "copy", world.job())
    assert world.tenant.create(PODS, copy)["metadata"]["labels"][names.QUEUED_AS_LABEL] == "driver"
    world.settles()
    assert (is_gated(world.admin.get(Ref(PODS, world.namespace, "copy"))), world.suspended()) == (True, False)
    world.tenant.delete(Ref(PODS, world.namespace, "copy"), None)
    succeeds(world, "job")


def test_an_executor_that_its_start_did_not_gate_runs_on_quota_of_its_own(world):
    """A run from an earlier release makes such executors, and it must go on."""
    world.default_queue(cpus=3)
    resource = world.kind.resource
    header = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "job"}}
    create(world, header | {"spec": world.jobs.spec(1)})
    driver = driver_runs(world, "job")
    older = pod_of(world, "job", "executor", "older", driver)
    del older["metadata"]["labels"][names.GUARANTEE_LABEL], older["spec"]["schedulingGates"]
    older["metadata"]["annotations"] = {names.WORKLOAD_ANNOTATION: world.workload()["metadata"]["name"]}

    assert is_gated(world.tenant.create(PODS, older))
    world.until(lambda: not world.gated_executors())
    world.settles()
    assert (world.has_quota("older"), len(world.pods("executor")), world.suspended()) == (True, 1, False)
    succeeds(world, "job")
