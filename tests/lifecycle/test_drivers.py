"""Spark without an operator. The tests play Kueue, Spark, the kubelet and the admission policy."""

import json

import pytest

from tests.harness.drivers import DriverWorld
from tests.harness.elastic import ElasticWorld, dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.scripted import SECRET, condition
from usher_core.model import names
from usher_core.model.spark_settings import MAX_PENDING

SPOT = {"key": "spot", "operator": "Exists"}


@pytest.fixture
def world(any_sandbox):
    with DriverWorld(any_sandbox) as world:
        yield world


def is_quiet(world):
    return world.usher.writes_during(world.usher.sweep) == []


@pytest.mark.parametrize("name", ["job", "a-long-name-" * 15 + "driver"], ids=["short", "long"])
def test_a_driver_is_queued_as_a_gang_and_its_executors_take_its_places(world, name, capsys):
    world.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    world.workload_priority_class("urgent", 500)
    assert world.usher.notify(world.create_driver(name, labels={names.PRIORITY_CLASS_LABEL: "urgent"})) == 503
    assert world.workloads() == []
    world.create_settings(name, {"spark.executor.instances": "2"})
    assert (world.reconcile(name), world.state(name), world.counts(name)) == (204, "Pending", [1, 2])
    assert world.workload(name)["spec"]["priority"] == 500

    world.kueue.admit(name, flavors={"driver": "spot", "executor": "spot"})
    world.usher.notify(world.workload(name))
    driver = world.job(name)
    assert (world.suspended(name), driver["spec"]["nodeSelector"]) == (False, {"pool": "spot"})
    assert driver["metadata"]["annotations"][names.SETTING_ANNOTATIONS[0]] == f"{MAX_PENDING}=52"

    world.enter(name, "Running")
    *placed, extra = world.request(3, name)
    assert (world.slots(name), world.extras(), world.gated(extra)) == (placed, [extra], True)
    for executor in placed:
        world.enter(executor, "Running")
    assert condition(world.workload(name), "PodsReady") == ("True", "Started")
    assert is_quiet(world)

    world.enter(name, "Succeeded")
    assert (world.state(name), world.has_quota(name)) == ("Stopping", True)
    for executor in placed:
        world.remove(executor)
    world.usher.notify(world.workload(name))
    assert (world.state(name), world.has_quota(name), world.extras()) == ("Finished", False, [])
    stored = [world.job(name)["metadata"], world.workloads(), world.events(name), capsys.readouterr().out]
    assert SECRET not in json.dumps(stored)


def test_an_eviction_deletes_the_executors_in_its_places_and_then_the_driver(world):
    world.running()
    (executor,) = world.running_executors(1)
    # The finalizer plays the kubelet, which keeps a deleted pod until it has exited.
    world.admin.patch(world.pod_ref(executor), {"metadata": {"finalizers": ["example.com/exit"]}}, None)
    world.evict("job")
    assert "deletionTimestamp" in world.pod(executor)["metadata"]
    (replacement,) = world.request()
    assert (world.state(), world.has_quota(), world.gated(replacement)) == ("Stopping", True, True)
    assert is_quiet(world)

    exited = world.admin.patch(world.pod_ref(executor), {"metadata": {"finalizers": None}}, None)
    assert world.usher.notify(exited, "delete") == 204
    assert (world.pod("job"), world.workloads()) == (None, [])
    assert "Stopped" in [event["reason"] for event in world.events()]


def test_the_quota_of_a_deleted_driver_outlasts_its_executors(world):
    world.running()
    (executor,) = world.running_executors(1)
    world.remove("job")
    assert world.has_quota()
    world.remove(executor)
    assert world.workloads() == []


def test_an_eviction_before_its_start_keeps_a_driver_in_the_queue(world):
    world.queued()
    world.kueue.admit(checks=[{"name": "capacity", "state": "Pending"}])
    world.evict("job", "AdmissionCheck")
    assert (world.state(), world.suspended(), world.has_quota()) == ("Pending", True, False)


def test_a_driver_that_is_deleted_while_it_waits_leaves_the_queue(world):
    world.queued()
    world.remove("job")
    assert world.workloads() == []


@pytest.mark.parametrize("admitted", [False, True])
def test_a_driver_that_someone_else_ungates_is_deleted(world, admitted):
    world.queued()
    if admitted:
        world.kueue.admit()
    world.usher.notify(world.set_suspend(False))
    assert (world.pod("job"), world.workloads()) == (None, [])


