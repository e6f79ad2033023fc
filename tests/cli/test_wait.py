"""`usher wait` on a real API server. Kueue and the operator are scripted."""

import pytest

from tests.cli.asking import ask, queues, set_status, tenant
from tests.harness.elastic import dynamic
from tests.harness.jobs.kubeflow_application import KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import credentials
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


def at_once(ns, *args, **options):
    return ask(ns, "wait", "sparkapp/job", "--timeout", "0", *args, **options).exit_code


def meanwhile(ns, *moves, user=None):
    """Makes the next move each time that the wait reports progress."""
    remaining = iter(moves)
    kubeconfig = credentials(ns.sandbox, user) if user else ns.sandbox.kubeconfig
    connection = Connection(kubeconfig, None, ns.name)
    waiting = watcher.JobWatcher(connection, "finished", 60, lambda _: next(remaining, lambda: None)())
    outcome = waiting.wait("sparkapp", "job")[1]
    assert list(remaining) == []
    return outcome


def unsizable(steps):
    steps.ns.submit(spec=UNSIZABLE)
    steps.reconcile()


def succeed(operator):
    operator.stop(phase="succeeded")


NOW = {
    "queued": (lambda steps: steps.queued(), 7, 7),
    "unsuspended, but not yet taken up by its operator": (lambda steps: steps.started(), 7, 7),
    "running": (lambda steps: steps.running(), 0, 7),
    "being evicted": (lambda steps: (steps.running(), steps.kueue.evict(), steps.reconcile()), 7, 7),
    "succeeded": (lambda steps: (steps.running(), succeed(steps.operator)), 0, 0),
    "failed": (lambda steps: (steps.running(), steps.operator.stop(phase="failed")), 3, 3),
    "unsizable": (unsizable, 4, 4),
    "fixed, with the old mark still on it": (lambda steps: (unsizable(steps), steps.ns.edit(FIXED)), 7, 7),
    "deactivated": (
        lambda steps: (steps.queued(), steps.ns.edit_workload({"spec": {"active": False}})),
        5,
        5,
    ),
    "never there": (lambda steps: None, 1, 1),
}


@pytest.mark.parametrize(("arrange", "started", "finished"), NOW.values(), ids=list(NOW))
def test_the_exit_code(ns, steps, arrange, started, finished):
    arrange(steps)
    assert (at_once(ns, "--for=started"), at_once(ns)) == (started, finished)


def kueue_finds_it_too_large(ns, kueue):
    flavors = [{"name": "any", "resources": [{"name": "cpu", "total": 0}]}]
    set_status(ns, LOCAL_QUEUES, "team", flavorsReservation=flavors)
    kueue.explain("insufficient quota for cpu in flavor any", reason="ExceedsMaxQuota")


def too_large(steps):
    queues(steps.ns)
    steps.queued(workers=9)
    kueue_finds_it_too_large(steps.ns, steps.kueue)


def guarantee_is_about_to_shrink(steps):
    steps.queued(spec=dynamic(1, 20, {}))
    queues(steps.ns, flavors={"any": {"nominalQuota": 2}})
    kueue_finds_it_too_large(steps.ns, steps.kueue)


# The exit codes for an administrator, and for a tenant who cannot see the ClusterQueue.
FITS = {
    "it waits for quota in use": (lambda steps: (queues(steps.ns, reserved=4), steps.queued()), 7, 7),
    "its queue is stopped": (lambda steps: (queues(steps.ns, stopPolicy="Hold"), steps.queued()), 7, 7),
    "it is too large, and Kueue has not looked": (
        lambda steps: (queues(steps.ns), steps.queued(workers=9)),
        8,
        7,
    ),
    "it is too large, and Kueue says so": (too_large, 8, 8),
    "it was made smaller, and Usher has not seen that": (
        lambda steps: (too_large(steps), steps.ns.edit(SMALLER)),
        7,
        7,
    ),
    "its default guarantee is about to shrink": (guarantee_is_about_to_shrink, 7, 7),
    "its least guarantee is too large": (
        lambda steps: (
            queues(steps.ns),
            steps.queued(spec=dynamic(9)),
            kueue_finds_it_too_large(steps.ns, steps.kueue),
        ),
        8,
        8,
    ),
    "Kueue may be set to ignore what its queue lacks": (
        lambda steps: (queues(steps.ns), steps.queued(spec=GPU)),
        7,
        7,
    ),
    "it runs, and its queue has shrunk": (lambda steps: (steps.running(workers=9), queues(steps.ns)), 7, 7),
}


@pytest.mark.parametrize(("arrange", "administrator", "tenants"), FITS.values(), ids=list(FITS))
def test_it_gives_up_only_on_a_job_that_is_certain_never_to_fit(
    ns, steps, monkeypatch, arrange, administrator, tenants
):
    arrange(steps)
    user = tenant(ns, "workloads", "localqueues")
    assert (at_once(ns), at_once(ns, user=user)) == (administrator, tenants)
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert (at_once(ns), at_once(ns, user=user)) == (administrator, tenants)


