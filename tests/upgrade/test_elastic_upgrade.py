"""Today's Usher takes over the elastic jobs, driver pods and client-mode executors that 2829f7a left.

The tests play Kueue, the operators, Spark, the kubelet and the garbage collector.
"""

import pytest

from tests.deploy.spark_pods import settings_of
from tests.harness.drivers import DriverPods, DriverWorld
from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications, KubeflowApplications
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
def world(sandbox, jobs):
    with DriverWorld(sandbox) if jobs in DRIVERS else ElasticWorld(sandbox, jobs) as world:
        yield world


@pytest.fixture
def released(world, state):
    return Released(world, state).load()


def pods(world):
    return {pod["metadata"]["name"]: pod for pod in world.admin.list(PODS, world.namespace)}


def quota_of_ungated_pods(world):
    """Return the UID and admission of the Workload that covers each ungated pod, or None if none does."""
    by_owner = {each["metadata"]["ownerReferences"][0]["name"]: each for each in world.workloads()}
    holders = world.slots() if "job" in by_owner else []

    def quota(name, pod):
        role = pod["metadata"]["labels"]["spark-role"]
        is_guaranteed = role == "driver" or name in holders
        workload = by_owner.get("job" if is_guaranteed else name)
        if workload is None or pods_covered(workload, role) < (len(holders) if name in holders else 1):
            return None
        return workload["metadata"]["uid"], workload["status"]["admission"]

    ungated = {name: pod for name, pod in pods(world).items() if not pod["spec"].get("schedulingGates")}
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


def assert_settled(world):
    assert None not in quota_of_ungated_pods(world).values()
    assert world.usher.writes_during(world.usher.sweep) == []


def collect_garbage(world, owner):
    """Delete the pods that name this pod's UID as their owner, as the garbage collector would."""
    for name, pod in pods(world).items():
        if owner["metadata"]["uid"] in [each["uid"] for each in pod["metadata"].get("ownerReferences", ())]:
            world.remove(name)


def admit_and_start(world):
    world.kueue.admit(flavors={"driver": FLAVOR, "executor": FLAVOR})
    assert world.usher.notify(world.workload()) == 204


def test_every_recorded_state_is_tested():
    assert {state for states in RECORDED.values() for state in states} == {*RUNS, *UNSTARTED, CLIENT_MODE}


@recorded(*RUNS, CLIENT_MODE)
def test_a_run_keeps_its_pods_and_its_quota_and_goes_on(world, released, state):
    executors = released.executors
    job = None if state == CLIENT_MODE else world.job()
    staying = {name: pod for name, pod in pods(world).items() if name != executors.get("evicted")}
    quota = {name: each for name, each in quota_of_ungated_pods(world).items() if name in staying}
    assert (executors["running"] in quota, None in quota.values()) == (True, False)

    world.usher.sweep()
    if job:
        # The sweep's writes for the executors cause this event.
        world.usher.notify(world.workload())
        assert (world.state(), world.job()["spec"]) == ("Running", job["spec"]), world.message()
    after = pods(world)
    assert after.keys() == staying.keys(), "only an evicted extra is deleted"
    assert [after[name]["spec"] for name in quota] == [staying[name]["spec"] for name in quota]
    assert quota.items() <= quota_of_ungated_pods(world).items()
    extras = sorted(name for role, name in executors.items() if role not in ("placed", "evicted"))
    assert world.extras() == extras
    assert [name for name in extras if world.gated(name)] == [executors["waiting"]]
    assert_settled(world)

    new = released.request_executor("job-exec-9")
    assert (world.gated(new), world.workload(new)["spec"]["queueName"]) == (True, "team")
    # Where a run has no place to use, its first executors may have the job's own priority.
    allowed = {PRIORITY - 1} if state in WITH_SLOTS else {PRIORITY - 1, PRIORITY}
    assert {world.workload(name)["spec"]["priority"] for name in (*extras, new)} <= allowed

    for name in (executors["waiting"], new):
        world.admit(name, FLAVOR)
        assert (world.gated(name), world.pod(name)["spec"]["nodeSelector"]) == (False, {"pool": "spot"})

    world.evict(executors["running"])
    assert (world.pod(executors["running"]), world.workload(executors["running"])) == (None, None)
    assert None not in quota_of_ungated_pods(world).values()


@recorded("running")
def test_a_freed_place_is_taken_by_an_old_extra_and_later_by_a_new_executor(world, released):
    extras = {name for role, name in released.executors.items() if role != "placed"}
    world.remove(released.executors["placed"])
    world.usher.notify(world.workload())
    (holder,) = world.slots()
    assert (holder in extras, world.gated(holder), world.extras()) == (True, False, sorted(extras - {holder}))

    for name in (*world.extras(), holder):
        world.remove(name)
    new = released.request_executor("job-exec-9")
    assert (world.slots(), world.gated(new), world.extras()) == ([new], False, [])
    assert world.state() == "Running"


