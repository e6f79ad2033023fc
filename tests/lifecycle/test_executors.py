"""Elastic executors, as far as the API server has a say. The tests play all but Usher."""

import json

import pytest

from tests.harness.elastic import dynamic
from tests.harness.jobs import JOBS, ApacheApplications, KubeflowApplications
from tests.harness.scripted import SECRET, condition
from tests.harness.usher import Usher, at_most
from usher_cli.sandbox.process import poll
from usher_core.engine.reconcile import Reconciler
from usher_core.model import names
from usher_core.model.errors import OverQuota, Refused
from usher_core.model.pod import Pod
from usher_core.model.resources import RESOURCE_QUOTAS, WORKLOADS, Ref, Resource
from usher_core.model.spark_settings import MAX_PENDING
from usher_core.rules.records.slots import Slots
from usher_core.rules.snapshot import Snapshot

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
BOTH_OPERATORS = pytest.mark.parametrize("jobs", [ApacheApplications(), KubeflowApplications()], ids=str)


def is_quiet(usher):
    return usher.writes_during(usher.sweep) == []


def is_over_quota(ns):
    copy = ns.workload() | {"metadata": {"namespace": ns.name, "name": "copy"}}
    try:
        return not ns.admin.create(WORKLOADS, copy, dry_run=True)
    except OverQuota:
        return True


@BOTH_OPERATORS
def test_a_job_grows_gives_way_and_shrinks_with_no_write_on_it(ns, usher, spark, steps):
    steps.with_driver()
    (first,) = steps.running_executors(1)
    assert (ns.counts(), condition(ns.workload(), "PodsReady")) == ([1, 1], ("True", "Started"))
    version = ns.job()["metadata"]["resourceVersion"]

    second, third = spark.request(2)
    assert (ns.slots(), [block.waits for block in ns.blocks()]) == ([first], [True])
    assert (ns.gated(first), ns.gated(second), ns.workload(second)["spec"]["priority"]) == (
        False,
        True,
        -1,
    )
    assert SECRET not in json.dumps(ns.workloads())
    for executor in (second, third):
        steps.admit(executor)
        spark.enter(executor, "Running")
        assert condition(ns.workload(executor), "PodsReady") == ("True", "Started")

    evicted = ns.pod(third)
    steps.evict(third)
    assert (ns.pod(third), ns.extras()) == (None, [second, third])
    usher.notify(evicted, "delete")
    assert ns.extras() == [second]

    spark.remove(first)
    usher.notify(ns.workload())
    assert (ns.slots(), ns.extras()) == ([second], [])
    assert ns.job()["metadata"]["resourceVersion"] == version
    assert is_quiet(usher)


def test_an_extra_in_a_block_of_its_own_costs_at_most_five_writes_and_does_not_read_the_job(
    usher, spark, steps
):
    steps.with_driver()
    steps.running_executors(1)

    def life():
        (extra,) = steps.running_executors(1)
        spark.enter(extra, "Succeeded")
        spark.remove(extra)

    requests = usher.requests_during(life)
    reads = {request for request in requests if request.startswith(("get ", "list "))}
    writes = [request for request in requests if request not in reads]
    assert at_most(writes, "create workloads", "patch pods", *["patch workloads"] * 2, "delete workloads")
    assert {read.split()[1] for read in reads} <= {"pods", "workloads", "localqueues", "clusterqueues"}


def test_each_executor_is_placed_on_the_flavor_of_its_own_quota(ns, usher, spark, steps):
    own = {"key": "team", "operator": "Equal", "value": "a", "effect": "NoExecute", "tolerationSeconds": 0}
    ns.flavor("on-demand", nodeLabels={"pool": "on-demand"})
    ns.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT])
    steps.with_driver(admission={"flavors": {"executor": "on-demand"}})
    placed, extra = spark.request(2, tolerations=[own], nodeSelector={"disk": "ssd"})
    steps.admit(extra, "spot")
    first, second = ns.pod(placed)["spec"], ns.pod(extra)["spec"]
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

    spark.remove(placed)
    usher.notify(ns.workload())
    assert (ns.slots(), ns.extras()) == ([], [extra])


def test_an_executor_that_is_larger_than_its_place_is_charged_for_what_it_is(ns, spark, steps):
    steps.with_driver()
    (large,) = spark.request(requests={"cpu": "1500m", "memory": "1Gi"})
    (container,) = ns.workload(large)["spec"]["podSets"][0]["template"]["spec"]["containers"]
    assert (ns.slots(), ns.gated(large), container["resources"]["requests"]["cpu"]) == (
        [],
        True,
        "1500m",
    )


def test_a_job_whose_executors_fit_no_place_is_warned_once(ns, usher, spark, steps):
    steps.with_driver()
    spark.request(2, requests={"cpu": "1500m"})
    usher.notify(ns.workload())
    assert (ns.warnings(), "1500m cpu where 1 is reserved" in ns.message()) == (
        ["PlacesTooSmall"],
        True,
    )
    assert is_quiet(usher)


