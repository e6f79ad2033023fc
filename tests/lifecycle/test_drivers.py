"""Spark without an operator. The tests play Kueue, Spark, the kubelet and the admission policy."""

import json

import pytest

from tests.harness.drivers import DriverPods, create_driver, create_settings
from tests.harness.elastic import dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.scripted import SECRET, condition
from tests.harness.usher import Usher
from usher_core.model import names
from usher_core.model.spark_settings import MAX_PENDING

SPOT = {"key": "spot", "operator": "Exists"}


@pytest.fixture
def jobs():
    return DriverPods()


def is_quiet(usher):
    return usher.writes_during(usher.sweep) == []


@pytest.mark.parametrize("name", ["job", "a-long-name-" * 15 + "driver"], ids=["short", "long"])
def test_a_driver_is_queued_as_a_gang_and_its_executors_take_its_places(
    ns, usher, kueue, spark, steps, name, capsys
):
    ns.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    ns.workload_priority_class("urgent", 500)
    assert usher.notify(create_driver(ns, name, labels={names.PRIORITY_CLASS_LABEL: "urgent"})) == 503
    assert ns.workloads() == []
    create_settings(ns, name, {"spark.executor.instances": "2"})
    assert (steps.reconcile(name), ns.state(name), ns.counts(name)) == (204, "Pending", [1, 2])
    assert ns.workload(name)["spec"]["priority"] == 500

    kueue.admit(name, flavors={"driver": "spot", "executor": "spot"})
    usher.notify(ns.workload(name))
    driver = ns.job(name)
    assert (ns.suspended(name), driver["spec"]["nodeSelector"]) == (False, {"pool": "spot"})
    assert driver["metadata"]["annotations"][names.SETTING_ANNOTATIONS[0]] == f"{MAX_PENDING}=52"

    spark.enter(name, "Running")
    *placed, extra = spark.request(3, name)
    assert (ns.slots(name), ns.block_of(extra).waits, ns.gated(extra)) == (placed, True, True)
    for executor in placed:
        spark.enter(executor, "Running")
    assert condition(ns.workload(name), "PodsReady") == ("True", "Started")
    assert is_quiet(usher)

    spark.enter(name, "Succeeded")
    assert (ns.state(name), ns.has_quota(name)) == ("Stopping", True)
    for executor in placed:
        spark.remove(executor)
    steps.finished(name)
    assert (ns.state(name), ns.has_quota(name), ns.blocks()) == ("Finished", False, [])
    stored = [ns.job(name)["metadata"], ns.workloads(), ns.events(name), capsys.readouterr().out]
    assert SECRET not in json.dumps(stored)


def test_an_eviction_deletes_the_executors_in_its_places_and_then_the_driver(ns, usher, spark, steps):
    steps.running()
    (executor,) = steps.running_executors(1)
    # The finalizer plays the kubelet, which keeps a deleted pod until it has exited.
    ns.admin.patch(ns.pod_ref(executor), {"metadata": {"finalizers": ["example.com/exit"]}}, None)
    steps.evict("job")
    assert "deletionTimestamp" in ns.pod(executor)["metadata"]
    (replacement,) = spark.request()
    assert (ns.state(), ns.has_quota(), ns.gated(replacement)) == ("Stopping", True, True)
    assert is_quiet(usher)

    exited = ns.admin.patch(ns.pod_ref(executor), {"metadata": {"finalizers": None}}, None)
    assert usher.notify(exited, "delete") == 204
    assert (ns.pod("job"), ns.workloads()) == (None, [])
    assert "Stopped" in [event["reason"] for event in ns.events()]


def test_the_quota_of_a_deleted_driver_outlasts_its_executors(ns, spark, steps):
    steps.running()
    (executor,) = steps.running_executors(1)
    spark.remove("job")
    assert ns.has_quota()
    spark.remove(executor)
    assert ns.workloads() == []


def test_an_eviction_before_its_start_keeps_a_driver_in_the_queue(ns, kueue, steps):
    steps.queued()
    kueue.admit(checks=[{"name": "capacity", "state": "Pending"}])
    steps.evict("job", "AdmissionCheck")
    assert (ns.state(), ns.suspended(), ns.has_quota()) == ("Pending", True, False)


def test_a_driver_that_is_deleted_while_it_waits_leaves_the_queue(ns, spark, steps):
    steps.queued()
    spark.remove("job")
    assert ns.workloads() == []


@pytest.mark.parametrize("admitted", [False, True])
def test_a_driver_that_someone_else_ungates_is_deleted(ns, usher, kueue, steps, admitted):
    steps.queued()
    if admitted:
        kueue.admit()
    usher.notify(ns.set_suspend(False))
    assert (ns.pod("job"), ns.workloads()) == (None, [])


