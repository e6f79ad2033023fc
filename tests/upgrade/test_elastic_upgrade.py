"""Today's Usher takes over the elastic jobs, driver pods and client-mode executors that 2829f7a left.

The tests play Kueue, the operators, Spark, the kubelet and the garbage collector.
"""

import pytest

from tests.deploy.spark_pods import settings_of
from tests.faults.elastic.facts import slots
from tests.harness.drivers import DriverPods
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.upgrade.released import cases_of
from tests.upgrade.released_elastic import RECORDED, Released
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS

APPLICATIONS, DRIVERS = [ApacheApplications(), KubeflowApplications()], [DriverPods()]
WITH_SLOTS = ("running", "running with an evicted extra")
RUNS = (*WITH_SLOTS, "running with no places", "running with oversize executors")
CLIENT_MODE, OWN_LIMIT = "client mode", "pending with its own failure limit"
UNSTARTED = ("pending", "admitted", OWN_LIMIT)
FLAVOR, PRIORITY = "old-spot", 100
EXECUTOR_LABEL = "spark.kubernetes.executor.label."
JAVA_INT_MAX = 2**31 - 1


def recorded(*states, kinds=(*APPLICATIONS, *DRIVERS), sampled=False):
    return cases_of(RECORDED, states, kinds, sampled)


@pytest.fixture
def ns(sandbox, jobs):
    with Namespace(sandbox, jobs) as ns:
        yield ns


@pytest.fixture
def released(ns, usher, state):
    return Released(ns, usher, state).load()


def pods(ns):
    return {pod["metadata"]["name"]: pod for pod in ns.admin.list(PODS, ns.name)}


def owner_of(workload):
    return next((each["name"] for each in dig(workload, "metadata", "ownerReferences") or ()), None)


def old_extras(ns):
    """Return the executors that still have a Workload of their own."""
    return sorted(name for name in map(owner_of, ns.workloads()) if name and name.startswith("job-exec-"))


def quota_of_ungated_pods(ns):
    """Return the UID and admission of the Workload that covers each ungated pod, or None if none does."""
    workloads = {each["metadata"]["name"]: each for each in ns.workloads()}
    job = next((each for each in workloads.values() if owner_of(each) == "job"), None)

    def quota(name, pod):
        role = pod["metadata"]["labels"]["spark-role"]
        if role == "driver" or name in slots(job or {}):
            workload, holders = job, [name] if role == "driver" else slots(job)
        else:
            workload = workloads.get(pod["metadata"]["annotations"][names.WORKLOAD_ANNOTATION], {})
            # An extra of the release owns its Workload, which has no record of slots.
            holders = slots(workload) or [owner_of(workload)]
        if not workload or name not in holders or pods_covered(workload, role) < len(holders):
            return None
        return workload["metadata"]["uid"], workload["status"]["admission"]

    ungated = {name: pod for name, pod in pods(ns).items() if not pod["spec"].get("schedulingGates")}
    return {name: quota(name, pod) for name, pod in ungated.items()}


def pods_covered(workload, pod_set):
    """Return how many pods of this pod set Kueue holds quota for."""
    if (condition(workload, "Finished") or ("False",))[0] == "True":
        return 0
    granted = dig(workload, "status", "admission", "podSetAssignments") or ()
    given_back = dig(workload, "status", "reclaimablePods") or ()
    suspended, freed = (
        sum(e["count"] for e in each if e["name"] == pod_set) for each in (granted, given_back)
    )
    return suspended - freed


def assert_settled(ns, usher):
    assert None not in quota_of_ungated_pods(ns).values()
    assert usher.writes_during(usher.sweep) == []


def collect_garbage(ns, spark, owner):
    """Delete the pods that name this pod's UID as their owner, as the garbage collector would."""
    for name, pod in pods(ns).items():
        owners = [each["uid"] for each in pod["metadata"].get("ownerReferences", ())]
        # Usher may delete a gated one first.
        if owner["metadata"]["uid"] in owners and ns.pod(name):
            spark.remove(name)