def test_a_replica_that_starts_the_job_a_second_time_leaves_its_places_alone(
    ns, kueue, operator, spark, steps
):
    steps.queued(workers=1, spec=dynamic())
    kueue.admit()
    old_job, late = ns.job(), Usher.of(ns)
    operator.report("stopped")
    steps.reconcile()
    (holder,) = spark.request()
    snapshot = Snapshot(ns.kind, ns.ref())
    Reconciler(late.cluster).reconcile(snapshot.knowing(snapshot.job_read(), old_job))
    assert ns.slots() == [holder]


def test_a_claim_reads_neither_the_job_nor_its_pods(ns, usher, steps):
    steps.with_driver(guarantee=2)
    steps.running_executors(2)
    requests = usher.requests_during(lambda: usher.notify(ns.workload()))
    assert requests == []


def test_the_pods_are_counted_only_once_no_ready_extra_makes_up_for_a_lost_holder(ns, usher, spark, steps):
    steps.with_driver(guarantee=3)
    first, second, *_ = steps.running_executors(4)
    assert "list pods" not in usher.requests_during(lambda: spark.remove(first))
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")
    spark.remove(second)
    assert condition(ns.workload(), "PodsReady") == ("False", "WaitForRecovery")


def test_a_move_that_is_cut_short_is_finished_when_its_event_comes_again(ns, usher, spark, steps):
    steps.with_driver()
    holder, waiting = spark.request(2)
    spark.remove(holder)
    freed = ns.workload()
    slots = str(Slots().claimed_by([Pod.model_validate(ns.pod(waiting))]))
    ns.edit_workload({"metadata": {"annotations": {names.SLOTS_ANNOTATION: slots}}})
    usher.notify(freed)
    assert (ns.gated(waiting), ns.blocks()) == (False, [])


def test_a_place_that_no_extra_took_is_offered_again_as_they_go(ns, usher, spark, steps):
    steps.with_driver()
    holder, leaving, staying = steps.running_executors(3)
    spark.remove(holder)
    extra = ns.workload(leaving)
    spark.remove(leaving)
    usher.notify(extra, "delete")
    assert (ns.slots(), ns.extras()) == ([staying], [])


def test_a_refused_write_on_a_pod_does_not_quote_its_environment(ns, usher, operator, steps):
    steps.with_driver()
    (pod,) = operator.request_executors()
    (container,) = pod["spec"]["containers"]
    container["env"].append({"name": "INJECTED", "value": "by a webhook"})
    with pytest.raises(Refused, match="may not change") as refusal:
        usher.cluster.patch(ns.pod_ref("job-exec-1"), {"spec": {"containers": [container]}}, None)
    assert SECRET not in str(refusal.value)


def test_waiting_extras_are_lowered_before_their_job_is(ns, usher, spark, steps):
    ns.workload_priority_class("before", 100)
    ns.workload_priority_class("after", 10)
    steps.with_driver(priority="before")
    _, waiting = spark.request(2)
    usher.notify(ns.label(names.PRIORITY_CLASS_LABEL, "after"))
    extra, own = ns.workload(waiting), ns.workload()
    assert (extra["spec"]["priority"], own["spec"]["priority"]) == (9, 10)
    assert int(extra["metadata"]["resourceVersion"]) < int(own["metadata"]["resourceVersion"])


@pytest.mark.parametrize(("priority", "in_turn"), [(500, "run run wait"), (-500, "wait run run")])
def test_a_new_priority_never_puts_a_waiting_extra_above_a_running_one(
    ns, usher, spark, steps, priority, in_turn
):
    steps.with_driver()
    steps.running_executors(3)
    spark.request()
    usher.notify(ns.edit_workload({"spec": {"priority": priority}}))
    written = sorted(ns.blocks(), key=lambda block: int(block.workload.metadata.resource_version))
    assert ["wait" if block.waits else "run" for block in written] == in_turn.split()
    assert {block.workload.spec.priority for block in written} == {priority - 1}


def test_an_extra_that_is_evicted_before_it_runs_keeps_its_pod_and_its_workload(ns, usher, spark, steps):
    steps.with_driver()
    _, extra = spark.request(2)
    steps.admit(extra, checks=[{"name": "capacity", "state": "Pending"}])
    steps.evict(extra, "AdmissionCheck")
    assert (ns.gated(extra), ns.has_quota(extra)) == (True, False)
    assert condition(ns.workload(extra), "Requeued") == ("False", "AdmissionCheck")
    assert is_quiet(usher)


