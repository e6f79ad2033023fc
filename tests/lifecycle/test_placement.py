"""What an admission puts into a job, and takes out again. The tests play Kueue and the operator."""

from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.manifest import dig

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
MINE = {"key": "mine", "operator": "Exists"}


def pods(world):
    """Each role's pod template, as the operator would now submit it."""
    return {pod_set.name: pod_set.template for pod_set in world.kind.pod_sets(world.job())}


def evict_and_release(world):
    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    world.reconcile()
    assert world.state() == "Pending"


def test_each_role_gets_its_own_flavor_and_the_updates_of_its_checks(any_kind):
    world, leader, workers = any_kind, any_kind.jobs.leader, any_kind.jobs.workers
    world.flavor("steady", nodeLabels={"pool": "steady"})
    world.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    update = {"name": workers, "annotations": {"capacity": "r-1"}, "nodeSelector": {"zone": "a"}}
    checks = [{"name": "capacity", "state": "Ready", "podSetUpdates": [update]}]
    world.started(admission={"flavors": {leader: "steady", workers: "spot"}, "checks": checks})

    placed = pods(world)
    if workers == "executor":
        (executor,) = world.operator.request_executors()
        world.usher.notify(executor, "add")
        (placed[workers],) = world.operator.pods()
    assert world.job()["metadata"]["generation"] == 2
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
        names.WORKLOAD_ANNOTATION: world.workload_ref().name,
    }


def test_the_next_start_has_the_users_placement_and_nothing_of_the_old_admission(any_kind):
    world, workers = any_kind, any_kind.jobs.workers
    world.flavor("spot", nodeLabels={"pool": "spot", "disk": "ssd"}, tolerations=[SPOT, MINE])
    world.flavor("steady", nodeLabels={"tier": "steady"})
    own = world.jobs.worker_pods(nodeSelector={"disk": "ssd"}, tolerations=[MINE])
    written = world.submit("twin", spec=own)["spec"]
    world.running(spec=own, admission={"flavors": {workers: "spot"}})

    evict_and_release(world)
    assert world.job()["spec"] == written
    world.kueue.admit(flavors={workers: "steady"})
    world.reconcile()
    pod = pods(world)[workers]["spec"]
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"disk": "ssd", "tier": "steady"}, [MINE])


def test_a_conflict_with_the_users_values_frees_the_quota_until_an_edit(world):
    world.flavor("spot", nodeLabels={"pool": "spot"})
    first = world.queued(spec=world.jobs.worker_pods(nodeSelector={"pool": "mine"}))
    world.kueue.admit(flavors={world.jobs.workers: "spot"})
    assert world.reconcile() == 204
    assert (world.suspended(), world.state(), world.has_quota()) == (True, "SchedulingFailure", False)
    assert condition(world.workload(), "Finished") == ("True", "FailedToStart")
    assert world.reasons() == ["SchedulingFailure"]
    assert world.usher.writes_during(world.usher.sweep) == []

    world.usher.notify(world.edit(world.jobs.worker_pods(nodeSelector={"pool": "spot"})))
    assert world.state() == "Pending"
    assert world.workload()["metadata"]["uid"] != first["metadata"]["uid"]


def test_topology_is_requested_from_annotations_and_the_pods_are_gated(any_kind):
    world, leader, workers = any_kind, any_kind.jobs.leader, any_kind.jobs.workers
    asked = world.jobs.worker_annotations({"kueue.x-k8s.io/podset-required-topology": "rack"})
    world.started(spec=asked, admission={"topology": True})
    requests = [pod_set.get("topologyRequest") for pod_set in world.workload()["spec"]["podSets"]]
    assert requests == [None, {"required": "rack"}]
    placed = pods(world)
    assert [pod["spec"]["schedulingGates"][-1] for pod in placed.values()] == [
        {"name": names.TOPOLOGY_GATE}
    ] * 2
    unconstrained = "kueue.x-k8s.io/podset-unconstrained-topology"
    assert {role: pod["metadata"]["annotations"].get(unconstrained) for role, pod in placed.items()} == {
        leader: "true",
        workers: None,
    }


def failed_to_start(world):
    world.flavor("spot", nodeLabels={"pool": "spot"})
    world.queued(spec=world.jobs.worker_pods(nodeSelector={"pool": "mine"}))
    world.kueue.admit(flavors={world.jobs.workers: "spot"})
    world.reconcile()
    return world.workload()


def test_a_failed_start_outlasts_a_workload_that_kueue_deletes_for_its_age(world):
    workload = failed_to_start(world)
    world.edit_workload({"metadata": {"finalizers": None}})
    world.admin.delete(world.workload_ref(), None)
    world.usher.notify(workload, "delete")
    assert (world.state(), world.workload(), world.warnings()) == (
        "SchedulingFailure",
        None,
        ["SchedulingFailure"],
    )
    assert world.usher.writes_during(world.usher.sweep) == []

    world.usher.notify(world.edit(world.jobs.harmless_edit()))
    assert world.state() == "Pending"
    assert names.FAILED_START_ANNOTATION not in world.job()["metadata"]["annotations"]


def test_a_user_who_deletes_the_workload_of_a_failed_start_gets_another_try(world):
    failed_to_start(world)
    world.admin.delete(world.workload_ref(), None)
    world.usher.notify(world.workload())
    assert world.state() == "Pending"
