"""Sweeps over more jobs than fit a page, which has two here."""

import json
from collections import Counter
from contextlib import suppress
from urllib.parse import unquote

import pytest

from tests.harness.jobs import ApacheApplications
from tests.harness.usher import event_of_type
from tests.harness.wire import TappedCluster, answer, time_out
from tests.harness.world import World
from usher_cli.sandbox.process import poll
from usher_core.client import cluster
from usher_core.engine.journal import Journal
from usher_core.engine.reconcile import Reconciler
from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.resources import LEASES
from usher_core.model.settings import Settings
from usher_core.rules.snapshot import Snapshot, Unread
from usher_core.sweep import index, listing
from usher_core.sweep.lease import FINISHED_JOBS_ANNOTATION, MAX_TOKEN_FAILURES, annotate, read_annotations
from usher_core.sweep.run import sweep
from usher_core.sweep.scope import Scope
from usher_functions.events import CONTINUE, PING


@pytest.fixture
def world(sandbox, monkeypatch):
    """With a Lease of its own."""
    monkeypatch.setattr(cluster, "PAGE_SIZE", 2)
    with World(sandbox, ApacheApplications()) as world:
        world.usher = replica(world)
        sandbox.apply(_lease_rights(world, world.usher.user))
        assert poll(lambda: _may_read_the_lease(world.usher), 10)
        yield world


def replica(world, **options):
    return world.replica(**{"system_namespace": world.namespace, "cluster_class": TappedCluster, **options})


def _may_read_the_lease(usher):
    with suppress(Forbidden):
        return read_annotations(usher.cluster, usher.context.settings) == {}
    return False


def _lease_rights(world, user):
    rbac, metadata = "rbac.authorization.k8s.io", {"name": "lease", "namespace": world.namespace}
    rules = [{"apiGroups": [LEASES.group], "resources": [LEASES.plural], "verbs": ["get", "create", "patch"]}]
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "lease"},
        "subjects": [{"kind": "User", "name": user}],
    }
    for kind, body in (("Role", {"rules": rules}), ("RoleBinding", binding)):
        yield {"apiVersion": f"{rbac}/v1", "kind": kind, "metadata": metadata, **body}


def lease(world):
    return read_annotations(world.admin, Settings(system_namespace=world.namespace))


def finish(world, *job_names):
    for name in job_names:
        world.started(name)
        world.operator.stop(name, "succeeded")
        assert (world.reconcile(name), world.state(name)) == (204, "Finished")


def listed_during(usher, action, with_owners=True):
    """How often each object came in a list."""
    seen = Counter()

    def note(call, send):
        response = send()
        items = json.loads(response.data).get("items") or ()
        is_owners_list = call.plural != "workloads" and not any("spec" in each for each in items)
        if with_owners or not is_owners_list:
            seen.update((call.plural, each["metadata"]["name"]) for each in items)
        return response

    usher.cluster.tap = note
    action()
    return seen


def test_finished_jobs_add_one_request_and_one_page(world):
    world.queued("live")
    world.usher.sweep()
    beside_none = len(world.usher.requests_during(world.usher.sweep))
    finish(world, *"abcde")
    world.usher.sweep()
    assert len(world.usher.requests_during(world.usher.sweep)) == beside_none + 1
    seen = listed_during(world.usher, world.usher.sweep)
    workload = world.workload("live")["metadata"]["name"]
    assert set(seen) == {("sparkapplications", "e"), ("sparkapplications", "live"), ("workloads", workload)}


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_a_lost_edit_of_a_finished_job_is_found_when_its_page_comes(world, seconds):
    finish(world, *"abcde")
    usher, said = replica(world, work_seconds=seconds), world.message("a")
    for name in "ae":
        world.annotate(names.MESSAGE_ANNOTATION, "edited", name)
    repaired = []
    for _ in range(3):
        assert usher.sweep() == 204
        repaired.append([name for name in "ae" if world.message(name) == said])
    assert repaired == [["a"], ["a"], ["a", "e"]]


