"""The sweep and the fan-out of a class event. No other event is delivered unless a test says so."""

import json
from dataclasses import replace

import pytest

from tests.harness.jobs import ApacheApplications
from tests.harness.usher import Usher, event_about, event_of_type
from tests.harness.wire import TappedCluster, answer
from usher_core.client import cluster
from usher_core.model import names
from usher_core.model.settings import Settings
from usher_core.sweep import index
from usher_core.sweep.lease import lease_ref
from usher_core.sweep.scope import Scope
from usher_functions.events import CONTINUE, PING


def lease(ns):
    return ns.admin.get(lease_ref(Settings()))


def renewed(ns):
    return lease(ns)["spec"]["renewTime"]


def test_the_sweep_alone_repairs_what_lost_events_left(ns, usher, kueue, operator, steps, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 2)
    for name in ("admitted", "deleted", "unlabelled"):
        steps.queued(name)
    steps.running("finished")
    ns.submit("new")
    kueue.admit("admitted")
    ns.delete("deleted")
    ns.label(names.QUEUE_LABEL, None, "unlabelled")
    operator.stop("finished", "succeeded")

    assert usher.sweep() == 204
    states = {name: ns.state(name) for name in ("new", "admitted", "unlabelled", "finished")}
    assert states == {"new": "Pending", "admitted": "Running", "unlabelled": None, "finished": "Finished"}
    assert (ns.workload("deleted"), ns.workload("unlabelled")) == (None, None)
    assert usher.writes_during(usher.sweep) == []


def test_settled_applications_cost_lists_only(ns, usher, steps):
    steps.queued("pending")
    steps.running("running")
    usher.notify(ns.submit("waiting", priority="nope"))
    usher.sweep()
    requests = usher.requests_during(usher.sweep)
    assert [each for each in requests if not each.startswith("list ")] == ["get leases", "patch leases"]


class Unobservable(type(ApacheApplications.kind)):
    def observe(self, job):
        if job["metadata"]["name"] == "bad":
            raise KeyError("hunter2")
        return super().observe(job)


def test_one_bad_application_never_blocks_the_others(ns):
    for name in ("a", "bad", "c"):
        ns.submit(name)
    assert Usher(ns.sandbox, [Unobservable()], namespaces=[ns.name]).sweep() == 204
    assert [ns.state(name) for name in ("a", "bad", "c")] == ["Pending", None, "Pending"]


@pytest.mark.parametrize("user", ["with the shipped RBAC", "with every right"])
def test_a_kind_whose_crd_is_absent_is_skipped(ns, user):
    absent = type(ns.kind)()
    absent.resource = replace(ns.kind.resource, group="absent.example.com")
    usher = Usher(ns.sandbox, [absent, ns.kind], namespaces=[ns.name])
    if user == "with every right":
        usher.context = replace(usher.context, cluster=ns.admin)
    ns.submit()
    assert (usher.sweep(), ns.state()) == (204, "Pending")


def test_only_a_completed_sweep_renews_the_lease(ns, usher, steps):
    steps.queued()
    usher.sweep()
    first = renewed(ns)
    assert Usher.forbidden(ns, "sparkapplications").sweep() == 503
    ns.submit("b")
    ns.submit("c")
    assert Usher.of(ns, work_seconds=0).post(event_of_type(PING)).status_code == 200
    assert renewed(ns) == first
    usher.sweep()
    assert renewed(ns) > first


def test_work_that_does_not_fit_a_request_is_handed_on(ns, usher):
    for name in "abc":
        usher.notify(ns.submit(name, priority="late"))
    hurried = Usher.of(ns, work_seconds=0)
    reply = hurried.post(event_about(ns.workload_priority_class("late", 1), "add"))
    assert (reply.status_code, reply.headers["ce-type"]) == (200, CONTINUE)
    assert [ns.state(name) for name in "abc"] == ["Pending", "Waiting", "Waiting"]
    assert hurried.deliver({**event_of_type(CONTINUE), "data": json.loads(reply.data)}) == 204
    assert [ns.state(name) for name in "abc"] == ["Pending"] * 3


def test_a_class_event_finds_its_applications_by_selector(ns, usher):
    ns.submit("affected", priority="late")
    ns.submit("unaffected")
    mark = ns.sandbox.audit_mark()
    usher.notify(ns.workload_priority_class("late", 1), "add", "ref")
    assert (ns.state("affected"), ns.state("unaffected")) == ("Pending", None)
    assert "priority-class%3Dlate" in ns.sandbox.requests(usher.user, mark)[0].uri


def test_other_namespaces_are_left_alone(ns):
    elsewhere = Usher.of(ns, namespaces=["kube-public"])
    job = ns.submit()
    assert elsewhere.requests_during(lambda: elsewhere.notify(job)) == []
    assert (elsewhere.sweep(), ns.state()) == (204, None)