def test_it_says_why_a_job_never_fits_unless_told_to_keep_waiting(ns, steps):
    too_large(steps)
    result = ask(ns, "wait", "sparkapp/job", "--for=started", "--timeout=10s")
    assert (result.exit_code, "can never fit in ClusterQueue 'pool'" in result.stdout) == (8, True)
    assert at_once(ns, "--keep-waiting") == Exit.TIMEOUT


def test_a_missing_queue_ends_it_once_that_has_lasted(ns, steps, monkeypatch):
    steps.queued()
    assert at_once(ns) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(ns) == Exit.NEVER_ADMITTED


def test_kueues_refusal_ends_a_tenants_wait_once_that_has_lasted(ns, kueue, steps, monkeypatch):
    queues(ns)
    steps.queued()
    kueue.explain("workload namespace doesn't match ClusterQueue selector", reason="Misconfigured")
    user = tenant(ns, "workloads", "localqueues")
    assert at_once(ns, user=user) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(ns, user=user) == Exit.NEVER_ADMITTED


def test_an_unchanged_job_is_not_forecast_in_every_round(ns, kueue, steps):
    queues(ns, reserved=4)
    steps.queued()
    user = tenant(ns, "workloads", "localqueues", "events")
    kueue.explain("insufficient unused quota")
    mark = ns.sandbox.audit_mark()
    assert ask(ns, "wait", "sparkapp/job", "--timeout=2s", user=user).exit_code == Exit.TIMEOUT
    assert [each.resource for each in ns.sandbox.requests(user, mark)].count("events") == 1


def test_it_outlasts_queueing_and_preemption(ns, kueue, operator, steps):
    steps.queued()

    def admit():
        kueue.admit()
        steps.reconcile()
        operator.run()

    def evict():
        kueue.evict()
        steps.reconcile()

    def stop():
        operator.stop()
        steps.reconcile()

    assert meanwhile(ns, admit, evict, stop, admit, lambda: succeed(operator)).exit is Exit.SUCCESS


def test_a_success_counts_even_if_deletion_follows_at_once(ns, operator, steps):
    steps.running()
    assert meanwhile(ns, lambda: (succeed(operator), ns.delete())).exit is Exit.SUCCESS


@pytest.mark.parametrize("verbs", [("get", "list", "watch"), ("get", "list"), ("get",)], ids="+".join)
def test_the_success_of_another_job_of_its_name_does_not_count(ns, operator, steps, verbs):
    steps.queued()
    user = tenant(ns, verbs=verbs)
    outcome = meanwhile(ns, lambda: (ns.delete(), ns.submit(), succeed(operator)), user=user)
    assert outcome.exit is Exit.DELETED


def test_it_outlasts_an_expired_watch_and_an_outage(ns, operator, steps, monkeypatch):
    faults, watch = [Unavailable("no answer"), Expired("too old")], Cluster.watch

    def faulty(*args):
        if faults:
            raise faults.pop()
        return watch(*args)

    monkeypatch.setattr(Cluster, "watch", faulty)
    steps.running()
    assert (meanwhile(ns, lambda: None, lambda: succeed(operator)).exit, faults) == (Exit.SUCCESS, [])


def test_a_mark_that_cannot_be_checked_is_believed_once_it_has_stood(ns, steps, monkeypatch):
    unsizable(steps)
    user = tenant(ns)
    assert at_once(ns, user=user) == Exit.TIMEOUT
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    assert at_once(ns, user=user) == Exit.SCHEDULING_FAILURE


def test_a_user_who_cannot_read_the_workload_learns_of_a_deactivation_from_the_notices(
    ns, steps, monkeypatch
):
    monkeypatch.setattr(watcher, "UNVERIFIED_MARK_SECONDS", 0)
    steps.queued()
    ns.edit_workload({"spec": {"active": False}})
    steps.reconcile()
    assert at_once(ns, user=tenant(ns)) == Exit.DEACTIVATED


def test_the_last_runs_success_does_not_answer_for_a_rerun(sandbox):
    with Namespace(sandbox, KubeflowApplications()) as ns:
        steps = Steps.of(ns)
        steps.running()
        succeed(steps.operator)
        steps.reconcile()
        assert at_once(ns) == Exit.SUCCESS
        patch = '{"spec": {"arguments": ["again"]}}'
        kind = ns.kind.resource.qualified_name
        sandbox.kubectl("patch", kind, "job", "-n", ns.name, "--type=merge", "-p", patch)
        assert at_once(ns) == Exit.TIMEOUT


@pytest.mark.parametrize("text", ["10", "-1s", "1d", "soon", ""])
def test_a_timeout_needs_units(ns, text):
    result = ask(ns, "wait", "sparkapp/job", f"--timeout={text}")
    assert (result.exit_code, "--timeout" in result.stderr) == (2, True)