def census_of_a_sweep(usher):
    context, journal, scope = usher.context, Journal(), Scope()
    while scope:
        scope = sweep(Reconciler(context.cluster, journal), context.kinds, context.settings, scope).rest
    return {state: sum(by_reason.values()) for state, by_reason in journal.sweep.jobs.items()}


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_finished_jobs_are_counted_from_the_last_round(world, seconds):
    finish(world, *"abcde")
    world.queued("live")
    usher = replica(world, work_seconds=seconds)
    assert [census_of_a_sweep(usher)["Finished"] for _ in range(4)] == [2, 4, 5, 5]


def test_a_list_that_fits_a_page_again_leaves_no_record(world):
    finish(world, *"abc")
    world.usher.sweep()
    assert FINISHED_JOBS_ANNOTATION in lease(world)
    world.delete("c")
    for _ in range(3):
        world.usher.sweep()
    assert (FINISHED_JOBS_ANNOTATION in lease(world), world.workload("c")) == (False, None)


def test_an_expired_token_costs_one_sweep_and_not_the_round(world):
    finish(world, *"abcde")
    world.usher.sweep()
    (record,) = json.loads(lease(world)[FINISHED_JOBS_ANNOTATION]).values()
    annotate(
        world.admin,
        world.usher.context.settings,
        {FINISHED_JOBS_ANNOTATION: lease(world)[FINISHED_JOBS_ANNOTATION].replace(record["token"], "old")},
    )
    faults = [answer(410, metadata={"continue": record["token"]})]
    world.usher.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert world.usher.sweep() == 204
    assert {name for _, name in listed_during(world.usher, world.usher.sweep)} == {"c", "d"}


def test_a_token_that_never_works_stops_no_live_job_and_is_given_up(world):
    finish(world, *"abc")
    world.usher.sweep()
    annotate(
        world.admin,
        world.usher.context.settings,
        {
            FINISHED_JOBS_ANNOTATION: lease(world)[FINISHED_JOBS_ANNOTATION].replace(
                '"token":"', '"token":"bad'
            )
        },
    )
    world.submit("new")
    assert (world.usher.sweep(), world.state("new")) == (204, "Pending")
    seen = [listed_during(world.usher, world.usher.sweep) for _ in range(MAX_TOKEN_FAILURES)]
    assert [("sparkapplications", "a") in each for each in seen] == [False, False, True]


def test_of_two_deliveries_of_a_continuation_only_one_hands_on(world):
    for name in "abcd":
        world.queued(name)
    slow, quick = (replica(world, work_seconds=0) for _ in range(2))
    event, replies = {**event_of_type(CONTINUE), "data": json.loads(quick.post(event_of_type(PING)).data)}, []

    def overtaken(call, send):
        if call.plural == "sparkapplications" and not replies:
            replies.append(quick.post(event))
        return send()

    slow.cluster.tap = overtaken
    assert (slow.post(event).status_code, replies[0].status_code) == (204, 200)
    assert quick.post(event).status_code == 200


def test_beside_many_a_forged_finished_mark_still_keeps_no_quota(world):
    finish(world, *"abc")
    world.running("z")
    world.kueue.evict("z")
    world.label(names.STATE_LABEL, "Finished", "z")
    assert (world.usher.sweep(), world.suspended("z")) == (204, True)


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_workloads_that_an_earlier_release_finished_are_labelled_some_at_a_time(world, monkeypatch, seconds):
    world.usher = replica(world, work_seconds=seconds)
    monkeypatch.setattr(listing, "MAX_RELABELLED", 2)
    finish(world, *"abc")
    for name in "abc":
        world.edit_workload({"metadata": {"labels": {names.FINISHED_LABEL: None}}}, name)
    writes = [world.usher.writes_during(world.usher.sweep).count("patch workloads") for _ in range(3)]
    assert writes == [2, 1, 0]


def test_owners_beyond_the_limit_are_read_live(world, monkeypatch):
    monkeypatch.setattr(listing, "MAX_OWNERS", 1)
    for name in "abc":
        world.queued(name)
    world.delete("c")
    assert (world.usher.sweep(), len(world.workloads())) == (204, 2)
    assert world.usher.writes_during(world.usher.sweep) == []


