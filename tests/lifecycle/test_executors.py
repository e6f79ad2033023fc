"""Elastic executors, as far as the API server has a say. The tests play all but Usher."""

import json

import pytest

from tests.harness.elastic import ElasticWorld, dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.scripted import SECRET, condition
from usher_cli.sandbox.process import poll
from usher_core.engine.reconcile import Reconciler
from usher_core.model import names
from usher_core.model.errors import OverQuota, Refused
from usher_core.model.resources import RESOURCE_QUOTAS, WORKLOADS, Ref, Resource
from usher_core.model.spark_settings import MAX_PENDING
from usher_core.rules.records.slots import Slots
from usher_core.rules.snapshot import Snapshot

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
BOTH_OPERATORS = pytest.mark.parametrize(
    "world", [ApacheApplications(), KubeflowApplications()], ids=str, indirect=True
)


@pytest.fixture
def world(request, any_sandbox):
    with ElasticWorld(any_sandbox, getattr(request, "param", ApacheApplications())) as world:
        yield world


def is_quiet(world):
    return world.usher.writes_during(world.usher.sweep) == []


def is_over_quota(world):
    copy = world.workload() | {"metadata": {"namespace": world.namespace, "name": "copy"}}
    try:
        return not world.admin.create(WORKLOADS, copy, dry_run=True)
    except OverQuota:
        return True


@BOTH_OPERATORS
def test_a_job_grows_gives_way_and_shrinks_with_no_write_on_it(world):
    world.with_driver()
    (first,) = world.running_executors(1)
    assert (world.counts(), condition(world.workload(), "PodsReady")) == ([1, 1], ("True", "Started"))
    version = world.job()["metadata"]["resourceVersion"]

    second, third = world.request(2)
    assert (world.slots(), world.extras()) == ([first], [second, third])
    assert (world.gated(first), world.gated(second), world.workload(second)["spec"]["priority"]) == (
        False,
        True,
        -1,
    )
    assert SECRET not in json.dumps(world.workloads())
    for executor in (second, third):
        world.admit(executor)
        world.enter(executor, "Running")
        assert condition(world.workload(executor), "PodsReady") == ("True", "Started")

    world.evict(third)
    assert (world.pod(third), world.extras()) == (None, [second])

    world.remove(first)
    world.usher.notify(world.workload())
    assert (world.slots(), world.extras()) == ([second], [])
    assert world.job()["metadata"]["resourceVersion"] == version
    assert is_quiet(world)


def test_an_extra_costs_four_writes_and_reads_neither_the_job_nor_a_list(world):
    world.with_driver()
    world.running_executors(1)

    def life():
        (extra,) = world.running_executors(1)
        world.enter(extra, "Succeeded")
        world.remove(extra)

    requests = world.usher.requests_during(life)
    assert [request for request in requests if not request.startswith("get ")] == [
        "create workloads",
        "patch pods",
        "patch workloads",
        "delete workloads",
    ]
    reads = {request.removeprefix("get ") for request in requests if request.startswith("get ")}
    assert reads == {"pods", "workloads", "clusterqueues"}


def test_each_executor_is_placed_on_the_flavor_of_its_own_quota(world):
    own = {"key": "team", "operator": "Equal", "value": "a", "effect": "NoExecute", "tolerationSeconds": 0}
    world.flavor("on-demand", nodeLabels={"pool": "on-demand"})
    world.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    world.with_driver(admission={"flavors": {"executor": "on-demand"}})
    placed, extra = world.request(2, tolerations=[own], nodeSelector={"disk": "ssd"})
    world.admit(extra, "spot")
    first, second = world.pod(placed)["spec"], world.pod(extra)["spec"]
    assert (first["nodeSelector"], SPOT in first["tolerations"]) == (
        {"disk": "ssd", "pool": "on-demand"},
        False,
    )
    assert second["nodeSelector"] == {"disk": "ssd", "pool": "spot"}
    assert (second["tolerations"][0], second["tolerations"][-1], "schedulingGates" in second) == (
        own,
        SPOT,
        False,
    )

    world.remove(placed)
    world.usher.notify(world.workload())
    assert (world.slots(), world.extras()) == ([], [extra])


def test_an_executor_that_is_larger_than_its_place_is_charged_for_what_it_is(world):
    world.with_driver()
    (large,) = world.request(requests={"cpu": "1500m", "memory": "1Gi"})
    (container,) = world.workload(large)["spec"]["podSets"][0]["template"]["spec"]["containers"]
    assert (world.slots(), world.gated(large), container["resources"]["requests"]["cpu"]) == (
        [],
        True,
        "1500m",
    )