def test_one_that_cannot_start_is_told_what_a_pod_can_change(world):
    world.flavor("elsewhere", nodeLabels={"pool": "spot"})
    world.queued(nodeSelector={"pool": "mine"})
    world.kueue.admit(flavors={"driver": "elsewhere"})
    world.reconcile()
    assert (world.state(), "Name another queue in its label" in world.message()) == (
        "SchedulingFailure",
        True,
    )
    world.usher.notify(world.label(names.QUEUE_LABEL, "other"))
    assert (world.state(), world.workload()["spec"]["queueName"]) == ("Pending", "other")


def test_one_whose_guarantee_holds_no_real_executor_is_not_stopped_for_a_job_that_waits(world):
    world.queue(["any"])
    world.running(workers=1)
    world.queued("other")
    world.request(1, cpu="2")
    world.usher.sweep()
    assert (world.state(), world.workload()["status"]["reclaimablePods"][0]["count"]) == ("Running", 1)


def test_one_whose_places_are_too_small_is_not_told_to_reserve_them(world):
    world.running()
    world.request(1, cpu="2")
    world.usher.sweep()
    assert world.reasons() == ["PlacesTooSmall"]
    assert world.message().endswith("an executor pod template with what a webhook adds, such as a sidecar.")


def test_the_loss_of_its_sizes_changes_nothing(world):
    before = world.queued(workers=3)
    world.usher.notify(world.annotate(names.EXECUTOR_SIZES_ANNOTATION, None))
    assert world.workload() == before
    world.kueue.admit()
    world.reconcile()
    world.usher.notify(world.annotate(names.EXECUTOR_SIZES_ANNOTATION, None))
    world.usher.sweep()
    assert (world.state(), world.has_quota()) == ("Running", True)


def test_without_the_right_to_read_its_settings_it_waits_and_says_so(world):
    world.replica_forbidden("configmaps").notify(world.submit())
    assert (world.state(), world.warnings(), world.workloads()) == (
        "Waiting",
        ["SparkSettingsUnreadable"],
        [],
    )
    world.usher.sweep()
    assert world.state() == "Pending"


def test_a_sweep_leaves_other_pods_with_a_queue_label_alone(world):
    world.submit(labels={names.QUEUED_AS_LABEL: None})
    assert (is_quiet(world), world.workloads()) == (True, [])


def test_executors_in_client_mode_are_charged_one_by_one(world):
    world.workload_priority_class("notebook", 50)
    executor = world.request_in_client_mode({names.PRIORITY_CLASS_LABEL: "notebook"})
    spec = world.workload(executor)["spec"]
    assert (spec["queueName"], spec["priority"], world.gated(executor)) == ("team", 50, True)
    world.admit(executor)
    world.enter(executor, "Running")
    assert (condition(world.workload(executor), "PodsReady"), is_quiet(world)) == (("True", "Started"), True)
    world.evict(executor)
    assert (world.pod(executor), world.workloads()) == (None, [])


def test_one_whose_class_is_missing_waits_for_it(world):
    executor = world.request_in_client_mode({names.PRIORITY_CLASS_LABEL: "late"})
    assert (world.warnings(executor), world.workloads()) == (["WorkloadPriorityClassNotFound"], [])
    world.workload_priority_class("late", 1)
    world.usher.sweep()
    assert world.extras() == [executor]


@pytest.mark.parametrize("jobs", [ApacheApplications(), KubeflowApplications()], ids=str)
@pytest.mark.parametrize("spec", [{}, dynamic(most=2)], ids=["fixed", "dynamic"])
def test_even_reserved_executors_take_places(any_sandbox, jobs, spec):
    with ElasticWorld(any_sandbox, jobs) as world:
        written = world.submit(spec=spec, annotations={names.EXECUTORS_ANNOTATION: "reserved"})["spec"]
        world.reconcile()
        world.kueue.admit()
        world.reconcile()
        world.operator.run(workers=0)
        *placed, beyond = world.request(3)
        assert (world.slots(), world.extras(), world.counts()) == (placed, [beyond], [1, 2])
        world.usher.notify(world.edit(jobs.harmless_edit()))
        world.usher.sweep()
        assert world.state() == "Running"

        world.evict("job")
        world.operator.stop()
        world.usher.sweep()
        assert (world.state(), world.job()["spec"]) == ("Pending", written | jobs.harmless_edit())
