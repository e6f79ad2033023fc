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


def lease(world):
    return world.admin.get(lease_ref(Settings()))


def renewed(world):
    return lease(world)["spec"]["renewTime"]


def test_the_sweep_alone_repairs_what_lost_events_left(world, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 2)
    for name in ("admitted", "deleted", "unlabelled"):
        world.queued(name)
    world.running("finished")
    world.submit("new")
    world.kueue.admit("admitted")
    world.delete("deleted")
    world.label(names.QUEUE_LABEL, None, "unlabelled")
    world.operator.stop("finished", "succeeded")

    assert world.usher.sweep() == 204
    states = {name: world.state(name) for name in ("new", "admitted", "unlabelled", "finished")}
    assert states == {"new": "Pending", "admitted": "Running", "unlabelled": None, "finished": "Finished"}
    assert (world.workload("deleted"), world.workload("unlabelled")) == (None, None)
    assert world.usher.writes_during(world.usher.sweep) == []


def test_settled_applications_cost_lists_only(world):
    world.queued("pending")
    world.running("running")
    world.usher.notify(world.submit("waiting", priority="nope"))
    world.usher.sweep()
    requests = world.usher.requests_during(world.usher.sweep)
    assert [each for each in requests if not each.startswith("list ")] == ["get leases", "patch leases"]


class Unobservable(type(ApacheApplications.kind)):
    def observe(self, job):
        if job["metadata"]["name"] == "bad":
            raise KeyError("hunter2")
        return super().observe(job)


def test_one_bad_application_never_blocks_the_others(world):
    for name in ("a", "bad", "c"):
        world.submit(name)
    assert Usher(world.sandbox, [Unobservable()], namespaces=[world.namespace]).sweep() == 204
    assert [world.state(name) for name in ("a", "bad", "c")] == ["Pending", None, "Pending"]


@pytest.mark.parametrize("user", ["with the shipped RBAC", "with every right"])
def test_a_kind_whose_crd_is_absent_is_skipped(world, user):
    absent = type(world.kind)()
    absent.resource = replace(world.kind.resource, group="absent.example.com")
    usher = Usher(world.sandbox, [absent, world.kind], namespaces=[world.namespace])
    if user == "with every right":
        usher.context = replace(usher.context, cluster=world.admin)
    world.submit()
    assert (usher.sweep(), world.state()) == (204, "Pending")


def test_only_a_completed_sweep_renews_the_lease(world):
    world.queued()
    world.usher.sweep()
    first = renewed(world)
    assert world.replica_forbidden("sparkapplications").sweep() == 503
    world.submit("b")
    world.submit("c")
    assert world.replica(work_seconds=0).post(event_of_type(PING)).status_code == 200
    assert renewed(world) == first
    world.usher.sweep()
    assert renewed(world) > first


def test_work_that_does_not_fit_a_request_is_handed_on(world):
    for name in "abc":
        world.usher.notify(world.submit(name, priority="late"))
    hurried = world.replica(work_seconds=0)
    reply = hurried.post(event_about(world.workload_priority_class("late", 1), "add"))
    assert (reply.status_code, reply.headers["ce-type"]) == (200, CONTINUE)
    assert [world.state(name) for name in "abc"] == ["Pending", "Waiting", "Waiting"]
    assert hurried.deliver({**event_of_type(CONTINUE), "data": json.loads(reply.data)}) == 204
    assert [world.state(name) for name in "abc"] == ["Pending"] * 3


def test_a_class_event_finds_its_applications_by_selector(world):
    world.submit("affected", priority="late")
    world.submit("unaffected")
    mark = world.sandbox.audit_mark()
    world.usher.notify(world.workload_priority_class("late", 1), "add", "ref")
    assert (world.state("affected"), world.state("unaffected")) == ("Pending", None)
    assert "priority-class%3Dlate" in world.sandbox.requests(world.usher.user, mark)[0].uri


def test_other_namespaces_are_left_alone(world):
    elsewhere = world.replica(namespaces=["kube-public"])
    job = world.submit()
    assert elsewhere.requests_during(lambda: elsewhere.notify(job)) == []
    assert (elsewhere.sweep(), world.state()) == (204, None)


def test_a_sweep_in_many_requests_still_reaches_what_is_left_over(world):
    for name in ("a", "b", "gone", "z"):
        world.queued(name)
    world.delete("gone")
    world.kueue.admit("z")
    assert world.replica(work_seconds=0).sweep() == 204
    assert (len(world.workloads()), world.state("z")) == (3, "Running")