@recorded(*RUNS, kinds=APPLICATIONS, sampled=True)
def test_an_evicted_application_releases_everything_and_is_requeued_as_written(world, released):
    world.evict("job")
    assert (world.state(), world.suspended(), world.has_quota()) == ("Stopping", True, True)
    assert None not in quota_of_ungated_pods(world).values()

    world.operator.stop()
    world.usher.sweep()
    assert (world.state(), world.has_quota(), world.extras()) == ("Pending", False, [])
    assert world.job()["spec"] == released.written
    assert not dig(world.workload(), "status", "reclaimablePods"), "the next run needs all its places"


@recorded("running", "running with oversize executors", kinds=APPLICATIONS, sampled=True)
def test_an_application_that_ends_releases_everything(world, released):
    spec = world.job()["spec"] | {"suspend": None}
    world.operator.stop(phase="succeeded")
    world.usher.sweep()
    assert (world.state(), world.has_quota(), world.extras()) == ("Finished", False, [])
    # Usher may suspend a finished job, but restores nothing: an edit makes some operators run it again.
    assert world.job()["spec"] | {"suspend": None} == spec


@recorded("running", kinds=DRIVERS)
def test_an_evicted_driver_is_deleted_and_leaves_nothing(world, released):
    driver = world.job()
    world.evict("job")
    world.usher.sweep()
    assert (world.pod(released.executors["placed"]), world.pod("job")) == (None, None)
    assert world.has_quota(released.executors["running"])
    collect_garbage(world, driver)
    assert (pods(world), world.workloads()) == ({}, [])


@recorded("running", kinds=DRIVERS)
def test_a_driver_that_ends_releases_everything_after_its_executors(world, released):
    world.enter("job", "Succeeded")
    assert world.state() == "Stopping"
    assert quota_of_ungated_pods(world)[released.executors["placed"]] is not None
    collect_garbage(world, world.job())
    world.usher.sweep()
    assert (world.state(), world.has_quota(), world.extras()) == ("Finished", False, [])


@recorded(CLIENT_MODE)
def test_a_client_mode_session_that_ends_releases_everything(world, released):
    for name in released.executors.values():
        world.remove(name)
    assert world.workloads() == []


@recorded("pending", "admitted", kinds=APPLICATIONS, sampled=True)
def test_an_application_that_has_not_started_runs_and_is_later_requeued_as_written(world, released, state):
    world.usher.sweep()
    assert_settled(world)
    # An admitted job may be queued again, because its default guarantee is sized by today's rule.
    if state == "pending" or world.suspended():
        assert (world.state(), world.has_quota(), world.job()["spec"]) == ("Pending", False, released.written)
        admit_and_start(world)
    assert (world.state(), len(world.workloads())) == ("Running", 1), world.message()
    assert world.workload()["spec"]["priority"] == PRIORITY

    world.operator.run(workers=0)
    (executor,) = world.request()
    assert (world.slots(), world.gated(executor)) == ([executor], False)

    world.evict("job")
    world.operator.stop()
    world.usher.sweep()
    assert (world.state(), world.has_quota(), world.job()["spec"]) == ("Pending", False, released.written)


@recorded(*UNSTARTED, kinds=DRIVERS)
def test_a_waiting_driver_starts_with_a_valid_value_in_every_argument(world, released, state):
    world.usher.sweep()
    assert (world.state(), world.job()["spec"], len(world.workloads())) == ("Pending", released.written, 1)
    assert_settled(world)

    admit_and_start(world)
    assert (world.state(), world.suspended()) == ("Running", False), world.message()
    settings = settings_of(world.job())
    failures = int(settings.pop("spark.executor.maxNumFailures"))
    assert failures == (7 if state == OWN_LIMIT else JAVA_INT_MAX)
    assert world.counts()[1] < int(settings.pop("spark.kubernetes.allocation.maxPendingPods")) <= JAVA_INT_MAX

    # The other arguments label its executors. Only the right values get one of them a place.
    labels = {key.removeprefix(EXECUTOR_LABEL): value for key, value in settings.items()}
    assert labels.keys() == {names.MANAGED_LABEL, names.OWNER_LABEL, names.GUARANTEE_LABEL}
    world.enter("job", "Running")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": world.job()["metadata"]["uid"]}
    executor = world.create_executor(labels, [owner | {"controller": True}])
    world.usher.notify(executor, "add")
    name = executor["metadata"]["name"]
    assert (world.slots(), world.gated(name)) == ([name], False)