def test_one_that_cannot_start_is_told_what_a_pod_can_change(ns, usher, kueue, steps):
    ns.flavor("elsewhere", nodeLabels={"pool": "spot"})
    steps.queued(nodeSelector={"pool": "mine"})
    kueue.admit(flavors={"driver": "elsewhere"})
    steps.reconcile()
    assert (ns.state(), "Name another queue in its label" in ns.message()) == (
        "SchedulingFailure",
        True,
    )
    usher.notify(ns.label(names.QUEUE_LABEL, "other"))
    assert (ns.state(), ns.workload()["spec"]["queueName"]) == ("Pending", "other")


def test_one_whose_guarantee_holds_no_real_executor_is_not_stopped_for_a_job_that_waits(
    ns, usher, spark, steps
):
    ns.queue(["any"])
    steps.running(workers=1)
    steps.queued("other")
    spark.request(1, cpu="2")
    usher.sweep()
    assert (ns.state(), ns.workload()["status"]["reclaimablePods"][0]["count"]) == ("Running", 1)


def test_one_whose_places_are_too_small_is_not_told_to_reserve_them(ns, usher, spark, steps):
    steps.running()
    spark.request(1, cpu="2")
    usher.sweep()
    assert ns.reasons() == ["PlacesTooSmall"]
    assert ns.message().endswith("an executor pod template with what a webhook adds, such as a sidecar.")


def test_the_loss_of_its_sizes_changes_nothing(ns, usher, kueue, steps):
    before = steps.queued(workers=3)
    usher.notify(ns.annotate(names.EXECUTOR_SIZES_ANNOTATION, None))
    assert ns.workload() == before
    kueue.admit()
    steps.reconcile()
    usher.notify(ns.annotate(names.EXECUTOR_SIZES_ANNOTATION, None))
    usher.sweep()
    assert (ns.state(), ns.has_quota()) == ("Running", True)


def test_without_the_right_to_read_its_settings_it_waits_and_says_so(ns, usher):
    Usher.forbidden(ns, "configmaps").notify(ns.submit())
    assert (ns.state(), ns.warnings(), ns.workloads()) == (
        "Waiting",
        ["SparkSettingsUnreadable"],
        [],
    )
    usher.sweep()
    assert ns.state() == "Pending"


def test_a_sweep_leaves_other_pods_with_a_queue_label_alone(ns, usher):
    ns.submit(labels={names.QUEUED_AS_LABEL: None})
    assert (is_quiet(usher), ns.workloads()) == (True, [])


def test_executors_in_client_mode_are_charged_in_blocks(ns, usher, spark, steps):
    ns.workload_priority_class("notebook", 50)
    executor = spark.request_in_client_mode({names.PRIORITY_CLASS_LABEL: "notebook"})
    spec = ns.workload(executor)["spec"]
    assert (spec["queueName"], spec["priority"], ns.gated(executor)) == ("team", 50, True)
    steps.admit(executor)
    spark.enter(executor, "Running")
    assert (condition(ns.workload(executor), "PodsReady"), is_quiet(usher)) == (("True", "Started"), True)
    pod = ns.pod(executor)
    steps.evict(executor)
    usher.notify(pod, "delete")
    assert (ns.pod(executor), ns.workloads()) == (None, [])


def test_one_whose_class_is_missing_waits_for_it(ns, usher, spark):
    executor = spark.request_in_client_mode({names.PRIORITY_CLASS_LABEL: "late"})
    assert (ns.warnings(executor), ns.workloads()) == (["WorkloadPriorityClassNotFound"], [])
    ns.workload_priority_class("late", 1)
    usher.sweep()
    assert ns.block_of(executor).waits


@pytest.mark.parametrize("jobs", [ApacheApplications(), KubeflowApplications()], ids=str)
@pytest.mark.parametrize("spec", [{}, dynamic(most=2)], ids=["fixed", "dynamic"])
def test_even_reserved_executors_take_places(ns, usher, kueue, operator, spark, steps, jobs, spec):
    written = ns.submit(spec=spec, annotations={names.EXECUTORS_ANNOTATION: "reserved"})["spec"]
    steps.reconcile()
    kueue.admit()
    steps.reconcile()
    operator.run(workers=0)
    *placed, beyond = spark.request(3)
    assert (ns.slots(), ns.block_of(beyond).waits, ns.counts()) == (placed, True, [1, 2])
    usher.notify(ns.edit(jobs.harmless_edit()))
    usher.sweep()
    assert ns.state() == "Running"

    steps.evict("job")
    operator.stop()
    usher.sweep()
    assert (ns.state(), ns.job()["spec"]) == ("Pending", written | jobs.harmless_edit())
