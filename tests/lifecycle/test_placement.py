"""What an admission puts into a job, and takes out again. The tests play Kueue and the operator."""

import pytest

from tests.harness.jobs import JOBS
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.manifest import dig

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
MINE = {"key": "mine", "operator": "Exists"}


def pods(ns):
    """Each role's pod template, as the operator would now submit it."""
    return {pod_set.name: pod_set.template for pod_set in ns.kind.pod_sets(ns.job())}


def evict_and_release(steps):
    steps.kueue.evict()
    steps.reconcile()
    steps.operator.stop()
    steps.reconcile()
    assert steps.ns.state() == "Pending"


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_each_role_gets_its_own_flavor_and_the_updates_of_its_checks(ns, usher, operator, steps):
    leader, workers = ns.jobs.leader, ns.jobs.workers
    ns.flavor("steady", nodeLabels={"pool": "steady"})
    ns.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    update = {"name": workers, "annotations": {"capacity": "r-1"}, "nodeSelector": {"zone": "a"}}
    checks = [{"name": "capacity", "state": "Ready", "podSetUpdates": [update]}]
    steps.started(admission={"flavors": {leader: "steady", workers: "spot"}, "checks": checks})

    placed = pods(ns)
    if workers == "executor":
        (executor,) = operator.request_executors()
        usher.notify(executor, "add")
        (placed[workers],) = operator.pods()
    assert ns.job()["metadata"]["generation"] == 2
    assert {
        role: (dig(pod, "spec", "nodeSelector"), SPOT in (dig(pod, "spec", "tolerations") or ()))
        for role, pod in placed.items()
    } == {
        leader: ({"pool": "steady"}, False),
        workers: ({"pool": "spot", "zone": "a"}, True),
    }
    metadata = placed[workers]["metadata"]
    assert {key: value for key, value in metadata["labels"].items() if key.startswith("kueue.x-k8s.io/")} == {
        names.POD_SET_LABEL: workers,
        names.LOCAL_QUEUE_LABEL: "team",
        names.CLUSTER_QUEUE_LABEL: "shared",
    }
    assert [pod["metadata"]["labels"][names.MANAGED_LABEL] for pod in placed.values()] == ["true", "true"]
    assert metadata["annotations"] == {
        "capacity": "r-1",
        names.WORKLOAD_ANNOTATION: ns.workload_ref().name,
    }


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_the_next_start_has_the_users_placement_and_nothing_of_the_old_admission(ns, kueue, steps):
    workers = ns.jobs.workers
    ns.flavor("spot", nodeLabels={"pool": "spot", "disk": "ssd"}, tolerations=[SPOT, MINE])
    ns.flavor("steady", nodeLabels={"tier": "steady"})
    own = ns.jobs.worker_pods(nodeSelector={"disk": "ssd"}, tolerations=[MINE])
    written = ns.submit("twin", spec=own)["spec"]
    steps.running(spec=own, admission={"flavors": {workers: "spot"}})

    evict_and_release(steps)
    assert ns.job()["spec"] == written
    kueue.admit(flavors={workers: "steady"})
    steps.reconcile()
    pod = pods(ns)[workers]["spec"]
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"disk": "ssd", "tier": "steady"}, [MINE])


def test_a_conflict_with_the_users_values_frees_the_quota_until_an_edit(ns, usher, kueue, steps):
    ns.flavor("spot", nodeLabels={"pool": "spot"})
    first = steps.queued(spec=ns.jobs.worker_pods(nodeSelector={"pool": "mine"}))
    kueue.admit(flavors={ns.jobs.workers: "spot"})
    assert steps.reconcile() == 204
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (True, "SchedulingFailure", False)
    assert condition(ns.workload(), "Finished") == ("True", "FailedToStart")
    assert ns.reasons() == ["SchedulingFailure"]
    assert usher.writes_during(usher.sweep) == []

    usher.notify(ns.edit(ns.jobs.worker_pods(nodeSelector={"pool": "spot"})))
    assert ns.state() == "Pending"
    assert ns.workload()["metadata"]["uid"] != first["metadata"]["uid"]


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_topology_is_requested_from_annotations_and_the_pods_are_gated(ns, steps):
    leader, workers = ns.jobs.leader, ns.jobs.workers
    asked = ns.jobs.worker_annotations({"kueue.x-k8s.io/podset-required-topology": "rack"})
    steps.started(spec=asked, admission={"topology": True})
    requests = [pod_set.get("topologyRequest") for pod_set in ns.workload()["spec"]["podSets"]]
    assert requests == [None, {"required": "rack"}]
    placed = pods(ns)
    assert [pod["spec"]["schedulingGates"][-1] for pod in placed.values()] == [
        {"name": names.TOPOLOGY_GATE}
    ] * 2
    unconstrained = "kueue.x-k8s.io/podset-unconstrained-topology"
    assert {role: pod["metadata"]["annotations"].get(unconstrained) for role, pod in placed.items()} == {
        leader: "true",
        workers: None,
    }


def failed_to_start(steps):
    steps.ns.flavor("spot", nodeLabels={"pool": "spot"})
    steps.queued(spec=steps.ns.jobs.worker_pods(nodeSelector={"pool": "mine"}))
    steps.kueue.admit(flavors={steps.ns.jobs.workers: "spot"})
    steps.reconcile()
    return steps.ns.workload()


def test_a_failed_start_outlasts_a_workload_that_kueue_deletes_for_its_age(ns, usher, steps):
    workload = failed_to_start(steps)
    ns.edit_workload({"metadata": {"finalizers": None}})
    ns.admin.delete(ns.workload_ref(), None)
    usher.notify(workload, "delete")
    assert (ns.state(), ns.workload(), ns.warnings()) == (
        "SchedulingFailure",
        None,
        ["SchedulingFailure"],
    )
    assert usher.writes_during(usher.sweep) == []

    usher.notify(ns.edit(ns.jobs.harmless_edit()))
    assert ns.state() == "Pending"
    assert names.FAILED_START_ANNOTATION not in ns.job()["metadata"]["annotations"]


def test_a_user_who_deletes_the_workload_of_a_failed_start_gets_another_try(ns, usher, steps):
    failed_to_start(steps)
    ns.admin.delete(ns.workload_ref(), None)
    usher.notify(ns.workload())
    assert ns.state() == "Pending"