def test_a_job_whose_executors_fit_no_place_is_warned_once(world):
    world.with_driver()
    world.request(2, requests={"cpu": "1500m"})
    world.usher.notify(world.workload())
    assert (world.warnings(), "1500m cpu where 1 is reserved" in world.message()) == (
        ["PlacesTooSmall"],
        True,
    )
    assert is_quiet(world)


def test_a_replica_that_starts_the_job_a_second_time_leaves_its_places_alone(world):
    world.queued(workers=1, spec=dynamic())
    world.kueue.admit()
    old_job, late = world.job(), world.replica()
    world.operator.report("stopped")
    world.reconcile()
    (holder,) = world.request()
    snapshot = Snapshot(world.kind, world.ref())
    Reconciler(late.cluster).reconcile(snapshot.knowing(snapshot.job_read(), old_job))
    assert world.slots() == [holder]


def test_a_claim_reads_neither_the_job_nor_its_pods(world):
    world.with_driver(guarantee=2)
    world.running_executors(2)
    requests = world.usher.requests_during(lambda: world.usher.notify(world.workload()))
    assert requests == []


def test_the_pods_are_counted_only_once_no_ready_extra_makes_up_for_a_lost_holder(world):
    world.with_driver(guarantee=3)
    first, second, *_ = world.running_executors(4)
    assert "list pods" not in world.usher.requests_during(lambda: world.remove(first))
    assert condition(world.workload(), "PodsReady") == ("True", "Started")
    world.remove(second)
    assert condition(world.workload(), "PodsReady") == ("False", "WaitForRecovery")


def test_a_move_that_is_cut_short_is_finished_when_its_event_comes_again(world):
    world.with_driver()
    holder, waiting = world.request(2)
    world.remove(holder)
    freed = world.workload()
    slots = str(Slots.of([waiting], world.pod(waiting)["metadata"]["uid"]))
    world.edit_workload({"metadata": {"annotations": {names.SLOTS_ANNOTATION: slots}}})
    world.usher.notify(freed)
    assert (world.gated(waiting), world.extras()) == (False, [])


def test_a_place_that_no_extra_took_is_offered_again_as_they_go(world):
    world.with_driver()
    holder, leaving, staying = world.running_executors(3)
    world.remove(holder)
    extra = world.workload(leaving)
    world.remove(leaving)
    world.usher.notify(extra, "delete")
    assert (world.slots(), world.extras()) == ([staying], [])


def test_a_refused_write_on_a_pod_does_not_quote_its_environment(world):
    world.with_driver()
    (pod,) = world.operator.request_executors()
    (container,) = pod["spec"]["containers"]
    container["env"].append({"name": "INJECTED", "value": "by a webhook"})
    with pytest.raises(Refused, match="may not change") as refusal:
        world.usher.cluster.patch(world.pod_ref("job-exec-1"), {"spec": {"containers": [container]}}, None)
    assert SECRET not in str(refusal.value)


def test_waiting_extras_are_lowered_before_their_job_is(world):
    world.workload_priority_class("before", 100)
    world.workload_priority_class("after", 10)
    world.with_driver(priority="before")
    _, waiting = world.request(2)
    world.usher.notify(world.label(names.PRIORITY_CLASS_LABEL, "after"))
    extra, own = world.workload(waiting), world.workload()
    assert (extra["spec"]["priority"], own["spec"]["priority"]) == (9, 10)
    assert int(extra["metadata"]["resourceVersion"]) < int(own["metadata"]["resourceVersion"])


def test_extras_follow_the_priority_of_their_job(world):
    world.with_driver()
    _, running = world.running_executors(2)
    (waiting,) = world.request()
    world.usher.notify(world.edit_workload({"spec": {"priority": 500}}))
    assert [world.workload(each)["spec"]["priority"] for each in (running, waiting)] == [499, 499]


@pytest.mark.parametrize(("priority", "in_turn"), [(500, "run run wait"), (-500, "wait run run")])
def test_a_new_priority_never_puts_a_waiting_extra_above_a_running_one(world, priority, in_turn):
    world.with_driver()
    _, first, _, last = world.request(4)
    for running in (first, last):
        world.admit(running)
    world.usher.notify(world.edit_workload({"spec": {"priority": priority}}))
    written = sorted(
        world.extras(), key=lambda each: int(world.workload(each)["metadata"]["resourceVersion"])
    )
    assert ["run" if world.has_quota(each) else "wait" for each in written] == in_turn.split()


def test_an_extra_that_is_evicted_before_it_runs_keeps_its_pod_and_its_workload(world):
    world.with_driver()
    _, extra = world.request(2)
    world.admit(extra, checks=[{"name": "capacity", "state": "Pending"}])
    world.evict(extra, "AdmissionCheck")
    assert (world.gated(extra), world.has_quota(extra)) == (True, False)
    assert condition(world.workload(extra), "Requeued") == ("False", "AdmissionCheck")
    assert is_quiet(world)