def test_going_on_lists_only_the_page_where_it_stopped_again(world):
    """The metadata of the Workloads' owners is the exception: each request that needs it lists it whole."""
    for number in range(12):
        world.queued(f"job-{number:02}")
    hurried = replica(world, work_seconds=0)
    reply, most = hurried.post(event_of_type(PING)), 0
    while reply.status_code == 200:
        event, replies = {**event_of_type(CONTINUE), "data": json.loads(reply.data)}, []
        seen = listed_during(
            hurried,
            lambda event=event, replies=replies: replies.append(hurried.post(event)),
            with_owners=False,
        )
        (reply,), most = replies, max(most, *Counter(plural for plural, _ in seen).values(), 0)
    assert reply.status_code == 204
    assert 2 <= most <= 8


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_among_names_that_sort_otherwise_than_their_workloads_only_the_orphan_is_read(world, seconds):
    alike = [f"nightly-revenue-report-for-every-region-part{number}" for number in range(5)]
    for name in ("a", "a-0", "a-z", *alike):
        world.queued(name)
    world.delete(alike[2])
    usher, mark = replica(world, work_seconds=seconds), world.sandbox.audit_mark()
    assert (usher.sweep(), len(world.workloads())) == (204, 7)
    read = (each for each in world.sandbox.requests(usher.user, mark) if each.resource == "sparkapplications")
    assert {each.uri.rpartition("/")[2] for each in read if each.verb == "get"} == {alike[2]}


def test_a_list_whose_selector_times_out_is_sifted_here(world):
    finish(world, "a", "b", "c")
    world.submit("z")
    # The first list is that of the finished jobs.
    faults = [time_out, lambda send: send()]
    world.usher.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert (census_of_a_sweep(world.usher), faults) == ({"Finished": 2, "Pending": 1}, [])


def test_a_ping_starts_no_sweep_beside_one_that_is_under_way(world, monkeypatch):
    for name in "abc":
        world.submit(name)
    clock = iter(range(0, 10**6, 100))
    with monkeypatch.context() as slow:
        slow.setattr("usher_core.sweep.run.monotonic", lambda: next(clock))
        rest = world.usher.post(event_of_type(PING))
    assert (rest.status_code, world.usher.sweep(), world.state("c")) == (200, 204, None)
    assert world.usher.deliver({**event_of_type(CONTINUE), "data": json.loads(rest.data)}) == 204
    world.submit("d")
    assert (world.usher.sweep(), world.state("d")) == (204, "Pending")


def test_the_api_servers_cache_serves_the_pages(world):
    for name in "abcde":
        world.submit(name)
    usher, mark = replica(world, cluster_class=cluster.Cluster), world.sandbox.audit_mark()
    assert poll(lambda: usher.sweep() == 204 and world.state("e") == "Pending", 10)
    lists = [
        unquote(each.uri)
        for each in world.sandbox.requests(usher.user, mark)
        if each.verb == "list" and each.resource in ("sparkapplications", "workloads", "pods")
    ]
    assert any("continue=" in uri for uri in lists)
    assert [uri for uri in lists if "resourceVersion=" not in uri and "continue=" not in uri] == []


@pytest.mark.parametrize("strangers", [250, 0], ids=["in one list", "by namespace"])
def test_jobs_of_one_name_in_several_namespaces_each_get_their_own_pods(world, monkeypatch, strangers):
    monkeypatch.setattr(index, "PAGE_SIZE", strangers)
    with World(world.sandbox, world.jobs) as second, World(world.sandbox, world.jobs) as third:
        worlds = sorted((world, second, third), key=lambda each: each.namespace)
        for workers, each in enumerate(worlds, 1):
            each.running(workers=workers)
        first, _, last = worlds
        defaults = index.ClusterDefaults(world.admin, [""])
        page = index.JobIndex(world.usher.cluster, defaults, world.kind, [first.job(), last.job()])
        assert [len(page.answer(pods_read(each))) for each in (first, last)] == [2, 4]


def pods_read(world):
    with pytest.raises(Unread) as unread:
        Snapshot(world.kind, world.ref()).pods()
    return unread.value.read