@BOTH_OPERATORS
def test_an_evicted_job_gives_its_quota_back_as_its_last_own_pod_goes(ns, operator, spark, steps):
    steps.with_driver()
    holder, extra = steps.running_executors(2)
    (waiting,) = spark.request()
    steps.evict("job")
    assert (ns.state(), ns.extras(), len(ns.blocks()), ns.gated(waiting)) == ("Stopping", [extra], 1, True)

    operator.report("stopped")
    spark.remove(operator.pods(role="driver")[0]["metadata"]["name"])
    assert ns.has_quota()
    spark.remove(holder)
    assert (ns.state(), ns.has_quota(), ns.has_quota(extra)) == ("Pending", False, True)
    spark.remove(extra)
    assert ns.blocks() == []


def test_nothing_is_left_of_a_job_whose_driver_died(ns, operator, spark, steps):
    steps.with_driver()
    running = steps.running_executors(2)
    spark.request(2)
    operator.report("failed")
    for pod in (operator.pods(role="driver")[0]["metadata"]["name"], *running):
        spark.enter(pod, "Failed")
    steps.finished()
    assert (ns.state(), ns.has_quota(), ns.blocks()) == ("Finished", False, [])
    assert {pod["status"]["phase"] for pod in operator.pods()} == {"Failed"}


def test_sweeps_alone_do_what_the_events_would_have(ns, usher, operator, steps):
    steps.with_driver()
    first, second, third = (pod["metadata"]["name"] for pod in operator.request_executors(count=3))
    # With no time to work in, each executor is visited by a request of its own.
    usher.restart(work_seconds=0)
    usher.sweep()
    assert (ns.slots(), ns.block_of(third).waits) == ([first], True)
    for gone in (first, third):
        ns.admin.delete(ns.pod_ref(gone), None)
    usher.sweep()
    usher.sweep()
    assert (ns.slots(), ns.blocks(), ns.gated(second)) == ([second], [], False)
    assert is_quiet(usher)


def test_a_sweep_of_settled_executors_reads_none_of_them(usher, spark, steps):
    steps.with_driver()
    steps.running_executors(3)
    spark.request(2)
    usher.sweep()
    assert not {"get pods", "get workloads"} & set(usher.requests_during(usher.sweep))


def test_events_that_carry_only_names_serve_too(ns, usher, kueue, operator, steps):
    steps.with_driver()
    _, extra, waiting = pods = operator.request_executors(count=3)
    for pod in pods:
        usher.notify(pod, "add", "ref")
    kueue.admit("job-exec-2")
    usher.notify(ns.workload("job-exec-2"), "update", "ref")
    assert (ns.slots(), ns.extras(), len(ns.blocks())) == (["job-exec-1"], ["job-exec-2"], 2)
    for pod in (extra, waiting):
        ns.admin.delete(ns.pod_ref(pod["metadata"]["name"]), None)
        usher.notify(pod, "delete", "ref")
    assert ns.blocks() == []


def test_a_pod_that_cannot_get_its_workload_is_told_why_once(ns, usher, spark, steps):
    steps.with_driver()
    spark.request()
    quota = Resource("", "v1", "ResourceQuota", "resourcequotas")
    limit = {f"count/{WORKLOADS.qualified_name}": "1"}
    ns.create(quota, "workloads", spec={"hard": limit})
    status = {"status": {"hard": limit, "used": limit}}
    ns.admin.patch(Ref(quota, ns.name, "workloads"), status, None, "status")
    assert poll(lambda: is_over_quota(ns), 10)
    (odd,) = spark.request()
    usher.sweep()
    assert (ns.gated(odd), ns.blocks(), ns.warnings(odd)) == (True, [], ["SchedulingFailure"])


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_the_pods_of_any_job_move_it_on_with_no_retry_or_sweep(ns, usher, kueue, operator, steps):
    steps.started()
    operator.run(workers=3, requests={"cpu": "4"})
    pods = [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in operator.pods()]
    assert pods[0]["metadata"]["labels"][names.MANAGED_LABEL] == "true"
    assert usher.notify(pods[0]) == 204
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")
    assert ns.warnings() == ["PodsExceedReservation"]

    kueue.evict()
    assert steps.reconcile() == 204
    operator.stop()
    assert usher.notify(pods[0], "delete") == 204
    assert (ns.state(), ns.has_quota()) == ("Pending", False)


def test_an_usher_for_chosen_namespaces_has_the_rights_to_fit_a_job_to_its_surroundings(ns, steps):
    ns.flavor("small")
    ns.queue(["small"], cpu=3)
    quota = ns.create(RESOURCE_QUOTAS, "pods", spec={"hard": {"pods": "9"}})
    ref = Ref(RESOURCE_QUOTAS, ns.name, "pods")
    ns.admin.patch(ref, {"status": quota["spec"]}, None, "status")
    steps.started(workers=1, spec=dynamic(driver={}))
    assert (ns.counts(), ns.job()["spec"]["sparkConf"][MAX_PENDING]) == ([1, 2], "3")