def admit_and_start(steps):
    steps.kueue.admit(flavors={"driver": FLAVOR, "executor": FLAVOR})
    assert steps.usher.notify(steps.ns.workload()) == 204


def test_every_recorded_state_is_tested():
    assert {state for states in RECORDED.values() for state in states} == {*RUNS, *UNSTARTED, CLIENT_MODE}


@recorded(*RUNS, CLIENT_MODE)
def test_a_run_keeps_its_pods_and_its_quota_and_goes_on(ns, usher, steps, released, state):
    executors = released.executors
    job = None if state == CLIENT_MODE else ns.job()
    staying = {name: pod for name, pod in pods(ns).items() if name != executors.get("evicted")}
    quota = {name: each for name, each in quota_of_ungated_pods(ns).items() if name in staying}
    assert (executors["running"] in quota, None in quota.values()) == (True, False)

    usher.sweep()
    if job:
        # The sweep's writes for the executors cause this event.
        usher.notify(ns.workload())
        assert (ns.state(), ns.job()["spec"]) == ("Running", job["spec"]), ns.message()
    after = pods(ns)
    assert after.keys() == staying.keys(), "only an evicted extra is deleted"
    assert [after[name]["spec"] for name in quota] == [staying[name]["spec"] for name in quota]
    assert quota.items() <= quota_of_ungated_pods(ns).items()
    running = executors["running"]
    assert old_extras(ns) == [running], "a Workload that no pod runs in makes way for a block"
    assert_settled(ns, usher)

    new = released.request_executor("job-exec-9")
    gated = [name for name in pods(ns) if ns.gated(name)]
    assert {executors["waiting"], new} <= set(gated)
    for name in gated:
        if ns.gated(name):
            spec = ns.workload(name)["spec"]
            # Where a run has no slot to use, its first executors may have the job's own priority.
            assert (spec["queueName"], 0 < spec["priority"] <= PRIORITY - (state in WITH_SLOTS)) == (
                "team",
                True,
            )
            steps.admit(name, FLAVOR)
    assert [ns.pod(name)["spec"]["nodeSelector"] for name in gated] == [{"pool": "spot"}] * len(gated)
    assert (ns.extras(), old_extras(ns)) == (sorted([running, *gated]), [running])

    preempted = ns.pod(running)
    steps.evict(running)
    assert ns.pod(running) is None
    usher.notify(preempted, "delete")
    assert (ns.extras(), old_extras(ns)) == (gated, [])
    assert None not in quota_of_ungated_pods(ns).values()


@recorded("running")
def test_a_freed_slot_is_taken_by_an_old_extra_and_later_by_a_new_executor(ns, usher, spark, released):
    executors = released.executors
    spark.remove(executors["placed"])
    usher.notify(ns.workload())
    assert (ns.slots(), old_extras(ns)) == ([executors["running"]], [])
    assert None not in quota_of_ungated_pods(ns).values()

    for role in ("admitted", "waiting", "running"):
        spark.remove(executors[role])
    new = released.request_executor("job-exec-9")
    assert (ns.slots(), ns.gated(new), ns.blocks()) == ([new], False, [])
    assert ns.state() == "Running"


@recorded(*RUNS, kinds=APPLICATIONS, sampled=True)
def test_an_evicted_application_releases_everything_and_is_requeued_as_written(
    ns, usher, operator, steps, released
):
    steps.evict("job")
    assert (ns.state(), ns.suspended(), ns.has_quota()) == ("Stopping", True, True)
    assert None not in quota_of_ungated_pods(ns).values()

    operator.stop()
    usher.sweep()
    assert (ns.state(), ns.has_quota(), ns.blocks()) == ("Pending", False, [])
    assert ns.job()["spec"] == released.written
    assert not dig(ns.workload(), "status", "reclaimablePods"), "the next run needs all its slots"