def test_a_sweep_searches_for_rivals_once_and_not_for_each_application(world):
    for name in "abcd":
        world.submit(name)
    assert world.usher.requests_during(world.usher.sweep).count("list workloads") == 2


def finished(world, name):
    world.running(name)
    world.operator.stop(name, "succeeded")
    assert (world.reconcile(name), world.state(name)) == (204, "Finished")


def test_what_does_not_fit_the_index_is_read_live(world, monkeypatch):
    monkeypatch.setattr(index, "MAX_BYTES", 0)
    world.running("evicted")
    world.running("running")
    world.kueue.evict("evicted")
    assert (world.usher.sweep(), world.suspended("evicted"), world.suspended("running")) == (204, True, False)
    assert world.usher.writes_during(world.usher.sweep) == []


def test_finished_jobs_cost_lists_only(world):
    finished(world, "a")
    world.usher.sweep()
    assert set(world.usher.requests_during(world.usher.sweep)) == {
        "get leases",
        "list fairsharingpolicies",
        "list pods",
        "list sparkapplications",
        "list workloads",
        "patch leases",
    }


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_the_finished_mark_hides_nothing(world, seconds):
    finished(world, "deleted")
    world.delete("deleted")
    world.running("forged")
    world.kueue.evict("forged")
    world.running("ended")
    finished(world, "model")
    world.operator.stop("ended", "succeeded")
    world.annotate(names.MESSAGE_ANNOTATION, world.message("model"), "ended")
    for name in ("forged", "ended"):
        world.label(names.STATE_LABEL, "Finished", name)
    assert world.replica(work_seconds=seconds).sweep() == 204
    assert (world.workload("deleted"), world.suspended("forged"), world.has_quota("ended")) == (
        None,
        True,
        False,
    )


def continued(reply):
    return {**event_of_type(CONTINUE), "data": json.loads(reply.data)}


def test_a_reply_names_no_job_and_going_on_lists_none_that_was_passed(world, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 1)
    for name in ("secret-a", "secret-b", "secret-c", "secret-d", "secret-e"):
        world.queued(name)
    hurried = world.replica(work_seconds=0)
    reply = hurried.post(event_of_type(PING))
    for _ in range(2):
        assert json.loads(reply.data) | {"bookmark": ""} == Scope().model_dump(by_alias=True)
        reply = hurried.post(continued(reply))
    # The page of the last job that was visited, that of the next, and one that shows that there is more.
    assert (
        hurried.requests_during(lambda: hurried.post(continued(reply))).count("list sparkapplications") == 3
    )
    assert hurried.deliver(continued(reply)) == 204
    assert json.loads(reply.data)["bookmark"] not in json.dumps(lease(world))


def test_a_sweep_goes_on_after_its_page_token_has_expired(world, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 1)
    for name in "abcd":
        world.submit(name)
    hurried = world.replica(work_seconds=0, cluster_class=TappedCluster)
    reply = hurried.post(continued(hurried.post(event_of_type(PING))))
    faults = [answer(410)]
    hurried.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert (hurried.deliver(continued(reply)), faults) == (204, [])
    assert [world.state(name) for name in "abcd"] == ["Pending"] * 4


def test_a_made_up_continuation_renews_nothing(world):
    world.usher.sweep()
    before = renewed(world)
    assert world.usher.deliver({**event_of_type(CONTINUE), "data": {"bookmark": "made-up"}}) == 204
    assert renewed(world) == before


def test_abandoned_bookmarks_do_not_pile_up(world, monkeypatch):
    monkeypatch.setattr("usher_core.sweep.lease.MAX_BOOKMARKS", 2)
    world.queued("a")
    world.queued("b")
    ids = [
        json.loads(world.replica(work_seconds=0).post(event_of_type(PING)).data)["bookmark"] for _ in range(3)
    ]
    assert [each in json.dumps(lease(world)) for each in ids] == [False, True, True]


def test_without_its_lease_a_sweep_still_ends(world):
    for name in "abc":
        world.submit(name)
    assert (
        world.replica(work_seconds=0, system_namespace="absent").post(event_of_type(PING)).status_code == 204
    )
    assert [world.state(name) for name in "abc"] == ["Pending"] * 3


def test_a_workload_of_a_kind_that_was_removed_is_kept_and_logged(world, caplog):
    workload = world.queued()
    assert Usher(world.sandbox, [], namespaces=[world.namespace]).sweep() == 204
    warned = any(record.levelname == "WARNING" for record in caplog.records)
    assert (world.workload(), warned) == (workload, True)
