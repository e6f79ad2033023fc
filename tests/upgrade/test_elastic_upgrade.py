"""Today's Usher takes over the elastic jobs, driver pods and client-mode executors that 2829f7a left.

The tests play Kueue, the operators, Spark, the kubelet and the garbage collector.
"""

import pytest

from tests.deploy.spark_pods import settings_of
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


def quota_of_ungated_pods(ns):
    """Return the UID and admission of the Workload that covers each ungated pod, or None if none does."""
    by_owner = {each["metadata"]["ownerReferences"][0]["name"]: each for each in ns.workloads()}
    holders = ns.slots() if "job" in by_owner else []

    def quota(name, pod):
        role = pod["metadata"]["labels"]["spark-role"]
        is_guaranteed = role == "driver" or name in holders
        workload = by_owner.get("job" if is_guaranteed else name)
        if workload is None or pods_covered(workload, role) < (len(holders) if name in holders else 1):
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
        if owner["metadata"]["uid"] in [each["uid"] for each in pod["metadata"].get("ownerReferences", ())]:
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
    extras = sorted(name for role, name in executors.items() if role not in ("placed", "evicted"))
    assert ns.extras() == extras
    assert [name for name in extras if ns.gated(name)] == [executors["waiting"]]
    assert_settled(ns, usher)

    new = released.request_executor("job-exec-9")
    assert (ns.gated(new), ns.workload(new)["spec"]["queueName"]) == (True, "team")
    # Where a run has no place to use, its first executors may have the job's own priority.
    allowed = {PRIORITY - 1} if state in WITH_SLOTS else {PRIORITY - 1, PRIORITY}
    assert {ns.workload(name)["spec"]["priority"] for name in (*extras, new)} <= allowed

    for name in (executors["waiting"], new):
        steps.admit(name, FLAVOR)
        assert (ns.gated(name), ns.pod(name)["spec"]["nodeSelector"]) == (False, {"pool": "spot"})

    steps.evict(executors["running"])
    assert (ns.pod(executors["running"]), ns.workload(executors["running"])) == (None, None)
    assert None not in quota_of_ungated_pods(ns).values()


@recorded("running")
def test_a_freed_place_is_taken_by_an_old_extra_and_later_by_a_new_executor(ns, usher, spark, released):
    extras = {name for role, name in released.executors.items() if role != "placed"}
    spark.remove(released.executors["placed"])
    usher.notify(ns.workload())
    (holder,) = ns.slots()
    assert (holder in extras, ns.gated(holder), ns.extras()) == (True, False, sorted(extras - {holder}))

    for name in (*ns.extras(), holder):
        spark.remove(name)
    new = released.request_executor("job-exec-9")
    assert (ns.slots(), ns.gated(new), ns.extras()) == ([new], False, [])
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
    assert (ns.state(), ns.has_quota(), ns.extras()) == ("Pending", False, [])
    assert ns.job()["spec"] == released.written
    assert not dig(ns.workload(), "status", "reclaimablePods"), "the next run needs all its places"


@recorded("running", "running with oversize executors", kinds=APPLICATIONS, sampled=True)
def test_an_application_that_ends_releases_everything(ns, usher, operator, released):
    spec = ns.job()["spec"] | {"suspend": None}
    operator.stop(phase="succeeded")
    usher.sweep()
    assert (ns.state(), ns.has_quota(), ns.extras()) == ("Finished", False, [])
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
    assert (ns.state(), ns.has_quota(), ns.extras()) == ("Finished", False, [])


@recorded(CLIENT_MODE)
def test_a_client_mode_session_that_ends_releases_everything(ns, spark, released):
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

    # The other arguments label its executors. Only the right values get one of them a place.
    labels = {key.removeprefix(EXECUTOR_LABEL): value for key, value in settings.items()}
    assert labels.keys() == {names.MANAGED_LABEL, names.OWNER_LABEL, names.GUARANTEE_LABEL}
    spark.enter("job", "Running")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": ns.job()["metadata"]["uid"]}
    executor = spark.create_executor(labels, [owner | {"controller": True}])
    usher.notify(executor, "add")
    name = executor["metadata"]["name"]
    assert (ns.slots(), ns.gated(name)) == ([name], False)