@recorded("running", "running with oversize executors", kinds=APPLICATIONS, sampled=True)
def test_an_application_that_ends_releases_everything(ns, usher, operator, released):
    spec = ns.job()["spec"] | {"suspend": None}
    operator.stop(phase="succeeded")
    usher.sweep()
    assert (ns.state(), ns.has_quota(), ns.blocks()) == ("Finished", False, [])
    # Usher may suspend a finished job, but restores nothing: an edit makes some operators run it again.
    assert ns.job()["spec"] | {"suspend": None} == spec


@recorded("running", kinds=DRIVERS)
def test_an_evicted_driver_is_deleted_and_leaves_nothing(ns, usher, spark, steps, released):
    driver = ns.job()
    steps.evict("job")
    usher.sweep()
    assert (ns.pod(released.executors["placed"]), ns.pod("job")) == (None, None)
    assert ns.has_quota(released.executors["running"])
    collect_garbage(ns, spark, driver)
    assert (pods(ns), ns.workloads()) == ({}, [])


@recorded("running", kinds=DRIVERS)
def test_a_driver_that_ends_releases_everything_after_its_executors(ns, usher, spark, released):
    spark.enter("job", "Succeeded")
    assert ns.state() == "Stopping"
    assert quota_of_ungated_pods(ns)[released.executors["placed"]] is not None
    collect_garbage(ns, spark, ns.job())
    usher.sweep()
    assert (ns.state(), ns.has_quota(), ns.blocks()) == ("Finished", False, [])


@recorded(CLIENT_MODE)
def test_a_client_mode_session_that_ends_releases_everything(ns, usher, spark, released):
    # Only a sweep finds the Workloads of its gated executors, since those do not name their session.
    usher.sweep()
    for name in released.executors.values():
        spark.remove(name)
    assert ns.workloads() == []


@recorded("pending", "admitted", kinds=APPLICATIONS, sampled=True)
def test_an_application_that_has_not_started_runs_and_is_later_requeued_as_written(
    ns, usher, operator, spark, steps, released, state
):
    usher.sweep()
    assert_settled(ns, usher)
    # An admitted job may be queued again, because its default guarantee is sized by today's rule.
    if state == "pending" or ns.suspended():
        assert (ns.state(), ns.has_quota(), ns.job()["spec"]) == ("Pending", False, released.written)
        admit_and_start(steps)
    assert (ns.state(), len(ns.workloads())) == ("Running", 1), ns.message()
    assert ns.workload()["spec"]["priority"] == PRIORITY

    operator.run(workers=0)
    (executor,) = spark.request()
    assert (ns.slots(), ns.gated(executor)) == ([executor], False)

    steps.evict("job")
    operator.stop()
    usher.sweep()
    assert (ns.state(), ns.has_quota(), ns.job()["spec"]) == ("Pending", False, released.written)


@recorded(*UNSTARTED, kinds=DRIVERS)
def test_a_waiting_driver_starts_with_a_valid_value_in_every_argument(
    ns, usher, spark, steps, released, state
):
    usher.sweep()
    assert (ns.state(), ns.job()["spec"], len(ns.workloads())) == ("Pending", released.written, 1)
    assert_settled(ns, usher)

    admit_and_start(steps)
    assert (ns.state(), ns.suspended()) == ("Running", False), ns.message()
    settings = settings_of(ns.job())
    failures = int(settings.pop("spark.executor.maxNumFailures"))
    assert failures == (7 if state == OWN_LIMIT else JAVA_INT_MAX)
    assert ns.counts()[1] < int(settings.pop("spark.kubernetes.allocation.maxPendingPods")) <= JAVA_INT_MAX

    # The other arguments label its executors. Only the right values get one of them a slot.
    labels = {key.removeprefix(EXECUTOR_LABEL): value for key, value in settings.items()}
    assert labels.keys() == {names.MANAGED_LABEL, names.OWNER_LABEL, names.GUARANTEE_LABEL}
    spark.enter("job", "Running")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": ns.job()["metadata"]["uid"]}
    executor = spark.create_executor(labels, [owner | {"controller": True}])
    usher.notify(executor, "add")
    name = executor["metadata"]["name"]
    assert (ns.slots(), ns.gated(name)) == ([name], False)
