"""From submission to a start. The tests play Kueue and the operator."""

import json

import pytest

from usher_core.model import names
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.workload import workload_name


def test_the_workload_follows_kueues_conventions(world):
    job = world.submit(
        labels={names.MAX_EXEC_TIME_LABEL: "60"}, annotations={"provreq.kueue.x-k8s.io/a": "b"}
    )
    world.reconcile()
    metadata, spec = world.workload()["metadata"], world.workload()["spec"]
    assert metadata["name"].startswith("sparkapplication-job-")
    assert metadata["labels"][names.JOB_UID_LABEL] == job["metadata"]["uid"]
    assert metadata["annotations"]["provreq.kueue.x-k8s.io/a"] == "b"
    assert metadata["finalizers"] == ["kueue.x-k8s.io/resource-in-use"]
    assert [(o["uid"], o["controller"]) for o in metadata["ownerReferences"]] == [
        (job["metadata"]["uid"], True)
    ]
    assert (spec["queueName"], spec["maximumExecutionTimeSeconds"]) == ("team", 60)
    assert [
        (p["name"], p["count"], p["template"]["spec"]["containers"][0]["resources"]["requests"])
        for p in spec["podSets"]
    ] == [("driver", 1, {"cpu": "1", "memory": "1408Mi"}), ("executor", 2, {"cpu": "1", "memory": "1408Mi"})]


def test_a_long_name_that_is_cut_at_a_dot_still_gives_a_workload(world):
    name = "a" * 39 + "." + "b" * 23
    assert len(world.queued(name)["metadata"]["name"]) <= 63


def test_no_secret_reaches_the_workload_or_the_marks(world):
    container = {"name": "spark", "env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["hunter2"]}
    template = {"metadata": {"annotations": {"token": "hunter2"}}, "spec": {"containers": [container]}}
    world.started(
        spec={"sparkConf": {"spark.password": "hunter2"}, "driverSpec": {"podTemplateSpec": template}}
    )
    assert "hunter2" not in json.dumps([world.workload(), world.job()["metadata"], world.events()])


def test_it_starts_on_admission_and_not_on_a_reservation(any_kind):
    world = any_kind
    world.queued()
    world.kueue.admit(checks=[{"name": "capacity", "state": "Pending", "message": "provisioning"}])
    world.usher.notify(world.workload())
    assert (world.suspended(), world.state()) == (True, "Pending")

    world.kueue.admit(checks=[{"name": "capacity", "state": "Ready"}])
    world.usher.notify(world.workload())
    assert (world.suspended(), world.state()) == (False, "Running")
    assert [event["reason"] for event in world.events()] == ["Started"]


def test_a_forged_payload_or_mark_starts_nothing(world):
    workload = world.queued()
    conditions = [{"type": type_, "status": "True"} for type_ in ("QuotaReserved", "Admitted")]
    assignments = [{"name": "driver"}, {"name": "executor"}]
    admission = {"clusterQueue": "shared", "podSetAssignments": assignments}
    world.usher.notify({**workload, "status": {"conditions": conditions, "admission": admission}})
    world.usher.notify(world.label(names.STATE_LABEL, "Running"))
    assert (world.suspended(), world.state()) == (True, "Pending")


def test_without_quota_the_queue_and_shape_change_in_place(world):
    before = world.queued()
    world.label(names.QUEUE_LABEL, "other")
    world.usher.notify(world.edit(world.jobs.resized(5)))
    after = world.workload()
    assert (after["metadata"]["uid"], after["spec"]["queueName"]) == (before["metadata"]["uid"], "other")
    assert world.counts() == [1, 5]


def test_quantities_are_compared_by_value(world):
    sidecar = {"name": "logs", "resources": {"limits": {"cpu": "1000m", "memory": "2048Mi"}}}
    pod_sets = world.queued(spec=world.jobs.worker_pods(containers=[{"name": "spark"}, sidecar]))["spec"][
        "podSets"
    ]
    rewritten = json.dumps(pod_sets).replace('"2Gi"', '"2147483648"').replace('"1"', '"1000m"')
    world.edit_workload({"spec": {"podSets": json.loads(rewritten)}})
    assert world.usher.writes_during(world.usher.sweep) == []


def test_an_admission_from_kueues_stale_cache_is_released(world):
    world.queued()
    world.usher.notify(world.edit(world.jobs.resized(5)))
    world.kueue.admit(generation=1)
    world.usher.notify(world.workload())
    assert (world.suspended(), world.state(), world.has_quota()) == (True, "Pending", False)


def test_a_workload_that_the_api_server_refuses_is_reported(world):
    world.submit(labels={names.QUEUE_LABEL: "Not_A_Queue"})
    assert world.reconcile() == 204
    assert (world.workloads(), world.state(), world.reasons()) == (
        [],
        "SchedulingFailure",
        ["SchedulingFailure"],
    )
    assert "queueName" in world.message(), "the API server's own words"


def test_kubectl_describe_shows_the_events(world):
    world.usher.notify(world.submit(priority="nope"))
    described = world.sandbox.kubectl("describe", world.kind.resource.qualified_name, "-n", world.namespace)
    assert "WorkloadPriorityClassNotFound" in described.stdout


def test_work_goes_on_without_the_right_to_create_events(world):
    assert world.replica_forbidden("events").notify(world.submit(priority="nope")) == 204
    assert (world.state(), world.events()) == ("Waiting", [])


def test_one_that_is_unsuspended_but_has_not_started_is_suspended_and_queued(any_kind):
    any_kind.queued(suspended=False)
    assert any_kind.suspended()


@pytest.mark.parametrize("same_name", [True, False], ids=["under the same name", "under another name"])
def test_usher_stands_back_from_another_integrations_workload(world, same_name):
    ours = world.queued("template")
    job = world.submit(suspended=False)
    name = workload_name(world.ref(), job["metadata"]["uid"]) if same_name else "theirs"
    metadata = {"labels": {names.JOB_UID_LABEL: job["metadata"]["uid"]}}
    theirs = world.create(WORKLOADS, name, metadata, spec=ours["spec"])
    world.usher.sweep()
    assert (world.workload(), world.suspended(), world.warnings()) == (None, False, ["ForeignWorkload"])
    world.usher.notify(world.delete(), "delete")
    assert theirs in world.workloads()


def test_a_resource_quota_without_room_for_the_workload_is_reported(world):
    quotas, none = (
        Resource("", "v1", "ResourceQuota", "resourcequotas"),
        {"count/workloads.kueue.x-k8s.io": "0"},
    )
    world.create(quotas, "full", spec={"hard": none})
    world.admin.patch(
        Ref(quotas, world.namespace, "full"), {"status": {"hard": none, "used": none}}, None, "status"
    )
    assert world.usher.notify(world.submit()) == 204
    assert (world.state(), world.reasons()) == ("Waiting", ["SchedulingFailure"])
