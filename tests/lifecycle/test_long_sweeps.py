"""Sweeps over more jobs than fit a page, which has two here."""

import json
from collections import Counter
from contextlib import suppress
from urllib.parse import unquote

import pytest

from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import Usher, event_of_type
from tests.harness.wire import TappedCluster, answer, time_out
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
def ns(sandbox, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_SIZE", 2)
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


@pytest.fixture(autouse=True)
def usher(ns):
    """A replica with a Lease of its own."""
    own = replica(ns)
    ns.sandbox.apply(_lease_rights(ns, own.user))
    assert poll(lambda: _may_read_the_lease(own), 10)
    return own


def replica(ns, **options):
    return Usher.of(ns, **{"system_namespace": ns.name, "cluster_class": TappedCluster, **options})


def _may_read_the_lease(usher):
    with suppress(Forbidden):
        return read_annotations(usher.cluster, usher.context.settings) == {}
    return False


def _lease_rights(ns, user):
    rbac, metadata = "rbac.authorization.k8s.io", {"name": "lease", "namespace": ns.name}
    rules = [{"apiGroups": [LEASES.group], "resources": [LEASES.plural], "verbs": ["get", "create", "patch"]}]
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "lease"},
        "subjects": [{"kind": "User", "name": user}],
    }
    for kind, body in (("Role", {"rules": rules}), ("RoleBinding", binding)):
        yield {"apiVersion": f"{rbac}/v1", "kind": kind, "metadata": metadata, **body}


def lease(ns):
    return read_annotations(ns.admin, Settings(system_namespace=ns.name))


def finish(steps, *job_names):
    for name in job_names:
        steps.started(name)
        steps.operator.stop(name, "succeeded")
        assert (steps.reconcile(name), steps.ns.state(name)) == (204, "Finished")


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


def test_finished_jobs_add_one_request_and_one_page(ns, usher, steps):
    steps.queued("live")
    usher.sweep()
    beside_none = len(usher.requests_during(usher.sweep))
    finish(steps, *"abcde")
    usher.sweep()
    assert len(usher.requests_during(usher.sweep)) == beside_none + 1
    seen = listed_during(usher, usher.sweep)
    workload = ns.workload("live")["metadata"]["name"]
    assert set(seen) == {("sparkapplications", "e"), ("sparkapplications", "live"), ("workloads", workload)}


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_a_lost_edit_of_a_finished_job_is_found_when_its_page_comes(ns, steps, seconds):
    finish(steps, *"abcde")
    usher, said = replica(ns, work_seconds=seconds), ns.message("a")
    for name in "ae":
        ns.annotate(names.MESSAGE_ANNOTATION, "edited", name)
    repaired = []
    for _ in range(3):
        assert usher.sweep() == 204
        repaired.append([name for name in "ae" if ns.message(name) == said])
    assert repaired == [["a"], ["a"], ["a", "e"]]


def census_of_a_sweep(usher):
    context, journal, scope = usher.context, Journal(), Scope()
    while scope:
        scope = sweep(Reconciler(context.cluster, journal), context.kinds, context.settings, scope).rest
    return {state: sum(by_reason.values()) for state, by_reason in journal.sweep.census.jobs.items()}


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_finished_jobs_are_counted_from_the_last_round(ns, steps, seconds):
    finish(steps, *"abcde")
    steps.queued("live")
    usher = replica(ns, work_seconds=seconds)
    assert [census_of_a_sweep(usher)["Finished"] for _ in range(4)] == [2, 4, 5, 5]


def test_a_list_that_fits_a_page_again_leaves_no_record(ns, usher, steps):
    finish(steps, *"abc")
    usher.sweep()
    assert FINISHED_JOBS_ANNOTATION in lease(ns)
    ns.delete("c")
    for _ in range(3):
        usher.sweep()
    assert (FINISHED_JOBS_ANNOTATION in lease(ns), ns.workload("c")) == (False, None)


def test_an_expired_token_costs_one_sweep_and_not_the_round(ns, usher, steps):
    finish(steps, *"abcde")
    usher.sweep()
    (record,) = json.loads(lease(ns)[FINISHED_JOBS_ANNOTATION]).values()
    annotate(
        ns.admin,
        usher.context.settings,
        {FINISHED_JOBS_ANNOTATION: lease(ns)[FINISHED_JOBS_ANNOTATION].replace(record["token"], "old")},
    )
    faults = [answer(410, metadata={"continue": record["token"]})]
    usher.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert usher.sweep() == 204
    assert {name for _, name in listed_during(usher, usher.sweep)} == {"c", "d"}


def test_a_token_that_never_works_stops_no_live_job_and_is_given_up(ns, usher, steps):
    finish(steps, *"abc")
    usher.sweep()
    annotate(
        ns.admin,
        usher.context.settings,
        {FINISHED_JOBS_ANNOTATION: lease(ns)[FINISHED_JOBS_ANNOTATION].replace('"token":"', '"token":"bad')},
    )
    ns.submit("new")
    assert (usher.sweep(), ns.state("new")) == (204, "Pending")
    seen = [listed_during(usher, usher.sweep) for _ in range(MAX_TOKEN_FAILURES)]
    assert [("sparkapplications", "a") in each for each in seen] == [False, False, True]


def test_of_two_deliveries_of_a_continuation_only_one_hands_on(ns, steps):
    for name in "abcd":
        steps.queued(name)
    slow, quick = (replica(ns, work_seconds=0) for _ in range(2))
    event, replies = {**event_of_type(CONTINUE), "data": json.loads(quick.post(event_of_type(PING)).data)}, []

    def overtaken(call, send):
        if call.plural == "sparkapplications" and not replies:
            replies.append(quick.post(event))
        return send()

    slow.cluster.tap = overtaken
    assert (slow.post(event).status_code, replies[0].status_code) == (204, 200)
    assert quick.post(event).status_code == 200


