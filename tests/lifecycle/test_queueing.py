"""From submission to a start. The tests play Kueue and the operator."""

import json

import pytest

from tests.harness.jobs import JOBS
from tests.harness.usher import Usher
from usher_core.model import names
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.workload import workload_name


def test_the_workload_follows_kueues_conventions(ns, steps):
    job = ns.submit(labels={names.MAX_EXEC_TIME_LABEL: "60"}, annotations={"provreq.kueue.x-k8s.io/a": "b"})
    steps.reconcile()
    metadata, spec = ns.workload()["metadata"], ns.workload()["spec"]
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


def test_a_long_name_that_is_cut_at_a_dot_still_gives_a_workload(steps):
    name = "a" * 39 + "." + "b" * 23
    assert len(steps.queued(name)["metadata"]["name"]) <= 63


def test_no_secret_reaches_the_workload_or_the_marks(ns, steps):
    container = {"name": "spark", "env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["hunter2"]}
    template = {"metadata": {"annotations": {"token": "hunter2"}}, "spec": {"containers": [container]}}
    steps.started(
        spec={"sparkConf": {"spark.password": "hunter2"}, "driverSpec": {"podTemplateSpec": template}}
    )
    assert "hunter2" not in json.dumps([ns.workload(), ns.job()["metadata"], ns.events()])


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_it_starts_on_admission_and_not_on_a_reservation(ns, usher, kueue, steps):
    steps.queued()
    kueue.admit(checks=[{"name": "capacity", "state": "Pending", "message": "provisioning"}])
    usher.notify(ns.workload())
    assert (ns.suspended(), ns.state()) == (True, "Pending")

    kueue.admit(checks=[{"name": "capacity", "state": "Ready"}])
    usher.notify(ns.workload())
    assert (ns.suspended(), ns.state()) == (False, "Running")
    assert [event["reason"] for event in ns.events()] == ["Started"]


def test_a_forged_payload_or_mark_starts_nothing(ns, usher, steps):
    workload = steps.queued()
    conditions = [{"type": type_, "status": "True"} for type_ in ("QuotaReserved", "Admitted")]
    assignments = [{"name": "driver"}, {"name": "executor"}]
    admission = {"clusterQueue": "shared", "podSetAssignments": assignments}
    usher.notify({**workload, "status": {"conditions": conditions, "admission": admission}})
    usher.notify(ns.label(names.STATE_LABEL, "Running"))
    assert (ns.suspended(), ns.state()) == (True, "Pending")


def test_without_quota_the_queue_and_shape_change_in_place(ns, usher, steps):
    before = steps.queued()
    ns.label(names.QUEUE_LABEL, "other")
    usher.notify(ns.edit(ns.jobs.resized(5)))
    after = ns.workload()
    assert (after["metadata"]["uid"], after["spec"]["queueName"]) == (before["metadata"]["uid"], "other")
    assert ns.counts() == [1, 5]


def test_quantities_are_compared_by_value(ns, usher, steps):
    sidecar = {"name": "logs", "resources": {"limits": {"cpu": "1000m", "memory": "2048Mi"}}}
    pod_sets = steps.queued(spec=ns.jobs.worker_pods(containers=[{"name": "spark"}, sidecar]))["spec"][
        "podSets"
    ]
    rewritten = json.dumps(pod_sets).replace('"2Gi"', '"2147483648"').replace('"1"', '"1000m"')
    ns.edit_workload({"spec": {"podSets": json.loads(rewritten)}})
    assert usher.writes_during(usher.sweep) == []


def test_an_admission_from_kueues_stale_cache_is_released(ns, usher, kueue, steps):
    steps.queued()
    usher.notify(ns.edit(ns.jobs.resized(5)))
    kueue.admit(generation=1)
    usher.notify(ns.workload())
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (True, "Pending", False)


def test_a_workload_that_the_api_server_refuses_is_reported(ns, steps):
    ns.submit(labels={names.QUEUE_LABEL: "Not_A_Queue"})
    assert steps.reconcile() == 204
    assert (ns.workloads(), ns.state(), ns.reasons()) == (
        [],
        "SchedulingFailure",
        ["SchedulingFailure"],
    )
    assert "queueName" in ns.message(), "the API server's own words"


def test_kubectl_describe_shows_the_events(ns, usher):
    usher.notify(ns.submit(priority="nope"))
    described = ns.sandbox.kubectl("describe", ns.kind.resource.qualified_name, "-n", ns.name)
    assert "WorkloadPriorityClassNotFound" in described.stdout


def test_work_goes_on_without_the_right_to_create_events(ns):
    assert Usher.forbidden(ns, "events").notify(ns.submit(priority="nope")) == 204
    assert (ns.state(), ns.events()) == ("Waiting", [])


@pytest.mark.parametrize("same_name", [True, False], ids=["under the same name", "under another name"])
def test_usher_stands_back_from_another_integrations_workload(ns, usher, steps, same_name):
    ours = steps.queued("template")
    job = ns.submit(suspended=False)
    name = workload_name(ns.ref(), job["metadata"]["uid"]) if same_name else "theirs"
    metadata = {"labels": {names.JOB_UID_LABEL: job["metadata"]["uid"]}}
    theirs = ns.create(WORKLOADS, name, metadata, spec=ours["spec"])
    usher.sweep()
    assert (ns.workload(), ns.suspended(), ns.warnings()) == (None, False, ["ForeignWorkload"])
    usher.notify(ns.delete(), "delete")
    assert theirs in ns.workloads()


def test_a_resource_quota_without_room_for_the_workload_is_reported(ns, usher):
    quotas, none = (
        Resource("", "v1", "ResourceQuota", "resourcequotas"),
        {"count/workloads.kueue.x-k8s.io": "0"},
    )
    ns.create(quotas, "full", spec={"hard": none})
    ns.admin.patch(Ref(quotas, ns.name, "full"), {"status": {"hard": none, "used": none}}, None, "status")
    assert usher.notify(ns.submit()) == 204
    assert (ns.state(), ns.reasons()) == ("Waiting", ["SchedulingFailure"])
