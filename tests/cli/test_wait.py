"""`usher wait` on a real API server. Kueue and the operator are scripted."""

import pytest

from tests.cli.asking import ask, queues, set_status, tenant
from tests.harness.elastic import dynamic
from tests.harness.jobs.kubeflow_application import KubeflowApplications
from tests.harness.usher import credentials
from tests.harness.world import World
from usher_cli.commands.wait import watcher
from usher_cli.commands.wait.outcome import Exit
from usher_cli.console.connection import Connection
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Expired, Unavailable
from usher_core.model.resources import LOCAL_QUEUES

UNSIZABLE = {"sparkConf": {"spark.executor.memory": "lots"}}
SMALLER = {"sparkConf": {"spark.executor.instances": "1"}}
GPU = {"sparkConf": {"spark.executor.resource.gpu.amount": "1", "spark.executor.resource.gpu.vendor": "a.io"}}
FIXED = {"sparkConf": {"spark.executor.memory": "1g"}}


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(watcher, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(watcher, "WATCH_SECONDS", 1)


def at_once(world, *args, **options):
    return ask(world, "wait", "sparkapp/job", "--timeout", "0", *args, **options).exit_code


def meanwhile(world, *moves, user=None):
    """Makes the next move each time that the wait reports progress."""
    remaining = iter(moves)
    kubeconfig = credentials(world.sandbox, user) if user else world.sandbox.kubeconfig
    connection = Connection(kubeconfig, None, world.namespace)
    waiting = watcher.JobWatcher(connection, "finished", 60, lambda _: next(remaining, lambda: None)())
    outcome = waiting.wait("sparkapp", "job")[1]
    assert list(remaining) == []
    return outcome


def unsizable(world):
    world.submit(spec=UNSIZABLE)
    world.reconcile()


def succeed(world):
    world.operator.stop(phase="succeeded")


NOW = {
    "queued": (lambda w: w.queued(), 7, 7),
    "unsuspended, but not yet taken up by its operator": (lambda w: w.started(), 7, 7),
    "running": (lambda w: w.running(), 0, 7),
    "being evicted": (lambda w: (w.running(), w.kueue.evict(), w.reconcile()), 7, 7),
    "succeeded": (lambda w: (w.running(), succeed(w)), 0, 0),
    "failed": (lambda w: (w.running(), w.operator.stop(phase="failed")), 3, 3),
    "unsizable": (unsizable, 4, 4),
    "fixed, with the old mark still on it": (lambda w: (unsizable(w), w.edit(FIXED)), 7, 7),
    "deactivated": (lambda w: (w.queued(), w.edit_workload({"spec": {"active": False}})), 5, 5),
    "never there": (lambda w: None, 1, 1),
}


@pytest.mark.parametrize(("arrange", "started", "finished"), NOW.values(), ids=list(NOW))
def test_the_exit_code(world, arrange, started, finished):
    arrange(world)
    assert (at_once(world, "--for=started"), at_once(world)) == (started, finished)


def kueue_finds_it_too_large(world):
    flavors = [{"name": "any", "resources": [{"name": "cpu", "total": 0}]}]
    set_status(world, LOCAL_QUEUES, "team", flavorsReservation=flavors)
    world.kueue.explain("insufficient quota for cpu in flavor any", reason="ExceedsMaxQuota")


def too_large(world):
    queues(world)
    world.queued(workers=9)
    kueue_finds_it_too_large(world)


def guarantee_is_about_to_shrink(world):
    world.queued(spec=dynamic(1, 20, {}))
    queues(world, flavors={"any": {"nominalQuota": 2}})
    kueue_finds_it_too_large(world)


# The exit codes for an administrator, and for a tenant who cannot see the ClusterQueue.
FITS = {
    "it waits for quota in use": (lambda w: (queues(w, reserved=4), w.queued()), 7, 7),
    "its queue is stopped": (lambda w: (queues(w, stopPolicy="Hold"), w.queued()), 7, 7),
    "it is too large, and Kueue has not looked": (lambda w: (queues(w), w.queued(workers=9)), 8, 7),
    "it is too large, and Kueue says so": (too_large, 8, 8),
    "it was made smaller, and Usher has not seen that": (lambda w: (too_large(w), w.edit(SMALLER)), 7, 7),
    "its default guarantee is about to shrink": (guarantee_is_about_to_shrink, 7, 7),
    "its least guarantee is too large": (
        lambda w: (queues(w), w.queued(spec=dynamic(9)), kueue_finds_it_too_large(w)),
        8,
        8,
    ),
    "Kueue may be set to ignore what its queue lacks": (lambda w: (queues(w), w.queued(spec=GPU)), 7, 7),
    "it runs, and its queue has shrunk": (lambda w: (w.running(workers=9), queues(w)), 7, 7),
}


@pytest.mark.parametrize(("arrange", "administrator", "tenants"), FITS.values(), ids=list(FITS))
def test_it_gives_up_only_on_a_job_that_is_certain_never_to_fit(
    world, monkeypatch, arrange, administrator, tenants
):
    arrange(world)
    user = tenant(world, "workloads", "localqueues")
    assert (at_once(world), at_once(world, user=user)) == (administrator, tenants)
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert (at_once(world), at_once(world, user=user)) == (administrator, tenants)


def test_it_says_why_a_job_never_fits_unless_told_to_keep_waiting(world):
    too_large(world)
    result = ask(world, "wait", "sparkapp/job", "--for=started", "--timeout=10s")
    assert (result.exit_code, "can never fit in ClusterQueue 'pool'" in result.stdout) == (8, True)
    assert at_once(world, "--keep-waiting") == Exit.TIMEOUT


def test_a_missing_queue_ends_it_once_that_has_lasted(world, monkeypatch):
    world.queued()
    assert at_once(world) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(world) == Exit.NEVER_ADMITTED


def test_kueues_refusal_ends_a_tenants_wait_once_that_has_lasted(world, monkeypatch):
    queues(world)
    world.queued()
    world.kueue.explain("workload namespace doesn't match ClusterQueue selector", reason="Misconfigured")
    user = tenant(world, "workloads", "localqueues")
    assert at_once(world, user=user) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(world, user=user) == Exit.NEVER_ADMITTED


def test_an_unchanged_job_is_not_forecast_in_every_round(world):
    queues(world, reserved=4)
    world.queued()
    user = tenant(world, "workloads", "localqueues", "events")
    world.kueue.explain("insufficient unused quota")
    mark = world.sandbox.audit_mark()
    assert ask(world, "wait", "sparkapp/job", "--timeout=2s", user=user).exit_code == Exit.TIMEOUT
    assert [each.resource for each in world.sandbox.requests(user, mark)].count("events") == 1


def test_it_outlasts_queueing_and_preemption(world):
    world.queued()

    def admit():
        world.kueue.admit()
        world.reconcile()
        world.operator.run()

    def evict():
        world.kueue.evict()
        world.reconcile()

    def stop():
        world.operator.stop()
        world.reconcile()

    assert meanwhile(world, admit, evict, stop, admit, lambda: succeed(world)).exit is Exit.SUCCESS


def test_a_success_counts_even_if_deletion_follows_at_once(world):
    world.running()
    assert meanwhile(world, lambda: (succeed(world), world.delete())).exit is Exit.SUCCESS


@pytest.mark.parametrize("verbs", [("get", "list", "watch"), ("get", "list"), ("get",)], ids="+".join)
def test_the_success_of_another_job_of_its_name_does_not_count(world, verbs):
    world.queued()
    user = tenant(world, verbs=verbs)
    outcome = meanwhile(world, lambda: (world.delete(), world.submit(), succeed(world)), user=user)
    assert outcome.exit is Exit.DELETED


def test_it_outlasts_an_expired_watch_and_an_outage(world, monkeypatch):
    faults, watch = [Unavailable("no answer"), Expired("too old")], Cluster.watch

    def faulty(*args):
        if faults:
            raise faults.pop()
        return watch(*args)

    monkeypatch.setattr(Cluster, "watch", faulty)
    world.running()
    assert (meanwhile(world, lambda: None, lambda: succeed(world)).exit, faults) == (Exit.SUCCESS, [])


def test_a_mark_that_cannot_be_checked_is_believed_once_it_has_stood(world, monkeypatch):
    unsizable(world)
    user = tenant(world)
    assert at_once(world, user=user) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(world, user=user) == Exit.SCHEDULING_FAILURE


def test_a_user_who_cannot_read_the_workload_learns_of_a_deactivation_from_the_notices(world, monkeypatch):
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    world.queued()
    world.edit_workload({"spec": {"active": False}})
    world.reconcile()
    assert at_once(world, user=tenant(world)) == Exit.DEACTIVATED


def test_the_last_runs_success_does_not_answer_for_a_rerun(sandbox):
    with World(sandbox, KubeflowApplications()) as world:
        world.running()
        succeed(world)
        world.reconcile()
        assert at_once(world) == Exit.SUCCESS
        patch = '{"spec": {"arguments": ["again"]}}'
        kind = world.kind.resource.qualified_name
        sandbox.kubectl("patch", kind, "job", "-n", world.namespace, "--type=merge", "-p", patch)
        assert at_once(world) == Exit.TIMEOUT


@pytest.mark.parametrize("text", ["10", "-1s", "1d", "soon", ""])
def test_a_timeout_needs_units(world, text):
    result = ask(world, "wait", "sparkapp/job", f"--timeout={text}")
    assert (result.exit_code, "--timeout" in result.stderr) == (2, True)