def test_beside_many_a_forged_finished_mark_still_keeps_no_quota(ns, usher, kueue, steps):
    finish(steps, *"abc")
    steps.running("z")
    kueue.evict("z")
    ns.label(names.STATE_LABEL, "Finished", "z")
    assert (usher.sweep(), ns.suspended("z")) == (204, True)


@pytest.mark.parametrize("seconds", [20, 0], ids=["in one request", "in many"])
def test_workloads_that_an_earlier_release_finished_are_labelled_some_at_a_time(
    ns, usher, steps, monkeypatch, seconds
):
    usher.restart(work_seconds=seconds)
    monkeypatch.setattr(listing, "MAX_RELABELLED", 2)
    finish(steps, *"abc")
    for name in "abc":
        ns.edit_workload({"metadata": {"labels": {names.FINISHED_LABEL: None}}}, name)
    writes = [usher.writes_during(usher.sweep).count("patch workloads") for _ in range(3)]
    assert writes == [2, 1, 0]


def test_owners_beyond_the_limit_are_read_live(ns, usher, steps, monkeypatch):
    monkeypatch.setattr(listing, "MAX_OWNERS", 1)
    for name in "abc":
        steps.queued(name)
    ns.delete("c")
    assert (usher.sweep(), len(ns.workloads())) == (204, 2)
    assert usher.writes_during(usher.sweep) == []


def test_going_on_lists_only_the_page_where_it_stopped_again(ns, steps):
    """The metadata of the Workloads' owners is the exception: each request that needs it lists it whole."""
    for number in range(12):
        steps.queued(f"job-{number:02}")
    hurried = replica(ns, work_seconds=0)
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
def test_among_names_that_sort_otherwise_than_their_workloads_only_the_orphan_is_read(ns, steps, seconds):
    alike = [f"nightly-revenue-report-for-every-region-part{number}" for number in range(5)]
    for name in ("a", "a-0", "a-z", *alike):
        steps.queued(name)
    ns.delete(alike[2])
    usher, mark = replica(ns, work_seconds=seconds), ns.sandbox.audit_mark()
    assert (usher.sweep(), len(ns.workloads())) == (204, 7)
    read = (each for each in ns.sandbox.requests(usher.user, mark) if each.resource == "sparkapplications")
    assert {each.uri.rpartition("/")[2] for each in read if each.verb == "get"} == {alike[2]}


def test_a_list_whose_selector_times_out_is_sifted_here(ns, usher, steps):
    finish(steps, "a", "b", "c")
    ns.submit("z")
    # The first list is that of the finished jobs.
    faults = [time_out, lambda send: send()]
    usher.cluster.tap = lambda call, send: (
        faults.pop()(send) if faults and call.plural == "sparkapplications" else send()
    )
    assert (census_of_a_sweep(usher), faults) == ({"Finished": 2, "Pending": 1}, [])


def test_a_ping_starts_no_sweep_beside_one_that_is_under_way(ns, usher, monkeypatch):
    for name in "abc":
        ns.submit(name)
    clock = iter(range(0, 10**6, 100))
    with monkeypatch.context() as slow:
        slow.setattr("usher_core.sweep.run.monotonic", lambda: next(clock))
        rest = usher.post(event_of_type(PING))
    assert (rest.status_code, usher.sweep(), ns.state("c")) == (200, 204, None)
    assert usher.deliver({**event_of_type(CONTINUE), "data": json.loads(rest.data)}) == 204
    ns.submit("d")
    assert (usher.sweep(), ns.state("d")) == (204, "Pending")


def test_the_api_servers_cache_serves_the_pages(ns):
    for name in "abcde":
        ns.submit(name)
    usher, mark = replica(ns, cluster_class=cluster.Cluster), ns.sandbox.audit_mark()
    assert poll(lambda: usher.sweep() == 204 and ns.state("e") == "Pending", 10)
    lists = [
        unquote(each.uri)
        for each in ns.sandbox.requests(usher.user, mark)
        if each.verb == "list" and each.resource in ("sparkapplications", "workloads", "pods")
    ]
    assert any("continue=" in uri for uri in lists)
    assert [uri for uri in lists if "resourceVersion=" not in uri and "continue=" not in uri] == []


@pytest.mark.parametrize("strangers", [250, 0], ids=["in one list", "by namespace"])
def test_jobs_of_one_name_in_several_namespaces_each_get_their_own_pods(ns, usher, monkeypatch, strangers):
    monkeypatch.setattr(index, "PAGE_SIZE", strangers)
    with Namespace(ns.sandbox, ns.jobs) as second, Namespace(ns.sandbox, ns.jobs) as third:
        namespaces = sorted((ns, second, third), key=lambda each: each.name)
        for workers, each in enumerate(namespaces, 1):
            Steps.of(each).running(workers=workers)
        first, _, last = namespaces
        defaults = index.ClusterDefaults(ns.admin, [""])
        page = index.JobIndex(usher.cluster, defaults, ns.kind, [first.job(), last.job()], lambda *_: None)
        assert [len(page.answer(pods_read(each))) for each in (first, last)] == [2, 4]


def pods_read(ns):
    with pytest.raises(Unread) as unread:
        Snapshot(ns.kind, ns.ref()).pods()
    return unread.value.read