def test_a_sweep_in_many_requests_still_reaches_what_is_left_over(ns, kueue, steps):
    for name in ("a", "b", "gone", "z"):
        steps.queued(name)
    ns.delete("gone")
    kueue.admit("z")
    assert Usher.of(ns, work_seconds=0).sweep() == 204
    assert (len(ns.workloads()), ns.state("z")) == (3, "Running")


def test_a_sweep_searches_for_rivals_once_and_not_for_each_application(ns, usher):
    for name in "abcd":
        ns.submit(name)
    assert usher.requests_during(usher.sweep).count("list workloads") == 2


def finished(steps, name):
    steps.running(name)
    steps.operator.stop(name, "succeeded")
    assert (steps.reconcile(name), steps.ns.state(name)) == (204, "Finished")


def test_what_does_not_fit_the_index_is_read_live(ns, usher, kueue, steps, monkeypatch):
    monkeypatch.setattr(index, "MAX_BYTES", 0)
    steps.running("evicted")
    steps.running("running")
    kueue.evict("evicted")
    assert (usher.sweep(), ns.suspended("evicted"), ns.suspended("running")) == (204, True, False)
    assert usher.writes_during(usher.sweep) == []


def test_finished_jobs_cost_lists_only(usher, steps):
    finished(steps, "a")
    usher.sweep()
    assert set(usher.requests_during(usher.sweep)) == {
        "get leases",
        "list fairsharingpolicies",
        "list pods",
        "list sparkapplications",
        "list workloads",
        "patch leases",
    }


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_the_finished_mark_hides_nothing(ns, kueue, operator, steps, seconds):
    finished(steps, "deleted")
    ns.delete("deleted")
    steps.running("forged")
    kueue.evict("forged")
    steps.running("ended")
    finished(steps, "model")
    operator.stop("ended", "succeeded")
    ns.annotate(names.MESSAGE_ANNOTATION, ns.message("model"), "ended")
    for name in ("forged", "ended"):
        ns.label(names.STATE_LABEL, "Finished", name)
    assert Usher.of(ns, work_seconds=seconds).sweep() == 204
    assert (ns.workload("deleted"), ns.suspended("forged"), ns.has_quota("ended")) == (
        None,
        True,
        False,
    )


def continued(reply):
    return {**event_of_type(CONTINUE), "data": json.loads(reply.data)}


def test_a_reply_names_no_job_and_going_on_lists_none_that_was_passed(ns, steps, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 1)
    for name in ("secret-a", "secret-b", "secret-c", "secret-d", "secret-e"):
        steps.queued(name)
    hurried = Usher.of(ns, work_seconds=0)
    reply = hurried.post(event_of_type(PING))
    for _ in range(2):
        assert json.loads(reply.data) | {"bookmark": ""} == Scope().model_dump(by_alias=True)
        reply = hurried.post(continued(reply))
    # The page of the last job that was visited, that of the next, and one that shows that there is more.
    assert (
        hurried.requests_during(lambda: hurried.post(continued(reply))).count("list sparkapplications") == 3
    )
    assert hurried.deliver(continued(reply)) == 204
    assert json.loads(reply.data)["bookmark"] not in json.dumps(lease(ns))


def test_a_sweep_goes_on_after_its_page_token_has_expired(ns, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 1)
    for name in "abcd":
        ns.submit(name)
    hurried = Usher.of(ns, work_seconds=0, cluster_class=TappedCluster)
    reply = hurried.post(continued(hurried.post(event_of_type(PING))))
    faults = [answer(410)]
    hurried.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert (hurried.deliver(continued(reply)), faults) == (204, [])
    assert [ns.state(name) for name in "abcd"] == ["Pending"] * 4


def test_a_made_up_continuation_renews_nothing(ns, usher):
    usher.sweep()
    before = renewed(ns)
    assert usher.deliver({**event_of_type(CONTINUE), "data": {"bookmark": "made-up"}}) == 204
    assert renewed(ns) == before


def test_abandoned_bookmarks_do_not_pile_up(ns, steps, monkeypatch):
    monkeypatch.setattr("usher_core.sweep.lease.MAX_BOOKMARKS", 2)
    steps.queued("a")
    steps.queued("b")
    ids = [
        json.loads(Usher.of(ns, work_seconds=0).post(event_of_type(PING)).data)["bookmark"] for _ in range(3)
    ]
    assert [each in json.dumps(lease(ns)) for each in ids] == [False, True, True]


def test_without_its_lease_a_sweep_still_ends(ns):
    for name in "abc":
        ns.submit(name)
    assert (
        Usher.of(ns, work_seconds=0, system_namespace="absent").post(event_of_type(PING)).status_code == 204
    )
    assert [ns.state(name) for name in "abc"] == ["Pending"] * 3


def test_a_workload_of_a_kind_that_was_removed_is_kept_and_logged(ns, steps, caplog):
    workload = steps.queued()
    assert Usher(ns.sandbox, [], namespaces=[ns.name]).sweep() == 204
    warned = any(record.levelname == "WARNING" for record in caplog.records)
    assert (ns.workload(), warned) == (workload, True)