@BOTH_OPERATORS
def test_an_evicted_job_gives_its_quota_back_as_its_last_own_pod_goes(world):
    world.with_driver()
    holder, extra = world.running_executors(2)
    (waiting,) = world.request()
    world.evict("job")
    assert (world.state(), world.extras(), world.gated(waiting)) == ("Stopping", [extra], True)

    world.operator.report("stopped")
    world.remove(world.operator.pods(role="driver")[0]["metadata"]["name"])
    assert world.has_quota()
    world.remove(holder)
    assert (world.state(), world.has_quota(), world.has_quota(extra)) == ("Pending", False, True)
    world.remove(extra)
    assert world.extras() == []


def test_nothing_is_left_of_a_job_whose_driver_died(world):
    world.with_driver()
    running = world.running_executors(2)
    world.request(2)
    world.operator.report("failed")
    for pod in (world.operator.pods(role="driver")[0]["metadata"]["name"], *running):
        world.enter(pod, "Failed")
    world.usher.notify(world.workload())
    assert (world.state(), world.has_quota(), world.extras()) == ("Finished", False, [])
    assert {pod["status"]["phase"] for pod in world.operator.pods()} == {"Failed"}


def test_sweeps_alone_do_what_the_events_would_have(world):
    world.with_driver()
    first, second, third = (pod["metadata"]["name"] for pod in world.operator.request_executors(count=3))
    # With no time to work in, each executor is visited by a request of its own.
    world.usher = world.replica(work_seconds=0)
    world.usher.sweep()
    assert (world.slots(), world.extras()) == ([first], [second, third])
    for gone in (first, third):
        world.admin.delete(world.pod_ref(gone), None)
    world.usher.sweep()
    world.usher.sweep()
    assert (world.slots(), world.extras(), world.gated(second)) == ([second], [], False)
    assert is_quiet(world)


def test_a_sweep_of_settled_executors_reads_none_of_them(world):
    world.with_driver()
    world.running_executors(3)
    world.request(2)
    world.usher.sweep()
    assert not {"get pods", "get workloads"} & set(world.usher.requests_during(world.usher.sweep))


def test_events_that_carry_only_names_serve_too(world):
    world.with_driver()
    pods = world.operator.request_executors(count=2)
    for pod in pods:
        world.usher.notify(pod, "add", "ref")
    assert (world.slots(), world.extras()) == (["job-exec-1"], ["job-exec-2"])
    world.admin.delete(world.pod_ref("job-exec-2"), None)
    world.usher.notify(pods[1], "delete", "ref")
    assert world.extras() == []


def test_a_pod_that_cannot_get_its_workload_is_told_why_once(world):
    world.with_driver()
    world.request()
    quota = Resource("", "v1", "ResourceQuota", "resourcequotas")
    limit = {f"count/{WORKLOADS.qualified_name}": "1"}
    world.create(quota, "workloads", spec={"hard": limit})
    status = {"status": {"hard": limit, "used": limit}}
    world.admin.patch(Ref(quota, world.namespace, "workloads"), status, None, "status")
    assert poll(lambda: is_over_quota(world), 10)
    (odd,) = world.request()
    world.usher.sweep()
    assert (world.gated(odd), world.extras(), world.warnings(odd)) == (True, [], ["SchedulingFailure"])


def test_the_pods_of_any_job_move_it_on_with_no_retry_or_sweep(any_kind):
    world = any_kind
    world.started()
    world.operator.run(workers=3, requests={"cpu": "4"})
    pods = [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in world.operator.pods()]
    assert pods[0]["metadata"]["labels"][names.MANAGED_LABEL] == "true"
    assert world.usher.notify(pods[0]) == 204
    assert condition(world.workload(), "PodsReady") == ("True", "Started")
    assert world.warnings() == ["PodsExceedReservation"]

    world.kueue.evict()
    assert world.reconcile() == 204
    world.operator.stop()
    assert world.usher.notify(pods[0], "delete") == 204
    assert (world.state(), world.has_quota()) == ("Pending", False)


def test_an_usher_for_chosen_namespaces_has_the_rights_to_fit_a_job_to_its_surroundings(world):
    world.flavor("small")
    world.queue(["small"], cpu=3)
    quota = world.create(RESOURCE_QUOTAS, "pods", spec={"hard": {"pods": "9"}})
    ref = Ref(RESOURCE_QUOTAS, world.namespace, "pods")
    world.admin.patch(ref, {"status": quota["spec"]}, None, "status")
    world.usher = world.replica(namespaces=[world.namespace])
    world.started(workers=1, spec=dynamic(driver={}))
    assert (world.counts(), world.job()["spec"]["sparkConf"][MAX_PENDING]) == ([1, 2], "3")
